/** Makes the record of one call, and its spans. */
import type { AttemptObserver, CallObserver, ObservedCall } from '../../cluster/observer.js';
import type { RefusalReason } from '../../policy/errors.js';
import type { Outcome } from '../../policy/outcomes.js';
import { type AttemptRecord, isoTime, type RequestRecord, rounded } from './record.js';
import type { AttemptSpan, CallSpan } from './tracing.js';

/** A call may be offered to every node of a large fleet that is down. */
const MAX_ATTEMPTS = 100;
const MAX_ERROR = 200;

/** When a record begins, by the steady clock and by the wall's. */
export interface Origin {
  readonly at: number;
  readonly epochMs: number;
}

export class CallRecorder implements CallObserver {
  readonly origin: Origin;
  readonly #name: string | undefined;
  readonly #call: ObservedCall;
  readonly #startedAt: number;
  readonly #span: CallSpan | undefined;
  readonly #deliver: (record: RequestRecord) => void;
  readonly #attempts: AttemptRecord[] = [];
  #begun = 0;
  #waitedUntil: number | undefined;
  /** The attempt whose answer the caller gets. */
  #result: AttemptRecord | undefined;

  /** A call that passes a request on counts its times from the request's arrival, which is then its `origin`. */
  constructor(
    name: string | undefined,
    call: ObservedCall,
    now: number,
    origin: Origin,
    span: CallSpan | undefined,
    deliver: (record: RequestRecord) => void,
  ) {
    this.origin = origin;
    this.#name = name;
    this.#call = call;
    this.#startedAt = now;
    this.#span = span;
    this.#deliver = deliver;
  }

  onAttempt(node: string, now: number): AttemptObserver {
    this.#endWait(now);
    const earlier = this.#begun++;
    return new AttemptRecorder(this, earlier, node, now, this.#span?.startAttempt(earlier, this.#call.isOwnWork));
  }

  add(index: number, attempt: AttemptRecord, mayHaveRun: boolean): void {
    if (index < MAX_ATTEMPTS) this.#attempts[index] = attempt;
    if (mayHaveRun && attempt.outcome !== 'cancelled') this.#result = attempt;
  }

  onOutcome(outcome: Outcome, now: number): void {
    this.#end(outcome, undefined, outcome === this.#result?.outcome ? this.#result : undefined, now);
  }

  onRefusal(reason: RefusalReason, now: number): void {
    this.#end('refused', reason, undefined, now);
  }

  #endWait(now: number): void {
    if (this.#waitedUntil !== undefined) return;
    this.#waitedUntil = now;
    this.#span?.noteWait(now - this.#startedAt);
  }

  #end(
    outcome: RequestRecord['outcome'],
    refused: string | undefined,
    result: AttemptRecord | undefined,
    now: number,
  ): void {
    const { route, tenant, criticality, timeoutMs } = this.#call;
    const { at, epochMs } = this.origin;
    this.#endWait(now);
    const record: RequestRecord = {
      time: isoTime(epochMs),
      name: this.#name,
      route,
      status: result?.status,
      grpcStatus: result?.grpcStatus,
      outcome,
      refused,
      tenant,
      criticality,
      waitMs: rounded(this.#waitedUntil! - at),
      durationMs: rounded(now - at),
      timeoutMs: timeoutMs < Infinity ? Math.round(timeoutMs) : undefined,
      attempts: this.#attempts,
      traceId: this.#span?.traceId,
    };
    this.#span?.end(record);
    this.#deliver(record);
  }
}

class AttemptRecorder implements AttemptObserver {
  readonly #call: CallRecorder;
  readonly #index: number;
  readonly #node: string;
  readonly #startedAt: number;
  readonly #span: AttemptSpan | undefined;
  #status: number | undefined;
  #grpcStatus: number | undefined;
  #error: string | undefined;

  constructor(call: CallRecorder, index: number, node: string, now: number, span: AttemptSpan | undefined) {
    this.#call = call;
    this.#index = index;
    this.#node = node;
    this.#startedAt = now;
    this.#span = span;
  }

  get traceFields(): AttemptObserver['traceFields'] {
    return this.#span?.fields;
  }

  run<Result>(work: () => Result): Result {
    return this.#span === undefined ? work() : this.#span.run(work);
  }

  noteAnswer(status: number | undefined, grpcStatus: number | undefined): void {
    this.#status = status;
    this.#grpcStatus = grpcStatus;
  }

  noteError(error: Error & { readonly code?: unknown }): void {
    this.#error = (typeof error.code === 'string' ? error.code : error.message).slice(0, MAX_ERROR);
  }

  onEnd(outcome: Outcome, mayHaveRun: boolean, now: number): void {
    const record: AttemptRecord = {
      node: this.#node,
      startMs: rounded(this.#startedAt - this.#call.origin.at),
      durationMs: rounded(now - this.#startedAt),
      outcome,
      status: this.#status,
      grpcStatus: this.#grpcStatus,
      error: this.#error,
    };
    this.#span?.end(record);
    this.#call.add(this.#index, record, mayHaveRun);
  }
}
