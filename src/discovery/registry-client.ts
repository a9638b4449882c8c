/** JSON over HTTP, as etcd, Consul and Kubernetes all speak it. Nothing here keeps a finished script alive. */
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { printable } from '../text/printable.js';
import { readText } from '../config/files/read.js';
import type { Clock } from '../policy/clock.js';
import { readRetryAfterMs } from '../transport/wire.js';
import type { Location } from './location.js';

export interface Access {
  /** Any one of them will do. */
  readonly origins: readonly string[];
  readonly tls?: Pick<https.RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  readonly headers?: Readonly<Record<string, string | string[]>>;
}

export interface Ask {
  readonly method?: string;
  readonly path: string;
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal: AbortSignal | undefined;
  /** How long the server may hold its answer back on purpose. */
  readonly waitMs?: number;
}

export class StatusError extends Error {
  readonly status: number;
  /** How long the registry asked to be left alone. 0 if it did not, or if another of its servers may be asked. */
  readonly retryAfterMs: number;

  constructor(status: number, words: string, retryAfterMs: number = 0) {
    super(`The registry answered ${status}: ${printable(words.trim().slice(0, MAX_QUOTE))}`);
    this.status = status;
    this.retryAfterMs = Math.min(MAX_RETRY_AFTER_MS, retryAfterMs);
  }
}

/** A connection can die without a sign, and only asking anew shows that. So no watch lasts longer. */
export const WATCH_MS = 30_000;

const ANSWER_MS = 5000;
/** A mistaken date would otherwise leave us deaf to the registry for days. */
const MAX_RETRY_AFTER_MS = 60_000;
const BODY_MS = 30_000;
const MAX_CHARACTERS = 64 * 2 ** 20;
const MAX_QUOTE = 300;
/** Long enough for a lease's renewals, and shorter than any server's own limit. */
const AGENT_OPTIONS = { keepAlive: true, timeout: 4500 };

let agents: { readonly plain: http.Agent; readonly secure: https.Agent } | undefined;

export const TLS_SETTINGS = ['ca', 'cert', 'key', 'servername'] as const;

type TlsSetting = (typeof TLS_SETTINGS)[number];

/** Each setting falls back on the variable that the system's own command reads. Files are read anew, since they rotate. */
export function tlsOf(
  { settings, isTls }: Location,
  variables: Partial<Record<TlsSetting, string>>,
): Access['tls'] & {} {
  const given = (isTls ? TLS_SETTINGS : []).flatMap((name) => {
    const value = settings[name] ?? process.env[variables[name] ?? ''];
    return value ? [[name, name === 'servername' ? value : readText(value)] as const] : [];
  });
  return Object.fromEntries(given);
}

export function requireTlsForItsSettings({ kind, isTls, settings, fail }: Location): void {
  const stray = TLS_SETTINGS.find((name) => !isTls && name in settings);
  if (stray !== undefined) fail(`has "${stray}", so it must begin with ${kind}+https://`);
}

export class RegistryClient {
  /** Our own address on the way to the registry. */
  localAddress: string | undefined;
  readonly #access: () => Access | Promise<Access>;
  readonly #clock: Clock;
  /** The server that answered last. */
  #preferred = 0;
  /** The servers that have sent `Retry-After`. Nothing goes to one until then, whoever asks. */
  readonly #pauses = new Map<string, { readonly status: number; readonly words: string; readonly until: number }>();

  /** `access` is asked for each request, so that a rotated token is used at once. */
  constructor(access: () => Access | Promise<Access>, clock: Clock) {
    this.#access = access;
    this.#clock = clock;
  }

  async json<Body>(ask: Ask): Promise<{ readonly body: Body; readonly headers: http.IncomingHttpHeaders }> {
    const response = await this.#open(ask);
    const text = await textOf(response, this.#clock);
    return { body: (text === '' ? undefined : parsed(text)) as Body, headers: response.headers };
  }

  /** A stream with one JSON value on each line. It ends without an error after `forMs`. */
  async *lines<Line>(ask: Ask, forMs: number): AsyncGenerator<Line[]> {
    const response = await this.#open(ask);
    let isOver = false;
    const timer = this.#clock.setBackgroundTimer(forMs, () => (isOver = Boolean(response.destroy())));
    let rest = '';
    try {
      for await (const chunk of response as AsyncIterable<string>) {
        const end = chunk.lastIndexOf('\n');
        const whole = end < 0 ? '' : rest + chunk.slice(0, end);
        rest = withinLimit(end < 0 ? rest + chunk : chunk.slice(end + 1));
        if (whole.trim() !== '') yield whole.split('\n').flatMap((line) => (line.trim() ? [parsed(line) as Line] : []));
      }
      if (rest.trim() !== '') yield [parsed(rest) as Line];
    } catch (error) {
      if (!isOver) throw error;
    } finally {
      timer.cancel();
      response.destroy();
    }
  }

  async #open(ask: Ask): Promise<http.IncomingMessage> {
    const access = await this.#access();
    const { origins } = access;
    for (const [origin, { until }] of this.#pauses) if (until <= this.#clock.now()) this.#pauses.delete(origin);
    const inTurn = [...origins.slice(this.#preferred), ...origins.slice(0, this.#preferred)];
    let failure: unknown;
    for (const origin of inTurn.filter((each) => !this.#pauses.has(each))) {
      try {
        const response = await this.#send(origin, access, ask);
        if (response.statusCode! >= 300) throw await this.#refusalIn(response, origin);
        this.#preferred = origins.indexOf(origin);
        return response;
      } catch (error) {
        failure = error;
        if ((error instanceof StatusError && error.status < 500) || ask.signal?.aborted === true) break;
      }
    }
    const pauses = origins.flatMap((origin) => this.#pauses.get(origin) ?? []).sort((a, b) => a.until - b.until);
    if (pauses.length < origins.length) throw failure as Error;
    const { status, words, until } = pauses[0]!;
    throw new StatusError(status, words, until - this.#clock.now());
  }

  async #refusalIn(response: http.IncomingMessage, origin: string): Promise<StatusError> {
    const [status, words] = [response.statusCode!, wordsIn(await textOf(response, this.#clock).catch(() => ''))];
    const { 'retry-after': retryAfter, date } = response.headers;
    const pauseMs = Math.min(MAX_RETRY_AFTER_MS, readRetryAfterMs(retryAfter, date) ?? 0);
    if (pauseMs > 0) this.#pauses.set(origin, { status, words, until: this.#clock.now() + pauseMs });
    return new StatusError(status, words);
  }

  async #send(origin: string, access: Access, ask: Ask): Promise<http.IncomingMessage> {
    const { method = ask.body === undefined ? 'GET' : 'POST', signal, waitMs = 0 } = ask;
    agents ??= { plain: new http.Agent(AGENT_OPTIONS), secure: new https.Agent(AGENT_OPTIONS) };
    const isTls = origin.startsWith('https:');
    signal?.throwIfAborted();
    const request = (isTls ? https : http).request(origin + ask.path, {
      method,
      agent: isTls ? agents.secure : agents.plain,
      headers: { accept: 'application/json', 'content-type': 'application/json', ...access.headers, ...ask.headers },
      ...access.tls,
    });
    // Node's own `signal` option stays tied to the socket, which outlives the request.
    const abort = (): void => void request.destroy(new Error('The request was given up'));
    signal?.addEventListener('abort', abort);
    request.on('close', () => signal?.removeEventListener('abort', abort));
    request.on('socket', (socket) => socket.unref()).on('error', () => {});
    // With a string, Node would write the headers in its encoding too, and not byte for byte.
    request.end(ask.body === undefined ? undefined : Buffer.from(JSON.stringify(ask.body)));
    const late = (): void =>
      void request.destroy(new Error(`${origin} gave no answer within ${ANSWER_MS + waitMs} ms`));
    const timer = this.#clock.setBackgroundTimer(ANSWER_MS + waitMs, late);
    const [response] = (await once(request, 'response').finally(() => timer.cancel())) as [http.IncomingMessage];
    this.localAddress = response.socket.localAddress;
    return response.setEncoding('utf8');
  }
}

async function textOf(response: http.IncomingMessage, clock: Clock): Promise<string> {
  const timer = clock.setBackgroundTimer(BODY_MS, () =>
    response.destroy(new Error("The registry's answer did not end")),
  );
  try {
    let text = '';
    for await (const chunk of response as AsyncIterable<string>) text = withinLimit(text + chunk);
    return text;
  } finally {
    timer.cancel();
  }
}

function withinLimit(text: string): string {
  if (text.length > MAX_CHARACTERS) throw new Error("The registry's answer is larger than the limit of 64 MiB");
  return text;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("The registry's answer is not JSON. Is that its port?");
  }
}

function wordsIn(text: string): string {
  try {
    const { message, error } = JSON.parse(text) as { message?: unknown; error?: { message?: unknown } };
    return [message, error?.message].find((each) => typeof each === 'string') ?? text;
  } catch {
    return text;
  }
}
