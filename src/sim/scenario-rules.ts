/**
 * Checks what a scenario file holds, and fills in the defaults. Users keep these files, so within a version keys may be
 * added, but no key may go, and no meaning or default may change.
 */
import { isAbsolute, join } from 'node:path';
import { CONTROL_RULES, type ControlOptions, resolveControl } from '../cluster/settings.js';
import { CRITICALITIES, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import { NODE_WEIGHT_RULE, ZONE_RULE } from '../config/address.js';
import { formatDuration, parseDurationMs } from '../config/duration.js';
import { mayBeThousands } from '../config/numerals.js';
import {
  byName,
  converted,
  either,
  flag,
  integer,
  number,
  oneOf,
  oneOrMore,
  OptionError,
  type OptionPath,
  rule,
  type Rule,
  section,
  text,
  withSchema,
} from '../config/options.js';
import { readArrivals } from './arrivals-file.js';
import {
  type CallSpec,
  capacityOf,
  type Fault,
  fleetCapacity,
  type LoadStep,
  meanCost,
  type NodeSpec,
  type Scenario,
  sumOf,
} from './scenario.js';
import { MAX, requireRunnable } from './scenario-size.js';

const WEEK_MS = 7 * 86_400_000;
const MIN_WORK_MS = 0.01;
const MAX_IDS = 1e9;
const MAX_DESCRIPTION = 2000;
/** A user whom its own cluster refuses would otherwise ask for ever, with no time passing. */
const MIN_PAUSE_MS = 1;

function duration(minMs: number, isFine: boolean = false): Rule<number> {
  const read = (value: unknown): number =>
    (typeof value === 'string' || typeof value === 'number' ? parseDurationMs(String(value), isFine) : undefined) ??
    NaN;
  return rule(
    `a duration with its unit, such as 500ms or 1m30s, from ${formatDuration(minMs)} to 7d`,
    (value) => read(value) >= minMs && read(value) <= WEEK_MS,
    read,
  );
}

const PERCENT = /^\s*(\d+(?:\.\d+)?|\.\d+)\s*%\s*$/;
const PER_SECOND = /^\s*(\d+(?:\.\d+)?|\.\d+)\s*\/\s*s\s*$/i;

function amountIn(value: unknown, form: RegExp): number {
  const numeral = typeof value === 'string' ? form.exec(value)?.[1] : undefined;
  return numeral === undefined || (form === PER_SECOND && mayBeThousands(numeral, true)) ? NaN : Number(numeral);
}

const percentage = rule(
  'a percentage from 0% to 100%',
  (value) => amountIn(value, PERCENT) <= 100,
  (value) => amountIn(value, PERCENT) / 100,
);

/** Takes the fleet's capacity, and gives calls a second. */
type Rate = (capacity: number) => number;

const rate = rule<Rate>(
  "a share of the fleet's capacity, such as 70%, or calls a second, such as 420/s",
  (value) => amountIn(value, PERCENT) >= 0 || amountIn(value, PER_SECOND) >= 0,
  (value) => (capacity) =>
    amountIn(value, PER_SECOND) >= 0 ? amountIn(value, PER_SECOND) : (amountIn(value, PERCENT) / 100) * capacity,
);

/** One of `choices`, in capitals or not. */
function word<const T extends string>(choices: readonly T[]): Rule<T> {
  const find = (value: unknown): T | undefined =>
    choices.find((choice) => typeof value === 'string' && choice === value.toLowerCase());
  const { allowed, schema } = oneOf(choices);
  return withSchema(
    schema,
    rule(
      allowed,
      (value) => find(value) !== undefined,
      (value) => find(value)!,
    ),
  );
}

/** The keys of `rules` are optional, apart from those that are `required`. */
function keys<R extends Record<string, Rule<unknown>>, Needed extends keyof R & string = never>(
  rules: R,
  required: readonly Needed[] = [],
): Rule<{ [K in keyof R]?: ReturnType<R[K]['read']> } & { [K in Needed]: ReturnType<R[K]['read']> }> {
  const map = section<Record<string, unknown>>(rules, required);
  return withSchema(
    map.schema,
    rule(
      `a map of keys (${Object.keys(rules).join(', ')})`,
      (value) => map.accepts(value),
      (value, path) => map.read(value, path) as never,
    ),
  );
}

const FACTOR = number(0.001, 1000);
const WORKERS = integer(1, 100_000);

/** Gives the path. A guard would take a digit, or a longer name, for an id. */
const ROUTE = converted(
  text('a name of up to 24 letters, hyphens and underscores, such as reports', /^\/?[a-z_-]{1,24}$/i),
  (name) => (name.startsWith('/') ? name : `/${name}`),
);

const NODES = keys({
  count: integer(1, MAX.nodes),
  workers: WORKERS,
  serviceTime: duration(0, true),
  cpuTime: duration(0, true),
  spread: number(0, 3),
  roundTrip: duration(0, true),
  whenFull: word(['queue', 'share', 'cliff', 'random']),
  guard: flag,
  weight: NODE_WEIGHT_RULE,
  zone: ZONE_RULE,
  pools: byName("pool's number of workers", WORKERS, MAX.pools),
  warmUp: keys({ for: duration(1), factor: FACTOR }, ['for', 'factor']),
});

const CALLERS = keys({
  count: integer(1, MAX.callers),
  weight: number(0.001, 1e6),
  startAt: duration(0),
  plain: flag,
  zone: ZONE_RULE,
});

const CALLS = keys({
  weight: number(0.001, 1e6),
  cost: number(0.001, 1e6),
  answer: word(['normal', 'error', 'never']),
  criticality: word(CRITICALITIES),
  idempotent: flag,
  route: ROUTE,
  pool: text(),
  leaveAfter: duration(1),
  startAt: duration(0),
  tenant: text(),
  tenantIds: integer(1, MAX_IDS),
  keys: integer(1, MAX_IDS),
});

const FAULT = keys(
  {
    at: duration(0),
    do: word(['kill', 'start', 'restart', 'freeze', 'slow', 'fail', 'heal', 'pause']),
    nodes: either(word(['all']), oneOrMore(integer(1, MAX.nodes), MAX.nodes)),
    callers: either(word(['all']), oneOrMore(integer(1, MAX.callers), MAX.callers)),
    route: ROUTE,
    factor: FACTOR,
    share: percentage,
    stagger: duration(0),
    for: duration(1),
    every: duration(1),
  },
  ['at', 'do'],
);

const { timeoutMs: _, zone: __, tenantWeights: TENANT_WEIGHTS, ...CLUSTER_RULES } = CONTROL_RULES;

/** A file that names no version is version 1, in every release. */
const VERSION = rule('1, the only format that this release of weirgate reads', (value) => value === 1);

export const SCENARIO_RULE = keys(
  {
    version: VERSION,
    description: rule<string>(
      `text of up to ${MAX_DESCRIPTION} characters`,
      (value) => typeof value === 'string' && value.length <= MAX_DESCRIPTION,
      (value: string) => value.trim(),
    ),
    duration: duration(1000),
    timeout: duration(1),
    nodes: oneOrMore(NODES, MAX.nodes),
    callers: either(integer(1, MAX.callers), oneOrMore(CALLERS, MAX.callers)),
    calls: oneOrMore(CALLS, 100),
    load: either(rate, oneOrMore(keys({ at: duration(0), rate }, ['at', 'rate']), 10_000)),
    users: oneOrMore(keys({ count: integer(1, MAX.users), pause: duration(0) }, ['count']), 100),
    batches: oneOrMore(keys({ at: duration(0), count: integer(1, MAX.callsAtOnce) }, ['at', 'count']), 10_000),
    arrivals: text('the path of a CSV file'),
    faults: oneOrMore(FAULT, 10_000, 0),
    judge: keys({ from: duration(0), to: duration(0) }),
    tenantWeights: TENANT_WEIGHTS,
    cluster: section<Omit<ControlOptions, 'timeoutMs' | 'zone' | 'tenantWeights'>>(CLUSTER_RULES),
  },
  ['nodes'],
);

type Given = ReturnType<typeof SCENARIO_RULE.read>;

/** Throws an `OptionError`, whose path leads to the mistake, or a `FileError` about the arrivals in `folder`. */
export function readScenario(data: unknown, name: string, folder: string = '.'): Scenario {
  const unchecked = data as { version?: unknown; cluster?: { timeoutMs?: unknown } } | undefined;
  // First, or a file from a later release would be blamed for the keys that this one does not know.
  VERSION.read(unchecked?.version ?? 1, ['version']);
  if (unchecked?.cluster?.timeoutMs !== undefined)
    throw new OptionError(['cluster', 'timeoutMs'], 'is the same for every policy: set "timeout" at the top level');
  const given = SCENARIO_RULE.read(data, []);
  if ((given.load ?? given.users ?? given.batches ?? given.arrivals) === undefined)
    throw new OptionError(['load'], `is required without users, batches or arrivals, and must be ${rate.allowed}`);
  const { duration: durationMs = 60_000, timeout: timeoutMs = 10_000, description = '', cluster } = given;
  const groups: readonly ReturnType<typeof CALLERS.read>[] =
    typeof given.callers === 'number' ? [{ count: given.callers }] : (given.callers ?? [{}]);
  const idle = given.nodes.findIndex(({ serviceTime = Infinity, cpuTime = 0 }) => serviceTime + cpuTime < MIN_WORK_MS);
  if (idle >= 0) throw new OptionError(['nodes', idle, 'serviceTime'], 'and "cpuTime" must add up to at least 10us');
  const nodes = spelledOut(given.nodes, 'nodes').map(nodeFrom);
  const callers = spelledOut(groups, 'callers').map(({ weight = 1, startAt = 0, plain = false, zone }) => ({
    zone,
    weight,
    startMs: startAt,
    isPlain: plain,
  }));
  const late = groups.findIndex(({ startAt = 0 }) => startAt >= durationMs);
  if (late >= 0) throw pastTheEnd(['callers', late, 'startAt'], durationMs);
  const calls = (given.calls ?? [{}]).map((call, i) => callFrom(call, ['calls', i], nodes, timeoutMs));
  const lateKind = calls.findIndex(({ startMs }) => startMs >= durationMs);
  if (lateKind >= 0) throw pastTheEnd(['calls', lateKind, 'startAt'], durationMs);
  if (meanCost(calls) === 0) throw new OptionError(['calls'], 'must hold a kind of call whose answer is normal');
  if (cluster !== undefined) resolveControl(cluster, ['cluster']);

  const { from: fromMs = 0, to: toMs = durationMs } = given.judge ?? {};
  if (toMs > durationMs) throw pastTheEnd(['judge', 'to'], durationMs);
  if (fromMs >= toMs) throw new OptionError(['judge', 'from'], `must be before ${formatDuration(toMs)}`);

  const capacity = fleetCapacity(calls, (pool) => sumOf(nodes, (node) => capacityOf(node, pool)));
  const load = loadFrom(given.load ?? [], capacity, durationMs);
  const users = (given.users ?? []).map(({ count, pause = 0 }) => ({ count, pauseMs: Math.max(MIN_PAUSE_MS, pause) }));
  const batches = (given.batches ?? []).map(({ at, count }, i) => {
    if (at >= durationMs) throw pastTheEnd(['batches', i, 'at'], durationMs);
    return { atMs: at, count };
  });
  const file = given.arrivals;
  const arrivals = file === undefined ? [] : readArrivals(isAbsolute(file) ? file : join(folder, file), durationMs);
  const targets = { nodes: [...nodes.keys()], callers: [...callers.keys()], paths: calls.map(({ path }) => path) };
  const faults = (given.faults ?? []).map((fault, i) => faultFrom(fault, ['faults', i], targets, durationMs));
  const scenario = {
    name,
    description,
    durationMs,
    timeoutMs,
    nodes,
    callers,
    calls,
    load,
    users,
    batches,
    arrivals,
    faults,
    tenantWeights: given.tenantWeights,
    judge: { fromMs, toMs },
    cluster,
  };
  requireRunnable(scenario);
  return scenario;
}

function spelledOut<Group extends { count?: number }>(groups: readonly Group[], key: 'nodes' | 'callers'): Group[] {
  const total = sumOf(groups, ({ count = 1 }) => count);
  if (total > MAX[key]) throw new OptionError([key], `adds up to ${total}, and the limit is ${MAX[key]}`);
  return groups.flatMap((group) => Array.from({ length: group.count ?? 1 }, () => group));
}

function nodeFrom(given: ReturnType<typeof NODES.read>): NodeSpec {
  const { workers = 4, serviceTime = 40, spread = 0.4, roundTrip = 0.5, whenFull = 'queue', guard = false } = given;
  const { cpuTime: cpuMs = 0, weight = 1, zone } = given;
  const pools = new Map(Object.entries(given.pools ?? {}));
  const warmUp = given.warmUp && { forMs: given.warmUp.for, factor: given.warmUp.factor };
  return {
    workers,
    serviceMs: serviceTime,
    cpuMs,
    spread,
    roundTripMs: roundTrip,
    whenFull,
    guard,
    weight,
    zone,
    pools,
    warmUp,
  };
}

function callFrom(
  given: ReturnType<typeof CALLS.read>,
  at: OptionPath,
  nodes: readonly NodeSpec[],
  timeoutMs: number,
): CallSpec {
  const { weight = 1, cost = 1, answer = 'normal', criticality = DEFAULT_CRITICALITY, idempotent = false } = given;
  const { route, pool, leaveAfter: leaveAfterMs, tenant, tenantIds = 1 } = given;
  if (tenant === undefined && given.tenantIds !== undefined)
    throw new OptionError([...at, 'tenantIds'], 'needs a "tenant"');
  if (pool !== undefined && !nodes.every(({ pools }) => pools.has(pool)))
    throw new OptionError([...at, 'pool'], 'must be among the "pools" of every node');
  if (leaveAfterMs !== undefined && leaveAfterMs >= timeoutMs)
    throw new OptionError(
      [...at, 'leaveAfter'],
      `must be shorter than the timeout, which is ${formatDuration(timeoutMs)}`,
    );
  // Kinds of call that do the same work are one route. A guard would take a digit in a path for an id.
  const path = route ?? `/${answer}/${String(cost).replace(/\d/g, (digit) => 'abcdefghij'[Number(digit)]!)}`;
  return {
    weight,
    cost,
    answer,
    criticality,
    idempotent,
    path,
    pool,
    leaveAfterMs,
    tenant,
    startMs: given.startAt ?? 0,
    tenantIds,
    keys: given.keys,
  };
}

function loadFrom(given: NonNullable<Given['load']>, capacity: number, durationMs: number): LoadStep[] {
  const steps = typeof given === 'function' ? [{ at: 0, rate: given }] : given;
  return steps.map((step, i) => {
    const before = steps[i - 1]?.at ?? -1;
    if (step.at <= before)
      throw new OptionError(['load', i, 'at'], `must be after ${formatDuration(before)}, the step before`);
    if (step.at >= durationMs) throw pastTheEnd(['load', i, 'at'], durationMs);
    return { atMs: step.at, perSecond: step.rate(capacity) };
  });
}

function faultFrom(
  given: ReturnType<typeof FAULT.read>,
  path: OptionPath,
  targets: {
    readonly nodes: readonly number[];
    readonly callers: readonly number[];
    readonly paths: readonly string[];
  },
  durationMs: number,
): Fault {
  const { at, do: action, route, factor, share, stagger = 0, for: forMs, every } = given;
  const reject = (key: string, problem: string): never => {
    throw new OptionError([...path, key], problem);
  };
  if (at >= durationMs) throw pastTheEnd([...path, 'at'], durationMs);
  const [key, otherKey] = action === 'pause' ? (['callers', 'nodes'] as const) : (['nodes', 'callers'] as const);
  const struck = given[key] ?? 'all';
  if (given[otherKey] !== undefined) reject(otherKey, `does not go with "do: ${action}", which strikes ${key}`);
  if (struck !== 'all' && Math.max(...struck) > targets[key].length)
    reject(key, `must name ${key} from 1 to ${targets[key].length}, or be all`);
  if (action === 'pause' && forMs === undefined) reject('for', 'is required by "do: pause"');
  if (action !== 'fail' && route !== undefined) reject('route', 'goes only with "do: fail"');
  if (route !== undefined && !targets.paths.includes(route)) reject('route', 'must be the "route" of a kind of call');
  if (action === 'slow' && factor === undefined)
    reject('factor', `is required by "do: slow", and must be ${FACTOR.allowed}`);
  if (action !== 'slow' && factor !== undefined) reject('factor', 'goes only with "do: slow"');
  if (action !== 'fail' && share !== undefined) reject('share', 'goes only with "do: fail"');
  if ((action === 'start' || action === 'heal') && forMs !== undefined)
    reject('for', `does not go with "do: ${action}"`);
  if (every !== undefined && every <= (forMs ?? 0))
    reject('every', `must be longer than "for", which is ${formatDuration(forMs ?? 0)}`);
  const indices = struck === 'all' ? targets[key] : struck.map((each) => each - 1);
  const whom = { nodes: [], callers: [], [key]: indices };
  return {
    atMs: at,
    action,
    ...whom,
    path: route,
    amount: factor ?? share ?? 1,
    staggerMs: stagger,
    forMs,
    everyMs: every,
  };
}

function pastTheEnd(path: OptionPath, durationMs: number): OptionError {
  return new OptionError(path, `must lie within the scenario's duration, which is ${formatDuration(durationMs)}`);
}
