/** What a guard says in one answer: its own refusals and heartbeats, and its notices on the handler's. */
import type { ServerResponse } from 'node:http';
import type { Drain } from '../../../guard/drain.js';
import type { Refusal } from '../../../guard/gate.js';
import { answerPlainly, seenOf } from './answers.js';
import type { ServerConnection } from './connection.js';
import { LIVE_PATH, REFUSED, SEEN, SERVICE, serviceOnWire, STATE, withToken } from '../../wire.js';

type Headers = Record<string, string>;

/** Only a proxy refuses as `unavailable`. */
export interface WireRefusal extends Omit<Refusal, 'reason'> {
  readonly reason: Refusal['reason'] | 'unavailable';
}

export class Reply {
  readonly response: ServerResponse;
  /** Kept from the start, because a request loses its `socket` when a handler stops reading it. */
  readonly connection: ServerConnection;
  /** What a proxy says of an answer that it gives because it has none from a node. */
  excuse: 'tripped' | 'degraded' | undefined;
  readonly #token: string | undefined;
  readonly #drain: Drain;
  #refusal: Headers | undefined;

  constructor(response: ServerResponse, connection: ServerConnection, token: string | undefined, drain: Drain) {
    this.response = response;
    this.connection = connection;
    this.#token = token;
    this.#drain = drain;
  }

  answerHeartbeat(path: string, name: string, isStarting: boolean): void {
    const answer = (status: number, word: string, headers = withToken({}, this.#token)): void =>
      answerPlainly(this.response, status, word, { [SERVICE]: serviceOnWire(name), ...headers });
    const isDraining = this.#drain.phase !== 'serving';
    if (path === LIVE_PATH) answer(200, 'live', isDraining ? this.#tellOfDrain(STATE) : undefined);
    else if (isDraining) answer(503, 'draining', this.#tellOfDrain(REFUSED));
    else if (isStarting) answer(503, 'starting');
    else answer(200, 'ready');
  }

  refuseForDrain(): void {
    answerPlainly(this.response, 503, 'draining', this.#withSeen(this.#tellOfDrain(REFUSED)));
  }

  refuse({ reason, retryAfterMs }: WireRefusal): void {
    const headers = this.#withSeen(this.notice(undefined) ?? withToken({}, this.#token));
    headers[REFUSED] = reason;
    if (retryAfterMs !== undefined) headers['retry-after'] = String(Math.max(1, Math.ceil(retryAfterMs / 1000)));
    this.#refusal = headers;
    this.outlastUpload();
    answerPlainly(this.response, 503, reason, headers);
  }

  /** For an answer that is given without reading the request. */
  outlastUpload(): void {
    if (!this.response.req.complete) this.connection.outlastUpload(this.response);
  }

  /** Our headers for the answer that is being written. `state` is that of the guard. */
  notice(state: string | undefined): Headers | undefined {
    if (this.#refusal !== undefined) return this.#refusal;
    if (this.#drain.phase !== 'serving') return this.#tellOfDrain(STATE);
    const word = state ?? this.excuse;
    return word === undefined ? undefined : withToken({ [STATE]: word }, this.#token);
  }

  #withSeen(headers: Headers): Headers {
    if (this.#token !== undefined) headers[SEEN] = seenOf(this.response.req);
    return headers;
  }

  /** The headers of a refusal or of a notice. They close the connection where that loses nothing. */
  #tellOfDrain(name: typeof REFUSED | typeof STATE): Headers {
    const closes = this.connection.closeAfter(this.response);
    return withToken({ [name]: 'draining', ...(closes && { connection: 'close' }) }, this.#token);
  }
}
