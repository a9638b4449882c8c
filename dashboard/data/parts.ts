import type { Status } from '../../src/admin/status.js';
import type { Kind } from '../../src/telemetry/event-log.js';

export interface PartName {
  readonly kind: Kind;
  readonly name: string;
}

export type Part<Some extends Kind = Kind> = Some extends Kind
  ? { readonly kind: Some; readonly name: string; readonly seen: Status[`${Some}s`][string] }
  : never;

const KINDS = ['cluster', 'guard', 'breaker', 'throttle'] as const;

/** A proxy's listener and its cluster may share a name. The key also serves as a URL's fragment. */
export const keyOf = ({ kind, name }: { kind: string; name: string }): string =>
  new URLSearchParams({ [kind]: name }).toString();

export function partsOf(status: Status): Part[] {
  return KINDS.flatMap((kind) =>
    Object.entries(status[`${kind}s`]).map(([name, seen]) => ({ kind, name, seen }) as Part),
  );
}
