/** Makes one answer of those of several workers. Counts add up, and where states differ the gravest shows. */
import { counted } from '../../text/numbers.js';
import { type Finding, healthFrom } from '../health.js';
import { CHANGES_IN_STATUS, type NamedChange, type Status } from '../status.js';
import type { Sample, Track } from '../traffic.js';

export interface Heard<Body> {
  readonly pid: number;
  readonly body: Body;
}

export interface Missed {
  readonly pid: number;
  readonly problem: string;
}

type Fields = Record<string, unknown>;

const HIGHEST = /Ms$|^(time|listed|kept|weight)$/;
const AVERAGED = /^share$|Rate$/;
/** True only if it is so in every worker. Any other flag is true if it is so in one. */
const NEEDS_ALL = /^(available|ready|up|enabled|reachable)$/;
const GRAVEST_FIRST = ['out', 'open', 'tripped', 'trial', 'half-open', 'recovering', 'ramping'];
const USUAL = new Set<unknown>(['serving', 'auto', null]);
/** What tells the entries of a list apart. */
const IDENTITY = ['address', 'route', 'tenant', 'name', 'kind', 'switch', 'target'];
/** A sample that is younger may not have been taken in every worker yet. */
const SETTLED_MS = 250;

/** `name` is that of the field that holds the values. */
export function merged<Value>(values: readonly Value[], name: string = ''): Value {
  const given = values.filter((value) => value !== null && value !== undefined);
  const [first = values[0]] = given;
  if (typeof first === 'number') return numberOf(given as number[], name) as Value;
  if (typeof first === 'boolean') return (NEEDS_ALL.test(name) ? given.every(Boolean) : given.some(Boolean)) as Value;
  if (Array.isArray(first)) return listOf((given as unknown[][]).flat()) as Value;
  if (typeof first === 'object' && first !== null) return objectOf(given as Fields[], name) as Value;
  return given.find((value) => !USUAL.has(value)) ?? first!;
}

function numberOf(values: readonly number[], name: string): number {
  if (HIGHEST.test(name)) return Math.max(...values);
  const sum = values.reduce((total, value) => total + value);
  return Number((AVERAGED.test(name) ? sum / values.length : sum).toFixed(6));
}

function listOf(entries: readonly unknown[]): unknown[] {
  const identityOf = (entry: unknown): string =>
    JSON.stringify(typeof entry === 'object' ? IDENTITY.map((key) => (entry as Fields)[key]) : entry);
  return grouped(entries, identityOf).map((group) => merged(group));
}

function objectOf(objects: readonly Fields[], name: string): Fields {
  const gravity = ({ state }: Fields): number => GRAVEST_FIRST.toReversed().indexOf(state as string);
  const sorted = objects.toSorted((a, b) => gravity(b) - gravity(a));
  const keys = new Set(objects.flatMap((each) => Object.keys(each)));
  // The numbers in `refusalRate` are rates, whatever their own keys.
  const nameOf = (key: string): string => (name === 'refusalRate' ? name : key);
  const valuesOf = (key: string): unknown[] =>
    sorted.filter((each) => Object.hasOwn(each, key)).map((each) => each[key]);
  const all = Object.fromEntries(Array.from(keys, (key) => [key, merged(valuesOf(key), nameOf(key))]));
  return gravity(sorted[0]!) < 0 ? all : { ...all, state: sorted[0]!['state'] };
}

function grouped<Item>(items: readonly Item[], keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.get(key)?.push(item) === undefined) groups.set(key, [item]);
  }
  return [...groups.values()];
}

export function mergedStatus(heard: readonly Heard<Status>[], missed: readonly Missed[]): Status {
  const all = heard.map(({ body }) => body);
  const parts = merged(all.map((status) => ({ ...status, health: undefined, changes: undefined })));
  const sameWords = ({ kind, name, level, message }: Finding): string =>
    JSON.stringify([kind, name, level, message.replace(/(?<![\w.:])[\d.]+(?![\w.:])/g, '')]);
  const findings = grouped(
    all.flatMap(({ health }) => health.findings),
    sameWords,
  ).map(([first, ...others]) => {
    const count = 1 + others.length;
    return count >= all.length
      ? first!
      : { ...first!, message: `${first!.message} (in ${count} of ${counted(all.length, 'worker')})` };
  });
  const silent = missed.map(({ pid, problem }): Finding => ({
    kind: 'worker',
    name: `${pid}`,
    level: 'warn',
    message: problem,
  }));
  return {
    ...parts,
    health: healthFrom([...silent, ...findings]),
    changes: mergedChanges(heard.map(({ pid, body }) => ({ pid, body: body.changes }))).slice(-CHANGES_IN_STATUS),
    workers: { answered: heard.map(({ pid }) => pid), missed: missed.map(({ pid }) => pid) },
  };
}

/** Each worker counts its own, so the ids are made anew from the time. */
export function mergedChanges(heard: readonly Heard<readonly NamedChange[]>[]): NamedChange[] {
  return heard
    .flatMap(({ pid, body }) =>
      body.map((change) => ({ ...change, pid, id: 1000 * change.time + ((37 * pid + change.id) % 1000) })),
    )
    .sort((a, b) => a.time - b.time);
}

export function mergedTracks(heard: readonly Heard<readonly Track[]>[], since: number): Track[] {
  const secondOf = ({ time }: Sample): number => 1000 * Math.round(time / 1000);
  return grouped(
    heard.flatMap(({ body }) => body),
    ({ kind, name }) => `${kind} ${name}`,
  ).map((tracks) => ({
    ...tracks[0]!,
    samples: grouped(
      tracks.flatMap(({ samples }) => samples),
      (sample) => `${secondOf(sample)}`,
    )
      .map((samples) => ({ ...merged(samples), time: secondOf(samples[0]!) }))
      .filter(({ time }) => time > since && time < Date.now() - SETTLED_MS)
      .sort((a, b) => a.time - b.time),
  }));
}
