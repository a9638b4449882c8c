/**
 * What one caller knows of one node's latency, and the thresholds that follow from it. Averages are geometric, so that
 * a few very slow calls among quick ones do not read as a queue. Every threshold is relative to the base latency and
 * to the timeout T.
 */

const LEVEL_WEIGHT = 0.15;
const STEADY_WEIGHT = 0.05;
const SPREAD_WEIGHT = 0.02;
const USUAL_SPREAD = 0.4;
const SAMPLES_FOR_BASE = 8;
const LEAST_ASSUMED_TIMEOUT_MS = 500;
const SHORTEST_MS = 0.01;

/** How the base is known: from the first answers, from a slowdown under pressure, or from a calm spell. */
type Trust = 'assumed' | 'rebased' | 'confirmed';

export const logOf = (latencyMs: number): number => Math.log(Math.max(SHORTEST_MS, latencyMs));

export class Latency {
  samples = 0;
  /** Over the last few answers. */
  levelMs = 0;
  /** Over the last twenty or so. */
  steadyMs = 0;
  /** The latency with no queue: the lowest that `steadyMs` has been since the last rebase. */
  baseMs = 0;
  /** The same with no allowance for noise, which a cliff's late answers would inflate. */
  lowestMs = Infinity;
  trust: Trust = 'assumed';
  #knownTimeoutMs: number | undefined;
  #logLevel = 0;
  #logSteady = 0;
  #logVariance = 0;

  constructor(timeoutMs: number | undefined) {
    this.setTimeoutMs(timeoutMs);
  }

  setTimeoutMs(timeoutMs: number | undefined): void {
    this.#knownTimeoutMs = timeoutMs;
    if (this.samples === 0) this.baseMs = 0.1 * (timeoutMs ?? LEAST_ASSUMED_TIMEOUT_MS);
  }

  /** A server cannot know how long its callers wait, so it assumes that they are not patient. */
  get #timeoutMs(): number {
    return this.#knownTimeoutMs ?? Math.max(LEAST_ASSUMED_TIMEOUT_MS, 8 * this.baseMs);
  }

  get hasBase(): boolean {
    return this.samples >= SAMPLES_FOR_BASE;
  }

  /** Latency from here up is slower than the base, for whatever reason. */
  get slowMs(): number {
    return 1.5 * this.baseMs;
  }

  /** Latency above this is evidence of queueing. */
  get queueingMs(): number {
    return this.#aim(5.5);
  }

  /** Past this, too many answers come too late. */
  get dangerMs(): number {
    return this.baseMs + 0.65 * Math.max(0, this.#timeoutMs - this.baseMs);
  }

  /** What a window is sized for when it first appears. */
  get toleratedMs(): number {
    return Math.min(this.dangerMs, this.baseMs + Math.max(12 * this.baseMs, 200));
  }

  /**
   * The latency to hold a window of this size at: aim * (0.55 + 1.1 / sqrt(size)), levelling off towards 0.65 T. A
   * small window gets a higher target than a large one, and all callers see the same queue, so their windows even out.
   */
  targetMs(size: number): number {
    const aimMs = this.#aimByTrust();
    const leastMs = Math.max(0.55 * aimMs, this.trust === 'assumed' ? 0 : Math.min(aimMs, 1.5 * this.baseMs));
    const extraMs = (1.1 * aimMs) / Math.sqrt(size);
    const roomMs = 0.65 * this.#timeoutMs - leastMs;
    return roomMs <= 0 ? leastMs : leastMs + (roomMs * extraMs) / (roomMs + extraMs);
  }

  /** `shownMs` is what the level is told. A small window gets few answers, so each of them counts for more. */
  add(latencyMs: number, shownMs: number, size: number): void {
    const log = logOf(latencyMs);
    const leastWeight = 1 / ++this.samples;
    const levelWeight = Math.max(LEVEL_WEIGHT, leastWeight, 1 / (size + 1));
    this.#logLevel += ((shownMs === latencyMs ? log : logOf(shownMs)) - this.#logLevel) * levelWeight;
    this.#logVariance +=
      this.samples === 1
        ? 0
        : ((log - this.#logSteady) ** 2 - this.#logVariance) * Math.max(SPREAD_WEIGHT, leastWeight);
    this.#logSteady += (log - this.#logSteady) * Math.max(STEADY_WEIGHT, leastWeight);
    this.levelMs = Math.exp(this.#logLevel);
    this.steadyMs = Math.exp(this.#logSteady);
    if (this.samples <= SAMPLES_FOR_BASE || this.steadyMs < this.lowestMs) this.lowestMs = this.steadyMs;
    if (this.samples > SAMPLES_FOR_BASE && this.steadyMs >= this.baseMs) return;
    // The lowest of many noisy averages is far below the true one, by about half the spread.
    const spread = Math.sqrt(this.#logVariance);
    const baseMs = this.steadyMs * Math.exp(0.5 * Math.max(0, spread - USUAL_SPREAD));
    if (this.samples <= SAMPLES_FOR_BASE || baseMs < this.baseMs) this.baseMs = baseMs;
  }

  rebase(baseMs: number, trust: Trust): void {
    if (baseMs !== this.baseMs) this.baseMs = this.lowestMs = baseMs;
    this.trust = trust;
    if (trust === 'rebased') this.#logSteady = logOf((this.steadyMs = baseMs));
  }

  /** For when the queue that the level describes is known to be gone. */
  forgetLevel(): void {
    if (this.samples > 0) this.#logLevel = logOf((this.levelMs = this.baseMs));
  }

  /**
   * A base that was measured under pressure may hold other callers' queue, and to aim at a multiple of it would starve
   * them. So it earns a lower multiple, and an assumed one no more than a confirmed caller would have.
   */
  #aimByTrust(): number {
    if (this.trust === 'confirmed') return this.queueingMs;
    return Math.min(this.#aim(2), this.trust === 'assumed' ? 0.35 * this.#timeoutMs : Infinity);
  }

  /** Over a wide range of bases this is 0.35 T, so that callers agree on it though their estimates differ. */
  #aim(multiple: number): number {
    const { baseMs } = this;
    const byTimeout = Math.max(0.35 * this.#timeoutMs, baseMs + 0.25 * (this.#timeoutMs - baseMs));
    return Math.min(byTimeout, Math.max(multiple * baseMs, baseMs + 50));
  }
}
