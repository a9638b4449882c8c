/** The tables of `weirgate status`. What is in trouble comes first, so that a table that is cut short still shows it. */
import type { Status } from '../../admin/status.js';
import type { Sample } from '../../admin/traffic.js';
import type { NodeState } from '../../cluster/events.js';
import type { NodeSnapshot } from '../../cluster/snapshot.js';
import { CRITICALITIES } from '../../policy/criticality.js';
import { latency, NO_VALUE, percent, percentage, roughly } from '../../text/numbers.js';
import type { Row } from '../printing.js';

export interface Table {
  /** What a row is, to count those that are left out. */
  readonly noun: string;
  readonly headings: Row;
  readonly rows: readonly Row[];
}

type Cluster = Status['clusters'][string];
type Guard = Status['guards'][string];

const TRAFFIC = ['CALLS/S', 'SERVED', 'FAILED', 'REFUSED', 'P50', 'P99'];
const GRAVEST_FIRST: readonly NodeState[] = ['out', 'trial', 'ramping', 'in-service'];

export function tablesOf(status: Status): Table[] {
  const tables = [clusters, nodes, windows, guards, tenants, features, breakers, throttles, holds].flatMap((table) =>
    table(status),
  );
  return tables.filter(({ rows }) => rows.length > 0);
}

function clusters(status: Status): Table {
  const rows = troubledFirst(status, 'cluster', status.clusters).map(([name, cluster]) => [
    name,
    `${cluster.nodes.filter(({ state }) => state !== 'out').length} of ${cluster.nodes.length}`,
    ...trafficCells(cluster.traffic),
    cluster.waiting,
  ]);
  return { noun: 'cluster', headings: ['CLUSTER', 'NODES UP', ...TRAFFIC, 'WAITING'], rows };
}

function nodes(status: Status): Table[] {
  return troubledFirst(status, 'cluster', status.clusters).map(([name, cluster]) => ({
    noun: 'node',
    headings: [`NODE OF ${name}`, 'STATE', 'RUNNING', 'LATENCY', 'SUCCESS'],
    rows: [...cluster.nodes]
      .sort(byTrouble)
      .map((node) => [
        withCause(node.address, placeOf(node)),
        node.state === 'ramping' ? `ramping ${percent(node.share)}` : withCause(node.state, node.cause),
        node.running,
        latency(node.latencyMs || null),
        percentage(node.outcomes.success, attemptsOn(node)),
      ]),
  }));
}

function placeOf({ zone, weight = 1 }: Partial<NodeSnapshot>): string {
  return [zone, weight !== 1 && `weight ${weight}`].filter(Boolean).join(', ');
}

function windows(status: Status): Table[] {
  // The status of release 0.1.0 has no `limits`.
  return troubledFirst<Partial<Pick<Cluster, 'limits'>>>(status, 'cluster', status.clusters).map(
    ([name, { limits = [] }]) => ({
      noun: 'route',
      headings: [`ROUTE OF ${name}`, 'WINDOW PER NODE'],
      rows: limits.toSorted((a, b) => a.window - b.window).map(({ route, window }) => [route, roughly(window)]),
    }),
  );
}

function byTrouble(a: NodeSnapshot, b: NodeSnapshot): number {
  const failedShare = (node: NodeSnapshot): number => 1 - (node.outcomes.success + 1) / (attemptsOn(node) + 1);
  return GRAVEST_FIRST.indexOf(a.state) - GRAVEST_FIRST.indexOf(b.state) || failedShare(b) - failedShare(a);
}

function attemptsOn({ outcomes }: NodeSnapshot): number {
  return Object.values(outcomes).reduce((sum, count) => sum + count, 0) - outcomes.cancelled;
}

function guards(status: Status): Table {
  const rows = troubledFirst(status, 'guard', status.guards).map(([name, guard]) => [
    name,
    stateOf(guard),
    ...trafficCells(guard.traffic),
    guard.waiting,
  ]);
  return { noun: 'guard', headings: ['GUARD', 'STATE', ...TRAFFIC, 'WAITING'], rows };
}

function tenants(status: Status): Table[] {
  // The status of release 0.1.0 has no `tenants`.
  return [status.guards, status.clusters]
    .flatMap((parts) => Object.entries<Partial<Pick<Guard, 'tenants'>>>(parts))
    .map(([name, { tenants: heaviest = [] }]) => ({
      noun: 'tenant',
      headings: [`TENANT OF ${name}`, 'RECENT WORK', 'CALLS', 'REFUSED'],
      rows: heaviest.map(({ tenant, share, calls, refused }) => [tenant, percent(share), calls, refused]),
    }));
}

function stateOf({ phase, ready, breaker, shedding, pressed }: Guard): string {
  if (phase !== 'serving') return phase === 'stopped' ? 'drained' : 'draining';
  if (breaker.state !== 'serving') return withCause(breaker.state, breaker.cause);
  if (!ready) return 'not ready';
  return shedding ? 'shedding' : pressed ? 'pressed' : 'serving';
}

function features(status: Status): Table {
  const rows = Object.entries(status.guards)
    .flatMap(([guard, { features: all }]) => all.map((feature) => ({ guard, ...feature })))
    .sort((a, b) => Number(a.enabled) - Number(b.enabled))
    .map(({ name, guard, criticality, enabled, hold, causes }) => [
      name,
      guard,
      criticality,
      withCause(enabled ? 'on' : 'off', hold !== 'auto' ? 'held' : enabled ? null : causes.join(', ')),
    ]);
  return { noun: 'feature', headings: ['FEATURE', 'GUARD', 'CRITICALITY', 'STATE'], rows };
}

function breakers(status: Status): Table {
  const rows = troubledFirst(status, 'breaker', status.breakers).map(([name, { state, traffic }]) => [
    name,
    state,
    ...rateCells(traffic),
  ]);
  return { noun: 'breaker', headings: ['BREAKER', 'STATE', ...TRAFFIC.slice(0, -2)], rows };
}

function throttles(status: Status): Table {
  const rows = troubledFirst(status, 'throttle', status.throttles).map(([name, { refusalRate, traffic }]) => {
    const refusing = CRITICALITIES.filter((each) => refusalRate[each] > 0);
    return [
      name,
      ...rateCells(traffic),
      refusing.map((each) => `${percent(refusalRate[each])} ${each}`).join(', ') || NO_VALUE,
    ];
  });
  return { noun: 'throttle', headings: ['THROTTLE', ...TRAFFIC.slice(0, -2), 'REFUSING'], rows };
}

function holds(status: Status): Table {
  const rows = [status.clusters, status.guards, status.breakers, status.throttles]
    .flatMap((parts) => Object.entries<Pick<Guard, 'holds'>>(parts))
    .flatMap(([name, part]) =>
      part.holds.map((held) => [held.target === null ? held.switch : `${held.switch} ${held.target}`, name, held.hold]),
    );
  return { noun: 'hold', headings: ['HOLD ON', 'IN', 'HELD'], rows };
}

function troubledFirst<Part>(
  { health }: Status,
  kind: string,
  parts: Readonly<Record<string, Part>>,
): [string, Part][] {
  const troubled = new Set(
    health.findings.filter((each) => each.kind === kind && each.level !== 'info').map(({ name }) => name),
  );
  return Object.entries(parts).sort(([a], [b]) => Number(troubled.has(b)) - Number(troubled.has(a)));
}

function rateCells(sample: Sample | null): string[] {
  return (['offered', 'served', 'failed', 'refused'] as const).map((key) =>
    sample === null ? NO_VALUE : roughly(sample[key]),
  );
}

function trafficCells(sample: Sample | null): string[] {
  return [...rateCells(sample), latency(sample?.p50Ms ?? null), latency(sample?.p99Ms ?? null)];
}

const withCause = (state: string, cause: string | null): string => (cause ? `${state} (${cause})` : state);
