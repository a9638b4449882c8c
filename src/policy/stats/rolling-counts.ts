const BUCKETS = 20;

/** A few counters over the recent past, in fixed memory. Counts expire a twentieth of the window at a time. */
export class RollingCounts {
  readonly #bucketMs: number;
  readonly #buckets: Float64Array;
  readonly #totals: Float64Array;
  #newest = 0;
  #newestEndsAt = 0;
  #offset = 0;

  constructor(windowMs: number, counters: number) {
    this.#bucketMs = windowMs / BUCKETS;
    this.#buckets = new Float64Array(BUCKETS * counters);
    this.#totals = new Float64Array(counters);
  }

  add(counter: number, now: number): void {
    if (now >= this.#newestEndsAt) this.#advance(now);
    this.#buckets[this.#offset + counter]!++;
    this.#totals[counter]!++;
  }

  total(counter: number, now: number): number {
    if (now >= this.#newestEndsAt) this.#advance(now);
    return this.#totals[counter]!;
  }

  clear(): void {
    this.#buckets.fill(0);
    this.#totals.fill(0);
  }

  #advance(now: number): void {
    const newest = Math.floor(now / this.#bucketMs);
    this.#newestEndsAt = (newest + 1) * this.#bucketMs;
    if (newest <= this.#newest) return;
    const counters = this.#totals.length;
    for (let bucket = Math.max(this.#newest, newest - BUCKETS) + 1; bucket <= newest; bucket++) {
      this.#offset = (bucket % BUCKETS) * counters;
      for (let counter = 0; counter < counters; counter++) {
        this.#totals[counter]! -= this.#buckets[this.#offset + counter]!;
        this.#buckets[this.#offset + counter] = 0;
      }
    }
    this.#newest = newest;
  }
}
