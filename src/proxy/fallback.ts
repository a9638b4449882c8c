/** A route's fixed answer, for when no node gives one. */
import { converted, integer, oneOrMore, OptionError, type Rule, section, text } from '../config/options.js';
import { endToEnd } from '../transport/http/hop-by-hop.js';
import { PROXY_STATUS, type Reply } from '../transport/http/server/reply.js';
import { headersRule } from './match.js';
import { proxyStatusOf } from './own-answers.js';

export interface Fallback {
  readonly status: number;
  readonly headers: readonly string[];
  readonly body: Buffer;
}

interface FallbackConfig {
  status?: number;
  headers?: Readonly<Record<string, readonly string[]>>;
  body?: string;
}

const BODILESS = new Set([204, 205, 304]);

export const FALLBACK_RULE: Rule<Fallback> = converted(
  section<FallbackConfig>({
    status: integer(200, 599),
    headers: headersRule(oneOrMore(text('one line of ASCII text', /^[\t\x20-\x7e]*$/), 100)),
    body: text(`text. Put JSON in quotes, as in '{"items": []}'`, /^/),
  }),
  ({ status = 200, headers = {}, body = '' }, path) => {
    if (BODILESS.has(status) && body !== '')
      throw new OptionError([...path, 'body'], `cannot go with status ${status}`);
    for (const name of Object.keys(headers)) {
      if (/^(weirgate-|content-length$|trailer$)/.test(name) || endToEnd([name, '']).length === 0)
        throw new OptionError([...path, 'headers', name], 'is a header that the proxy writes itself');
    }
    const bytes = Buffer.from(body);
    const all = {
      // A cache would go on serving it after the trouble is over.
      'cache-control': ['no-store'],
      ...(body !== '' && { 'content-type': [isJson(body) ? 'application/json' : 'text/plain; charset=utf-8'] }),
      ...(status !== 204 && status !== 304 && { 'content-length': [String(bytes.length)] }),
      ...headers,
    };
    const pairs = Object.entries(all).flatMap(([name, values]) => values.flatMap((value) => [name, value]));
    return { status, headers: pairs, body: bytes };
  },
);

/** `cause` is the reason of the refusal, or the status, that it stands in for. */
export function answerWithFallback(reply: Reply, { status, headers, body }: Fallback, cause: string | number): void {
  reply.excuse ??= 'degraded';
  reply.downstream.outlastUpload();
  const ours = { ...reply.notice(undefined), [PROXY_STATUS]: proxyStatusOf(cause) };
  reply.downstream.answer(status, [...headers, ...Object.entries(ours).flat()], body);
}

function isJson(body: string): boolean {
  try {
    return typeof JSON.parse(body) === 'object';
  } catch {
    return false;
  }
}
