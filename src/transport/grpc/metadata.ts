/** Reads and writes grpc-js's metadata. */
import type { Metadata } from '@grpc/grpc-js';
import { ATTEMPT, REFUSED, SEEN, STATE } from '../wire.js';
import { grpc } from './peer.js';

export function textIn(metadata: Metadata | null | undefined, name: string): string | undefined {
  return metadata?.get(name)[0]?.toString();
}

/** In the form that `outcomeOf` is shown. */
export function headersOf(metadata: Metadata): Record<string, string> {
  return Object.fromEntries(Object.entries(metadata.toJSON()).map(([name, values]) => [name, values.join(', ')]));
}

/** A copy with only these of our answer fields, which speak for one hop. */
export function withOwnFields(metadata: Metadata | null | undefined, fields: Record<string, string> = {}): Metadata {
  const copy = metadata?.clone() ?? new grpc.Metadata();
  for (const name of [REFUSED, STATE, ATTEMPT, SEEN]) copy.remove(name);
  for (const [name, value] of Object.entries(fields)) copy.set(name, value);
  return copy;
}
