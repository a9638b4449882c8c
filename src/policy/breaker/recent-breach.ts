/** Whether a threshold is broken just now. It is for a feature, which can go off and on at little cost. */
import { RollingCounts } from '../stats/rolling-counts.js';
import { type BreachEvidence, isOver, MIN_BAD, type Threshold } from './threshold.js';

const ALL = 0;
const BAD = 1;

export class RecentBreach {
  readonly #threshold: Threshold;
  readonly #counts: RollingCounts;

  constructor(threshold: Threshold, windowMs: number) {
    this.#threshold = threshold;
    this.#counts = new RollingCounts(windowMs, 2);
  }

  record(failed: boolean, latencyMs: number, now: number): void {
    this.#counts.add(ALL, now);
    if (this.#threshold.isBad(failed, latencyMs)) this.#counts.add(BAD, now);
  }

  evidence(now: number): BreachEvidence {
    const { allowed } = this.#threshold;
    return { requests: this.#counts.total(ALL, now), bad: this.#counts.total(BAD, now), allowed };
  }

  isOver(now: number): boolean {
    const evidence = this.evidence(now);
    return evidence.bad >= MIN_BAD && isOver(evidence);
  }
}
