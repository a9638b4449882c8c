/**
 * How fast a backlog of jobs may run. The pace is a load, the mean number of jobs running at once, so it suits jobs of
 * any length: one starts every meanMs / load. The load starts small, and grows by half each second while the event loop
 * has time to spare. If the pressure returns, half the load of that moment becomes a ceiling, passed only slowly.
 */

const FIRST_LOAD = 0.1;
const MIN_LOAD = 0.02;
const REVIEW_EVERY_MS = 1000;
const GROWTH = 1.5;
const GROWTH_WHEN_BUSY = 1.1;
const GROWTH_PAST_CEILING = 1.02;
/** Below this share of busy time, growing by half cannot fill the event loop. */
const SPARE_BELOW = 0.6;
const FULL_ABOVE = 0.8;
const MAX_REST_MS = 5000;

export class JobPace {
  readonly #mostAtOnce: number;
  readonly #loopBusyShare: () => number;
  #load = FIRST_LOAD;
  #ceiling = Infinity;
  #meanMs: number | undefined;
  #startedAt = -Infinity;
  /** Set while a backlog is being run. */
  #reviewedAt: number | undefined;

  /** `loopBusyShare` gives the share of the time since it was last called for which the event loop was busy. */
  constructor(mostAtOnce: number, loopBusyShare: () => number) {
    this.#mostAtOnce = mostAtOnce;
    this.#loopBusyShare = loopBusyShare;
  }

  /** When the next job may start. `Infinity` means not until one ends. */
  nextStartAt(running: number): number {
    if (running >= Math.ceil(this.#load)) return Infinity;
    const meanMs = this.#meanMs ?? 0;
    return this.#startedAt + Math.min(meanMs / this.#load, meanMs + MAX_REST_MS);
  }

  noteStart(now: number): void {
    this.#startedAt = now;
    if (now - (this.#reviewedAt ?? -Infinity) < REVIEW_EVERY_MS) return;
    const busyShare = this.#loopBusyShare();
    if (this.#reviewedAt !== undefined) this.#review(busyShare);
    this.#reviewedAt = now;
  }

  noteEnd(tookMs: number): void {
    this.#meanMs = this.#meanMs === undefined ? tookMs : this.#meanMs + (tookMs - this.#meanMs) / 4;
  }

  notePressure(): void {
    if (this.#reviewedAt === undefined) return;
    this.#reviewedAt = undefined;
    this.#ceiling = Math.max(MIN_LOAD, this.#load / 2);
    this.#load = Math.min(FIRST_LOAD, this.#ceiling);
  }

  /** The next backlog may meet another load, so what was learned is dropped. */
  noteEmpty(): void {
    this.#reviewedAt = undefined;
    this.#ceiling = Infinity;
    this.#load = FIRST_LOAD;
  }

  #review(busyShare: number): void {
    const load = this.#load;
    const growth = busyShare < SPARE_BELOW ? GROWTH : GROWTH_WHEN_BUSY;
    const grown = load < this.#ceiling ? Math.min(this.#ceiling, load * growth) : load * GROWTH_PAST_CEILING;
    this.#load = busyShare > FULL_ABOVE ? Math.max(MIN_LOAD, load / GROWTH) : Math.min(this.#mostAtOnce, grown);
  }
}
