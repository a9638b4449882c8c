/** Reads what undici's `dispatch` is given into a request that can go to any node. */
import type { Duplex } from 'node:stream';
import type { CallTerms } from '../../../cluster/call.js';
import { labelsIn } from '../../../cluster/labels.js';
import { type Criticality, isCriticality } from '../../../policy/criticality.js';
import { shown } from '../../../text/shown.js';
import { readBody } from './body.js';
import { type DispatchOptions, errors, withQuery } from './undici.js';
import { ATTEMPT, CRITICALITY, keyword, readMs, TENANT, TIMEOUT } from '../../wire.js';
import { milliseconds } from '../../../config/options.js';
import { withoutQuery } from '../target.js';

/** RFC 9110, section 9.2.2, and QUERY. */
const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'PUT', 'DELETE', 'OPTIONS', 'TRACE', 'QUERY']);
/** Of two such attempts, the loser could still take effect after the caller's next write. */
const WRITING_METHODS = new Set(['PUT', 'DELETE']);

/** A body declared no longer than this is read before the call starts, and then sent in one piece with its headers. */
export const SMALL_BODY_BYTES = 64 * 1024;

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const NOT_IN_PATH = /[^\x21-\xff]/;
const NOT_IN_VALUE = /[^\t\x20-\x7e\x80-\xff]/;

/** The request is for somewhere that this cluster cannot send it. */
export class TargetError extends TypeError {}

export function notHttp(address: string): TargetError {
  return new TargetError(`${address} is not an HTTP address, so it can be called only with run()`);
}

export interface AttemptWatcher {
  /** Asked once for a large body of known length: whether its call should wait for the first part of it. */
  mustReadAhead(): boolean;
  /** The whole request has left this process. */
  onSent(): void;
  /** The call is over while a handler may be at work. Returns a function if it wants to hear when that has ended. */
  awaitOrphan(giveUp: () => void): (() => void) | undefined;
}

export interface HttpTerms extends CallTerms {
  readonly watcher?: AttemptWatcher | undefined;
  /** A bound on this call's waits together, beside the cluster's own. */
  readonly maxWaitMs?: number | undefined;
  /** The connection or the stream that the request came on, if it is one client's own. */
  readonly client?: Duplex | undefined;
  /** Set for a gRPC call: when its caller gives up, which covers all of a stream, or `Infinity`. */
  readonly grpcDeadline?: number | undefined;
}

export interface OutgoingRequest {
  readonly options: DispatchOptions;
  /** With its query. */
  readonly path: string;
  /** Names and values in turn, less the headers that each attempt writes anew. */
  readonly headers: string[];
  readonly contentLength: number | undefined;
  readonly closes: boolean | undefined;
  readonly body: ReturnType<typeof readBody>;
  /** Each value after a comma. */
  readonly authorization: string | undefined;
  /** Whether two attempts may be under way, if it is idempotent. */
  readonly mayOverlap: boolean;
  readonly terms: HttpTerms;
}

export function isIdempotent(options: DispatchOptions, given: CallTerms): boolean {
  return given.idempotent ?? options.idempotent ?? IDEMPOTENT_METHODS.has(options.method);
}

/** `given` outranks the request's own headers, through which a client with no other means can set the same things. */
export function readRequest(options: DispatchOptions, given: HttpTerms, clusterTimeoutMs: number): OutgoingRequest {
  // A whole URL as the target would ask a node that is itself a proxy to call some other host.
  if (typeof options.path !== 'string' || !options.path.startsWith('/')) {
    throw new TargetError(`The path must start with a slash, but is ${shown(options.path)}`);
  }
  const path = options.query ? withQuery(options.path, options.query) : options.path;
  if (NOT_IN_PATH.test(path)) throw invalid('request path');
  if (typeof options.method !== 'string' || !TOKEN.test(options.method)) throw invalid('request method');
  if (options.upgrade) checkHeader('upgrade', options.upgrade);
  if (options.hostHeader !== undefined) checkHeader('host', options.hostHeader);
  if (options.bodyTimeout != null) TIMEOUT_RULE.read(options.bodyTimeout, ['bodyTimeout']);
  const headers: string[] = [];
  let contentLength: number | undefined;
  let closes: boolean | undefined;
  let authorization: string | undefined;
  let criticality: Criticality | undefined;
  // To undici, 0 is no limit.
  let timeoutMs = given.timeoutMs ?? (readHeadersTimeout(options) || clusterTimeoutMs);

  forEachHeader(options.headers, function add(name, each): void {
    if (each === undefined) return;
    if (Array.isArray(each)) return each.forEach((one) => add(name, one));
    const value = checkHeader(name, each);
    switch (name.toLowerCase()) {
      case CRITICALITY: {
        const word = keyword(value);
        return void (criticality = isCriticality(word) ? word : criticality);
      }
      case TIMEOUT:
        return void (timeoutMs = Math.min(timeoutMs, readMs(value) ?? Infinity));
      case 'content-length':
        if (contentLength !== undefined || !/^\d+$/.test(value)) throw invalid('content-length header');
        return void (contentLength = Number(value));
      case 'connection':
        return void (closes ||= /\bclose\b/i.test(value) || undefined);
      case 'transfer-encoding':
      case 'keep-alive':
      case 'upgrade':
        throw invalid(`${name} header`);
      case 'expect':
        throw new errors.NotSupportedError('expect header not supported');
      case 'host':
      case ATTEMPT:
      case TENANT:
        return;
      case 'authorization':
        authorization = `${authorization ?? ''},${value}`;
    }
    headers.push(name, value);
  });
  const body = readBody(options.body);
  if (body instanceof Uint8Array && body.length !== (contentLength ?? body.length))
    throw new errors.RequestContentLengthMismatchError();

  const labels = labelsIn(options);
  const terms = {
    timeoutMs,
    route: given.route ??
      labels?.route ?? {
        method: options.method,
        path: withoutQuery(options.path),
        isMethod: given.grpcDeadline !== undefined,
      },
    tenant: given.tenant ?? labels?.tenant,
    key: given.key ?? labels?.key,
    // Beside a client, a small body is read before its call starts.
    bytes: given.client === undefined ? 0 : heldBytes(body, contentLength),
    serves: given.serves,
    watcher: given.watcher,
    maxWaitMs: given.maxWaitMs,
    client: given.client,
    grpcDeadline: given.grpcDeadline,
    mayStream: given.mayStream,
    criticality: given.criticality ?? criticality,
    idempotent: isIdempotent(options, given),
  };
  const mayOverlap =
    !options.upgrade && (given.idempotent ?? options.idempotent ?? !WRITING_METHODS.has(options.method));
  return {
    options,
    path,
    headers,
    mayOverlap,
    body,
    contentLength,
    closes: options.reset ?? closes,
    authorization,
    terms,
  };
}

const heldBytes = (body: unknown, contentLength: number = 0): number =>
  body instanceof Uint8Array ? body.length : Math.min(SMALL_BODY_BYTES, contentLength);

/** Gives the value as text. A line break in it would begin a header, or a request, of its own. */
export function checkHeader(name: string, given: unknown): string {
  if (!TOKEN.test(name)) throw invalid(`header name ${shown(name)}`);
  const value =
    typeof given === 'string'
      ? given
      : typeof given === 'object' && given !== null
        ? '\n'
        : String((given as number | null) ?? '');
  if (NOT_IN_VALUE.test(value)) throw invalid(`${name} header`);
  return value;
}

const invalid = (what: string): Error => new errors.InvalidArgumentError(`invalid ${what}`);

const TIMEOUT_RULE = milliseconds(0);

function readHeadersTimeout({ headersTimeout }: DispatchOptions): number | undefined {
  return headersTimeout == null ? undefined : TIMEOUT_RULE.read(headersTimeout, ['headersTimeout']);
}

function forEachHeader(headers: DispatchOptions['headers'], visit: (name: string, value: unknown) => void): void {
  if (headers == null) return;
  if (Array.isArray(headers) && !Array.isArray(headers[0])) {
    if (headers.length % 2 !== 0) throw new TypeError('A list of headers must hold a value for each name');
    for (let i = 0; i < headers.length; i += 2) visit(String(headers[i]), headers[i + 1]);
  } else if (Symbol.iterator in headers) {
    for (const [name, value] of headers as Iterable<[string, unknown]>) visit(name, value);
  } else {
    for (const name of Object.keys(headers)) visit(name, (headers as Record<string, unknown>)[name]);
  }
}
