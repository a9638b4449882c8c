/** The process's tracer, if it has one. Spans are opened as things begin, and take their attributes from the records. */
import type { ObservedRequest } from '../../guard/observer.js';
import type { AttemptRecord, RequestRecord } from './record.js';

export interface Tracer {
  startRequest(request: ObservedRequest): RequestSpan;
  /** With no `parent`, it belongs to whatever span is active. */
  startCall(name: string | undefined, parent: RequestSpan | undefined): CallSpan;
  /** For heartbeats and probes, which would start a trace each. */
  untraced<Result>(work: () => Result): Result;
}

interface Span<Record> {
  run<Result>(work: () => Result): Result;
  end(record: Record): void;
}

interface WaitingSpan extends Span<RequestRecord> {
  readonly traceId: string | undefined;
  /** Its wait has just ended. */
  noteWait(ms: number): void;
}

export type RequestSpan = WaitingSpan;

export interface CallSpan extends WaitingSpan {
  /** With `isOwnWork`, the user's function makes it, and may have a client that is traced. */
  startAttempt(earlier: number, isOwnWork: boolean): AttemptSpan;
}

export interface AttemptSpan extends Span<AttemptRecord> {
  readonly fields: Readonly<Record<string, string>>;
}

export const tracing: { tracer: Tracer | undefined } = { tracer: undefined };

export function untraced<Result>(work: () => Result): Result {
  return tracing.tracer === undefined ? work() : tracing.tracer.untraced(work);
}
