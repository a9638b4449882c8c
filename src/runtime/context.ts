/** The request that the running code is serving, from which outgoing calls inherit. */
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import type { Tenant } from '../config/tenants.js';
import type { Criticality } from '../policy/criticality.js';

export interface RequestContext {
  readonly criticality: Criticality;
  readonly tenant?: Tenant | undefined;
  /** By the real clock. `Infinity` if the caller gave none. */
  readonly deadline: number;
  /** Either of these makes the deadline lapse, so that background work is not cut off by it. */
  isAnswered: boolean;
  isClosed: boolean;
  /** A call on its behalf was refused for overload. */
  hasMetOverload?: boolean;
}

const SHARED = Symbol.for('weirgate.context.v1');

type Storage = AsyncLocalStorage<RequestContext | undefined>;

/** On the global object, so that two copies of this package share it. It is made only once a guard needs it. */
const holder = globalThis as { [SHARED]?: Storage };

export function currentContext(): RequestContext | undefined {
  return holder[SHARED]?.getStore();
}

export function runInContext<Result>(context: RequestContext | undefined, work: () => Result): Result {
  if (context === undefined && currentContext() === undefined) return work();
  return (holder[SHARED] ??= new AsyncLocalStorage()).run(context, work);
}

const NOBODY = new AsyncResource('WeirgateDetached');

/** For a socket or a timer that outlives the call that makes it, and must carry none of its async context to others. */
export function detached<Result>(work: () => Result): Result {
  return NOBODY.runInAsyncScope(() => runInContext(undefined, work));
}
