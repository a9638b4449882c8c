/** A scenario with every default filled in. `scenario-rules.ts` reads one. See docs/reference/simulation.md. */
import type { ControlOptions } from '../cluster/settings.js';
import type { TenantWeights } from '../config/tenants.js';
import type { Criticality } from '../policy/criticality.js';

export interface NodeSpec {
  readonly workers: number;
  readonly serviceMs: number;
  /** What a handler computes on the event loop, before it waits for a worker. */
  readonly cpuMs: number;
  /** The sigma of the lognormal service time. */
  readonly spread: number;
  readonly roundTripMs: number;
  /** What happens to calls beyond `workers`: they wait in turn or in no order, all calls slow down alike, or they take ten times as long. */
  readonly whenFull: 'queue' | 'random' | 'share' | 'cliff';
  readonly guard: boolean;
  readonly weight: number;
  readonly zone: string | undefined;
  /** The workers of each further pool. */
  readonly pools: ReadonlyMap<string, number>;
  /** After each start, its work takes `factor` times as long. */
  readonly warmUp: { readonly forMs: number; readonly factor: number } | undefined;
}

interface CallerSpec {
  readonly weight: number;
  readonly startMs: number;
  /** It has no cluster. */
  readonly isPlain: boolean;
  readonly zone: string | undefined;
}

export interface CallSpec {
  readonly weight: number;
  /** Its work, as a multiple of the node's service time. */
  readonly cost: number;
  /** The last two use no worker, and fare the same on every node. */
  readonly answer: 'normal' | 'error' | 'never';
  readonly criticality: Criticality;
  readonly idempotent: boolean;
  /** Its route. */
  readonly path: string;
  readonly pool: string | undefined;
  readonly leaveAfterMs: number | undefined;
  /** None is made before this. */
  readonly startMs: number;
  readonly tenant: string | undefined;
  /** Among how many ids its calls are spread, and among how many keys. */
  readonly tenantIds: number;
  readonly keys: number | undefined;
}

export interface Arrival {
  readonly atMs: number;
  /** Multiplies the cost of its kind. */
  readonly cost: number;
  /** Otherwise it is drawn. */
  readonly kind?: CallSpec;
}

export interface LoadStep {
  readonly atMs: number;
  readonly perSecond: number;
}

export interface Fault {
  readonly atMs: number;
  readonly action: 'kill' | 'start' | 'restart' | 'freeze' | 'slow' | 'fail' | 'heal' | 'pause';
  /** Indices into the scenario's nodes. */
  readonly nodes: readonly number[];
  /** For `pause`, indices into its callers. */
  readonly callers: readonly number[];
  /** For `fail`, the only route that does. */
  readonly path: string | undefined;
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
  /** Each waits for its call to end, and then for `pauseMs`. */
  readonly users: readonly { readonly count: number; readonly pauseMs: number }[];
  readonly batches: readonly { readonly atMs: number; readonly count: number }[];
  /** In order of time. */
  readonly arrivals: Pick<readonly Arrival[], 'length' | 'at'>;
  readonly faults: readonly Fault[];
  readonly tenantWeights: TenantWeights | undefined;
  /** The figures cover the calls that were made in this span. */
  readonly judge: { readonly fromMs: number; readonly toMs: number };
  /** The user's own options, to run beside the defaults. */
  readonly cluster: ControlOptions | undefined;
}

/** On a node whose handlers use the CPU, reading a request takes this much of it, and so does an answer or a refusal. */
export const MESSAGE_CPU_MS = 0.1;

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

/** The part of the mean cost that falls on one pool. */
export function poolCost(calls: readonly CallSpec[], pool: string | undefined): number {
  return meanCost(calls.map((kind) => (kind.pool === pool ? kind : { ...kind, cost: 0 })));
}

/** In calls of cost 1 a second: what the pool's workers can do, or the CPU if that is less. */
export function capacityOf({ workers, pools, serviceMs, cpuMs }: NodeSpec, pool: string | undefined): number {
  const ofWorkers = ((pool === undefined ? workers : pools.get(pool)!) * 1000) / serviceMs;
  return cpuMs === 0 ? ofWorkers : Math.min(ofWorkers, 1000 / (cpuMs + 2 * MESSAGE_CPU_MS));
}

/** The calls a second at which the first pool is full. */
export function fleetCapacity(
  calls: readonly CallSpec[],
  capacityOfPool: (pool: string | undefined) => number,
): number {
  const pools = new Set(calls.filter(({ answer }) => answer === 'normal').map(({ pool }) => pool));
  return Math.min(...[...pools].map((pool) => capacityOfPool(pool) / poolCost(calls, pool)));
}
