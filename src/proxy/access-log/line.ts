/** A record as JSON. `JSON.stringify` would take a tenth of a request's time. */
import type { AttemptRecord, RequestRecord } from '../../telemetry/records/record.js';
import { printable } from '../../text/printable.js';

const NEEDS_ESCAPE = /[^ !#-[\]-~]/;

const escaped = (text: string): string =>
  NEEDS_ESCAPE.test(text) ? printable(JSON.stringify(text)).slice(1, -1) : text;

/** `start` is all that comes before the value's first letter. Each further piece of a string costs time. */
export const field = (start: string, value: string | undefined): string =>
  value === undefined ? '' : `${start}${escaped(value)}"`;

const amount = (start: string, value: number | undefined): string => (value === undefined ? '' : `${start}${value}`);

/** Those under 100 ms, by their hundredths. To spell a fraction takes as long as several fields do. */
const SPELLED = Array.from<string | undefined>({ length: 10_000 });
const time = (ms: number): string => (ms < 100 ? (SPELLED[Math.round(100 * ms)] ??= String(ms)) : String(ms));

function attemptText({ node, startMs, durationMs, outcome, status, grpcStatus, error }: AttemptRecord): string {
  return (
    `{"node":"${escaped(node)}","startMs":${time(startMs)},"durationMs":${time(durationMs)},"outcome":"${outcome}"` +
    `${amount(',"status":', status)}${amount(',"grpcStatus":', grpcStatus)}${field(',"error":"', error)}}`
  );
}

/** `more` is further fields. */
export function lineOf(record: RequestRecord, more: string): string {
  let attempts = '';
  for (const attempt of record.attempts)
    attempts += attempts === '' ? attemptText(attempt) : `,${attemptText(attempt)}`;
  return (
    `{"time":"${record.time}","route":"${escaped(record.route)}","outcome":"${record.outcome}"` +
    amount(',"status":', record.status) +
    amount(',"grpcStatus":', record.grpcStatus) +
    field(',"refused":"', record.refused) +
    field(',"observed":"', record.observed) +
    field(',"error":"', record.error) +
    field(',"name":"', record.name) +
    field(',"cluster":"', record.cluster) +
    field(',"tenant":"', record.tenant) +
    field(',"criticality":"', record.criticality) +
    field(',"requestId":"', record.requestId) +
    field(',"traceId":"', record.traceId) +
    amount(',"timeoutMs":', record.timeoutMs) +
    `${more},"waitMs":${time(record.waitMs)},"durationMs":${time(record.durationMs)},"attempts":[${attempts}]}`
  );
}
