/** `cluster.run`: a call whose attempts are made by the user's own function, in any protocol. */
import { AsyncResource } from 'node:async_hooks';
import { Call, type CallTerms, type Exchange } from '../../cluster/call.js';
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
  return new Promise((resolve, reject) => new RunExchange(runner, work, terms, resolve, reject).start(signal));
}

class RunExchange<Result> implements Exchange {
  readonly #runner: Runner;
  readonly #work: NodeWork<Result>;
  readonly #resolve: (value: Result) => void;
  readonly #reject: (error: unknown) => void;
  readonly #call: Call;
  /** Of the attempt under way. */
  #context: LazyNodeContext | undefined;
  /** A call that waits is sent on from another call's async context, and its work must run in its own. */
  #scope: AsyncResource | undefined;
  #signal: AbortSignal | null | undefined;
  #threw = false;
  #result: unknown;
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
    this.#call = new Call(runner.control, this, terms);
  }

  start(signal: AbortSignal | null | undefined): void {
    this.#signal = signal;
    if (signal) {
      this.#stopWatching = watchAbort(signal, () => {
        this.#call.cancel();
        this.#failWith(signal.reason);
      });
    }
    this.#call.start();
    this.#keepScopeIfWaiting();
  }

  send(node: Node): void {
    // Another call on the same signal was cancelled first and freed its place. This one's turn to hear is still to come.
    if (this.#signal?.aborted === true) return;
    if (this.#scope === undefined) this.#attemptOn(node);
    else this.#scope.runInAsyncScope(() => this.#attemptOn(node));
  }

  #attemptOn(node: Node): void {
    const context = (this.#context = new LazyNodeContext(node));
    start(this.#work, context).then(
      (value) => this.#settle(context, false, value),
      (error: unknown) => this.#settle(context, true, error),
    );
  }

  canResend(): boolean {
    return true;
  }

  deliver(): void {
    this.#stopWatching?.();
    if (this.#threw) this.#reject(this.#result);
    else this.#resolve(this.#result as Result);
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { name: target, control } = this.#runner;
    const about = { target, cause: reason === 'unavailable' ? control.membership.fault : undefined };
    this.#failWith(
      reason === 'timeout' ? new TimeoutError(this.#call.timeoutMs, about) : new RefusedError(reason, about),
    );
  }

  #settle(context: LazyNodeContext, threw: boolean, result: unknown): void {
    if (context !== this.#context) return;
    const { outcomeOf } = this.#runner;
    this.#context = undefined;
    this.#threw = threw;
    this.#result = result;
    const outcome = threw
      ? outcomeOfError(outcomeOf, result, saysShortage(result) ? 'cancelled' : 'failure')
      : outcomeOfValue(outcomeOf, result);
    // The function may have done anything before it ended, whatever its result says.
    this.#call.report({ outcome, mayHaveRun: true });
    this.#keepScopeIfWaiting();
  }

  #keepScopeIfWaiting(): void {
    if (this.#call.place !== undefined) this.#scope ??= new AsyncResource('WeirgateCall');
  }

  #failWith(error: unknown): void {
    const context = this.#context;
    this.#context = undefined;
    this.#stopWatching?.();
    this.#reject(error);
    if (context !== undefined) LazyContext.abort(context, error);
  }
}
