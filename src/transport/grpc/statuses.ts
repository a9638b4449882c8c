/** What a gRPC status means, and our own metadata beside it. docs/reference/grpc.md has the table. */
import type { Metadata, StatusObject } from '@grpc/grpc-js';
import type { Outcome } from '../../policy/outcomes.js';
import { ATTEMPT, REFUSED, SEEN, STATE } from '../wire.js';
import { grpc } from './peer.js';

const { status } = grpc;

export const PUSHBACK = 'grpc-retry-pushback-ms';

/** A `CANCELLED` that we did not ask for is a stream that the node reset. */
const FAILURES = new Set([
  status.CANCELLED,
  status.UNKNOWN,
  status.DEADLINE_EXCEEDED,
  status.INTERNAL,
  status.UNAVAILABLE,
  status.DATA_LOSS,
]);

export function outcomeOfCode(code: StatusObject['code']): Outcome {
  return FAILURES.has(code) ? 'failure' : code === status.RESOURCE_EXHAUSTED ? 'over-quota' : 'success';
}

export function textIn(metadata: Metadata | null | undefined, name: string): string | undefined {
  return metadata?.get(name)[0]?.toString();
}

/** In the form that `outcomeOf` is shown. */
export function headersOf(metadata: Metadata): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata.toJSON()).map(([name, values]) => [name, values.join(', ')]));
}

/** `Infinity` forbids a retry, which is what a negative or unreadable value means. */
export function pushbackMsIn(metadata: Metadata): number | undefined {
  const value = textIn(metadata, PUSHBACK)?.trim();
  return value === undefined ? undefined : /^\d{1,10}$/.test(value) ? Number(value) : Infinity;
}

/** A copy with only these of our answer fields, which speak for one hop. */
export function withOwnFields(metadata: Metadata | null | undefined, fields: Record<string, string> = {}): Metadata {
  const copy = metadata?.clone() ?? new grpc.Metadata();
  for (const name of [REFUSED, STATE, ATTEMPT, SEEN]) copy.remove(name);
  for (const [name, value] of Object.entries(fields)) copy.set(name, value);
  return copy;
}
