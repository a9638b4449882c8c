/**
 * How long a connection to one node may have been idle, and still carry a request that cannot be sent again. A request
 * that meets the node's own closing of an idle connection may or may not have run. Few servers say when that is, so it
 * is learned from how idle connections end.
 */

/** No server closes sooner. It also keeps a node's restart from costing a new connection for each request. */
const MIN_IDLE_MS = 100;
/** Servers look for idle connections only now and then: gunicorn's 2 s are up to 3. */
const SHARE_OF_CLOSED = 0.5;
const SHARE_OF_OPEN = 0.75;

export class IdleLimit {
  #closedAfterMs: number | undefined;
  #openForMs = 0;

  noteClosedByNode(idleMs: number): void {
    this.#closedAfterMs = idleMs;
  }

  noteClosedByUs(idleMs: number): void {
    this.#closedAfterMs = undefined;
    this.#openForMs = idleMs;
  }

  /** A connection is closed well before the time that its node states in `Keep-Alive`. */
  allows(idleMs: number, isTimeStated: boolean): boolean {
    if (idleMs < MIN_IDLE_MS) return true;
    if (this.#closedAfterMs !== undefined) return idleMs < SHARE_OF_CLOSED * this.#closedAfterMs;
    return isTimeStated || idleMs < SHARE_OF_OPEN * this.#openForMs;
  }
}
