/**
 * What one caller knows of one node's latency, and the thresholds that follow from it. Averages are geometric, so that
 * a few very slow calls among quick ones do not read as a queue. Every threshold is relative to the baseline latency and
 * to the timeout T.
 */

const SMOOTHING_WEIGHT = 0.15;
const STEADY_WEIGHT = 0.05;
const SPREAD_WEIGHT = 0.02;
const USUAL_SPREAD = 0.4;
const SAMPLES_FOR_BASELINE = 8;
const MIN_ASSUMED_TIMEOUT_MS = 500;
const MIN_MS = 0.01;

/** How the baseline is known: from the first answers, from a slowdown under pressure, or from a steady period. */
type Trust = 'assumed' | 'rebased' | 'confirmed';

export const logOf = (latencyMs: number): number => Math.log(Math.max(MIN_MS, latencyMs));

export class Latency {
  samples = 0;
  /** Over the last few answers. */
  smoothedRttMs = 0;
  /** Over the last twenty or so. */
  steadyMs = 0;
  /** The latency with no queue: the lowest that `steadyMs` has been since the last rebase. */
  baselineRttMs = 0;
  /** The same with no allowance for noise, which a cliff's late answers would inflate. */
  lowestMs = Infinity;
  trust: Trust = 'assumed';
  #knownTimeoutMs: number | undefined;
  #logSmoothed = 0;
  #logSteady = 0;
  #logVariance = 0;

  constructor(timeoutMs: number | undefined) {
    this.setTimeoutMs(timeoutMs);
  }

  setTimeoutMs(timeoutMs: number | undefined): void {
    this.#knownTimeoutMs = timeoutMs;
    if (this.samples === 0) this.baselineRttMs = 0.1 * (timeoutMs ?? MIN_ASSUMED_TIMEOUT_MS);
  }

  /** A server cannot know how long its callers wait, so it assumes that they are not patient. */
  get #timeoutMs(): number {
    return this.#knownTimeoutMs ?? Math.max(MIN_ASSUMED_TIMEOUT_MS, 8 * this.baselineRttMs);
  }

  get hasBaseline(): boolean {
    return this.samples >= SAMPLES_FOR_BASELINE;
  }

  /** Latency from here up is slower than the baseline, for whatever reason. */
  get slowMs(): number {
    return 1.5 * this.baselineRttMs;
  }

  /** Latency above this is evidence of queueing. */
  get queueingMs(): number {
    return this.#aim(5.5);
  }

  /** Past this, too many answers come too late. */
  get dangerMs(): number {
    return this.baselineRttMs + 0.65 * Math.max(0, this.#timeoutMs - this.baselineRttMs);
  }

  /** What a window is sized for when it first appears. */
  get toleratedMs(): number {
    return Math.min(this.dangerMs, this.baselineRttMs + Math.max(12 * this.baselineRttMs, 200));
  }

  /**
   * The latency to hold a window of this size at: aim * (0.55 + 1.1 / sqrt(size)), levelling off towards 0.65 T. A
   * small window gets a higher target than a large one, and all callers see the same queue, so their windows even out.
   */
  targetMs(size: number): number {
    const aimMs = this.#aimByTrust();
    const minMs = Math.max(0.55 * aimMs, this.trust === 'assumed' ? 0 : Math.min(aimMs, 1.5 * this.baselineRttMs));
    const extraMs = (1.1 * aimMs) / Math.sqrt(size);
    const roomMs = 0.65 * this.#timeoutMs - minMs;
    return roomMs <= 0 ? minMs : minMs + (roomMs * extraMs) / (roomMs + extraMs);
  }

  /** `shownMs` is what the smoothed latency is told. A small window gets few answers, so each of them counts for more. */
  add(latencyMs: number, shownMs: number, size: number): void {
    const log = logOf(latencyMs);
    const minWeight = 1 / ++this.samples;
    const smoothingWeight = Math.max(SMOOTHING_WEIGHT, minWeight, 1 / (size + 1));
    this.#logSmoothed += ((shownMs === latencyMs ? log : logOf(shownMs)) - this.#logSmoothed) * smoothingWeight;
    this.#logVariance +=
      this.samples === 1 ? 0 : ((log - this.#logSteady) ** 2 - this.#logVariance) * Math.max(SPREAD_WEIGHT, minWeight);
    this.#logSteady += (log - this.#logSteady) * Math.max(STEADY_WEIGHT, minWeight);
    this.smoothedRttMs = Math.exp(this.#logSmoothed);
    this.steadyMs = Math.exp(this.#logSteady);
    if (this.samples <= SAMPLES_FOR_BASELINE || this.steadyMs < this.lowestMs) this.lowestMs = this.steadyMs;
    if (this.samples > SAMPLES_FOR_BASELINE && this.steadyMs >= this.baselineRttMs) return;
    // The lowest of many noisy averages is far below the true one, by about half the spread.
    const spread = Math.sqrt(this.#logVariance);
    const baselineRttMs = this.steadyMs * Math.exp(0.5 * Math.max(0, spread - USUAL_SPREAD));
    if (this.samples <= SAMPLES_FOR_BASELINE || baselineRttMs < this.baselineRttMs) this.baselineRttMs = baselineRttMs;
  }

  rebase(baselineRttMs: number, trust: Trust): void {
    if (baselineRttMs !== this.baselineRttMs) this.baselineRttMs = this.lowestMs = baselineRttMs;
    this.trust = trust;
    if (trust === 'rebased') this.#logSteady = logOf((this.steadyMs = baselineRttMs));
  }

  /** For when the queue that the smoothed latency describes is known to be gone. */
  forgetSmoothedRtt(): void {
    if (this.samples > 0) this.#logSmoothed = logOf((this.smoothedRttMs = this.baselineRttMs));
  }

  /**
   * A baseline that was measured under pressure may hold other callers' queue, and to aim at a multiple of it would starve
   * them. So it earns a lower multiple, and an assumed one no more than a confirmed caller would have.
   */
  #aimByTrust(): number {
    if (this.trust === 'confirmed') return this.queueingMs;
    return Math.min(this.#aim(2), this.trust === 'assumed' ? 0.35 * this.#timeoutMs : Infinity);
  }

  /** Over a wide range of baselines this is 0.35 T, so that callers agree on it though their estimates differ. */
  #aim(multiple: number): number {
    const { baselineRttMs } = this;
    const byTimeout = Math.max(0.35 * this.#timeoutMs, baselineRttMs + 0.25 * (this.#timeoutMs - baselineRttMs));
    return Math.min(byTimeout, Math.max(multiple * baselineRttMs, baselineRttMs + 50));
  }
}
