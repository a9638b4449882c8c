/** What a guard and a protocol know of each other: the request that the one is shown, and the permit that the other holds. */
import type { Tenant } from '../config/tenants.js';
import type { RequestContext } from '../runtime/context.js';
import type { GuardRequest, Refusal } from './gate.js';
import type { RequestObserver } from './observer.js';

/** A request of which nothing has been looked at yet. */
export interface Arrival {
  refuseForDrain(): void;
  /** Classifies it, and calls `next` once enough of it has come for a handler to start. */
  read(next: (request: IncomingRequest) => void): void;
}

/** What a caller says of its time. */
export interface Deadline {
  /** `Infinity` if it says nothing. */
  readonly timeLeftMs: number;
  /** A stranger's is not passed on to the handler. */
  readonly isTrusted: boolean;
}

/** Unless its caller leaves first, it gets one `start` or one `refuse`. */
export interface IncomingRequest extends GuardRequest {
  readonly deadline: Deadline;
  /** How long after its arrival the application itself gives up on an answer, or `Infinity`. */
  readonly timeoutMs: number;
  /** How much of its body is held in memory while it waits. */
  readonly bytes?: number;
  readonly isExempt: boolean;
  readonly tenant?: Tenant | undefined;
  readonly observer?: RequestObserver | undefined;
  /** Comes before anything else. */
  attach(permit: Permit): void;
  /** Runs the handler. */
  start(): void;
  refuse(refusal: Refusal): void;
  /** The permit of an earlier request that waits and must start first. */
  firstInLine?(): Permit | undefined;
}

/**
 * `overloaded` is the failure of a request that was passed on, and refused there. An `ignored` answer says nothing about
 * the server, so it is neither a failure nor a sample of latency.
 */
export type Verdict = 'success' | 'failure' | 'overloaded' | 'ignored';

export interface Permit {
  /** As its request gave it on arrival. */
  readonly timeoutMs: number;
  readonly arrivedAt: number;
  /** When its caller gives up, believed or not. `Infinity` also where the guard must not act on it. */
  readonly callersDeadline: number;
  /** What the handler's calls inherit. */
  readonly context: Readonly<RequestContext>;
  readonly isWaiting: boolean;
  /** Its caller left before it started, and it runs all the same. */
  readonly isWithoutCaller: boolean;

  /** The handler began its answer. Only the first call counts: from here on a stream is no load that we can measure. */
  settle(verdict: Verdict): void;
  /** The response is complete, or the caller has left. A handler that has yet to answer settles, and closes again. */
  close(): void;
  /** As `close`, but a handler that has answered in part, or lacks the end of its request, still counts until it ends. */
  closeAtWork(): void;
  /** As `close`, for work that goes on elsewhere and whose end will not be seen. */
  closeUnseen(): void;
  /** Its caller has left while it waits. Returns whether it is to run all the same. If not, close it. */
  keepsWithoutCaller(): boolean;

  /** It has started, and its body has not arrived in full. Without `isSlow`, it counts against `maxConcurrency` throughout. */
  noteUploading(isSlow?: () => boolean): void;
  /** Calls `goOn` when the handler may have the end of the body. */
  noteUploaded(goOn: () => void): void;
}
