/**
 * Keeps retries from multiplying the load on a backend that is already failing (SRE book, chapter 21). Within the
 * window, retries <= ratio * calls + minPerSecond * seconds. The floor is for callers with little traffic.
 *
 * A full window's savings could be spent in one moment, doubling the load just as every node breaks. So retries that
 * were in vain are held to the same bound within each second. Retries that succeed may use all the savings.
 */
import { milliseconds, number, type Rules } from '../config/options.js';
import { RollingCounts } from './stats/rolling-counts.js';

export interface RetryBudgetSettings {
  /** Retries allowed for each recent call. From 0 to 10. Default 0.1. */
  ratio?: number;
  /** Retries allowed each second on top of that. From 0 to 10,000. Default 2. */
  minPerSecond?: number;
  /** How far back calls and retries are counted. From 1000 to 60,000 ms. Default 10,000. */
  windowMs?: number;
}

export const RETRY_BUDGET_RULES: Rules<RetryBudgetSettings> = {
  ratio: number(0, 10),
  minPerSecond: number(0, 10_000),
  windowMs: milliseconds(1000, 60_000),
};

const CALLS = 0;
const RETRIES = 1;
const SECOND_MS = 1000;

export class RetryBudget {
  readonly #ratio: number;
  readonly #floor: number;
  readonly #minPerSecond: number;
  readonly #counts: RollingCounts;
  /** Its second counter holds only the retries that were in vain. */
  readonly #lastSecond = new RollingCounts(SECOND_MS, 2);

  constructor({ ratio = 0.1, minPerSecond = 2, windowMs = 10_000 }: RetryBudgetSettings) {
    this.#ratio = ratio;
    this.#floor = (minPerSecond * windowMs) / SECOND_MS;
    this.#minPerSecond = minPerSecond;
    this.#counts = new RollingCounts(windowMs, 2);
  }

  noteCall(now: number): void {
    this.#counts.add(CALLS, now);
    this.#lastSecond.add(CALLS, now);
  }

  noteRetryInVain(now: number): void {
    this.#lastSecond.add(RETRIES, now);
  }

  balance(now: number): number {
    const earned = this.#floor + this.#ratio * this.#counts.total(CALLS, now);
    return Math.max(0, Math.floor(earned - this.#counts.total(RETRIES, now)));
  }

  trySpend(now: number): boolean {
    const mostInVain = this.#minPerSecond + this.#ratio * this.#lastSecond.total(CALLS, now);
    const inVain = this.#lastSecond.total(RETRIES, now);
    if (this.balance(now) < 1 || (inVain > 0 && inVain + 1 > mostInVain)) return false;
    this.#counts.add(RETRIES, now);
    return true;
  }
}
