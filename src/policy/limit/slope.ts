/** Fits log latency to log load, to tell whether the one rises with the other. */
import { logOf } from './latency.js';

const MIN_SAMPLES = 6;
const MIN_SLOPE = 0.5;
/** The square of Student's t for the slope. */
const MIN_SIGNIFICANCE = 12;
/** Past this many samples, old ones fade. */
const MAX_SAMPLES = 2000;

export class Slope {
  #samples = 0;
  #meanLoad = 0;
  #meanLatency = 0;
  #loadVariance = 0;
  #latencyVariance = 0;
  #covariance = 0;

  get isRising(): boolean {
    if (this.#samples < MIN_SAMPLES || this.#covariance <= MIN_SLOPE * this.#loadVariance) return false;
    const explained = this.#covariance ** 2 / (this.#loadVariance * this.#latencyVariance);
    return explained * (this.#samples - 2) >= MIN_SIGNIFICANCE * (1 - explained);
  }

  /** The geometric mean. */
  get meanLoad(): number {
    return Math.exp(this.#meanLoad);
  }

  add(load: number, latencyMs: number): void {
    this.#samples = Math.min(this.#samples + 1, MAX_SAMPLES);
    const weight = 1 / this.#samples;
    const loadOff = Math.log(load) - this.#meanLoad;
    const latencyOff = logOf(latencyMs) - this.#meanLatency;
    this.#meanLoad += weight * loadOff;
    this.#meanLatency += weight * latencyOff;
    this.#loadVariance = (1 - weight) * (this.#loadVariance + weight * loadOff ** 2);
    this.#latencyVariance = (1 - weight) * (this.#latencyVariance + weight * latencyOff ** 2);
    this.#covariance = (1 - weight) * (this.#covariance + weight * loadOff * latencyOff);
  }

  /** The first sample after this replaces all that was known. */
  clear(): void {
    this.#samples = 0;
  }
}
