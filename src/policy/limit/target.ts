/**
 * The latency at which a limit holds its route.
 *
 * Slow answers alone are no reason to send less, so at first it is 0.7 of the callers' timeout. Once calls have come too
 * late, or a queue is proven, it is horizon * 0.25 * (1 + 1 / sqrt(1 + size for each node)). All who share a pool see
 * the same queue, and a small limit aims higher than a large one, so they even out without talking.
 *
 * The horizon is the timeout. But a long timeout would mean a long queue where it cannot be reordered, so a route that
 * has proven its queue gets a short horizon for a while.
 */
import type { Baseline } from './baseline.js';

const SHARE = 0.25;
/** No target is nearer to the route's floor than this. */
const OVER_FLOOR = 1.3;
/** Overload lowers the floor by this factor at a time. A server trusts its own measure up to this share of the timeout. */
const FLOOR_STEP = 0.8;
const SOUND_SHARE = 0.3;
/** Past this share of the timeout, calls begin to come too late. */
const LATE_SHARE = 0.7;
/** The target is for a tail of this multiple of the mean. With a longer tail it is lower in step. */
const USUAL_SPREAD = 1.5;
/** A short horizon is this many baselines, rounded up to 500 ms times a power of two, so that callers agree on it. */
const BASELINES_PER_HORIZON = 10;
const MIN_HORIZON_MS = 500;
/** It is given up after this many times its length, to see whether the queue is still there. */
const PROOF_HORIZONS = 64;
/** Of each call, in the mean timeout. */
const WEIGHT = 0.1;

export class Target {
  timeoutMs = 0;
  /** The nodes' guards keep the queue, and do it better, since they see every caller. The limit only bounds it. */
  leavesQueueToGuards = false;
  /** The queue is a heavy tenant's, whom another limit holds. To hold this route's calls for it would only punish the rest. */
  isBystander = false;
  hasBeenLate = false;
  readonly #baseline: Baseline;
  /** `Infinity` while no queue is proven. */
  #horizonMs = Infinity;
  #minHorizonMs = MIN_HORIZON_MS;
  #provenUntil = Infinity;

  constructor(baseline: Baseline) {
    this.#baseline = baseline;
  }

  get isProven(): boolean {
    return this.#horizonMs !== Infinity;
  }

  /** Whether it is lower than the timeout calls for, so that it can be given up at no cost in goodput. */
  get isShort(): boolean {
    return this.#horizonMs < this.timeoutMs;
  }

  get lateMs(): number {
    return LATE_SHARE * this.timeoutMs;
  }

  /** For a route that usually takes `usualMs`. */
  shortHorizonMs(usualMs: number): number {
    return Math.min(this.timeoutMs, Math.max(MIN_HORIZON_MS, BASELINES_PER_HORIZON * usualMs));
  }

  /** Latency under this is not worth a limit. */
  lowestMs(usualMs: number): number {
    return Math.max(OVER_FLOOR * usualMs, SHARE * this.shortHorizonMs(usualMs));
  }

  ms(sizePerNode: number, spread: number): number {
    const floorMs = OVER_FLOOR * this.#baseline.floorMs;
    if (this.leavesQueueToGuards) return Math.max(floorMs, this.timeoutMs);
    if (this.isBystander || !(this.isProven || this.hasBeenLate)) return Math.max(floorMs, this.lateMs);
    const share = SHARE * (1 + 1 / Math.sqrt(1 + sizePerNode)) * (USUAL_SPREAD / spread);
    return Math.max(floorMs, share * Math.min(this.timeoutMs, this.#horizonMs));
  }

  /** One that no caller has stated is a mean already. */
  noteTimeout(timeoutMs: number, isStated: boolean): void {
    this.timeoutMs += (timeoutMs - this.timeoutMs) * (isStated && this.timeoutMs > 0 ? WEIGHT : 1);
  }

  /**
   * Lowers the route's floor by a step if `targetMs` rests on it, and returns whether it did. What a caller took for the
   * route's own latency may hold other callers' queue. A server's is sound, unless it is near the timeout.
   */
  lowerFloor(targetMs: number, seesAllLoad: boolean): boolean {
    const { floorMs, ms } = this.#baseline;
    const soundMs = seesAllLoad ? Math.min(ms, SOUND_SHARE * this.timeoutMs) : 0;
    if (OVER_FLOOR * floorMs < targetMs || floorMs < soundMs) return false;
    this.#baseline.floorMs *= FLOOR_STEP;
    return true;
  }

  noteProof(now: number): void {
    const wantedMs = Math.max(this.#minHorizonMs, BASELINES_PER_HORIZON * this.#baseline.ms);
    this.#horizonMs = MIN_HORIZON_MS * 2 ** Math.ceil(Math.log2(wantedMs / MIN_HORIZON_MS));
    this.#provenUntil = now + PROOF_HORIZONS * this.#horizonMs;
  }

  /** With the target back up, the limit grows until the queue has been proven anew, or nobody waits. */
  expireProof(now: number): void {
    if (this.isShort && now >= this.#provenUntil) this.dropProof();
  }

  /** The horizon is out of reach. The next is longer, and puts its target above `latencyMs`. */
  stretch(latencyMs: number): void {
    this.#minHorizonMs = Math.max(2 * this.#horizonMs, latencyMs / SHARE);
    this.dropProof();
  }

  dropProof(): void {
    this.#horizonMs = Infinity;
  }

  forget(): void {
    this.dropProof();
    this.hasBeenLate = false;
    this.#minHorizonMs = MIN_HORIZON_MS;
  }
}
