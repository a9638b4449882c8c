/** Groups answers into rounds, each of which is one point on the curve of latency over load. */

export interface Round {
  /** The mean number in flight when its calls were sent. */
  readonly load: number;
  readonly latencyMs: number;
  readonly quickestMs: number;
  /** load / latency, which by Little's law is the throughput at that load. */
  readonly rate: number;
}

const MIN_SAMPLES = 6;
/** A round goes on until the standard error of its latency is within this share of it, or it has this many samples. */
const PRECISION = 0.15;
const ENOUGH_SAMPLES = 32;

export class Rounds {
  #since = 0;
  #samples = 0;
  #loads = 0;
  #latencies = 0;
  #squares = 0;
  #quickestMs = Infinity;
  /** Variance over the squared mean. In a mix, a few answers in a row can all be quick, and look precise. */
  #lastSpread = 0;

  /** Returns the round that this answer completes, if it does. */
  add(load: number, latencyMs: number, timeoutMs: number, now: number): Round | undefined {
    const samples = ++this.#samples;
    if (samples === 1) this.#since = now;
    this.#loads += load;
    this.#latencies += latencyMs;
    this.#squares += latencyMs ** 2;
    this.#quickestMs = Math.min(this.#quickestMs, latencyMs);
    const spanMs = now - this.#since;
    if (samples < MIN_SAMPLES || 2 * spanMs < this.#latencies / samples) return undefined;
    // Quick answers come first. While the load has spent far longer in flight than they did, slow ones are still to come.
    if ((this.#loads / samples - 1) * spanMs > 2 * this.#latencies && spanMs < timeoutMs) return undefined;
    const spread = (samples * this.#squares) / this.#latencies ** 2 - 1;
    if (samples < ENOUGH_SAMPLES && Math.max(spread, this.#lastSpread) > (samples - 1) * PRECISION ** 2)
      return undefined;
    const round = {
      load: this.#loads / samples,
      latencyMs: this.#latencies / samples,
      quickestMs: this.#quickestMs,
      rate: this.#loads / this.#latencies,
    };
    this.#lastSpread = spread;
    this.restart();
    return round;
  }

  restart(): void {
    this.#samples = this.#loads = this.#latencies = this.#squares = 0;
    this.#quickestMs = Infinity;
  }
}

/** Rounds that differ by less than the first factor are alike, and by more than the second clearly differ. */
export const ALIKE = 1.25;
export const CLEARLY = 1.5;
