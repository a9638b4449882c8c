/** Whoever is to explain a request: a listener, an access log or a tracer. A request that nobody watches has none. */
import type { Route } from '../config/routes.js';
import type { Criticality } from '../policy/criticality.js';

/** What can be seen of a request before it is classified. */
export interface ObservedRequest extends Route {
  /** With its query. */
  readonly target: string;
  readonly client: string | undefined;
  /** Whether another instrumentation makes a span for it, once its handler starts. */
  readonly isInstrumented: boolean;
  header(name: string): string | undefined;
  setHeader(name: string, value: string): void;
}

export interface Answer {
  readonly status: number | undefined;
  readonly grpcStatus: number | undefined;
  /** Whether all of it was written. */
  readonly isWhole: boolean;
  /** Whether its handler has ended it with an error, or a gRPC call with no status. */
  readonly isBroken?: boolean;
}

export interface RequestObserver {
  noteTerms(criticality: Criticality, tenant: string | undefined, timeoutMs: number): void;
  /** In observe-only mode it goes on all the same. */
  noteRefusal(reason: string, isObserved: boolean): void;
  noteStart(): void;
  /** Runs a part of the handler. */
  run<Result>(work: () => Result): Result;
  /** A proxy's own account of what went wrong. `status` is that of an answer that went round the response. */
  noteFailure(outcome: 'failure' | 'timeout', words: string, status?: number): void;
  /** Only the first call counts. */
  onEnd(answer: Answer): void;
}

export interface RequestWatch {
  readonly isActive: boolean;
  observeRequest(request: ObservedRequest): RequestObserver;
}
