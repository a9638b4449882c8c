/**
 * Whether a threshold has stayed broken for a set time. Time is cut into slices of a tenth of `forMs`, and every slice
 * must be over. One window of the whole length would not do: a spike of a second holds a 30 s p99 up for all of the 30 s.
 */
import { BadCount, type Broken, isOver, type Threshold } from './threshold.js';

const SLICES = 10;
/** Under light traffic a slice goes on until it holds this many results. */
const MIN_RESULTS = 5;
const MIN_SLICES = 2;

export class SustainedBreach {
  readonly #forMs: number;
  readonly #slice: BadCount;
  readonly #whole: BadCount;
  #overSince: number | undefined;
  #slicesOver = 0;
  #sliceSince = 0;
  #lastAt = 0;

  constructor(threshold: Threshold, forMs: number) {
    this.#forMs = forMs;
    this.#slice = new BadCount(threshold);
    this.#whole = new BadCount(threshold);
  }

  /** Counts one result, and gives the evidence if the breach has now lasted. */
  record(failed: boolean, latencyMs: number, now: number): Broken | undefined {
    if (this.#overSince !== undefined) this.#advance(now - latencyMs, now);
    const isBad = this.#whole.threshold.isBad(failed, latencyMs);
    if (this.#overSince === undefined) {
      if (!isBad) return undefined;
      this.#overSince = now;
      this.#slicesOver = 0;
      this.#whole.clear();
      this.#startSlice(now);
    }
    this.#lastAt = now;
    this.#slice.add(isBad);
    this.#whole.add(isBad);
    const hasLasted = now - this.#overSince >= this.#forMs && this.#slicesOver >= MIN_SLICES;
    return isBad && hasLasted && isOver(this.#slice) ? this.#whole.broken : undefined;
  }

  clear(): void {
    this.#overSince = undefined;
  }

  #advance(arrivedAt: number, now: number): void {
    // A server that sat idle was not slow meanwhile.
    if (arrivedAt - this.#lastAt > this.#forMs / 2) return this.clear();
    if (now - this.#sliceSince < this.#forMs / SLICES || this.#slice.requests < MIN_RESULTS) return;
    if (!isOver(this.#slice)) return this.clear();
    this.#slicesOver++;
    this.#startSlice(now);
  }

  #startSlice(now: number): void {
    this.#sliceSince = now;
    this.#slice.clear();
  }
}
