/** The last minutes' calls, second by second, so that a dashboard that is opened after the alarm shows what led to it. */
import type { Component } from '../api/components.js';
import type { Clock, Timer } from '../policy/clock.js';
import type { Outcome } from '../policy/outcomes.js';
import { quantileMs } from '../policy/stats/timings.js';
import { realClock } from '../runtime/clock.js';
import type { History, Kind } from '../telemetry/event-log.js';
import type { Watched } from './watched.js';

/** Rates are per second. `failed` calls ran or may have, and had no success. Cancelled ones are only `offered`. */
export interface Sample {
  /** When its second ended, in milliseconds since 1970. */
  readonly time: number;
  readonly offered: number;
  readonly served: number;
  readonly failed: number;
  readonly refused: number;
  readonly p50Ms: number | null;
  readonly p99Ms: number | null;
}

export interface Track {
  readonly kind: Kind;
  readonly name: string;
  readonly samples: readonly Sample[];
}

interface Totals {
  readonly at: number;
  readonly counts: readonly [offered: number, served: number, failed: number, refused: number];
  readonly latencies: Float64Array;
}

const SAMPLE_MS = 1000;
const MAX_SAMPLES = 600;

export class Traffic {
  readonly #watched: Watched;
  readonly #clock: Clock;
  /** By history, which is the one object that lasts as long as its part. */
  readonly #tracks = new WeakMap<History, { last: Totals; readonly samples: Sample[] }>();
  #timer: Timer | undefined;

  constructor(watched: Watched, clock: Clock = realClock) {
    this.#watched = watched;
    this.#clock = clock;
    this.#sample();
  }

  /** Oldest first. */
  of({ history }: Component): readonly Sample[] {
    return this.#tracks.get(history)?.samples ?? [];
  }

  stop(): void {
    this.#timer?.cancel();
  }

  #sample(): void {
    const time = Date.now();
    // On the second, so that the samples of several workers can be added up.
    const nextAt = SAMPLE_MS * (Math.round(time / SAMPLE_MS) + 1);
    this.#timer = this.#clock.setBackgroundTimer(nextAt - time, () => this.#sample());
    for (const part of this.#watched()) {
      const last = totalsOf(part, this.#clock.now());
      const track = this.#tracks.get(part.history);
      if (track !== undefined && track.samples.push(between(track.last, last, time)) > MAX_SAMPLES)
        track.samples.shift();
      this.#tracks.set(part.history, { last, samples: track?.samples ?? [] });
    }
  }
}

function between(before: Totals, after: Totals, time: number): Sample {
  const rate = (index: number): number =>
    round((1000 * Math.max(0, after.counts[index]! - before.counts[index]!)) / (after.at - before.at));
  const latencies = after.latencies.map((count, bucket) => count - before.latencies[bucket]!);
  const [p50Ms = null, p99Ms = null] = [0.5, 0.99]
    .map((each) => quantileMs(latencies, each))
    .map((ms) => ms && round(ms));
  return { time, offered: rate(0), served: rate(1), failed: rate(2), refused: rate(3), p50Ms, p99Ms };
}

function totalsOf(part: Component, at: number): Totals {
  const seen = part.snapshot();
  const outcomes: Partial<Record<Outcome, number>> = seen.outcomes;
  const { success = 0, cancelled = 0 } = outcomes;
  const forDrain = part.kind === 'guard' ? part.meters().refusedForDrain : 0;
  const offered = 'calls' in seen ? seen.calls : seen.requests;
  const refused = typeof seen.refused === 'number' ? seen.refused : sum(seen.refused);
  return {
    at,
    counts: [offered + forDrain, success, sum(outcomes) - success - cancelled, refused + forDrain],
    latencies: 'meters' in part ? part.meters().latency.counts.slice() : new Float64Array(),
  };
}

const sum = (counts: Partial<Record<string, number>>): number =>
  Object.values(counts).reduce((total: number, count = 0) => total + count, 0);
const round = (value: number): number => Math.round(10 * value) / 10;
