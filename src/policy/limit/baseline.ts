/** What a route is like with no queue. */
import { ALIKE, type Round } from './rounds.js';

/** While nothing is held back, steady latency is the route's own. The baseline closes this share of the gap in a round. */
const DRIFT = 0.1;
/**
 * A latency that was taken for the route's own may hold other callers' queue, and to keep above it for good would starve
 * them. So while calls are held back and latency rests above it, the floor sinks by this share in a round.
 */
const FLOOR_DECAY = 0.02;
/** No target is nearer to the floor than this. Latency within the second factor of that has come to rest there. */
export const OVER_FLOOR = 1.3;
const REST = 1.1;

export class Baseline {
  /** 0 until it is known. */
  ms = 0;
  /** Sending less is not believed to bring latency below this. */
  floorMs = 0;
  /** Answers per ms and node, when there last was no queue. */
  usualRate = 0;
  #lastMs = 0;

  set(latencyMs: number): void {
    this.ms = this.floorMs = latencyMs;
  }

  /** `isCalm` says that no call is held back, on this route or on another that may share its pool. */
  noteRound({ latencyMs }: Round, isCalm: boolean, ratePerNode: number): void {
    if (this.ms === 0) this.ms = latencyMs;
    else if (latencyMs < this.ms) this.ms = Math.sqrt(this.ms * latencyMs);
    else if (isCalm && latencyMs < ALIKE * this.#lastMs) this.ms *= (latencyMs / this.ms) ** DRIFT;
    this.#lastMs = latencyMs;
    const hasFollowed = latencyMs > (OVER_FLOOR / REST) * this.floorMs;
    this.floorMs = isCalm ? this.ms : Math.min(this.ms, this.floorMs * (hasFollowed ? 1 - FLOOR_DECAY : 1));
    if (isCalm && latencyMs < ALIKE * this.ms) this.usualRate = ratePerNode;
  }
}
