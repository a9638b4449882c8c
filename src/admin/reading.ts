/** One look at a part, from which status, health and metrics all draw. */
import type { Component } from '../api/components.js';
import type { BreakerHold, Hold, NodeHold } from '../policy/hold.js';
import type { Named } from './watched.js';

export type Reading<Some extends Component = Component> = Some extends Component
  ? Named<Some> & { readonly seen: ReturnType<Some['snapshot']> }
  : never;

/** Something that an operator has set, here or for the fleet, and that weirgate therefore does not decide. */
export interface Held {
  readonly switch: 'node' | 'feature' | 'breaker' | 'observe-only';
  /** The node's address or the feature's name. */
  readonly target: string | null;
  readonly hold: Hold | BreakerHold | NodeHold;
}

export function read(part: Named): Reading {
  return { ...part, seen: part.snapshot() } as Reading;
}

export function holdsOf(reading: Reading): Held[] {
  const all: Held[] = [];
  if (reading.kind === 'cluster') {
    for (const { address, cause } of reading.seen.nodes)
      if (cause === 'held') all.push({ switch: 'node', target: address, hold: 'out' });
  }
  if (reading.kind === 'guard') {
    for (const { name, hold } of reading.seen.features) all.push({ switch: 'feature', target: name, hold });
    all.push({ switch: 'breaker', target: null, hold: reading.seen.breaker.hold });
  }
  if (reading.kind === 'breaker') all.push({ switch: 'breaker', target: null, hold: reading.seen.hold });
  if ('observeOnlyHold' in reading) all.push({ switch: 'observe-only', target: null, hold: reading.observeOnlyHold() });
  return all.filter(({ hold }) => hold !== 'auto');
}
