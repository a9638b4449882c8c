/** What became of one request or call, and why. The access log and the `request` event both give this. */
import type { Criticality } from '../../policy/criticality.js';
import type { Outcome } from '../../policy/outcomes.js';

export interface AttemptRecord {
  readonly node: string;
  /** Counted from the record's `time`. */
  readonly startMs: number;
  /** Until the head of its answer. */
  readonly durationMs: number;
  readonly outcome: Outcome;
  readonly status?: number | undefined;
  readonly grpcStatus?: number | undefined;
  /** Why it had no answer, such as `ECONNREFUSED`. */
  readonly error?: string | undefined;
}

/** Plain JSON. A field that does not apply is `undefined`. */
export interface RequestRecord {
  /** When it arrived or was made, as in `2026-03-01T12:00:00.250Z`. */
  readonly time: string;
  /** That of the guard, the listener or the cluster. */
  readonly name?: string | undefined;
  /** Such as `GET /orders/:id`. */
  readonly route: string;
  readonly status?: number | undefined;
  readonly grpcStatus?: number | undefined;
  readonly outcome: Outcome | 'refused';
  /** Why it was refused. */
  readonly refused?: string | undefined;
  /** Why it would have been refused, had the guard not been observing only. */
  readonly observed?: string | undefined;
  /** What went wrong in a proxy. */
  readonly error?: string | undefined;
  /** The label, never the id. */
  readonly tenant?: string | undefined;
  readonly criticality?: Criticality | undefined;
  /** Until its handler started, or its first attempt did, or it was refused. */
  readonly waitMs: number;
  /** For a request, until the end of its answer. For a call, until the head. */
  readonly durationMs: number;
  readonly timeoutMs?: number | undefined;
  /** The one that a proxy chose. */
  readonly cluster?: string | undefined;
  /** The first 100. A guard makes none. */
  readonly attempts: readonly AttemptRecord[];
  /** From `X-Request-Id`. */
  readonly requestId?: string | undefined;
  readonly traceId?: string | undefined;
}

export interface RecordEvents {
  /** A request or a call has ended. While nobody listens, no record is made. */
  request: RequestRecord;
}

/** To the hundredth, which keeps a line short. */
export const rounded = (ms: number): number => Math.round(100 * ms) / 100;

const last = { epochMs: NaN, second: NaN, prefix: '', text: '' };

/** As `toISOString`, which would take a third of a record's time. */
export function isoTime(epochMs: number): string {
  if (epochMs === last.epochMs) return last.text;
  const second = Math.floor(epochMs / 1000);
  if (second !== last.second) last.prefix = new Date(1000 * second).toISOString().slice(0, -4);
  last.epochMs = epochMs;
  last.second = second;
  return (last.text = `${last.prefix}${String(epochMs - 1000 * second).padStart(3, '0')}Z`);
}
