/**
 * Whether a server's slow answers come from a queue. Behind a queue, latency is proportional to the load that a request
 * found when it started. For a long poll or a slow dependency it is not, however many requests are open. So this fits
 * log latency to log load over one spell of slow answers, and wants a clear slope.
 *
 * Where all requests share the workers, hardly any answer comes. The proof then is that callers keep giving up, each
 * after the same time, while more arrive.
 */
import { logOf } from './latency.js';

const LEAST_SAMPLES = 6;
const LEAST_SLOPE = 0.5;
/** The square of Student's t for the slope. */
const LEAST_SIGNIFICANCE = 12;
/** Past this many samples, old ones fade. */
const MOST_SAMPLES = 2000;

const GIVEN_UP_IN_A_ROW = 10;
/** A caller that waits longer than this is polling, and means to give up. */
const LONGEST_TIMEOUT_MS = 11_000;

export class QueueProof {
  #givenUp = 0;
  #givenUpAfterMs = 0;
  #samples = 0;
  #meanLoad = 0;
  #meanLatency = 0;
  #loadVariance = 0;
  #latencyVariance = 0;
  #covariance = 0;

  get holds(): boolean {
    if (this.#samples < LEAST_SAMPLES || this.#covariance <= LEAST_SLOPE * this.#loadVariance) return false;
    const explained = this.#covariance ** 2 / (this.#loadVariance * this.#latencyVariance);
    return explained * (this.#samples - 2) >= LEAST_SIGNIFICANCE * (1 - explained);
  }

  /** Returns whether this caller's leaving completes the proof. */
  noteGivenUp(afterMs: number, sinceLastStartMs: number): boolean {
    const isAlike = Math.abs(afterMs - this.#givenUpAfterMs) < 0.2 * afterMs;
    const looksLikeTimeout = afterMs < LONGEST_TIMEOUT_MS && sinceLastStartMs < 0.1 * afterMs;
    this.#givenUp = isAlike && looksLikeTimeout ? this.#givenUp + 1 : 0;
    this.#givenUpAfterMs = afterMs;
    return this.#givenUp >= GIVEN_UP_IN_A_ROW;
  }

  add(load: number, latencyMs: number): void {
    this.#samples = Math.min(this.#samples + 1, MOST_SAMPLES);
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
    this.#samples = this.#givenUp = 0;
  }
}
