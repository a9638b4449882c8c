/**
 * When a slow call gets a second attempt, as in Finagle's backup requests. That helps against a stall of one node. Where
 * calls are slow for want of room, it would only add to the load.
 */
import { RetryBudget } from '../policy/retry-budget.js';
import { Quantile } from '../policy/stats/quantile.js';
import type { ClusterRoute } from './route.js';

/** Hedges for each call that could have one. The quantile asks for a little less, so that a real stall finds budget left. */
const BUDGET = 0.05;
const QUANTILE = 0.96;
/** The delay is longer than the quantile by this factor and this much, or calls that vary little would use up the budget. */
const MARGIN = 1.1;
const TIMER_MS = 1;
/** None is sent for this long after a node has refused a call for overload. */
const AFTER_REFUSAL_MS = 2000;

export class Hedging {
  readonly #budget = new RetryBudget({ ratio: BUDGET, minPerSecond: 0 });
  readonly #latencies = new WeakMap<ClusterRoute, Quantile>();
  #refusedAt = -Infinity;

  /** For each call that could have a hedge. Returns how long it must have taken by then, once that has been learned. */
  noteCall(route: ClusterRoute, now: number): number | undefined {
    this.#budget.noteCall(now);
    const delayMs = this.#latencies.get(route)?.value;
    return delayMs === undefined ? undefined : MARGIN * delayMs + TIMER_MS;
  }

  /** From its first attempt to its end. Errors are left out, since they are quick and would shorten the delay. */
  noteLatency(route: ClusterRoute, latencyMs: number): void {
    let latencies = this.#latencies.get(route);
    if (latencies === undefined) this.#latencies.set(route, (latencies = new Quantile(QUANTILE)));
    latencies.add(latencyMs);
  }

  noteRefusal(now: number): void {
    this.#refusedAt = now;
  }

  /** `send` returns whether it could. */
  offer({ limit }: ClusterRoute, send: () => boolean, now: number): void {
    const isCalm = now - this.#refusedAt > AFTER_REFUSAL_MS && limit.queuedMs === 0;
    if (isCalm && this.#budget.balance(now) >= 1 && send()) this.#budget.trySpend(now);
  }
}
