/**
 * The metrics of all workers, added up. What a worker had counted stays in the sum when it leaves or is silent, since
 * Prometheus takes any fall for a restart from zero, and would count the whole rest anew.
 */
import { AggregatorRegistry, type Registry } from 'prom-client';
import { METRICS } from '../metrics/metric-list.js';
import type { Roll } from './roll.js';

export type Scraped = readonly {
  readonly name: string;
  readonly type: unknown;
  readonly values: readonly { readonly value: number }[];
}[];

const FLAGS = new Set(METRICS.flatMap(({ name, isFlag }) => (isFlag ? name : [])));
const KEPT = '.counts';
const MAX_FORMER = 50;

const sumOf = (all: readonly Scraped[]): Registry => AggregatorRegistry.aggregate(all as never);
const countsIn = (scraped: Scraped): Scraped => scraped.filter(({ type }) => type !== 'gauge');

/** A worker's part of each mean, as a term of a sum. prom-client would leave out those that lack a series. */
const withSharesOf = (workers: number, scraped: Scraped): Scraped =>
  scraped.map((metric) => {
    if (!FLAGS.has(metric.name)) return metric;
    const values = metric.values.map((series) => ({ ...series, value: series.value / workers }));
    return { ...metric, aggregator: 'sum', values };
  });

/** `heard` is under each worker's id. */
export async function mergedMetrics(
  roll: Roll,
  heard: ReadonlyMap<string, Scraped>,
  missed: number,
): Promise<Registry> {
  for (const [id, scraped] of heard) roll.write(id + KEPT, countsIn(scraped));
  const kept = roll.read<Scraped>(KEPT).filter(([id]) => !heard.has(id));
  const present = new Set(roll.workers.map(({ id }) => id));
  const former = kept.filter(([id]) => !present.has(id));
  if (former.length > MAX_FORMER) {
    const sum = await sumOf(former.map(([, counts]) => counts)).getMetricsAsJSON();
    for (const [id] of former.slice(1)) roll.remove(id + KEPT);
    roll.write(former[0]![0] + KEPT, sum);
  }
  const workers = {
    name: 'weirgate_workers',
    help: 'The workers behind this port, by whether they answered.',
    type: 'gauge',
    aggregator: 'sum',
    values: Object.entries({ answered: heard.size, missed }).map(([state, value]) => ({ labels: { state }, value })),
  };
  const current = Array.from(heard.values(), (scraped) => withSharesOf(heard.size, scraped));
  return sumOf([...current, ...kept.map(([, counts]) => counts), [workers]]);
}
