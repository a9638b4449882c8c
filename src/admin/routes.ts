/** What the admin endpoint answers on each path. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Registry } from 'prom-client';
import { lastChangeId, MAX_CHANGES } from '../telemetry/event-log.js';
import { streamChanges } from './change-stream.js';
import { CONTROLS } from './controls.js';
import { registerWatched } from './metrics/metrics.js';
import { Problem } from './problem.js';
import { changesSince, statusOf } from './status.js';
import type { Track, Traffic } from './traffic.js';
import type { Watched } from './watched.js';

export interface Asked {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly query: URLSearchParams;
}

/** Under keys such as `GET /status`. What a route returns is sent as JSON, unless it has begun an answer itself. */
export type Routes = Readonly<Record<string, (asked: Asked) => unknown>>;

const MAX_BODY = 16_384;

/** `forWorkers` is what a worker's siblings ask it besides. */
export function routesFor(watched: Watched, traffic: Traffic): { own: Routes; forWorkers: Routes } {
  const registry = new Registry();
  registerWatched(registry, watched);
  const own: Routes = {
    'GET /status': () => statusOf(watched(), traffic),
    'GET /traffic': ({ query }): Track[] => {
      const since = sinceOf(query);
      return watched().map((part) => ({
        kind: part.kind,
        name: part.name,
        samples: traffic.of(part).filter(({ time }) => time > since),
      }));
    },
    'GET /metrics': ({ response }) => sendMetrics(response, registry),
    'GET /changes': ({ request, response }) => {
      const lastSeen = lastEventIdOf(request);
      // An id from the future is from a process that ran here before.
      let lastId = lastSeen > lastChangeId() ? 0 : lastSeen;
      streamChanges(response, async () => {
        const changes = changesSince(watched(), lastId, MAX_CHANGES);
        lastId = changes.at(-1)?.id ?? lastId;
        return changes;
      });
    },
    ...controlRoutes((path, body) => CONTROLS[path]!.apply(watched(), body)),
  };
  const forWorkers: Routes = {
    'GET /scraped': () => registry.getMetricsAsJSON(),
    'GET /history': ({ query }) => changesSince(watched(), sinceOf(query), MAX_CHANGES),
  };
  return { own, forWorkers };
}

export function controlRoutes(apply: (path: string, body: unknown, asked: Asked) => unknown): Routes {
  const routeTo = (path: string) => async (asked: Asked) => apply(path, await readJson(asked.request), asked);
  return Object.fromEntries(Object.keys(CONTROLS).map((path) => [`POST ${path}`, routeTo(path)]));
}

export async function sendMetrics(response: ServerResponse, registry: Registry): Promise<void> {
  const text = await registry.metrics();
  response.writeHead(200, { 'content-type': registry.contentType }).end(text);
}

export const sinceOf = (query: URLSearchParams): number => wholeNumber('since', query.get('since') ?? '0');

export const lastEventIdOf = ({ headers }: IncomingMessage): number =>
  wholeNumber('Last-Event-ID', String(headers['last-event-id'] ?? 0));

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
  if (/^\d{1,16}$/.test(typed)) return Number(typed);
  throw new Problem(400, `${name} must be a whole number`);
}
