/** Makes scenarios of a log: all of it, and its busiest span with more traffic or fewer nodes. */
import { DEFAULT_CRITICALITY } from '../../policy/criticality.js';
import type { Random } from '../../policy/clock.js';
import { longSpan } from '../../text/numbers.js';
import type { Arrival, CallSpec, Scenario } from '../scenario.js';
import { capacityOf, type Fleet, type Model } from './model.js';
import { heaviestSpan, type Span } from './numbers.js';
import type { Trace } from './trace.js';

/** Fewer than a cluster tells apart. */
const MAX_ROUTES = 50;
const WEEK_MS = 7 * 86_400_000;
/** Each node has a heartbeat a second to simulate, however quiet the log is. */
const MAX_NODE_MS = 3e9;
const BUSIEST = { leastMs: 60_000, timeouts: 6 };
/** What a fleet may serve in one run of more traffic. A larger fleet is scaled down, and its traffic with it. */
const MAX_SERVED = 40_000;
const SCALED_NODES = 6;
const IDEMPOTENT = /^(GET|HEAD|OPTIONS|PUT|DELETE) /;

export class Scenarios {
  readonly busiestMs: number;
  readonly #trace: Trace;
  readonly #model: Model;
  readonly #random: Random;
  readonly #kinds: CallSpec[];
  readonly #kindOf: (i: number) => CallSpec;
  readonly #whole: Span;
  readonly #busiest: Span;
  /** A queue needs time to outgrow the timeout, so a short log is repeated for more traffic. */
  readonly #rounds: number;

  constructor(trace: Trace, model: Model, random: Random, assumed: string[]) {
    this.#trace = trace;
    this.#model = model;
    this.#random = random;
    [this.#kinds, this.#kindOf] = kindsOf(trace);
    const longestMs = Math.min(WEEK_MS, MAX_NODE_MS / model.nodes);
    this.#whole = heaviestSpan(trace.arrivalsMs, longestMs);
    if (this.#whole.weight < trace.length)
      assumed.push(`The log is too long, so only its busiest ${longSpan(longestMs)} are replayed.`);
    const lengthMs = Math.max(BUSIEST.leastMs, BUSIEST.timeouts * model.timeoutMs);
    this.#busiest = heaviestSpan(trace.arrivalsMs, lengthMs, (i) => model.workMs[i]!);
    this.busiestMs = Math.min(lengthMs, trace.spanMs());
    this.#rounds = Math.round(lengthMs / this.busiestMs);
    if (this.#rounds > 1)
      assumed.push(
        `The log is short, so with more traffic it runs ${this.#rounds.toLocaleString('en-US')} times in a row.`,
      );
  }

  /** At how many times its traffic the busiest span needs the whole fleet. */
  get fullAt(): number {
    return (this.#model.nodes * this.#model.workers * this.busiestMs) / this.#busiest.weight;
  }

  get lostNodes(): number {
    const { nodes } = this.#model;
    return nodes === 1 ? 0 : Math.round(nodes / 3);
  }

  whole(): Scenario {
    return this.#asLogged(this.#whole);
  }

  /** Any balancer stops sending to a node that is gone, so the fleet is simply smaller. */
  withLoss(): Scenario {
    const scenario = this.#asLogged(this.#busiest);
    return { ...scenario, nodes: scenario.nodes.slice(this.lostNodes) };
  }

  /** Each request comes `times` times, at about its own time. `scale` is the share of the fleet that stands for all. */
  multiplied(times: number): { scenario: Scenario; scale: number } {
    const { first, end, weight } = this.#busiest;
    const { busiestMs } = this;
    const rounds = this.#rounds;
    // This span's requests may be far cheaper than the log's, and would then be far too many.
    const whole = { ...this.#model, serviceMs: weight / (end - first) };
    const fleet = scaledDown(whole, (1000 * MAX_SERVED) / (rounds * busiestMs));
    const scale = capacityOf(fleet) / capacityOf(whole);
    const scatterMs = Math.min(busiestMs, Math.max(1000, (10 * busiestMs) / (end - first)));
    const arrivals: Arrival[] = [];
    for (let i = first; i < end; i++) {
      const logged = this.#arrivalAt(i, first, whole);
      for (let copies = Math.floor(times * scale * rounds + this.#random()); copies > 0; copies--) {
        const inRoundMs = (logged.atMs + busiestMs + scatterMs * (this.#random() - 0.5)) % busiestMs;
        arrivals.push({ ...logged, atMs: Math.floor(rounds * this.#random()) * busiestMs + inRoundMs });
      }
    }
    arrivals.sort((a, b) => a.atMs - b.atMs);
    return { scenario: this.#scenario(fleet, rounds * busiestMs, arrivals), scale };
  }

  #arrivalAt(i: number, first: number, { serviceMs }: Fleet): Arrival {
    const { arrivalsMs } = this.#trace;
    const { workMs } = this.#model;
    return { atMs: arrivalsMs[i]! - arrivalsMs[first]!, cost: workMs[i]! / serviceMs, kind: this.#kindOf(i) };
  }

  #asLogged(span: Span): Scenario {
    const { first, end } = span;
    const at = (index: number): Arrival | undefined =>
      first + index < end ? this.#arrivalAt(first + index, first, this.#model) : undefined;
    return this.#scenario(this.#model, this.#trace.spanMs(first, end), { length: end - first, at });
  }

  #scenario(
    { nodes, workers, serviceMs, timeoutMs }: Fleet,
    durationMs: number,
    arrivals: Scenario['arrivals'],
  ): Scenario {
    const node = {
      workers,
      serviceMs,
      cpuMs: 0,
      spread: 0,
      roundTripMs: 0.01,
      whenFull: 'queue',
      guard: false,
      weight: 1,
      zone: undefined,
      pools: new Map(),
      warmUp: undefined,
    } as const;
    return {
      name: 'replay',
      description: '',
      durationMs,
      timeoutMs,
      nodes: Array.from({ length: nodes }, () => node),
      callers: [{ weight: 1, startMs: 0, isPlain: false, zone: undefined }],
      calls: this.#kinds,
      load: [],
      users: [],
      batches: [],
      arrivals,
      faults: [],
      tenantWeights: undefined,
      judge: { fromMs: 0, toMs: durationMs },
      cluster: undefined,
    };
  }
}

/** Fewer nodes first, then fewer workers, and only then slower work. */
function scaledDown(fleet: Fleet, mostPerSecond: number): Fleet {
  if (capacityOf(fleet) <= mostPerSecond) return fleet;
  const nodes = Math.min(fleet.nodes, SCALED_NODES);
  const workers = Math.min(fleet.workers, Math.ceil((mostPerSecond * fleet.serviceMs) / 1000 / nodes));
  return {
    ...fleet,
    nodes,
    workers,
    serviceMs: Math.max(fleet.serviceMs, (1000 * nodes * workers) / mostPerSecond / 2),
  };
}

/** Two for each of the commonest routes, since a request that its handler failed fails again. */
function kindsOf(trace: Trace): [CallSpec[], (i: number) => CallSpec] {
  const { routeNames } = trace.log;
  const counts = routeNames.map(() => 0);
  for (let i = 0; i < trace.length; i++) counts[trace.routeOf(i)]!++;
  const common = new Set([...counts.keys()].sort((a, b) => counts[b]! - counts[a]!).slice(0, MAX_ROUTES));
  const keyOf = (i: number): number =>
    2 * (common.has(trace.routeOf(i)) ? trace.routeOf(i) : 0) + Number(trace.fateOf(i) === 'failed');
  const weights = new Map<number, number>();
  for (let i = 0; i < trace.length; i++) weights.set(keyOf(i), (weights.get(keyOf(i)) ?? 0) + 1);
  const kinds = new Map(
    Array.from(weights, ([key, weight]): [number, CallSpec] => {
      const path = routeNames[key >> 1]!;
      const answer = key % 2 === 1 ? 'error' : 'normal';
      return [
        key,
        {
          weight,
          path,
          answer,
          cost: 1,
          criticality: DEFAULT_CRITICALITY,
          idempotent: IDEMPOTENT.test(path),
          pool: undefined,
          leaveAfterMs: undefined,
          startMs: 0,
          tenant: undefined,
          tenantIds: 1,
          keys: undefined,
        },
      ];
    }),
  );
  return [[...kinds.values()], (i) => kinds.get(keyOf(i))!];
}
