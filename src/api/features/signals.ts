/** Turns what a user writes in `offWhen` into signals. Features that name the same thing share one, and so an order. */
import {
  milliseconds,
  number,
  OptionError,
  type OptionPath,
  rule,
  type Rule,
  section,
  text,
} from '../../config/options.js';
import { matcherOf, type Routes, ROUTES_RULE } from '../../config/routes.js';
import { shown } from '../../text/shown.js';
import { RecentBreach } from '../../policy/breaker/recent-breach.js';
import { latencyThreshold } from '../../policy/breaker/threshold.js';
import type { FeatureSignal } from '../../guard/features/feature-switch.js';
import type { Pressure } from '../../guard/gate.js';
import { askHook } from '../../runtime/hooks.js';

export interface LatencySignal {
  /** Pressed while the percentile is over this. At least 1 ms. */
  latencyMs: number;
  /** The requests to measure. From 1 to 1000 routes. By default, all. */
  routes?: Routes;
  /** The percentile that `latencyMs` bounds. From 1 to 99.99. Default 90. */
  percentile?: number;
  /** How far back to look. It takes three slow answers in this time. From 100 to 600,000 ms. Default 2000. */
  windowMs?: number;
}

export interface DependencySignal {
  /** A name in the guard's `dependencies`. Pressed while that is down. */
  dependency: string;
}

interface ClusterSignal {
  /** Give the cluster itself, so that this is read anew each time. */
  readonly pressed: boolean;
}

export type Signal = 'pressure' | LatencySignal | DependencySignal | ClusterSignal | (() => boolean);

export interface SignalSources {
  readonly pressure: Pressure;
  /** `undefined` for a name that the guard does not know. */
  isUp(dependency: string): boolean | undefined;
}

export const LATENCY = section<LatencySignal>(
  {
    latencyMs: milliseconds(1),
    routes: ROUTES_RULE,
    percentile: number(1, 99.99),
    windowMs: milliseconds(100, 600_000),
  },
  ['latencyMs'],
);
export const DEPENDENCY = section<DependencySignal>({ dependency: text() }, ['dependency']);

export const SIGNAL_RULE: Rule<Signal> = rule<Signal>(
  '"pressure", a cluster, a function, { dependency } or { latencyMs }',
  (value) => value === 'pressure' || typeof value === 'function' || LATENCY.accepts(value),
  (value: Signal, path) => {
    if (typeof value !== 'object' || 'pressed' in value) return value;
    return ('dependency' in value ? DEPENDENCY : LATENCY).read(value, path);
  },
);

export class Signals {
  readonly pressure: FeatureSignal;
  readonly #sources: SignalSources;
  readonly #known = new Map<unknown, FeatureSignal>();

  constructor(sources: SignalSources) {
    this.#sources = sources;
    this.pressure = {
      kind: 'pressure',
      isPressed: (now) => sources.pressure.isPressed(now),
      evidence: (now) => ({ kind: 'pressure', ...sources.pressure.load(now) }),
    };
  }

  for(given: Signal, path: OptionPath): FeatureSignal {
    if (given === 'pressure') return this.pressure;
    if (typeof given === 'function') return this.#shared(given, asking('predicate', given));
    if ('pressed' in given)
      return this.#shared(
        given,
        asking('cluster', () => given.pressed),
      );
    return 'dependency' in given ? this.#dependency(given, path) : this.#latency(given);
  }

  #dependency({ dependency }: DependencySignal, path: OptionPath): FeatureSignal {
    if (this.#sources.isUp(dependency) === undefined) {
      throw new OptionError(path, `must name one of the guard's dependencies, but names ${shown(dependency)}`);
    }
    const isPressed = (): boolean => this.#sources.isUp(dependency) === false;
    return this.#shared(`dependency ${dependency}`, {
      kind: 'dependency',
      isPressed,
      evidence: () => ({ kind: 'dependency', dependency }),
    });
  }

  #latency({ latencyMs, routes = '*', percentile = 90, windowMs = 2000 }: LatencySignal): FeatureSignal {
    const slow = new RecentBreach(latencyThreshold(latencyMs, percentile), windowMs);
    const covers = matcherOf(routes);
    return this.#shared(JSON.stringify([latencyMs, percentile, windowMs, routes].flat()), {
      kind: 'latency',
      isPressed: (now) => slow.isOver(now),
      evidence(now) {
        const { requests, bad } = slow.evidence(now);
        return { kind: 'latency', latencyMs, requests, slow: bad };
      },
      noteResult(route, tookMs, now) {
        if (covers(route)) slow.record(false, tookMs, now);
      },
    });
  }

  #shared(key: unknown, fresh: FeatureSignal): FeatureSignal {
    const signal = this.#known.get(key) ?? fresh;
    this.#known.set(key, signal);
    return signal;
  }
}

function asking(kind: 'cluster' | 'predicate', hook: () => boolean): FeatureSignal {
  return {
    kind,
    isPressed: () => askHook(hook, 'offWhen', undefined, [true, false]) === true,
    evidence: () => ({ kind }),
  };
}
