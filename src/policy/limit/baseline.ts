/** What a route is like with no queue. */
import { ALIKE, CLEARLY, type Round } from './rounds.js';

/** While nothing is held back, steady latency is the route's own. The baseline closes this share of the gap in a round. */
const DRIFT = 0.1;
/** No target is nearer to the floor than this. */
export const OVER_FLOOR = 1.3;
/**
 * What was taken for the route's own latency may hold other callers' queue, and to keep well above that would starve them.
 * So while latency follows the target up, the floor sinks by this share in a round, until the target is that latency.
 */
const FLOOR_DECAY = 0.015;
const FOLLOWED = 1.18;

export class Baseline {
  /** 0 until it is known. */
  ms = 0;
  /** The lowest that it has been since it was last set. */
  lowestMs = Infinity;
  /** Sending less is not believed to bring latency below this. */
  floorMs = 0;
  /** For each node, when there last was no queue: answers per ms, and calls in flight. */
  usualRate = 0;
  usualLoad = 0;
  #lastMs = 0;
  #minFloorMs = 0;

  set(latencyMs: number): void {
    this.ms = latencyMs;
    this.lowestMs = latencyMs || Infinity;
    this.#setFloor(latencyMs);
  }

  noteRound({ latencyMs }: Round, isHeld: boolean, ratePerNode: number): void {
    if (this.ms === 0) this.ms = latencyMs;
    else if (latencyMs < this.ms) this.ms = Math.sqrt(this.ms * latencyMs);
    else if (!isHeld && latencyMs < ALIKE * this.#lastMs) this.ms *= (latencyMs / this.ms) ** DRIFT;
    this.#lastMs = latencyMs;
    this.lowestMs = Math.min(this.lowestMs, this.ms);
    if (isHeld) return this.#lowerFloor(latencyMs);
    this.#setFloor(this.ms);
    if (latencyMs < ALIKE * this.ms) this.noteUsual(ratePerNode, this.lowestMs);
  }

  noteUsual(ratePerNode: number, latencyMs: number): void {
    this.usualRate = ratePerNode;
    this.usualLoad = ratePerNode * latencyMs;
  }

  #lowerFloor(latencyMs: number): void {
    const { floorMs } = this;
    if (CLEARLY * latencyMs < floorMs) this.#setFloor(Math.sqrt(floorMs * latencyMs));
    else if (latencyMs > FOLLOWED * floorMs) this.floorMs = Math.max(this.#minFloorMs, floorMs * (1 - FLOOR_DECAY));
  }

  #setFloor(latencyMs: number): void {
    this.floorMs = latencyMs;
    this.#minFloorMs = latencyMs / OVER_FLOOR;
  }
}
