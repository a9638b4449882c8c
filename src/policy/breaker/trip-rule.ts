/** The classic breaker's test: fixed thresholds on the recent results of one dependency. Thresholds are inclusive. */
import {
  fraction,
  integer,
  milliseconds,
  OptionError,
  type OptionPath,
  orFalse,
  type Rules,
} from '../../config/options.js';
import { RollingCounts } from '../stats/rolling-counts.js';

export interface TripSettings {
  /** Trip when this share of the window's calls failed. Above 0, up to 1, or `false`. Default 0.5. */
  failureRate?: number | false;
  /** A call that takes longer than this is slow. At least 1 ms. By default no call is. */
  slowMs?: number;
  /** Trip when this share of the window's calls was slow. Above 0, up to 1. Needs `slowMs`. Default 0.5. */
  slowRate?: number;
  /** Trip on this many failures in a row, however far apart. From 1 to 1,000,000, or `false`. Default 10. */
  consecutiveFailures?: number | false;
  /** The two rates are judged only once the window holds this many calls. From 1 to 1,000,000. Default 20. */
  minCalls?: number;
  /** How far back the two rates look. From 100 ms to an hour. Default 10,000. */
  windowMs?: number;
}

export const TRIP_RULES: Rules<TripSettings> = {
  failureRate: orFalse(fraction),
  slowMs: milliseconds(1),
  slowRate: fraction,
  consecutiveFailures: orFalse(integer(1, 1_000_000)),
  minCalls: integer(1, 1_000_000),
  windowMs: milliseconds(100, 3_600_000),
};

export function resolveTrip(given: TripSettings, path: OptionPath): Required<TripSettings> {
  if (given.slowRate !== undefined && given.slowMs === undefined) {
    throw new OptionError([...path, 'slowRate'], 'needs slowMs, which says what a slow call is');
  }
  const { failureRate = 0.5, slowMs = Infinity, slowRate = 0.5 } = given;
  const { consecutiveFailures = 10, minCalls = 20, windowMs = 10_000 } = given;
  return { failureRate, slowMs, slowRate, consecutiveFailures, minCalls, windowMs };
}

export type TripCause = 'failure-rate' | 'slow-rate' | 'consecutive-failures';

export interface Tally {
  readonly calls: number;
  readonly failures: number;
  readonly slow: number;
}

const CALLS = 0;
const FAILURES = 1;
const SLOW = 2;

export class TripRule {
  readonly #settings: Required<TripSettings>;
  readonly #counts: RollingCounts;
  #failuresInARow = 0;

  constructor(settings: Required<TripSettings>) {
    this.#settings = settings;
    this.#counts = new RollingCounts(settings.windowMs, 3);
  }

  isSlow(latencyMs: number): boolean {
    return latencyMs > this.#settings.slowMs;
  }

  /** Counts one result, and returns the cause to trip if there now is one. */
  record(failed: boolean, latencyMs: number, now: number): TripCause | undefined {
    const { consecutiveFailures, minCalls } = this.#settings;
    this.#counts.add(CALLS, now);
    if (failed) this.#counts.add(FAILURES, now);
    if (this.isSlow(latencyMs)) this.#counts.add(SLOW, now);
    this.#failuresInARow = failed ? this.#failuresInARow + 1 : 0;
    if (consecutiveFailures !== false && this.#failuresInARow >= consecutiveFailures) return 'consecutive-failures';
    if (this.#counts.total(FAILURES, now) + this.#counts.total(SLOW, now) === 0) return undefined;
    const tally = this.tally(now);
    return tally.calls < minCalls ? undefined : this.#rateCause(tally);
  }

  /** Trials are held to the same rates. Where there is no failure rate, every trial must succeed. */
  failsTrials(trials: Tally): boolean {
    return this.#rateCause(trials) !== undefined || (this.#settings.failureRate === false && trials.failures > 0);
  }

  tally(now: number): Tally {
    const counts = this.#counts;
    return { calls: counts.total(CALLS, now), failures: counts.total(FAILURES, now), slow: counts.total(SLOW, now) };
  }

  /** What tripped it. A run of failures may go back further than the window. */
  evidence(now: number): Tally {
    const tally = this.tally(now);
    const run = this.#failuresInARow;
    return run > tally.failures ? { calls: run, failures: run, slow: tally.slow } : tally;
  }

  clear(): void {
    this.#counts.clear();
    this.#failuresInARow = 0;
  }

  #rateCause({ calls, failures, slow }: Tally): TripCause | undefined {
    const { failureRate, slowRate } = this.#settings;
    if (failureRate !== false && failures / calls >= failureRate) return 'failure-rate';
    return slow / calls >= slowRate ? 'slow-rate' : undefined;
  }
}
