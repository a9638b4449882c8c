/**
 * A server's one test for too many bad results: a share of them against a threshold. A percentile is such a share, since
 * "p99 over X" says that more than 1% of the requests took longer than X. So it needs no histogram.
 *
 * Its three users differ only in which results they count: those of a set time (`SustainedBreach`), of one step of a
 * recovery (`StepBreach`), or of the last moments (`RecentBreach`).
 */

export interface Threshold {
  readonly cause: 'latency' | 'failure-rate';
  /** The share of results that may be bad. Below 1. */
  readonly allowed: number;
  isBad(failed: boolean, latencyMs: number): boolean;
}

/** The requests that broke a threshold. `bad` ones were too slow, or failed. */
export interface BreachEvidence {
  readonly requests: number;
  readonly bad: number;
  /** The share that may be bad. */
  readonly allowed: number;
}

export interface Broken {
  readonly cause: Threshold['cause'];
  readonly evidence: BreachEvidence;
}

/** Among few requests, one slow answer is any percentile. */
export const MIN_BAD = 3;
/** So that exactly 1 in 1000 is not over `1 - 0.999`. */
const ROUNDING = 1e-9;

export function latencyThreshold(latencyMs: number, percentile: number): Threshold {
  return { cause: 'latency', allowed: (100 - percentile) / 100, isBad: (_, tookMs) => tookMs > latencyMs };
}

export function failureThreshold(failureRate: number): Threshold {
  return { cause: 'failure-rate', allowed: failureRate, isBad: (failed) => failed };
}

export const isOver = ({ requests, bad, allowed }: BreachEvidence): boolean => bad > allowed * requests + ROUNDING;

/** The results since it was last cleared. */
export class BadCount implements BreachEvidence {
  readonly threshold: Threshold;
  requests = 0;
  bad = 0;

  constructor(threshold: Threshold) {
    this.threshold = threshold;
  }

  get allowed(): number {
    return this.threshold.allowed;
  }

  get broken(): Broken {
    return { cause: this.threshold.cause, evidence: { requests: this.requests, bad: this.bad, allowed: this.allowed } };
  }

  add(isBad: boolean): void {
    this.requests++;
    if (isBad) this.bad++;
  }

  clear(): void {
    this.requests = this.bad = 0;
  }
}
