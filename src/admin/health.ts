/** Is it healthy, and if not, why? The dashboard and `weirgate status` both give this one answer. */
import type { BreakerComponent } from '../api/breaker.js';
import type { ClusterComponent } from '../api/cluster/engine.js';
import type { GuardComponent } from '../api/guard/component.js';
import { ORDERLY } from '../cluster/nodes/node-set.js';
import { counted, percent } from '../text/numbers.js';
import type { Kind } from '../telemetry/event-log.js';
import { holdsOf, type Reading } from './reading.js';
import type { Sample } from './traffic.js';

export interface Finding {
  readonly kind: Kind | 'worker';
  readonly name: string;
  /** `info` is worth knowing, and no trouble. */
  readonly level: 'info' | 'warn' | 'error';
  readonly message: string;
}

export interface Health {
  readonly level: 'ok' | 'warn' | 'error';
  /** The gravest first. */
  readonly findings: readonly Finding[];
}

type Found = readonly [Finding['level'], string];

const GRAVITY = ['error', 'warn', 'info'];
const RECENT_SAMPLES = 5;
/** Few services are without the odd error. */
const NOTABLE_SHARE = 0.02;
const MAX_NAMED = 3;

export function healthOf(readings: readonly Reading[], samplesOf: (reading: Reading) => readonly Sample[]): Health {
  return healthFrom(
    readings.flatMap((reading) =>
      [...inState(reading), ...inTraffic(samplesOf(reading)), ...inHolds(reading)].map(([level, message]) => ({
        kind: reading.kind,
        name: reading.name,
        level,
        message,
      })),
    ),
  );
}

export function healthFrom(found: readonly Finding[]): Health {
  const findings = found.toSorted((a, b) => GRAVITY.indexOf(a.level) - GRAVITY.indexOf(b.level));
  const gravest = findings[0]?.level ?? 'info';
  return { level: gravest === 'info' ? 'ok' : gravest, findings };
}

function* inState(reading: Reading): Iterable<Found> {
  if (reading.kind === 'cluster') yield* inCluster(reading);
  if (reading.kind === 'guard') yield* inGuard(reading);
  if (reading.kind === 'breaker') yield* inBreaker(reading);
  if ('observeOnly' in reading.seen && reading.seen.observeOnly)
    yield ['info', 'it only observes, and holds nothing back'];
}

function* inCluster({
  seen: { nodes, available, registry, kept, waiting },
}: Reading<ClusterComponent>): Iterable<Found> {
  const causes = nodes.flatMap(({ cause }) => cause ?? []);
  const byCause = [...new Set(causes)].map((cause) => `${causes.filter((each) => each === cause).length} ${cause}`);
  if (!available) yield ['error', `no node can take calls${causes.length > 0 ? `: ${byCause.join(', ')}` : ''}`];
  else if (nodes.length === 0) yield ['warn', 'it is waiting for its first list of nodes'];
  else if (causes.length > 0) {
    const level = causes.every((cause) => ORDERLY.has(cause) || cause === 'held') ? 'info' : 'warn';
    yield [level, `${causes.length} of ${counted(nodes.length, 'node')} out: ${byCause.join(', ')}`];
  }
  if (waiting > 0 && available) yield ['info', `${counted(waiting, 'call')} waiting for room`];
  if (registry?.reachable === false) yield ['warn', 'its registry cannot be followed, so the last list holds'];
  if (kept > 0) yield ['warn', `${counted(kept, 'node')} in use that the registry no longer lists`];
}

function* inGuard({ seen }: Reading<GuardComponent>): Iterable<Found> {
  const { breaker, dependencies, features } = seen;
  if (seen.phase !== 'serving') yield ['info', seen.phase === 'stopped' ? 'it has drained' : 'it is draining'];
  else if (!seen.ready) yield ['warn', 'it is not ready yet'];
  if (seen.shedding) yield ['warn', 'it is overloaded, and sheds requests'];
  if (breaker.state === 'tripped') yield ['error', `its breaker is tripped: ${breaker.cause}`];
  if (breaker.state === 'recovering') yield ['warn', `its breaker lets ${percent(breaker.share)} of requests through`];
  const down = dependencies.filter(({ up }) => !up).map(({ name }) => name);
  if (down.length > 0) yield ['warn', `dependencies down: ${some(down)}`];
  const off = features.filter(({ enabled, hold }) => !enabled && hold === 'auto').map(({ name }) => name);
  if (off.length > 0) yield ['warn', `features off: ${some(off)}`];
}

function* inBreaker({ seen: { state } }: Reading<BreakerComponent>): Iterable<Found> {
  if (state !== 'closed') yield [state === 'open' ? 'error' : 'warn', `it is ${state}`];
}

function* inTraffic(samples: readonly Sample[]): Iterable<Found> {
  const recent = samples.slice(-RECENT_SAMPLES);
  const total = (key: 'served' | 'failed' | 'refused'): number => recent.reduce((sum, sample) => sum + sample[key], 0);
  const ended = total('served') + total('failed') + total('refused');
  for (const [key, verb] of [
    ['failed', 'failed'],
    ['refused', 'were refused'],
  ] as const) {
    if (total(key) > NOTABLE_SHARE * ended)
      yield ['warn', `${percent(total(key) / ended)} of calls ${verb} in the last ${recent.length} s`];
  }
}

function* inHolds(reading: Reading): Iterable<Found> {
  const holds = holdsOf(reading).map((held) => `${held.target ?? held.switch} ${held.hold}`);
  if (holds.length > 0) yield ['info', `held by an operator: ${some(holds)}`];
}

function some(names: readonly string[]): string {
  const rest = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}
