/**
 * The metrics of all workers, added up. What a worker had counted stays in the sum when it leaves or is silent, since
 * Prometheus takes any fall for a restart from zero, and would count the whole rest anew.
 */
import { AggregatorRegistry, type Registry } from 'prom-client';
import type { Roll } from './roll.js';

export type Scraped = readonly { readonly type: unknown }[];

const KEPT = '.counts';
const MAX_FORMER = 50;

const sumOf = (all: readonly Scraped[]): Registry => AggregatorRegistry.aggregate(all as never);
const countsIn = (scraped: Scraped): Scraped => scraped.filter(({ type }) => type !== 'gauge');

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
  return sumOf([...heard.values(), ...kept.map(([, counts]) => counts), [workers]]);
}
