/** Makes the record of one request in a guard, and its span. */
import type { Answer, ObservedRequest, RequestObserver } from '../../guard/observer.js';
import type { Criticality } from '../../policy/criticality.js';
import { routeNameOf } from '../../policy/queue/route-table.js';
import { realClock } from '../../runtime/clock.js';
import { outcomeOfCode } from '../../transport/grpc/wire.js';
import type { Origin } from './call-recorder.js';
import { type AttemptRecord, isoTime, type RequestRecord, rounded } from './record.js';
import type { RequestSpan } from './tracing.js';

const NO_ATTEMPTS: readonly AttemptRecord[] = Object.freeze([]);
const MAX_ID = 128;
const MAX_ERROR = 500;
const TRACE_PARENT = /^[\da-f]{2}-([\da-f]{32})-/;

export class RequestRecorder implements RequestObserver, Origin {
  readonly at = realClock.now();
  readonly epochMs = Date.now();
  readonly span: RequestSpan | undefined;
  readonly #name: string | undefined;
  readonly #request: ObservedRequest;
  #deliver: ((record: RequestRecord, request: ObservedRequest) => void) | undefined;
  #criticality: Criticality | undefined;
  #tenant: string | undefined;
  #timeoutMs = Infinity;
  #waitMs: number | undefined;
  #refused: string | undefined;
  #observed: string | undefined;
  #failure:
    | { readonly outcome: 'failure' | 'timeout'; readonly words: string; readonly status: number | undefined }
    | undefined;
  /** The call with which a proxy passed it on. */
  #call: RequestRecord | undefined;

  constructor(
    name: string | undefined,
    request: ObservedRequest,
    span: RequestSpan | undefined,
    deliver: (record: RequestRecord, request: ObservedRequest) => void,
  ) {
    this.span = span;
    this.#name = name;
    this.#request = request;
    this.#deliver = deliver;
  }

  noteTerms(criticality: Criticality, tenant: string | undefined, timeoutMs: number): void {
    this.#criticality = criticality;
    this.#tenant = tenant;
    this.#timeoutMs = timeoutMs;
  }

  noteRefusal(reason: string, isObserved: boolean): void {
    if (isObserved) this.#observed ??= reason;
    else this.#refused = reason;
  }

  noteStart(): void {
    if (this.#waitMs !== undefined) return;
    this.#waitMs = realClock.now() - this.at;
    this.span?.noteWait(this.#waitMs);
  }

  run<Result>(work: () => Result): Result {
    return this.span === undefined ? work() : this.span.run(work);
  }

  noteFailure(outcome: 'failure' | 'timeout', words: string, status?: number): void {
    this.#failure ??= { outcome, words: words.slice(0, MAX_ERROR), status };
  }

  readonly noteCall = (call: RequestRecord): void => {
    this.#call = call;
  };

  onEnd(answer: Answer): void {
    const deliver = this.#deliver;
    if (deliver === undefined) return;
    this.#deliver = undefined;
    const request = this.#request;
    const call = this.#call;
    const durationMs = realClock.now() - this.at;
    const refused = this.#refused ?? call?.refused;
    const record: RequestRecord = {
      time: isoTime(this.epochMs),
      name: this.#name,
      route: routeNameOf(request),
      status: answer.status ?? this.#failure?.status,
      grpcStatus: answer.grpcStatus,
      outcome: refused === undefined ? (this.#failure?.outcome ?? outcomeOf(answer)) : 'refused',
      refused,
      observed: this.#observed,
      error: this.#failure?.words,
      tenant: this.#tenant,
      criticality: this.#criticality,
      waitMs: call?.waitMs ?? rounded(this.#waitMs ?? durationMs),
      durationMs: rounded(durationMs),
      timeoutMs: this.#timeoutMs < Infinity ? Math.round(this.#timeoutMs) : undefined,
      cluster: call?.name,
      attempts: call?.attempts ?? NO_ATTEMPTS,
      requestId: request.header('x-request-id')?.slice(0, MAX_ID),
      traceId: this.span?.traceId ?? traceIdIn(request.header('traceparent')),
    };
    this.span?.end(record);
    deliver(record, request);
  }
}

function outcomeOf({ status = 0, grpcStatus, isWhole, isBroken }: Answer): RequestRecord['outcome'] {
  if (isBroken === true) return 'failure';
  if (status >= 500 || (grpcStatus !== undefined && outcomeOfCode(grpcStatus) === 'failure')) return 'failure';
  return isWhole ? 'success' : 'cancelled';
}

const traceIdIn = (header: string | undefined): string | undefined => header && TRACE_PARENT.exec(header)?.[1];
