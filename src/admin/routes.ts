/** What the admin endpoint answers on each path. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Registry } from 'prom-client';
import { lastChangeId } from '../telemetry/event-log.js';
import { streamChanges } from './change-stream.js';
import { CONTROLS } from './controls.js';
import { registerWatched } from './metrics/metrics.js';
import { Problem } from './problem.js';
import { statusOf } from './status.js';
import type { Traffic } from './traffic.js';
import type { Watched } from './watched.js';

interface Asked {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly query: URLSearchParams;
}

/** Under keys such as `GET /status`. What a route returns is sent as JSON, unless it has begun an answer itself. */
export type Routes = Readonly<Record<string, (asked: Asked) => unknown>>;

const MAX_BODY = 16_384;

export function routesFor(watched: Watched, traffic: Traffic): Routes {
  const registry = new Registry();
  registerWatched(registry, watched);
  const controls = Object.entries(CONTROLS).map(
    ([path, control]) =>
      [
        `POST ${path}`,
        ({ request }: Asked) => readJson(request).then((body) => control.apply(watched(), body)),
      ] as const,
  );
  return {
    'GET /status': () => statusOf(watched(), traffic),
    'GET /traffic': ({ query }) => {
      const since = wholeNumber('since', query.get('since') ?? '0');
      return watched().map((part) => ({
        kind: part.kind,
        name: part.name,
        samples: traffic.of(part).filter(({ time }) => time > since),
      }));
    },
    'GET /metrics': async ({ response }) => {
      const text = await registry.metrics();
      response.writeHead(200, { 'content-type': registry.contentType }).end(text);
    },
    'GET /changes': ({ request, response }) => {
      const lastSeen = wholeNumber('Last-Event-ID', String(request.headers['last-event-id'] ?? 0));
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      // An id from the future is from a process that ran here before.
      streamChanges(response, watched, lastSeen > lastChangeId() ? 0 : lastSeen);
    },
    ...Object.fromEntries(controls),
  };
}

/** Whatever its type says, since `curl -d` calls JSON a form. An empty body is `{}`. */
export async function readJson(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_BODY)
      throw new Problem(413, `A body can have up to ${MAX_BODY} bytes`, { connection: 'close' });
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString().trim() || '{}');
  } catch {
    throw new Problem(400, 'The body must be JSON, such as {"feature": "ranking", "hold": "off"}');
  }
}

function wholeNumber(name: string, typed: string): number {
  if (/^\d{1,15}$/.test(typed)) return Number(typed);
  throw new Problem(400, `${name} must be a whole number`);
}
