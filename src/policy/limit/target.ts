/**
 * The latency at which a limit holds its route: horizon * (0.25 + 0.25 / sqrt(1 + size for each node)).
 *
 * The horizon is the callers' timeout. All who share a pool see the same queue and aim at the same share of it, and a
 * small limit aims higher than a large one, so they even out without talking. A long timeout would mean a long queue
 * where it cannot be reordered. So a route that has proven its queue gets a short horizon, for a while.
 */
import { type Baseline, OVER_FLOOR } from './baseline.js';

const SHARE = 0.25;
/** Where the tail is more than this multiple of the mean, the target is lower in step, to keep the tail in time. */
const USUAL_SPREAD = 1.5;
/** Past this share of the timeout, calls begin to come too late. */
export const LATE_SHARE = 0.7;
/** A short horizon is this many baselines, rounded up to 500 ms times a power of two, so that callers agree on it. */
const BASELINES_PER_HORIZON = 10;
const MIN_HORIZON_MS = 500;
/** A short horizon is given up after this many of its length, to see whether the queue is still there. */
const PROOF_HORIZONS = 64;
const TIMEOUT_WEIGHT = 0.1;

export class Target {
  timeoutMs = 0;
  /** The nodes' guards keep the queue, and do it better, since they see every caller. The limit only bounds it. */
  leavesQueueToGuards = false;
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

  /** For a route that usually takes `usualMs`. */
  shortHorizonMs(usualMs: number): number {
    return Math.min(this.timeoutMs, Math.max(MIN_HORIZON_MS, BASELINES_PER_HORIZON * usualMs));
  }

  /** No target is lower, so latency under this needs no explaining. */
  lowestMs(usualMs: number): number {
    return Math.max(OVER_FLOOR * usualMs, SHARE * this.shortHorizonMs(usualMs));
  }

  ms(sizePerNode: number, spread: number): number {
    const share = this.leavesQueueToGuards
      ? LATE_SHARE
      : Math.min(1, USUAL_SPREAD / spread) * (SHARE + SHARE / Math.sqrt(1 + sizePerNode));
    return Math.max(OVER_FLOOR * this.#baseline.floorMs, share * Math.min(this.timeoutMs, this.#horizonMs));
  }

  noteTimeout(timeoutMs: number): void {
    this.timeoutMs += (timeoutMs - this.timeoutMs) * (this.timeoutMs === 0 ? 1 : TIMEOUT_WEIGHT);
  }

  /** Where some calls go round the queue, their mix can change with no queue at all. Then the horizon stays long. */
  noteProof(delaysAll: boolean, now: number): void {
    const wantedMs = Math.max(this.#minHorizonMs, BASELINES_PER_HORIZON * this.#baseline.ms);
    const roundedMs = MIN_HORIZON_MS * 2 ** Math.ceil(Math.log2(wantedMs / MIN_HORIZON_MS));
    this.#horizonMs = delaysAll ? roundedMs : Number.MAX_VALUE;
    this.#provenUntil = now + PROOF_HORIZONS * this.#horizonMs;
  }

  /** With the target back at its highest, the limit grows until the queue has been proven anew, or nobody waits. */
  expireProof(now: number): void {
    if (this.isShort && now >= this.#provenUntil) this.dropProof();
  }

  /** The short horizon has cost throughput. The next is longer, and puts its target well above `latencyMs`. */
  stretch(latencyMs: number): void {
    this.#minHorizonMs = Math.max(2 * this.#horizonMs, latencyMs / SHARE);
    this.dropProof();
  }

  dropProof(): void {
    this.#horizonMs = Infinity;
  }

  forget(): void {
    this.dropProof();
    this.#minHorizonMs = MIN_HORIZON_MS;
  }
}
