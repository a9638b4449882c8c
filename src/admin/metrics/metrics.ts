/** Puts the metrics into a prom-client registry. They are read from the parts at each scrape, so a call pays nothing. */
import { shown } from '../../text/shown.js';
import { METRICS } from './metric-list.js';
import { read, type Reading } from '../reading.js';
import { type Parts, watch, type Watched } from '../watched.js';

/** A `Registry` of prom-client, which need not be our copy of it. */
export interface MetricsRegistry {
  registerMetric(metric: never): void;
  getSingleMetric(name: string): unknown;
}

/** Adds the `weirgate_…` metrics of these parts to a registry. Call it once for each registry. */
export function registerMetrics(registry: MetricsRegistry, parts: Parts): void {
  if (typeof (registry as Partial<MetricsRegistry> | null)?.registerMetric !== 'function')
    throw new TypeError(`registerMetrics needs a prom-client registry first, but was given ${shown(registry)}`);
  if (METRICS.some(({ name }) => registry.getSingleMetric(name) !== undefined)) {
    throw new TypeError(
      "This registry has weirgate's metrics already. Add further parts to the object that it was given",
    );
  }
  registerWatched(registry, watch(parts));
}

export function registerWatched(registry: MetricsRegistry, watched: Watched): void {
  // A scrape asks for all metrics in one go. They share one reading, so that the counters add up.
  let readings: readonly Reading[] | undefined;
  const readOnce = (): readonly Reading[] => {
    if (readings === undefined) queueMicrotask(() => (readings = undefined));
    return (readings ??= watched().map(read));
  };
  for (const { seriesOf, timingsOf: _, isFlag: __, ...about } of METRICS) {
    // Not a `Histogram`, which takes single observations and cannot be given the counts of its buckets.
    const metric = {
      ...about,
      reset(): void {},
      // For OpenMetrics, the registry takes `_total` off the name of what it holds.
      get: (): Promise<object> => Promise.resolve({ ...about, name: metric.name, values: seriesOf(readOnce()) }),
    };
    registry.registerMetric(metric as never);
  }
}
