/** Decides from a node's results when it must go out: by comparing it with its peers, or by fixed thresholds. */
import type { TripRule } from './trip-rule.js';

export type Standing = 'trial' | 'ramping' | 'in-service';

export type FailureCause = 'failing' | 'no-success';

/** A node's results since it began to fail. */
export interface FailureEvidence {
  readonly calls: number;
  readonly failures: number;
  /** Of the other nodes over the same time, or `null` if they had no call or were not compared. */
  readonly peerFailureRate: number | null;
  /** With a `slowMs`, how many calls were slower. */
  readonly slow?: number;
  /** If none of those calls succeeded, for how long. */
  readonly withoutSuccessMs?: number;
}

/** An `excused` attempt did not succeed, but overload or its own short deadline can explain that. */
export type Result = 'success' | 'failure' | 'excused';

export interface FailureDetector {
  /** `usualMs` is the node's latency of late. Returns the cause, if the node must now go out. */
  record(result: Result, standing: Standing, latencyMs: number, usualMs: number, now: number): FailureCause | undefined;
  evidence(standing: Standing, now: number): FailureEvidence;
  clear(): void;
}

/** The classic breaker's test, on one node. It fails a trial at once, and does not count it. */
export function byThresholds(rule: TripRule): FailureDetector {
  return {
    record(result, standing, latencyMs, _, now) {
      if (result === 'excused') return undefined;
      const failed = result === 'failure';
      const fails = standing === 'trial' ? failed || rule.isSlow(latencyMs) : rule.record(failed, latencyMs, now);
      return fails ? 'failing' : undefined;
    },
    evidence: (standing, now) => ({
      ...(standing === 'trial' ? { calls: 1, failures: 1 } : rule.evidence(now)),
      peerFailureRate: null,
    }),
    clear: () => rule.clear(),
  };
}
