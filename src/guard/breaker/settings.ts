import { BACKOFF_RULES, type BackoffSettings, resolveBackoff } from '../../policy/breaker/backoff.js';
import { failureThreshold, latencyThreshold, type Threshold } from '../../policy/breaker/threshold.js';
import type { SteppedRecoverySettings } from '../../policy/breaker/stepped-recovery.js';
import { milliseconds, number, OptionError, type OptionPath, range, type Rules } from '../../config/options.js';
import { RAMP_RULES, resolveRamp } from '../../policy/breaker/steps.js';

/** Set `latencyMs`, `failureRate` or both. Without them, `steps` and `stepMs` shape the return after a dependency's. */
export interface OwnBreakerSettings {
  /** Trip when the latency percentile stays over this. From 1 ms to an hour. By default latency never trips. */
  latencyMs?: number;
  /** The percentile that `latencyMs` bounds. From 50 to 99.99. Default 99. */
  percentile?: number;
  /** Trip when the share of failed answers stays over this. Above 0 and below 1. By default failures never trip. */
  failureRate?: number;
  /** How long a threshold must stay broken. From 100 ms to an hour. Default 30,000. */
  forMs?: number;
  /** How long the first trip lasts. Each relapse doubles it. At least 1 ms. Default 5000. */
  openMs?: number;
  /** The longest that a trip lasts. At least `openMs`. Default 60,000, or `openMs` if that is more. */
  maxOpenMs?: number;
  /** The 1 to 100 rising shares of requests served on the way back, each above 0 and up to 1. Default `[0.1, 0.2, 0.3, 0.4, 0.6, 0.8]`. */
  steps?: readonly number[];
  /** The least time on each step. From 10 ms to two hours. Default twice `latencyMs`, and at least 500. */
  stepMs?: number;
}

export interface ResolvedServerBreaker extends SteppedRecoverySettings {
  readonly backoff: Required<BackoffSettings>;
}

const HOUR_MS = 3_600_000;
const STEPS = [0.1, 0.2, 0.3, 0.4, 0.6, 0.8];

export const OWN_BREAKER_SETTING_RULES: Rules<OwnBreakerSettings> = {
  latencyMs: milliseconds(1, HOUR_MS),
  percentile: number(50, 99.99),
  failureRate: range('a number above 0 and below 1', Number.MIN_VALUE, 1 - Number.EPSILON / 2),
  forMs: milliseconds(100, HOUR_MS),
  openMs: BACKOFF_RULES.openMs,
  maxOpenMs: BACKOFF_RULES.maxOpenMs,
  steps: RAMP_RULES.steps,
  stepMs: milliseconds(10, 2 * HOUR_MS),
};

export function resolveServerBreaker(given: OwnBreakerSettings, path: OptionPath): ResolvedServerBreaker {
  // A slow answer shows only after `latencyMs`, so a shorter step would be over before it could fail.
  const { steps = STEPS, stepMs = Math.max(500, 2 * (given.latencyMs ?? 0)), forMs = 30_000 } = given;
  return {
    thresholds: thresholdsOf(given, path),
    forMs,
    backoff: resolveBackoff(given, { openMs: 5000, maxOpenMs: 60_000 }, path),
    ...resolveRamp({ steps, stepMs }, path),
  };
}

function thresholdsOf({ latencyMs, percentile, failureRate }: OwnBreakerSettings, path: OptionPath): Threshold[] {
  const thresholds: Threshold[] = [];
  if (latencyMs !== undefined) {
    thresholds.push(latencyThreshold(latencyMs, percentile ?? 99));
  } else if (percentile !== undefined) {
    throw new OptionError([...path, 'percentile'], 'needs latencyMs, which says what it must stay under');
  }
  if (failureRate !== undefined) thresholds.push(failureThreshold(failureRate));
  return thresholds;
}
