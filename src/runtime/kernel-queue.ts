/**
 * The queue of a server that starts each request as it reads it, as in observe-only mode. That queue is in the kernel,
 * and shows only as a run of requests with no pause: those of one turn of the event loop, or of many turns that each
 * found another connection to accept.
 */
import { performance } from 'node:perf_hooks';
import { nextTurn } from './timers.js';

const PAUSE_MS = 1;

export class KernelQueue {
  #requests = 0;
  #firstAt = 0;
  #lastAt = 0;
  #idleSeenMs = 0;
  #isInTurn = false;
  #hasAccepted = false;
  #goesOn = false;

  noteConnection(): void {
    this.#hasAccepted = true;
  }

  noteRequest(now: number): void {
    if (!this.#isInTurn) {
      this.#forgetAfterPause();
      if (!this.#goesOn) this.#requests = 0;
      this.#isInTurn = true;
      nextTurn(this.#endTurn);
    }
    if (this.#requests++ === 0) this.#firstAt = now;
    this.#lastAt = now;
  }

  /** The latest run. */
  get load(): { readonly waiting: number; readonly longestWaitMs: number } {
    this.#forgetAfterPause();
    return { waiting: Math.max(0, this.#requests - 1), longestWaitMs: this.#requests && this.#lastAt - this.#firstAt };
  }

  readonly #endTurn = (): void => {
    this.#goesOn = this.#hasAccepted;
    this.#isInTurn = this.#hasAccepted = false;
  };

  #forgetAfterPause(): void {
    const { idleTime } = performance.nodeTiming;
    if (idleTime - this.#idleSeenMs > PAUSE_MS) this.#requests = 0;
    this.#idleSeenMs = idleTime;
  }
}
