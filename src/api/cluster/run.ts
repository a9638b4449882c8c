/** `cluster.run`: a call whose attempts are made by the user's own function, in any protocol. */
import { AsyncResource } from 'node:async_hooks';
import type { Attempt, Transport } from '../../cluster/attempt.js';
import { Call, type CallTerms } from '../../cluster/call.js';
import type { Control } from '../../cluster/control.js';
import type { Node } from '../../cluster/nodes/node.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../../policy/errors.js';
import type { OutcomeOf } from '../../policy/outcomes.js';
import { saysShortage } from '../../runtime/descriptors.js';
import { LazyContext, outcomeOfError, outcomeOfValue, start, watchAbort, type WorkContext } from '../work.js';

export interface NodeContext extends WorkContext {
  /** The chosen node's address, as it was listed. */
  readonly node: string;
}

export type NodeWork<Result> = (context: NodeContext) => Result | PromiseLike<Result>;

export interface Runner {
  readonly control: Control;
  readonly name: string | undefined;
  readonly outcomeOf: OutcomeOf | undefined;
}

export class LazyNodeContext extends LazyContext implements NodeContext {
  readonly node: string;

  constructor(node: Node) {
    super();
    this.node = node.address.listed;
  }
}

export function runOnCluster<Result>(
  runner: Runner,
  work: NodeWork<Result>,
  terms: CallTerms,
  signal: AbortSignal | null | undefined,
): Promise<Result> {
  return new Promise((resolve, reject) => new RunTransport(runner, work, terms, resolve, reject).start(signal));
}

interface Settled {
  readonly threw: boolean;
  readonly value: unknown;
}

class RunTransport<Result> implements Transport<Settled> {
  readonly canOverlap = true;
  readonly isOwnWork = true;
  readonly #runner: Runner;
  readonly #work: NodeWork<Result>;
  readonly #resolve: (value: Result) => void;
  readonly #reject: (error: unknown) => void;
  readonly #call: Call<Settled>;
  /** An attempt that waited, or goes beside another, is sent from some other async context, and its work must run in its own. */
  #scope: AsyncResource | undefined;
  #signal: AbortSignal | null | undefined;
  /** Why the call failed, which its attempts' signals give as their reason. */
  #error: unknown;
  #stopWatching: (() => void) | undefined;

  constructor(
    runner: Runner,
    work: NodeWork<Result>,
    terms: CallTerms,
    resolve: (value: Result) => void,
    reject: (error: unknown) => void,
  ) {
    this.#runner = runner;
    this.#work = work;
    this.#resolve = resolve;
    this.#reject = reject;
    if (terms.idempotent === true) this.#scope = new AsyncResource('WeirgateCall');
    this.#call = new Call(runner.control, this, terms);
  }

  start(signal: AbortSignal | null | undefined): void {
    this.#signal = signal;
    if (signal) {
      this.#stopWatching = watchAbort(signal, () => {
        this.#failWith(signal.reason);
        this.#call.cancel();
      });
    }
    this.#call.start();
    this.#keepScopeIfWaiting();
  }

  send(attempt: Attempt<Settled>): void {
    // Another call on the same signal was cancelled first and freed its place. This one's turn to hear is still to come.
    if (this.#signal?.aborted === true) return;
    if (this.#scope === undefined) this.#run(attempt);
    else this.#scope.runInAsyncScope(() => this.#run(attempt));
  }

  canResend(): boolean {
    return true;
  }

  deliver({ threw, value }: Settled): void {
    this.#stopWatching?.();
    if (threw) this.#reject(value);
    else this.#resolve(value as Result);
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { name: target, control } = this.#runner;
    const about = { target, cause: reason === 'unavailable' ? control.membership.fault : undefined };
    this.#failWith(
      reason === 'timeout' ? new TimeoutError(this.#call.timeoutMs, about) : new RefusedError(reason, about),
    );
  }

  #run(attempt: Attempt<Settled>): void {
    const context = new LazyNodeContext(attempt.node);
    attempt.whenStopped(() => LazyContext.abort(context, this.#error));
    const { observer } = attempt;
    (observer?.run(() => start(this.#work, context)) ?? start(this.#work, context)).then(
      (value) => this.#settle(attempt, false, value),
      (error: unknown) => this.#settle(attempt, true, error),
    );
  }

  #settle(attempt: Attempt<Settled>, threw: boolean, value: unknown): void {
    if (!attempt.isOpen) return;
    const { outcomeOf } = this.#runner;
    const outcome = threw
      ? outcomeOfError(outcomeOf, value, saysShortage(value) ? 'cancelled' : 'failure')
      : outcomeOfValue(outcomeOf, value);
    // The function may have done anything before it ended, whatever its result says.
    attempt.settle({ outcome, mayHaveRun: true }, { threw, value });
    this.#keepScopeIfWaiting();
  }

  #keepScopeIfWaiting(): void {
    if (this.#call.isWaiting) this.#scope ??= new AsyncResource('WeirgateCall');
  }

  #failWith(error: unknown): void {
    this.#error = error;
    this.#stopWatching?.();
    this.#reject(error);
  }
}
