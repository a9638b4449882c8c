/**
 * How many attempts one caller lets one node have at once.
 *
 * It is unlimited until there is evidence of queueing, and then starts with room for the usual traffic. From there
 * each round of answers multiplies it by a power of target / latency. Below 1 it paces: one attempt, then a pause.
 */
import { Cliff } from './cliff.js';
import { type Sample, Samples } from './samples.js';
import type { ConcurrencyLimit } from './limit.js';
import { Latency } from './latency.js';
import { QueueDetector } from './queue-detector.js';
import { BaselineEstimator, type LimitState } from './baseline-estimator.js';

/** The powers of target / latency for one round. Past 0.5, the lag of the answers makes the window swing. */
const GROWTH = 0.35;
const SHRINKAGE = 0.5;
const TIMEOUT_CUT = 0.4;
const REFUSAL_CUT = 0.8;
/** While latency does no harm, a round cuts no deeper. Or the last slow answers would close a window that sends nothing. */
const MIN_HARMLESS_RATIO = 0.4;
const MIN_SIZE = 0.03;
/** At this size, overload no longer explains a timeout. */
const FLOOR_SIZE = 0.3;
const RESTART_SIZE = 2;
const LIFT_AFTER_MS = 5000;
const MAX_PAUSE_MS = 5000;

export class AdaptiveLimit implements ConcurrencyLimit {
  readonly #onLimit: (size: number) => void;
  readonly #latency: Latency;
  readonly #baseline: BaselineEstimator;
  readonly #samples = new Samples();
  readonly #cliff = new Cliff();
  /** A server's window wants more proof than slow answers, because its callers may be content with them. */
  readonly #queueDetector: QueueDetector | undefined;
  #size = Infinity;
  #cutAt = -Infinity;
  #fullAt = -Infinity;
  #timeoutsInARow = 0;
  #awaitsFirstAnswer = false;

  /** On a server there is no `timeoutMs`. `onLimit` hears when the window begins to limit, and when it is lifted. */
  constructor(timeoutMs: number | undefined, onLimit: (size: number) => void) {
    this.#onLimit = onLimit;
    this.#latency = new Latency(timeoutMs);
    this.#baseline = new BaselineEstimator(this.#latency, timeoutMs ?? Infinity);
    this.#queueDetector = timeoutMs === undefined ? new QueueDetector(this.#latency) : undefined;
  }

  get size(): number {
    return this.#size;
  }

  get isAtFloor(): boolean {
    return this.#size <= FLOOR_SIZE;
  }

  get lastSentAt(): number {
    return this.#samples.lastSentAt;
  }

  get latencyMs(): number {
    return this.#latency.smoothedRttMs;
  }

  get lowestMs(): number {
    return this.#latency.lowestMs;
  }

  get queueingMs(): number {
    return this.#latency.queueingMs;
  }

  setTimeoutMs(timeoutMs: number): void {
    this.#latency.setTimeoutMs(timeoutMs);
    this.#baseline.timeoutMs = timeoutMs;
  }

  notePatience(patienceMs: number): void {
    this.#baseline.patienceMs = patienceMs;
  }

  hasRoom(running: number): boolean {
    return running === 0 || running + 1 <= this.#size;
  }

  isOvertaken(sample: Sample): boolean {
    return this.#samples.isOvertaken(sample);
  }

  pauseMs(latencyMs: number): number {
    if (this.#size >= 1) return 0;
    // At this size one answer sets the smoothed latency, so one that met a freeze must not stop the calls for minutes.
    const smoothedRttMs = Math.min(this.latencyMs, 20 * this.#latency.baselineRttMs);
    return Math.min(Math.max(MAX_PAUSE_MS, 20 * smoothedRttMs), latencyMs * (1 / this.#size - 1));
  }

  /** A caller starts from its own old share, or many would bury the node together. */
  restart(now: number): void {
    const usualSize = this.#latency.trust === 'confirmed' ? this.#baseline.usualRate * this.queueingMs : Infinity;
    this.#cut(Math.min(RESTART_SIZE, usualSize), now);
    this.#awaitsFirstAnswer = true;
    this.#timeoutsInARow = 0;
    this.#latency.forgetSmoothedRtt();
    this.#baseline.noteReturn();
    this.#samples.forgetUnanswered();
  }

  noteSent(running: number, now: number): Sample {
    const watchesForStall = this.#size === Infinity && this.#queueDetector === undefined && this.#latency.hasBaseline;
    if (watchesForStall && this.#samples.stalledForMs(now) > this.queueingMs) this.#beginLimiting(running, now);
    return this.#samples.send(this.#size < 1 ? this.#size : running, now);
  }

  noteEnded(sample: Sample): void {
    this.#samples.noteEnded(sample);
  }

  noteAnswer(sample: Sample, running: number, shortForMs: number, now: number): void {
    const latency = this.#latency;
    const latencyMs = now - sample.sentAt;
    const state = this.#state(shortForMs > 0);
    const { queueingMs } = state;
    if (!this.hasRoom(running) && (this.#size >= 1 || state.isShort)) this.#fullAt = now;
    if (latencyMs <= Math.max(queueingMs, state.targetMs)) this.#samples.noteQuick(sample);
    this.#baseline.countAnswer(latencyMs, now);
    // The backlog is gone. However slow the node now is, it has run this many of our attempts side by side before.
    if (this.#timeoutsInARow > 1) this.#growTo(this.#baseline.usualLoad);
    this.#timeoutsInARow = 0;
    // It shows the queue from before the last cut.
    if (sample.sentAt < this.#cutAt) return;
    // There was no queue, so the node that came back is not crowded after all.
    if (this.#awaitsFirstAnswer && latencyMs < 2 * latency.baselineRttMs) this.#growTo(RESTART_SIZE);
    this.#awaitsFirstAnswer = false;

    const smoothedBeforeMs = latency.smoothedRttMs;
    const isExcused = this.#size === Infinity && this.#samples.isOvertaken(sample);
    latency.add(latencyMs, isExcused ? Math.min(latencyMs, queueingMs) : latencyMs, this.#size);
    this.#baseline.learnWhileSteady(state, now);
    if (this.#size === Infinity) return this.#limitIfQueueing(sample, running, queueingMs, now);
    if (this.#stepsBackFromCliff(sample, smoothedBeforeMs, state.isShort, now)) return;

    const restoredSize = this.#baseline.learnFromPressure(latencyMs, sample.load, state, now);
    if (restoredSize !== undefined) {
      this.#growTo(restoredSize);
      this.#cliff.forget();
    } else if (this.#isUnneeded(state, now)) this.lift();
    else this.#steer(state.targetMs, sample.load, running, shortForMs, now);
  }

  noteRefusal({ sentAt }: Sample, running: number, now: number): void {
    // A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle.
    const size = Math.max(Math.min(this.#size, 1), REFUSAL_CUT * Math.min(this.#size, running));
    if (sentAt >= this.#cutAt) this.#cut(size, now);
  }

  noteTimeout(sample: Sample, running: number, now: number): void {
    const afterMs = now - sample.sentAt;
    if (afterMs <= this.queueingMs || this.#samples.isOvertaken(sample)) return;
    if (this.#size === Infinity && this.#queueDetector !== undefined) {
      if (this.#latency.samples === 0 || !this.#queueDetector.noteGivenUp(afterMs, now - this.#samples.lastSentAt))
        return;
    }
    this.#timeoutsInARow++;
    if (this.#size === Infinity) return this.#beginLimiting(0, now);
    if (sample.sentAt < this.#cutAt) return;
    // One timeout among answers may be the tail of a healthy node, so it weighs only as much as a slow answer.
    if (this.#timeoutsInARow === 1) this.#resize(this.#scaled(-SHRINKAGE));
    else this.#cut(TIMEOUT_CUT * Math.min(this.#size, running), now);
  }

  #state(isShort: boolean): LimitState {
    const { queueingMs } = this;
    const size = this.#size;
    // While every call finds room, nothing is gained by aiming below the first sign of a queue.
    const targetMs = size === Infinity ? queueingMs : Math.max(this.#latency.targetMs(size), isShort ? 0 : queueingMs);
    return { size, isAtMinimum: size <= 2 * MIN_SIZE, targetMs, queueingMs, isShort };
  }

  #limitIfQueueing(sample: Sample, running: number, queueingMs: number, now: number): void {
    const latencyMs = now - sample.sentAt;
    const { smoothedRttMs, toleratedMs } = this.#latency;
    const isQueueing =
      this.#queueDetector?.noteAnswer(sample, latencyMs, running, queueingMs) ??
      Math.min(smoothedRttMs, latencyMs) > queueingMs;
    if (isQueueing) this.#beginLimiting(((sample.lineLength - 1) * toleratedMs) / latencyMs, now);
  }

  #stepsBackFromCliff(sample: Sample, smoothedBeforeMs: number, isShort: boolean, now: number): boolean {
    const isShown = this.#cliff.isShownBy(sample, this.#latency.lowestMs, smoothedBeforeMs, now);
    if (!isShown || !isShort || this.#size < 1) return false;
    this.#cliff.mark(this.#size, now - sample.sentAt, now);
    this.#cut(this.#cliff.limit(now), now);
    this.#latency.forgetSmoothedRtt();
    return true;
  }

  #isUnneeded({ isShort, queueingMs }: LimitState, now: number): boolean {
    const { smoothedRttMs } = this.#latency;
    return !isShort && smoothedRttMs <= queueingMs && now - this.#fullAt > Math.max(LIFT_AFTER_MS, 20 * smoothedRttMs);
  }

  #steer(targetMs: number, load: number, running: number, shortForMs: number, now: number): void {
    const size = this.#size;
    const keptSize = this.#baseline.keptSize(shortForMs);
    const { smoothedRttMs } = this.#latency;
    const ratio = targetMs / smoothedRttMs;
    if (ratio < 1 || size < keptSize) {
      const cutRatio = smoothedRttMs < this.#baseline.harmlessMs ? Math.max(ratio, MIN_HARMLESS_RATIO) : ratio;
      // Answers lag. One that met a much higher load than the window now allows has been acted on already.
      const error = ratio >= 1 || size < 0.8 * load * cutRatio ? 0 : Math.max(-2, Math.log(ratio));
      this.#resize(Math.max(keptSize, this.#scaled(SHRINKAGE * error)));
    } else if (!this.hasRoom(running) || (shortForMs === 0 && running > 0.7 * size)) {
      const growth = Math.min(Math.LN2, GROWTH * Math.log(ratio) * (ratio > 2 ? 1.3 : 1));
      this.#resize(Math.min(this.#scaled(growth), this.#cliff.limit(now)));
    }
  }

  /** The size after one answer's part of a change of e^exponent over the whole round. */
  #scaled(exponent: number): number {
    return this.#size * Math.exp(exponent / Math.max(1, this.#size));
  }

  #beginLimiting(atLeast: number, now: number): void {
    this.#resize(Math.max(atLeast, this.#baseline.beginLimiting(now)));
    this.#fullAt = now;
  }

  #cut(size: number, now: number): void {
    this.#resize(size);
    this.#baseline.noteCut(now);
    this.#cutAt = this.#fullAt = now;
  }

  lift(): void {
    this.#resize(Infinity);
    this.#cliff.forget();
    this.#queueDetector?.clear();
  }

  #growTo(size: number): void {
    this.#resize(Math.max(this.#size, size));
  }

  #resize(size: number): void {
    const wasUnlimited = this.#size === Infinity;
    this.#size = Math.max(MIN_SIZE, size);
    if (wasUnlimited !== (size === Infinity)) this.#onLimit(this.#size);
  }
}
