/** When a call must end: after its own timeout, or with the request that it serves if that is sooner. */
import type { Criticality } from '../policy/criticality.js';
import type { RequestContext } from '../runtime/context.js';

/** A request that is only passed on may have no criticality of its own, and then leaves that to the node. */
export interface Served extends Omit<RequestContext, 'criticality'> {
  readonly criticality: Criticality | undefined;
  /** The deadline is a stranger's. It ends this call, but the node, which may trust us, is not told of it. */
  readonly hidesDeadline?: boolean;
  /** Its caller gets each 429 itself, and so is not throttled for them here. */
  readonly hearsQuota?: boolean;
  /** Set by a proxy that records the request. The call's attempts then go into that record. */
  readonly observer?: object | undefined;
}

export class CallDeadline {
  readonly ownTimeoutMs: number;
  readonly #serves: Served | undefined;
  #ownAt = 0;

  constructor(ownTimeoutMs: number, serves: Served | undefined) {
    this.ownTimeoutMs = ownTimeoutMs;
    this.#serves = serves?.isClosed === false ? serves : undefined;
  }

  /** An inherited deadline lapses once the request has been answered, also for a call that is under way. */
  get at(): number {
    const serves = this.#serves;
    return serves === undefined || serves.isAnswered ? this.#ownAt : Math.min(this.#ownAt, serves.deadline);
  }

  get toldToNode(): number {
    return this.#serves?.hidesDeadline === true ? this.#ownAt : this.at;
  }

  /** The time that the call has in all. */
  get timeoutMs(): number {
    return Math.max(0, this.ownTimeoutMs - (this.#ownAt - this.at));
  }

  start(now: number): void {
    this.#ownAt = now + this.ownTimeoutMs;
  }

  /** For time spent waiting for the caller's upload. */
  extend(ms: number): void {
    this.#ownAt += ms;
  }

  elapsedMs(now: number): number {
    return Math.max(0, now - (this.#ownAt - this.ownTimeoutMs));
  }
}
