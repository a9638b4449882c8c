/**
 * Judges one step of a server's return against its thresholds. A step sees few requests, and among thirty a single
 * slow one is already "over" p99. So a step is bad only with at least three bad results, and more than
 * n * allowed + sqrt(n * allowed * (1 - allowed)) of them, which is one standard deviation over the threshold.
 */
import { type Broken, broken, isOver, type Threshold } from './breach.js';

const MIN_BAD = 3;

export class StepJudge {
  readonly #tallies: { readonly threshold: Threshold; bad: number; hasGrown: boolean }[];
  #results = 0;

  constructor(thresholds: readonly Threshold[]) {
    this.#tallies = thresholds.map((threshold) => ({ threshold, bad: 0, hasGrown: false }));
  }

  get results(): number {
    return this.#results;
  }

  record(failed: boolean, latencyMs: number): void {
    this.#results++;
    for (const tally of this.#tallies) {
      if (!tally.threshold.isBad(failed, latencyMs)) continue;
      tally.bad++;
      tally.hasGrown = true;
    }
  }

  /** Gives the threshold that was broken, if one was. After `unsure` the results are kept for the next verdict. */
  verdict(): Broken | 'unsure' | 'good' {
    const results = this.#results;
    const over = this.#tallies.filter(
      ({ threshold, bad, hasGrown }) => hasGrown && isOver(bad, results, threshold.allowed),
    );
    const worst = over.find(
      ({ threshold: { allowed }, bad }) =>
        bad >= MIN_BAD && bad > results * allowed + Math.sqrt(results * allowed * (1 - allowed)),
    );
    for (const tally of this.#tallies) tally.hasGrown = false;
    if (worst === undefined && over.length > 0) return 'unsure';
    const verdict = worst === undefined ? 'good' : broken(worst.threshold, results, worst.bad);
    this.#results = 0;
    for (const tally of this.#tallies) tally.bad = 0;
    return verdict;
  }
}
