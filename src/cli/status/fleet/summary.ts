/** What many processes say, as one view. Plain JSON. */
import type { Health } from '../../../admin/health.js';
import type { Status } from '../../../admin/status.js';
import type { Sample } from '../../../admin/traffic.js';
import type { NodeSnapshot } from '../../../cluster/snapshot.js';
import { counted } from '../../../text/numbers.js';

/** The last that was heard of one admin endpoint. */
export interface Report {
  readonly address: string;
  readonly status?: Status;
  /** Why there is no status. */
  readonly problem?: string;
}

/** A service as its own guards see it, or as the clusters of its callers do. Rates are those of the last second. */
export interface Service extends Omit<Sample, 'time' | 'p50Ms'> {
  readonly name: string;
  readonly kind: 'guard' | 'cluster';
  readonly processes: number;
  /** Since each process began, by reason. */
  readonly refusals: Readonly<Record<string, number>>;
}

/** A node that some of its callers use, and some do not. */
export interface Dispute {
  readonly service: string;
  readonly node: string;
  /** The rarest first. */
  readonly views: readonly { readonly state: string; readonly callers: readonly string[] }[];
}

export interface Process {
  readonly address: string;
  readonly level: Health['level'] | 'silent';
  /** Its gravest finding, or why it is silent. */
  readonly message: string | null;
}

/** In each list, what is in trouble comes first. */
export interface Fleet {
  readonly time: number;
  readonly level: Health['level'];
  readonly findings: readonly string[];
  readonly services: readonly Service[];
  readonly disputes: readonly Dispute[];
  readonly processes: readonly Process[];
}

const GRAVEST_FIRST: readonly Process['level'][] = ['silent', 'error', 'warn', 'ok'];
const RATES = ['offered', 'served', 'failed', 'refused'] as const;

/** `fault` is that of the source of addresses. */
export function summarize(reports: readonly Report[], fault: string | undefined, time: number): Fleet {
  const processes = reports
    .map(processOf)
    .sort((a, b) => GRAVEST_FIRST.indexOf(a.level) - GRAVEST_FIRST.indexOf(b.level));
  const disputes = disputesIn(reports);
  const count = (level: Process['level']): number => processes.filter((each) => each.level === level).length;
  const some = (level: Process['level'], words: string): string[] =>
    count(level) === 0 ? [] : [`${count(level)} of ${processes.length} processes ${words}`];
  const findings = [
    ...(fault === undefined ? [] : [`the list of processes cannot be followed: ${fault}`]),
    ...(processes.length === 0 ? ['no process is listed'] : []),
    ...some('silent', 'did not answer'),
    ...some('error', 'are unhealthy'),
    ...some('warn', 'are degraded'),
    ...(disputes.length === 0 ? [] : [`callers disagree about ${counted(disputes.length, 'node')}`]),
  ];
  const isGrave = count('error') > 0 || count('silent') === processes.length;
  const level = isGrave ? 'error' : findings.length > 0 ? 'warn' : 'ok';
  return { time, level, findings, services: servicesIn(reports), disputes, processes };
}

function processOf({ address, status, problem }: Report): Process {
  if (status === undefined) return { address, level: 'silent', message: problem ?? 'it has not answered yet' };
  const [gravest] = status.health.findings;
  return {
    address,
    level: status.health.level,
    message: gravest ? `${gravest.kind} ${gravest.name}: ${gravest.message}` : null,
  };
}

/** A part's own name is the same across a fleet, where its key is only what one program calls it. */
const serviceOf = (key: string, { name }: { name: string | null }): string =>
  name === null || name === 'unnamed' ? key : name;

function entryIn<Value>(map: Map<string, Value>, key: readonly string[], make: () => Value): Value {
  const text = JSON.stringify(key);
  return map.get(text) ?? map.set(text, make()).get(text)!;
}

function servicesIn(reports: readonly Report[]): Service[] {
  type Sum = { -readonly [Key in keyof Service]: Service[Key] } & { refusals: Record<string, number> };
  const sums = new Map<string, Sum>();
  for (const { status } of reports) {
    for (const kind of ['guard', 'cluster'] as const) {
      for (const [key, part] of Object.entries<Status['guards' | 'clusters'][string]>(status?.[`${kind}s`] ?? {})) {
        const name = serviceOf(key, part);
        const empty = (): Sum => ({
          name,
          kind,
          processes: 0,
          offered: 0,
          served: 0,
          failed: 0,
          refused: 0,
          p99Ms: null,
          refusals: {},
        });
        const sum = entryIn(sums, [kind, name], empty);
        sum.processes += status!.workers?.answered.length ?? 1;
        for (const rate of RATES) sum[rate] = Math.round(10 * (sum[rate] + (part.traffic?.[rate] ?? 0))) / 10;
        sum.p99Ms = Math.max(sum.p99Ms ?? 0, part.traffic?.p99Ms ?? 0) || null;
        for (const [reason, count] of Object.entries(part.refused ?? {}))
          sum.refusals[reason] = (sum.refusals[reason] ?? 0) + count;
      }
    }
  }
  const isLosing = ({ failed, refused }: Service): number => Number(failed + refused > 0);
  return [...sums.values()].sort((a, b) => isLosing(b) - isLosing(a) || a.name.localeCompare(b.name));
}

function disputesIn(reports: readonly Report[]): Dispute[] {
  const viewOf = ({ state, cause }: NodeSnapshot): string =>
    state === 'out' ? `out (${cause})` : state === 'trial' ? 'on trial' : 'in use';
  const nodes = new Map<
    string,
    { service: string; node: string; views: Map<string, { state: string; callers: string[] }> }
  >();
  for (const { address, status } of reports) {
    for (const [key, cluster] of Object.entries(status?.clusters ?? {})) {
      const service = serviceOf(key, cluster);
      for (const each of cluster.nodes) {
        const { views } = entryIn(nodes, [service, each.address], () => ({
          service,
          node: each.address,
          views: new Map(),
        }));
        const state = viewOf(each);
        entryIn(views, [state], () => ({ state, callers: [] })).callers.push(address);
      }
    }
  }
  return Array.from(nodes.values(), (each) => ({
    ...each,
    views: [...each.views.values()].sort((a, b) => a.callers.length - b.callers.length),
  })).filter(({ views }) => views.length > 1 && views.some(({ state }) => state === 'in use'));
}

/** The commonest first, as in `1,200 overloaded, 3 expired`. */
export function refusalsInWords({ refusals }: Service): string {
  return Object.entries(refusals)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, count]) => `${count.toLocaleString('en-US')} ${reason}`)
    .join(', ');
}
