/** A record as JSON. `JSON.stringify` would take a tenth of a request's time. */
import type { AttemptRecord, RequestRecord } from '../../telemetry/records/record.js';
import { printable } from '../../text/printable.js';

const NEEDS_ESCAPE = /[^ !#-[\]-~]/;

/** `key` has its comma, quotes and colon. */
export function field(key: string, value: string | undefined): string {
  if (value === undefined) return '';
  return NEEDS_ESCAPE.test(value) ? key + printable(JSON.stringify(value)) : `${key}"${value}"`;
}

const amount = (key: string, value: number | undefined): string => (value === undefined ? '' : `${key}${value}`);

function attemptText({ node, startMs, durationMs, outcome, status, grpcStatus, error }: AttemptRecord): string {
  return (
    `${field('{"node":', node)},"startMs":${startMs},"durationMs":${durationMs},"outcome":"${outcome}"` +
    `${amount(',"status":', status)}${amount(',"grpcStatus":', grpcStatus)}${field(',"error":', error)}}`
  );
}

/** `more` is further fields. */
export function lineOf(record: RequestRecord, more: string): string {
  let attempts = '';
  for (const attempt of record.attempts)
    attempts += attempts === '' ? attemptText(attempt) : `,${attemptText(attempt)}`;
  return (
    `{"time":"${record.time}"` +
    field(',"name":', record.name) +
    field(',"route":', record.route) +
    amount(',"status":', record.status) +
    amount(',"grpcStatus":', record.grpcStatus) +
    `,"outcome":"${record.outcome}"` +
    field(',"refused":', record.refused) +
    field(',"observed":', record.observed) +
    field(',"error":', record.error) +
    field(',"tenant":', record.tenant) +
    field(',"criticality":', record.criticality) +
    `,"waitMs":${record.waitMs},"durationMs":${record.durationMs}` +
    amount(',"timeoutMs":', record.timeoutMs) +
    field(',"cluster":', record.cluster) +
    `,"attempts":[${attempts}]` +
    field(',"requestId":', record.requestId) +
    field(',"traceId":', record.traceId) +
    `${more}}`
  );
}
