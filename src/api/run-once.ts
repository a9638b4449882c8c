/** Runs work a single time for a stand-alone policy, and tells the policy its outcome exactly once. */
import { TimeoutError } from '../policy/errors.js';
import type { Outcome, OutcomeOf } from '../policy/outcomes.js';
import { realClock } from '../runtime/clock.js';
import { LazyContext, outcomeOfError, outcomeOfValue, start, watchAbort, type WorkContext } from './work.js';

/** `calls` equals those under way, plus `refused`, plus the sum of `outcomes`. */
export interface PolicyCounts {
  readonly calls: number;
  readonly outcomes: Readonly<Record<Outcome, number>>;
  readonly refused: number;
}

/** `Ticket` is what the policy needs to know of a call when that ends. */
export interface Policy<Ticket> {
  readonly name: string | undefined;
  readonly outcomeOf: OutcomeOf | undefined;
  /** What a throw means where `outcomeOf` does not say. */
  readonly thrown: Outcome;
  settle(ticket: Ticket, outcome: Outcome): void;
}

export function runOnce<Ticket, Result>(
  policy: Policy<Ticket>,
  ticket: Ticket,
  work: (context: WorkContext) => Result | PromiseLike<Result>,
  signal: AbortSignal | null | undefined,
  timeoutMs: number | undefined,
): Promise<Result> {
  if (signal || timeoutMs !== undefined) return runInterruptibly(policy, ticket, work, signal, timeoutMs);
  return start(work, new LazyContext()).then(
    (value) => {
      policy.settle(ticket, outcomeOfValue(policy.outcomeOf, value));
      return value;
    },
    (error: unknown) => {
      policy.settle(ticket, outcomeOfError(policy.outcomeOf, error, policy.thrown));
      throw error;
    },
  );
}

function runInterruptibly<Ticket, Result>(
  policy: Policy<Ticket>,
  ticket: Ticket,
  work: (context: WorkContext) => Result | PromiseLike<Result>,
  signal: AbortSignal | null | undefined,
  timeoutMs: number | undefined,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const context = new LazyContext();
    let isOver = false;
    const end = (outcome: Outcome): void => {
      isOver = true;
      timer?.cancel();
      stopWatching?.();
      policy.settle(ticket, outcome);
    };
    const giveUp = (outcome: Outcome, reason: unknown): void => {
      end(outcome);
      reject(reason as Error);
      LazyContext.abort(context, reason);
    };
    const stopWatching = signal ? watchAbort(signal, () => giveUp('cancelled', signal.reason)) : undefined;
    const timer =
      timeoutMs === undefined
        ? undefined
        : realClock.setTimer(timeoutMs, () => giveUp('timeout', new TimeoutError(timeoutMs, { target: policy.name })));

    start(work, context).then(
      (value) => {
        if (!isOver) end(outcomeOfValue(policy.outcomeOf, value));
        resolve(value);
      },
      (error: unknown) => {
        if (!isOver) end(outcomeOfError(policy.outcomeOf, error, policy.thrown));
        reject(error as Error);
      },
    );
  });
}
