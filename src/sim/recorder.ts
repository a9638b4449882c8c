/** Counts what happens in a run: figures for the judged span, and series for the plots. */
import type { Address } from '../config/address.js';
import type { Control } from '../cluster/control.js';
import type { NodeState } from '../cluster/events.js';
import { Histogram } from './histogram.js';
import type { Ending, Offer } from './offer.js';
import type { CallSpec, Scenario } from './scenario.js';

/** `limited` is in service with a window that limits it. */
export type NodeView = NodeState | 'limited';

export interface Figures {
  /** Goodput over the ideal, or `null` where nothing could have been served. */
  readonly shareOfIdeal: number | null;
  /** Without those that `left`. */
  readonly calls: number;
  readonly good: number;
  readonly failed: number;
  readonly timedOut: number;
  readonly refused: number;
  /** Calls whose caller stopped waiting by choice. */
  readonly left: number;
  /** The attempts that reached a node. */
  readonly attempts: number;
  /** Of the good calls. */
  readonly medianMs: number | null;
  readonly p99Ms: number | null;
  readonly goodByCaller: readonly number[];
  /** For each kind of call, in the scenario's order. */
  readonly byKind: readonly { readonly calls: number; readonly good: number }[];
}

/** One value for each step of time. Rates are in calls a second, and a call counts in the step in which it was made. */
export interface Series {
  readonly stepMs: number;
  readonly offered: readonly number[];
  readonly capacity: readonly number[];
  readonly goodput: readonly number[];
  readonly attempts: readonly number[];
  readonly medianMs: readonly (number | null)[];
  readonly p99Ms: readonly (number | null)[];
  /** What most callers thought of each node. `node` counts from 1. */
  readonly nodes: readonly { readonly node: number; readonly views: readonly NodeView[] }[];
}

interface Step {
  offered: number;
  capacity: number;
  good: number;
  attempts: number;
  readonly latency: Histogram;
}

/** What may be left of the ideal when every call that added to it has been taken out again. */
const ROUNDING_ERROR = 1e-6;
const MAX_STEPS = 240;
const MAX_PLOTTED_NODES = 40;
const STEPS_MS = [10, 20, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 300_000, 900_000, 3_600_000];

export class Recorder {
  readonly stepMs: number;
  readonly #scenario: Scenario;
  readonly #steps: Step[];
  readonly #nodes: { node: number; views: NodeView[] }[];
  readonly #endings: Record<Ending, number> = { good: 0, failed: 0, 'timed-out': 0, refused: 0, left: 0 };
  readonly #goodByCaller: number[];
  readonly #byKind: Map<CallSpec, { calls: number; good: number }>;
  readonly #latency = new Histogram();
  #calls = 0;
  #attempts = 0;
  #ideal = 0;

  constructor(scenario: Scenario) {
    const { durationMs, nodes, callers } = scenario;
    const plotted = Math.min(nodes.length, MAX_PLOTTED_NODES);
    this.#scenario = scenario;
    this.stepMs = STEPS_MS.find((stepMs) => durationMs / stepMs <= MAX_STEPS)!;
    this.#steps = Array.from({ length: Math.ceil(durationMs / this.stepMs) }, () => {
      return { offered: 0, capacity: 0, good: 0, attempts: 0, latency: new Histogram() };
    });
    this.#nodes = Array.from({ length: plotted }, (_, i) => ({
      node: 1 + Math.floor((i * nodes.length) / plotted),
      views: [],
    }));
    this.#byKind = new Map(scenario.calls.map((kind) => [kind, { calls: 0, good: 0 }]));
    this.#goodByCaller = callers.map(() => 0);
  }

  noteOffer(offer: Offer): void {
    this.#stepAt(offer.madeAt).offered++;
    if (this.#isJudged(offer.madeAt)) this.#count(offer, 1);
  }

  noteRun({ madeAt }: Offer): void {
    this.#stepAt(madeAt).attempts++;
    if (this.#isJudged(madeAt)) this.#attempts++;
  }

  noteEnd(offer: Offer, ending: Ending, now: number): void {
    const { madeAt, caller, kind } = offer;
    const isJudged = this.#isJudged(madeAt);
    if (isJudged) this.#endings[ending]++;
    if (isJudged && ending === 'left') this.#count(offer, -1);
    if (ending !== 'good') return;
    const step = this.#stepAt(madeAt);
    step.good++;
    step.latency.add(now - madeAt);
    if (!isJudged) return;
    this.#goodByCaller[caller]!++;
    this.#byKind.get(kind)!.good++;
    this.#latency.add(now - madeAt);
  }

  /** Call once in each step. */
  sample(now: number, capacity: number, controls: readonly Control[], addresses: readonly Address[]): void {
    this.#stepAt(now).capacity = capacity;
    const fleets = controls.map(({ nodeSet }) => new Map(nodeSet.nodes.map((each) => [each.address, each])));
    const isLimited = controls.map(({ routes }) => routes.all.some(({ limit }) => limit.isLimiting));
    for (const { node, views } of this.#nodes) {
      const votes = new Map<NodeView, number>();
      for (const [i, known] of fleets.entries()) {
        if (!known.has(addresses[node - 1]!)) continue;
        const { life } = known.get(addresses[node - 1]!)!;
        const view = life.state === 'in-service' && isLimited[i] ? 'limited' : life.state;
        votes.set(view, (votes.get(view) ?? 0) + 1);
      }
      views.push([...votes].sort((a, b) => b[1] - a[1])[0]?.[0] ?? 'in-service');
    }
  }

  figures(idealOfUsers: number): Figures {
    const ideal = this.#ideal + idealOfUsers;
    const { good, failed, refused, left, 'timed-out': timedOut } = this.#endings;
    return {
      shareOfIdeal: ideal < ROUNDING_ERROR ? null : rounded(good / ideal, 4),
      calls: this.#calls,
      good,
      failed,
      timedOut,
      refused,
      left,
      attempts: this.#attempts,
      medianMs: this.#latency.quantile(0.5),
      p99Ms: this.#latency.quantile(0.99),
      goodByCaller: this.#goodByCaller,
      byKind: [...this.#byKind.values()],
    };
  }

  series(): Series {
    const { stepMs } = this;
    const steps = this.#steps;
    const perSecond = (count: number, i: number): number =>
      rounded((count * 1000) / Math.min(stepMs, this.#scenario.durationMs - i * stepMs), 3);
    return {
      stepMs,
      offered: steps.map(({ offered }, i) => perSecond(offered, i)),
      capacity: steps.map(({ capacity }) => rounded(capacity, 3)),
      goodput: steps.map(({ good }, i) => perSecond(good, i)),
      attempts: steps.map(({ attempts }, i) => perSecond(attempts, i)),
      medianMs: steps.map(({ latency }) => latency.quantile(0.5)),
      p99Ms: steps.map(({ latency }) => latency.quantile(0.99)),
      nodes: this.#nodes,
    };
  }

  #count({ kind, ideal }: Offer, sign: 1 | -1): void {
    this.#calls += sign;
    this.#byKind.get(kind)!.calls += sign;
    this.#ideal += sign * ideal;
  }

  #stepAt(time: number): Step {
    return this.#steps[Math.floor(time / this.stepMs)]!;
  }

  #isJudged(time: number): boolean {
    return time >= this.#scenario.judge.fromMs && time < this.#scenario.judge.toMs;
  }
}

export function rounded(value: number, digits: number): number {
  return Number(value.toFixed(digits));
}
