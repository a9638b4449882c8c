/**
 * Whether one step of a server's recovery broke a threshold. A step sees few requests, so it is bad only with more than
 * n * allowed + sqrt(n * allowed * (1 - allowed)) bad results, which is one standard deviation over the threshold.
 */
import { BadCount, type Broken, isOver, MIN_BAD, type Threshold } from './threshold.js';

function isClearlyOver({ requests, bad, allowed }: BadCount): boolean {
  return bad >= MIN_BAD && bad > requests * allowed + Math.sqrt(requests * allowed * (1 - allowed));
}

export class StepBreach {
  readonly #counts: readonly BadCount[];
  /** Those that have had a bad result since the last verdict. */
  readonly #grown = new Set<BadCount>();

  constructor(thresholds: readonly Threshold[]) {
    this.#counts = thresholds.map((threshold) => new BadCount(threshold));
  }

  /** Whether it has thresholds, and no result to hold against them. */
  get lacksResults(): boolean {
    return this.#counts[0]?.requests === 0;
  }

  record(failed: boolean, latencyMs: number): void {
    for (const count of this.#counts) {
      const isBad = count.threshold.isBad(failed, latencyMs);
      count.add(isBad);
      if (isBad) this.#grown.add(count);
    }
  }

  /** After `unsure` the results are kept for the next verdict. */
  verdict(): Broken | 'unsure' | 'good' {
    const over = this.#counts.filter((count) => this.#grown.has(count) && isOver(count));
    const broken = over.find(isClearlyOver)?.broken;
    this.#grown.clear();
    if (broken === undefined && over.length > 0) return 'unsure';
    for (const count of this.#counts) count.clear();
    return broken ?? 'good';
  }
}
