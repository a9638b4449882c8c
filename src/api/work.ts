/** What the three `run` methods share: the work's signal, cancellation and the fallback. */
import { AsyncResource } from 'node:async_hooks';
import { CRITICALITIES, type Criticality } from '../policy/criticality.js';
import { callback, oneOf, rule, type Rule, type Rules } from '../config/options.js';
import type { Outcome, OutcomeOf } from '../policy/outcomes.js';
import { askOutcomeOf } from '../runtime/hooks.js';

export interface WorkContext {
  /** Aborts when the call times out, its caller gives up or a hedge wins. It never aborts once the work has settled. */
  readonly signal: AbortSignal;
}

/** Stands in for a call that failed. The error says why: a `RefusedError`, a `TimeoutError`, or the call's own. */
export type Fallback<Result> = (error: unknown) => Result | PromiseLike<Result>;

export interface RunOptions<Result = never> {
  /** Cancels the call, which then rejects with the signal's reason. By default, none. */
  signal?: AbortSignal | null;
  /** Used for every error but the caller's own cancellation. By default, none but a cluster's own. */
  fallback?: Fallback<Result>;
}

export const RUN_RULES: Rules<RunOptions<unknown>> = {
  signal: rule('an AbortSignal', (value) => value === null || typeof (value as AbortSignal).aborted === 'boolean'),
  fallback: callback(),
};

export const CRITICALITY_RULE: Rule<Criticality> = oneOf(CRITICALITIES);

/** Builds its signal only when that is read, because an `AbortController` costs more than the rest of a call. */
export class LazyContext implements WorkContext {
  /** The signal's listeners run in the async context of the work that read it. */
  #made: { readonly controller: AbortController; readonly scope: AsyncResource } | undefined;
  #aborted: { readonly reason: unknown } | undefined;

  static abort(context: LazyContext, reason: unknown): void {
    context.#aborted = { reason };
    const made = context.#made;
    made?.scope.runInAsyncScope(() => made.controller.abort(reason));
  }

  get signal(): AbortSignal {
    if (this.#made === undefined) {
      this.#made = { controller: new AbortController(), scope: new AsyncResource('WeirgateSignal') };
      if (this.#aborted !== undefined) this.#made.controller.abort(this.#aborted.reason);
    }
    return this.#made.controller.signal;
  }
}

/** Turns a throw into a rejection. */
export function start<Context, Result>(
  work: (context: Context) => Result | PromiseLike<Result>,
  context: Context,
): Promise<Result> {
  try {
    return Promise.resolve(work(context));
  } catch (error) {
    return Promise.reject(error as Error);
  }
}

export function requireWork(work: unknown): void {
  if (typeof work !== 'function') throw new TypeError('run needs a function, which it calls to do the work');
}

export function outcomeOfValue(outcomeOf: OutcomeOf | undefined, value: unknown): Outcome {
  return (outcomeOf && askOutcomeOf(outcomeOf, { value })) ?? 'success';
}

export function outcomeOfError(outcomeOf: OutcomeOf | undefined, error: unknown, usual: Outcome): Outcome {
  return (outcomeOf && askOutcomeOf(outcomeOf, { error })) ?? usual;
}

export function orFallback<Result, Other>(
  result: Promise<Result>,
  fallback: Fallback<Other> | undefined,
  signal: AbortSignal | null | undefined,
): Promise<Result | Other> {
  if (fallback === undefined) return result;
  return result.catch((error: unknown) => {
    if (signal?.aborted === true) throw error;
    return fallback(error);
  });
}

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Returns the function that stops watching. Calls share one listener, as Node warns of a leak past ten. */
export function watchAbort(signal: AbortSignal, onAbort: () => void): () => void {
  let all = watchers.get(signal);
  if (all === undefined) watchers.set(signal, (all = new Set()));
  if (all.size === 0) signal.addEventListener('abort', tellWatchers);
  all.add(onAbort);
  return () => {
    if (all.delete(onAbort) && all.size === 0) signal.removeEventListener('abort', tellWatchers);
  };
}

function tellWatchers(this: AbortSignal): void {
  for (const onAbort of watchers.get(this) ?? []) onAbort();
}
