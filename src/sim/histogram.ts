/** Latencies in fixed memory. Each bin is 2% wider than the last, from 10 µs to beyond a week. */
const LOWEST_MS = 0.01;
const BINS_PER_E = 50;
const BINS = 1280;

export class Histogram {
  #counts: Uint32Array | undefined;
  #total = 0;

  add(ms: number): void {
    const bin = Math.round(BINS_PER_E * Math.log(Math.max(1, ms / LOWEST_MS)));
    (this.#counts ??= new Uint32Array(BINS))[Math.min(BINS - 1, bin)]!++;
    this.#total++;
  }

  /** `null` when there is no sample. */
  quantile(share: number): number | null {
    let left = Math.ceil(share * this.#total);
    const bin = this.#counts?.findIndex((count) => (left -= count) <= 0);
    return bin === undefined ? null : Number((LOWEST_MS * Math.exp(bin / BINS_PER_E)).toPrecision(3));
  }
}
