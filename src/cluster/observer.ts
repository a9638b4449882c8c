/** Whoever is to explain a call: a listener, an access log or a tracer. A call that nobody watches has none. */
import type { Criticality } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import type { Outcome } from '../policy/outcomes.js';

export interface ObservedCall {
  readonly route: string;
  readonly criticality: Criticality;
  /** The label, never the id. */
  readonly tenant: string | undefined;
  readonly timeoutMs: number;
  readonly isOwnWork: boolean;
}

export interface CallWatch {
  readonly isActive: boolean;
  /** `passesOn` is the observer of the request that a proxy passes on with this call. */
  observeCall(call: ObservedCall, passesOn: object | undefined, now: number): CallObserver;
}

export interface CallObserver {
  onAttempt(node: string, now: number): AttemptObserver;
  /** One of these two comes last, once. */
  onOutcome(outcome: Outcome, now: number): void;
  onRefusal(reason: RefusalReason, now: number): void;
}

/** The call ends it. The rest is for the transport. */
export interface AttemptObserver {
  /** Set while a tracer has a span for it: the headers that tell the node so, to be sent in place of their like. */
  readonly traceFields: Readonly<Record<string, string>> | undefined;
  /** Runs the user's own function for the attempt. */
  run<Result>(work: () => Result): Result;
  noteAnswer(status: number | undefined, grpcStatus: number | undefined): void;
  noteError(error: Error): void;
  onEnd(outcome: Outcome, mayHaveRun: boolean, now: number): void;
}
