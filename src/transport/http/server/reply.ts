/** What a guard says in one answer: its own refusals and heartbeats, and its notices on the handler's. */
import type { Drain } from '../../../guard/drain.js';
import type { Refusal } from '../../../guard/gate.js';
import type { RequestObserver } from '../../../guard/observer.js';
import {
  CODE,
  codeOfRefusal,
  framed,
  GRPC_MESSAGE,
  GRPC_STATUS,
  GRPC_TYPE,
  HEALTH,
  healthAnswer,
  PUSHBACK,
} from '../../grpc/wire.js';
import { LIVE_PATH, REFUSED, SEEN, SERVICE, serviceOnWire, STATE, withToken } from '../../wire.js';
import type { Downstream, Fields } from './downstream.js';
import { seenOf } from './own-headers.js';

export const PROXY_STATUS = 'proxy-status';

/** Only a proxy refuses as `unavailable`. */
export interface WireRefusal extends Omit<Refusal, 'reason'> {
  readonly reason: Refusal['reason'] | 'unavailable';
}

export function answerPlainly(to: Pick<Downstream, 'answer'>, status: number, words: string, headers: Fields): void {
  const body = `${words}\n`;
  // As a list, since merging objects made a refusal a tenth dearer.
  const fields = ['content-type', 'text/plain', 'content-length', `${body.length}`, 'cache-control', 'no-store'];
  for (const name in headers) fields.push(name, headers[name]!);
  to.answer(status, fields, body);
}

/** Ends a gRPC call. `message` is printable ASCII with no percent sign. */
export function answerWithStatus(to: Downstream, code: number, message: string, headers: Fields): void {
  const fields = ['content-type', GRPC_TYPE, GRPC_STATUS, `${code}`, GRPC_MESSAGE, message];
  for (const name in headers) fields.push(name, headers[name]!);
  to.answer(200, fields);
}

export interface Author {
  readonly drain: Drain;
  /** A proxy's `Proxy-Status` for a refusal. A guard is an origin, and may not send one. */
  proxyStatusOf?(reason: string): string;
}

export class Reply {
  readonly downstream: Downstream;
  /** What a proxy says of an answer that it gives because it has none from a node. */
  excuse: 'tripped' | 'degraded' | undefined;
  observer: RequestObserver | undefined;
  readonly #token: string | undefined;
  readonly #drain: Drain;
  readonly #author: Author;
  /** Our headers, once they can no longer change. */
  #fixed: Fields | undefined;

  constructor(downstream: Downstream, token: string | undefined, author: Author) {
    this.downstream = downstream;
    this.#token = token;
    this.#drain = author.drain;
    this.#author = author;
  }

  answerHeartbeat(path: string, name: string, isStarting: boolean): void {
    const answer = (status: number, word: string, headers = withToken({}, this.#token)): void =>
      answerPlainly(this.downstream, status, word, { [SERVICE]: serviceOnWire(name), ...headers });
    const isDraining = this.#drain.phase !== 'serving';
    if (path === LIVE_PATH) answer(200, 'live', isDraining ? this.#tellOfDrain(STATE) : undefined);
    else if (isDraining) answer(503, 'draining', this.#tellOfDrain(REFUSED));
    else if (isStarting) answer(503, 'starting');
    else answer(200, 'ready');
  }

  /**
   * For gRPC's health check. Returns whether it has answered. While the server is ready that is left to the application,
   * which knows its own services.
   */
  answerHealth(name: string, isStarting: boolean): boolean {
    const isDraining = this.#drain.phase !== 'serving';
    const ours = (this.#fixed = { [SERVICE]: serviceOnWire(name), ...(isDraining && { [STATE]: 'draining' }) });
    if (!isDraining && !isStarting) return false;
    const trailers = { [GRPC_STATUS]: `${CODE.OK}`, ...ours };
    this.downstream.answer(200, ['content-type', GRPC_TYPE], framed(healthAnswer(HEALTH.NOT_SERVING)), trailers);
    return true;
  }

  refuseForDrain(): void {
    this.#refuse('draining', undefined, this.#tellOfDrain(REFUSED));
    this.observer?.noteRefusal('draining', false);
    this.observer?.onEnd(this.downstream.answerSoFar());
  }

  refuse({ reason, retryAfterMs }: WireRefusal): void {
    const headers = withToken(this.notice(undefined) ?? {}, this.#token);
    headers[REFUSED] = reason;
    this.downstream.outlastUpload();
    this.#refuse(reason, retryAfterMs, headers);
  }

  /** Our headers for the answer that is being written. `state` is that of the guard. */
  notice(state: string | undefined): Fields | undefined {
    if (this.#fixed !== undefined) return this.#fixed;
    if (this.#drain.phase !== 'serving') return this.#tellOfDrain(STATE);
    const word = state ?? this.excuse;
    return word === undefined ? undefined : withToken({ [STATE]: word }, this.#token);
  }

  #refuse(reason: string, retryAfterMs: number | undefined, headers: Fields): void {
    const { downstream } = this;
    this.#fixed = headers;
    if (this.#token !== undefined) headers[SEEN] = seenOf(downstream.request);
    const proxyStatus = this.#author.proxyStatusOf?.(reason);
    if (proxyStatus !== undefined) headers[PROXY_STATUS] = proxyStatus;
    if (downstream.isGrpc) {
      if (retryAfterMs !== undefined) headers[PUSHBACK] = String(Math.ceil(retryAfterMs));
      return answerWithStatus(downstream, codeOfRefusal(reason), `The call was refused: ${reason}`, headers);
    }
    if (retryAfterMs !== undefined) headers['retry-after'] = String(Math.max(1, Math.ceil(retryAfterMs / 1000)));
    answerPlainly(downstream, 503, reason, headers);
  }

  /** The headers of a refusal or of a notice. They close the connection where that loses nothing. */
  #tellOfDrain(name: typeof REFUSED | typeof STATE): Fields {
    const closes = this.downstream.closeAfter();
    return withToken({ [name]: 'draining', ...(closes && { connection: 'close' }) }, this.#token);
  }
}
