/** Notices when this process has not run for a while. Answers that lay unread meanwhile say nothing of any node. */
import type { Clock, Timer } from '../policy/clock.js';

const TICKS_PER_TIMEOUT = 8;
const MIN_TICK_MS = 25;
const MAX_TICK_MS = 250;

export class StallWatch {
  readonly #clock: Clock;
  readonly #settings: { readonly timeoutMs: number };
  readonly #isNeeded: () => boolean;
  #timer: Timer | undefined;
  #tickMs = 0;
  #dueAt = Infinity;
  #stalledFrom = -Infinity;
  #stalledUntil = -Infinity;

  constructor(clock: Clock, settings: { readonly timeoutMs: number }, isNeeded: () => boolean) {
    this.#clock = clock;
    this.#settings = settings;
    this.#isNeeded = isNeeded;
  }

  start(now: number): void {
    if (this.#timer !== undefined) return;
    this.#tickMs = Math.min(MAX_TICK_MS, Math.max(MIN_TICK_MS, this.#settings.timeoutMs / TICKS_PER_TIMEOUT));
    this.#dueAt = now + this.#tickMs;
    this.#timer = this.#clock.setBackgroundTimer(this.#tickMs, this.#tick);
  }

  /** Whether a stall took up most of the time since `from`. */
  explains(from: number, now: number): boolean {
    // The timer of a call may fire before ours.
    this.#look(now);
    return this.#stalledUntil - Math.max(from, this.#stalledFrom) > (now - from) / 2;
  }

  stop(): void {
    this.#timer?.cancel();
  }

  /** It may have begun at any time since the last tick. */
  #look(now: number): void {
    if (now - this.#dueAt < this.#tickMs) return;
    this.#stalledFrom = this.#dueAt - this.#tickMs;
    this.#stalledUntil = now;
  }

  readonly #tick = (): void => {
    const now = this.#clock.now();
    this.#look(now);
    this.#timer = undefined;
    this.#dueAt = Infinity;
    if (this.#isNeeded()) this.start(now);
  };
}
