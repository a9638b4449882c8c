/** A scenario with every default filled in. `scenario-rules.ts` reads one. See docs/reference/simulation.md. */
import type { ControlOptions } from '../cluster/settings.js';
import type { Criticality } from '../policy/criticality.js';

export interface NodeSpec {
  readonly workers: number;
  readonly serviceMs: number;
  /** The sigma of the lognormal service time. */
  readonly spread: number;
  readonly roundTripMs: number;
  /** What happens to calls beyond `workers`: they wait, all calls slow down alike, or they take ten times as long. */
  readonly whenFull: 'queue' | 'share' | 'cliff';
  readonly guard: boolean;
}

interface CallerSpec {
  readonly weight: number;
  readonly startMs: number;
}

export interface CallSpec {
  readonly weight: number;
  /** Its work, as a multiple of the node's service time. */
  readonly cost: number;
  /** The last two use no worker, and fare the same on every node. */
  readonly answer: 'normal' | 'error' | 'never';
  readonly criticality: Criticality;
  readonly idempotent: boolean;
}

export interface LoadStep {
  readonly atMs: number;
  readonly perSecond: number;
}

export interface Fault {
  readonly atMs: number;
  readonly action: 'kill' | 'start' | 'restart' | 'freeze' | 'slow' | 'fail' | 'heal';
  /** Indices into the scenario's nodes. */
  readonly nodes: readonly number[];
  /** For `slow` the factor, and for `fail` the share of calls. */
  readonly amount: number;
  /** The time between one node and the next. */
  readonly staggerMs: number;
  /** It is undone after this long. For `restart`, how long the node is down. */
  readonly forMs: number | undefined;
  readonly everyMs: number | undefined;
}

export interface Scenario {
  readonly name: string;
  readonly description: string;
  readonly durationMs: number;
  readonly timeoutMs: number;
  readonly nodes: readonly NodeSpec[];
  readonly callers: readonly CallerSpec[];
  readonly calls: readonly CallSpec[];
  /** In order of time. Each holds until the next. */
  readonly load: readonly LoadStep[];
  readonly faults: readonly Fault[];
  /** The figures cover the calls that were made in this span. */
  readonly judge: { readonly fromMs: number; readonly toMs: number };
  /** The user's own options, to run beside the defaults. */
  readonly cluster: ControlOptions | undefined;
}

export function sumOf<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((sum, item) => sum + valueOf(item), 0);
}

/** The mean cost of a call, counting those that use no worker. */
export function meanCost(calls: readonly CallSpec[]): number {
  return (
    sumOf(calls, ({ weight, cost, answer }) => (answer === 'normal' ? weight * cost : 0)) /
    sumOf(calls, ({ weight }) => weight)
  );
}

/** In calls of cost 1 a second. */
export function capacityOf({ workers, serviceMs }: NodeSpec): number {
  return (workers * 1000) / serviceMs;
}
