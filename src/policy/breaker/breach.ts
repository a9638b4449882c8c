/**
 * Whether a share of bad results has stayed over its threshold for a set time. A percentile is such a share: "p99 over
 * X" says that more than 1% of the requests took longer than X.
 *
 * Time is cut into slices of a tenth of `forMs`, and every slice must be over. One window of the whole length would
 * not do: a spike of a second holds a 30 s p99 up for all of the 30 s.
 */

export interface Threshold {
  readonly cause: 'latency' | 'failure-rate';
  /** The share of results that may be bad. Below 1. */
  readonly allowed: number;
  isBad(failed: boolean, latencyMs: number): boolean;
}

/** The requests that broke a threshold. `bad` ones were too slow, or failed. */
export interface BreachEvidence {
  readonly requests: number;
  readonly bad: number;
  /** The share that may be bad. */
  readonly allowed: number;
}

export interface Broken {
  readonly cause: Threshold['cause'];
  readonly evidence: BreachEvidence;
}

export function broken({ cause, allowed }: Threshold, requests: number, bad: number): Broken {
  return { cause, evidence: { requests, bad, allowed } };
}

const SLICES = 10;
/** Under light traffic a slice goes on until it holds this many results. */
const MIN_RESULTS = 5;
const MIN_SLICES = 2;
/** So that exactly 1 in 1000 is not over `1 - 0.999`. */
const ROUNDING = 1e-9;

export function isOver(bad: number, results: number, allowed: number): boolean {
  return bad > allowed * results + ROUNDING;
}

export class Breach {
  readonly threshold: Threshold;
  readonly #forMs: number;
  #overSince: number | undefined;
  #slicesOver = 0;
  #sliceSince = 0;
  #results = 0;
  #bad = 0;
  #lastAt = 0;
  /** In the slices before this one. */
  #earlier = { results: 0, bad: 0 };

  constructor(threshold: Threshold, forMs: number) {
    this.threshold = threshold;
    this.#forMs = forMs;
  }

  get broken(): Broken {
    return broken(this.threshold, this.#earlier.results + this.#results, this.#earlier.bad + this.#bad);
  }

  /** Counts one result, and returns whether the breach has now lasted. */
  record(failed: boolean, latencyMs: number, now: number): boolean {
    if (this.#overSince !== undefined) this.#advance(now - latencyMs, now);
    const isBad = this.threshold.isBad(failed, latencyMs);
    if (this.#overSince === undefined) {
      if (!isBad) return false;
      this.#overSince = now;
      this.#slicesOver = 0;
      this.#earlier = { results: 0, bad: 0 };
      this.#startSlice(now);
    }
    this.#lastAt = now;
    this.#results++;
    if (!isBad) return false;
    this.#bad++;
    return now - this.#overSince >= this.#forMs && this.#slicesOver >= MIN_SLICES && this.#isSliceOver();
  }

  clear(): void {
    this.#overSince = undefined;
  }

  #advance(arrivedAt: number, now: number): void {
    // A server that sat idle was not slow meanwhile.
    if (arrivedAt - this.#lastAt > this.#forMs / 2) return this.clear();
    if (now - this.#sliceSince < this.#forMs / SLICES || this.#results < MIN_RESULTS) return;
    if (!this.#isSliceOver()) return this.clear();
    this.#slicesOver++;
    this.#earlier.results += this.#results;
    this.#earlier.bad += this.#bad;
    this.#startSlice(now);
  }

  #startSlice(now: number): void {
    this.#sliceSince = now;
    this.#results = this.#bad = 0;
  }

  #isSliceOver(): boolean {
    return isOver(this.#bad, this.#results, this.threshold.allowed);
  }
}
