/** What a route is like with no queue. */
import { ALIKE, type Round } from './rounds.js';

/** While nothing is held back, steady latency is the route's own. The baseline closes this share of the gap in a round. */
const DRIFT = 0.1;

export class Baseline {
  /** 0 until it is known. */
  ms = 0;
  /** The lowest that it has been since it was last set. */
  lowestMs = Infinity;
  /** Sending less is not believed to bring latency below this. It is the baseline, less what late calls have taken off. */
  floorMs = 0;
  /** What it was when nothing last had to wait. */
  freeMs = 0;
  #lastMs = 0;

  set(latencyMs: number): void {
    this.ms = this.floorMs = latencyMs;
    this.lowestMs = latencyMs || Infinity;
  }

  noteRound({ latencyMs }: Round, isHeld: boolean): void {
    if (this.ms === 0) this.ms = latencyMs;
    else if (latencyMs < this.ms) this.ms = Math.sqrt(this.ms * latencyMs);
    else if (!isHeld && latencyMs < ALIKE * this.#lastMs) this.ms *= (latencyMs / this.ms) ** DRIFT;
    this.#lastMs = latencyMs;
    this.lowestMs = Math.min(this.lowestMs, this.ms);
    if (!isHeld) this.floorMs = this.freeMs = this.ms;
    else if (latencyMs < this.floorMs) this.floorMs *= (latencyMs / this.floorMs) ** DRIFT;
  }

  explains(latencyMs: number): boolean {
    return latencyMs < ALIKE * this.ms;
  }
}
