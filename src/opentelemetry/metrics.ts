/** The metrics that Prometheus gets, as OpenTelemetry's instruments. */
import type { Attributes, BatchObservableResult, Meter, MeterProvider, Observable } from '@opentelemetry/api';
import { METRICS } from '../admin/metrics/metric-list.js';
import type { Metric } from '../admin/metrics/metric.js';
import { read, type Reading } from '../admin/reading.js';
import { type Parts, watch } from '../admin/watched.js';
import { rule, section } from '../config/options.js';
import type { Timer } from '../policy/clock.js';
import { BOUNDS_MS, type Timings } from '../policy/stats/timings.js';
import { realClock } from '../runtime/clock.js';
import { soon } from '../runtime/timers.js';
import { api, SCOPE } from './peer.js';

export interface MetricsOptions {
  /** Where the metrics go. By default, the global provider, which must have been registered by then. */
  meterProvider?: MeterProvider;
}

const OPTIONS = section<MetricsOptions>({
  meterProvider: rule('a MeterProvider', (value) => typeof (value as MeterProvider | null)?.getMeter === 'function'),
});

/** How soon the histograms cover a part that is added later. */
const LOOK_MS = 1000;

/** Offers the `weirgate.…` metrics of these parts. Returns the function that stops it. */
export function enableMetrics(parts: Parts, options: MetricsOptions = {}): () => void {
  const watched = watch(parts);
  const meter = (OPTIONS.read(options, []).meterProvider ?? api.metrics).getMeter(SCOPE);
  const observed = METRICS.filter(({ type }) => type !== 'histogram').map((metric) => new Observed(meter, metric));
  const histograms = METRICS.filter(({ type }) => type === 'histogram').map((metric) => new Fed(meter, metric));
  const instruments = observed.map(({ instrument }) => instrument);
  let isStopped = false;
  const collect = (result: BatchObservableResult): void => {
    // After a stop, one last collection takes the gauges to 0. The SDK is in a loop over its callbacks meanwhile.
    if (isStopped) soon(() => meter.removeBatchObservableCallback(collect, instruments));
    const readings = isStopped ? [] : watched().map(read);
    for (const each of observed) each.collect(readings, result);
  };
  meter.addBatchObservableCallback(collect, instruments);

  let timer: Timer;
  const look = (): void => {
    timer = realClock.setBackgroundTimer(LOOK_MS, look);
    const readings = watched().map(read);
    for (const each of histograms) each.follow(readings);
  };
  look();
  return () => {
    timer.cancel();
    isStopped = true;
    for (const each of histograms) each.follow([]);
  };
}

/** `weirgate_cluster_wait_seconds` becomes `weirgate.cluster.wait` in `s`, which an exporter to Prometheus turns back. */
function described({ name, help }: Metric): [string, { description: string; unit?: string }] {
  const bare = name.replace(/_(total|seconds)$/, '');
  const dotted = bare.replace(/^weirgate_(?:(cluster|node|guard|breaker|throttle)_)?/, (prefix) =>
    prefix.replaceAll('_', '.'),
  );
  return [dotted, { description: help, ...(name.endsWith('_seconds') && { unit: 's' }) }];
}

class Observed {
  readonly instrument: Observable;
  readonly #metric: Metric;
  #last = new Map<string, Attributes>();

  constructor(meter: Meter, metric: Metric) {
    const about = described(metric);
    this.instrument =
      metric.type === 'counter' ? meter.createObservableCounter(...about) : meter.createObservableGauge(...about);
    this.#metric = metric;
  }

  collect(readings: readonly Reading[], result: BatchObservableResult): void {
    const series = this.#metric.seriesOf(readings);
    for (const { labels, value } of series) result.observe(this.instrument, value, labels);
    if (this.#metric.type === 'counter') return;
    // The SDK goes on reporting the last value of a series that has gone, such as a node's former state.
    const present = new Map(series.map(({ labels }) => [JSON.stringify(labels), labels]));
    for (const [key, labels] of this.#last) if (!present.has(key)) result.observe(this.instrument, 0, labels);
    this.#last = present;
  }
}

/** The API takes a histogram's values one by one, and cannot be given the counts of its buckets. */
class Fed {
  readonly #metric: Metric;
  readonly #histogram: ReturnType<Meter['createHistogram']>;
  #feeds: (readonly [Timings, (ms: number) => void])[] = [];

  constructor(meter: Meter, metric: Metric) {
    const [name, about] = described(metric);
    const advice = { explicitBucketBoundaries: BOUNDS_MS.map((ms) => ms / 1000) };
    this.#histogram = meter.createHistogram(name, { ...about, advice });
    this.#metric = metric;
  }

  follow(readings: readonly Reading[]): void {
    for (const [timings, feed] of this.#feeds) timings.unsubscribe(feed);
    this.#feeds = this.#metric
      .timingsOf(readings)
      .map(([labels, timings]) => [timings, (ms) => this.#histogram.record(ms / 1000, labels)]);
    for (const [timings, feed] of this.#feeds) timings.subscribe(feed);
  }
}
