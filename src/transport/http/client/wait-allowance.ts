/** The time that one call may spend with no attempt under way, in all: in the queue, and before it is sent again. */
import type { Clock, Timer } from '../../../policy/clock.js';

export class WaitAllowance {
  readonly #clock: Clock;
  readonly #onSpent: () => void;
  #leftMs: number;
  #wait: { readonly since: number; readonly timer: Timer } | undefined;

  constructor(ms: number, clock: Clock, onSpent: () => void) {
    this.#leftMs = ms;
    this.#clock = clock;
    this.#onSpent = onSpent;
  }

  start(): void {
    this.#wait ??= { since: this.#clock.now(), timer: this.#clock.setTimer(Math.max(0, this.#leftMs), this.#onSpent) };
  }

  stop(): void {
    if (this.#wait === undefined) return;
    this.#wait.timer.cancel();
    this.#leftMs -= this.#clock.now() - this.#wait.since;
    this.#wait = undefined;
  }
}
