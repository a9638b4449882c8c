/** What a metric is, and how its series come from the readings of one scrape. */
import type { Component } from '../../api/components.js';
import type { NodeSnapshot } from '../../cluster/snapshot.js';
import { BOUNDS_MS, Timings } from '../../policy/stats/timings.js';
import type { Kind } from '../../telemetry/event-log.js';
import type { Reading } from '../reading.js';

type Labels = Readonly<Record<string, string | number>>;

export type Point = readonly [Labels, number | boolean, ending?: '_bucket' | '_sum' | '_count'];

/** prom-client's `MetricValueWithName`. */
interface Series {
  readonly metricName: string | undefined;
  readonly labels: Labels;
  readonly value: number;
}

export interface Metric {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly aggregator: 'sum' | 'average';
  /** Whether a series that is absent stands for 0. */
  readonly isFlag: boolean;
  readonly seriesOf: (readings: readonly Reading[]) => Series[];
  /** Only for a histogram. */
  readonly timingsOf: (readings: readonly Reading[]) => (readonly [Labels, Timings])[];
}

/** `count` is a gauge that is added up over the workers of `node:cluster`, `level` one that is averaged, and `flag` a level that is 1 or absent. */
type Type = 'counter' | 'histogram' | 'count' | 'level' | 'flag';

/** The things that a family of metrics describes, each with the labels that name it. */
type Subjects<Subject> = (readings: readonly Reading[]) => readonly (readonly [Labels, Subject])[];

const MAX_NODES = 1000;

/** With several kinds, a series has the label `kind`. */
export function partsOf<Some extends Kind>(...kinds: Some[]): Subjects<Reading<Extract<Component, { kind: Some }>>> {
  return oncePerScrape((readings) =>
    readings
      .filter((reading): reading is Reading<Extract<Component, { kind: Some }>> => kinds.includes(reading.kind as Some))
      .map((reading) => [{ ...(kinds.length > 1 && { kind: reading.kind }), name: reading.name }, reading]),
  );
}

export const NODES: Subjects<NodeSnapshot> = oncePerScrape((readings) =>
  readings.flatMap(({ kind, name, seen }) =>
    kind === 'cluster'
      ? seen.nodes.slice(0, MAX_NODES).map((node) => [{ name, address: node.address }, node] as const)
      : [],
  ),
);

export function metricsOf<Subject>(prefix: string, subjectsOf: Subjects<Subject>) {
  type PointsOf = (subject: Subject) => number | boolean | readonly Point[] | Timings;
  return (type: Type, suffix: string, help: string, pointsOf: PointsOf): Metric => {
    const name = `${prefix}_${suffix}`;
    const seriesOf: Metric['seriesOf'] = (readings) => {
      const all: Series[] = [];
      for (const [naming, subject] of subjectsOf(readings)) {
        const given = pointsOf(subject);
        const points = given instanceof Timings ? buckets(given) : given;
        for (const [labels, value, ending] of typeof points === 'object' ? points : [[{}, points] as Point])
          all.push({ metricName: ending && name + ending, labels: { ...labels, ...naming }, value: Number(value) });
      }
      return all;
    };
    const timingsOf: Metric['timingsOf'] = (readings) =>
      subjectsOf(readings).map(([naming, subject]) => [naming, pointsOf(subject) as Timings]);
    const isLevel = type === 'level' || type === 'flag';
    return {
      name,
      help,
      type: isLevel || type === 'count' ? 'gauge' : type,
      aggregator: isLevel ? 'average' : 'sum',
      isFlag: type === 'flag',
      seriesOf,
      timingsOf,
    };
  };
}

function buckets({ counts, sumMs }: Timings): Point[] {
  let total = 0;
  const bounds = [...BOUNDS_MS.map((ms) => ms / 1000), '+Inf'];
  const cumulative = bounds.map((le, bucket): Point => [{ le }, (total += counts[bucket]!), '_bucket']);
  return [...cumulative, [{}, sumMs / 1000, '_sum'], [{}, total, '_count']];
}

function oncePerScrape<Subject>(subjectsOf: Subjects<Subject>): Subjects<Subject> {
  const known = new WeakMap<object, ReturnType<Subjects<Subject>>>();
  return (readings) => {
    if (!known.has(readings)) known.set(readings, subjectsOf(readings));
    return known.get(readings)!;
  };
}
