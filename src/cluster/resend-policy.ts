/** Whether a call may be sent again. This is where an unsafe request is kept from running twice. */
import { EFFECTS, type Outcome } from '../policy/outcomes.js';
import { RetryBudget } from '../policy/retry-budget.js';
import type { Report } from './attempt.js';
import type { ControlSettings } from './settings.js';

export class ResendPolicy {
  readonly #settings: ControlSettings['retry'];
  readonly #budget: RetryBudget;

  constructor(settings: ControlSettings['retry']) {
    this.#settings = settings;
    this.#budget = new RetryBudget(settings || {});
  }

  /** `attempts` counts those that made a connection, this one included. */
  allows({ outcome, mayHaveRun, isFinal }: Report, isIdempotent: boolean, attempts: number): boolean {
    if (EFFECTS[outcome].resend === 'never' || this.#settings === false || isFinal === true) return false;
    if (mayHaveRun && !isIdempotent) return false;
    return outcome === 'unsent' || attempts < this.#settings.attempts;
  }

  /** Takes a resend after this outcome from the budget, unless it is free. Returns whether it may go. */
  pay(outcome: Outcome, now: number): boolean {
    return EFFECTS[outcome].resend !== 'from-budget' || this.#budget.trySpend(now);
  }

  payForHedge(now: number): boolean {
    return this.#settings !== false && this.#budget.trySpend(now);
  }

  noteCall(now: number): void {
    this.#budget.noteCall(now);
  }

  noteResent(after: Outcome, outcome: Outcome, now: number): void {
    if (EFFECTS[after].resend === 'from-budget' && outcome !== 'success') this.#budget.noteRetryInVain(now);
  }

  retriesLeft(now: number): number {
    return this.#settings === false ? 0 : this.#budget.balance(now);
  }
}
