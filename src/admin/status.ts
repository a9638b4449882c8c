/** What `GET /status` answers. */
import type { BreakerSnapshot } from '../api/breaker.js';
import type { ClusterSnapshot } from '../api/cluster/engine.js';
import type { GuardSnapshot } from '../api/guard/core.js';
import type { ThrottleSnapshot } from '../api/throttle.js';
import type { Change, Kind } from '../telemetry/event-log.js';
import { type Health, healthOf } from './health.js';
import { type Held, holdsOf, read } from './reading.js';
import type { Sample, Traffic } from './traffic.js';
import type { Named } from './watched.js';

export interface NamedChange extends Change {
  readonly kind: Kind;
  readonly name: string;
  /** Of its worker, where several share the port. */
  readonly pid?: number;
}

/** Each part's snapshot, under its name. */
type StatusOf<Snapshot> = Readonly<
  Record<
    string,
    Snapshot & {
      readonly holds: readonly Held[];
      /** The last second, or `null` during the first. */
      readonly traffic: Sample | null;
    }
  >
>;

export interface Status {
  /** Milliseconds since 1970. */
  readonly time: number;
  readonly health: Health;
  readonly clusters: StatusOf<ClusterSnapshot>;
  readonly guards: StatusOf<GuardSnapshot>;
  readonly breakers: StatusOf<BreakerSnapshot>;
  readonly throttles: StatusOf<ThrottleSnapshot>;
  /** The last 100, oldest first. */
  readonly changes: readonly NamedChange[];
  /** The process ids behind the port, under `node:cluster` or PM2. The status covers those that answered. */
  readonly workers?: { readonly answered: readonly number[]; readonly missed: readonly number[] };
}

export const CHANGES_IN_STATUS = 100;

export function statusOf(parts: readonly Named[], traffic: Traffic): Status {
  const readings = parts.map(read);
  const all = <Snapshot>(kind: Kind): StatusOf<Snapshot> =>
    Object.fromEntries(
      readings
        .filter((each) => each.kind === kind)
        .map((each) => [each.name, { ...each.seen, holds: holdsOf(each), traffic: traffic.of(each).at(-1) ?? null }]),
    ) as never;
  return {
    time: Date.now(),
    health: healthOf(readings, (each) => traffic.of(each)),
    clusters: all('cluster'),
    guards: all('guard'),
    breakers: all('breaker'),
    throttles: all('throttle'),
    changes: changesSince(parts, 0, CHANGES_IN_STATUS),
  };
}

/** The newest `most`, oldest first. */
export function changesSince(parts: readonly Named[], id: number, most: number): NamedChange[] {
  return parts
    .flatMap(({ kind, name, history }) =>
      history
        .since(id)
        .slice(-most)
        .map((change) => ({ kind, name, ...change })),
    )
    .sort((a, b) => a.id - b.id)
    .slice(-most);
}
