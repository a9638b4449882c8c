/**
 * How many requests a fleet works on at once, as far as its log shows. With `W` workers and `n` requests inside, one that
 * needs the time `S` takes `S * max(1, n / W)`. So `W` is where durations begin to grow with the requests inside.
 */
import { countUpTo, heaviestSpan, indicesWhere, meanOf, quantileOf } from './numbers.js';
import type { Trace } from './trace.js';

const MIN_SAMPLES = 30;
/** Durations must have grown by this much, or it may be chance. */
const MIN_SLOWDOWN = 1.5;
const MIN_RISE = 1.15;
/** Refusals and timeouts past this share are no accident. */
const MIN_LOST_SHARE = 0.02;
const PEAK_MS = 2000;
/** A peak may be this far above the capacity by chance. */
const PEAK_SLACK = 1.3;

export class Crowding {
  /** The requests that were served, and whose duration is known. */
  readonly timed: Uint32Array;
  /** For each request, those that were inside when it reached a node, itself included. */
  readonly inside: Float32Array;
  readonly #trace: Trace;

  constructor(trace: Trace) {
    const hasRun = (i: number): boolean => !['shed', 'refused'].includes(trace.fateOf(i)) && trace.atNodeMsOf(i) >= 0;
    const run = indicesWhere(trace.length, hasRun);
    const starts = Float64Array.from(run, (i) => trace.reachedNodeAt(i)).sort();
    const ends = Float64Array.from(run, (i) => trace.reachedNodeAt(i) + trace.atNodeMsOf(i)).sort();
    this.#trace = trace;
    this.timed = run.filter((i) => trace.fateOf(i) === 'served');
    this.inside = new Float32Array(trace.length).map((_, i) => {
      const at = trace.reachedNodeAt(i);
      return Math.max(1, countUpTo(starts, at) - countUpTo(ends, at));
    });
  }

  get peak(): number {
    return this.inside.reduce((most, each) => Math.max(most, each), 1);
  }

  /** Gives nothing if the log never shows the fleet full. */
  fit(): number | undefined {
    return [this.#knee(), this.#whenLosing()].find((workers) => workers !== undefined && this.#explainsPeak(workers));
  }

  /** The best `W` by least squares on the logarithms. Each duration counts relative to its route's. */
  #knee(): number | undefined {
    const trace = this.#trace;
    const routes = trace.log.routeNames.map(() => ({ count: 0, ms: 0 }));
    for (const i of this.timed) {
      const route = routes[trace.routeOf(i)]!;
      route.ms += (trace.atNodeMsOf(i) - route.ms) / ++route.count;
    }
    const bins = new Map<number, { inside: number; count: number; mean: number }>();
    for (const i of this.timed) {
      // Each is a twentieth wider than the last.
      const key = Math.round(20 * Math.log(this.inside[i]!));
      const bin = bins.get(key) ?? bins.set(key, { inside: this.inside[i]!, count: 0, mean: 0 }).get(key)!;
      bin.mean += ((trace.atNodeMsOf(i) / routes[trace.routeOf(i)]!.ms || 0) - bin.mean) / ++bin.count;
    }
    const all = [...bins.values()].filter(({ mean }) => mean > 0);
    const total = all.reduce((sum, { count }) => sum + count, 0);
    const errorOf = (workers: number): number => {
      const logOf = ({ inside, mean }: (typeof all)[number]): number => Math.log(mean / Math.max(1, inside / workers));
      const centre = all.reduce((sum, bin) => sum + bin.count * logOf(bin), 0) / total;
      return all.reduce((sum, bin) => sum + bin.count * (logOf(bin) - centre) ** 2, 0);
    };
    const countWhere = (holds: (inside: number) => boolean): number =>
      all.reduce((sum, bin) => sum + (holds(bin.inside) ? bin.count : 0), 0);
    const [best] = all
      .map(({ inside }) => inside)
      .filter((workers) => countWhere((inside) => inside >= MIN_SLOWDOWN * workers) >= MIN_SAMPLES)
      .map((workers) => ({ workers, error: errorOf(workers) }))
      .sort((a, b) => a.error - b.error);
    if (best === undefined || best.error >= errorOf(Infinity) / 2) return undefined;
    const isCrowded = (i: number): boolean => this.inside[i]! >= MIN_SLOWDOWN * best.workers;
    // A slow dependency also makes durations and the crowd grow together.
    return this.#wasBusier(isCrowded, (i) => routes[trace.routeOf(i)]!.ms) ? best.workers : undefined;
  }

  /** Whether more work arrived at the times of these requests than at others. If not, their trouble was no overload. */
  #wasBusier(isTroubled: (i: number) => boolean, workOf: (i: number) => number = () => 1): boolean {
    const { arrivalsMs, length } = this.#trace;
    const calm = indicesWhere(length - 1, (i) => !isTroubled(i));
    const loadOf = (some: Uint32Array): number =>
      meanOf(some, workOf) / meanOf(some, (i) => arrivalsMs[i + 1]! - arrivalsMs[i]!);
    return calm.length < MIN_SAMPLES || loadOf(indicesWhere(length - 1, isTroubled)) > MIN_RISE * loadOf(calm);
  }

  /** A fleet that is protected turns requests away before its durations have grown much. */
  #whenLosing(): number | undefined {
    const trace = this.#trace;
    const isRefused = (i: number): boolean => trace.fateOf(i) === 'refused';
    const wasOverload = this.#wasBusier(isRefused);
    const lost = indicesWhere(trace.length, (i) => trace.fateOf(i) === 'shed' || (wasOverload && isRefused(i)));
    if (lost.length < Math.max(MIN_SAMPLES, MIN_LOST_SHARE * trace.length)) return undefined;
    return quantileOf(
      Float32Array.from(lost, (i) => this.inside[i]!),
      0.25,
    );
  }

  /** A fleet that has done more at other times was not full. */
  #explainsPeak(workers: number): boolean {
    const trace = this.#trace;
    const workMs = meanOf(this.timed, (i) => trace.atNodeMsOf(i) / Math.max(1, this.inside[i]! / workers));
    const ends = Float64Array.from(this.timed, (i) => trace.reachedNodeAt(i) + trace.atNodeMsOf(i)).sort();
    const lengthMs = Math.max(PEAK_MS, (MIN_SAMPLES * workMs) / workers);
    return heaviestSpan(ends, lengthMs).weight <= (PEAK_SLACK * workers * lengthMs) / workMs;
  }
}
