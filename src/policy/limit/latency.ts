/** The latency of a route's last few answers. */

const WEIGHT = 0.1;
/** Nearly all answers come within this many mean deviations of the mean, as in TCP's retransmission timer. */
const TAIL_DEVIATIONS = 2;

export class Latency {
  /** 0 before the first answer. */
  meanMs = 0;
  lastMs = 0;
  lowestMs = Infinity;
  #deviationMs = 0;
  #samples = 0;

  get tailMs(): number {
    return this.meanMs + TAIL_DEVIATIONS * this.#deviationMs;
  }

  /** The tail over the mean. */
  get spread(): number {
    return this.meanMs === 0 ? 1 : this.tailMs / this.meanMs;
  }

  add(latencyMs: number): void {
    this.lastMs = latencyMs;
    this.lowestMs = Math.min(this.lowestMs, latencyMs);
    const weight = Math.max(WEIGHT, 1 / ++this.#samples);
    if (this.#samples > 1) this.#deviationMs += weight * (Math.abs(latencyMs - this.meanMs) - this.#deviationMs);
    this.meanMs += weight * (latencyMs - this.meanMs);
  }

  /** For when the queue that it describes is known to be gone. */
  forget(): void {
    this.#samples = this.#deviationMs = 0;
  }
}
