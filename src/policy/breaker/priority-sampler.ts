/**
 * Lets a share of the requests through, and gives it to the highest criticality first. By the recent counts, one passes
 * with probability (share * all - those of higher criticality) / those of its own.
 */
import type { Random } from '../clock.js';
import { CRITICALITIES, type Criticality, rankOf } from '../criticality.js';
import { RollingCounts } from '../stats/rolling-counts.js';

export class PrioritySampler {
  readonly #offered: RollingCounts;
  readonly #windowMs: number;
  readonly #random: Random;
  #lastPassedAt = -Infinity;

  constructor(windowMs: number, random: Random) {
    this.#offered = new RollingCounts(windowMs, CRITICALITIES.length);
    this.#windowMs = windowMs;
    this.#random = random;
  }

  /** The requests of the last window, whether they passed or not. */
  offered(now: number): number {
    return this.#offeredAbove(CRITICALITIES.length, now);
  }

  passes(criticality: Criticality, share: number, now: number): boolean {
    const rank = rankOf(criticality);
    this.#offered.add(rank, now);
    const left = share * this.offered(now) - this.#offeredAbove(rank, now);
    // A small share of light traffic is next to nothing, and refusing the rest would protect nobody.
    const isStarved = left > 0 && now - this.#lastPassedAt >= this.#windowMs / 2;
    if (!isStarved && this.#random() * this.#offered.total(rank, now) >= left) return false;
    this.#lastPassedAt = now;
    return true;
  }

  #offeredAbove(rank: number, now: number): number {
    let total = 0;
    for (let higher = 0; higher < rank; higher++) total += this.#offered.total(higher, now);
    return total;
  }
}
