/** Asks three questions of a log, each without weirgate and with its proxy in front of the nodes. */
import { optionsOf } from '../policies.js';
import { seededRandom, STREAMS } from '../random.js';
import { rounded } from '../recorder.js';
import type { Comparison } from '../report/comparison.js';
import { type Scenario, sumOf } from '../scenario.js';
import { type RunResult, Simulation } from '../simulation.js';
import type { Unit } from './log/entry.js';
import type { Reading } from './log/read.js';
import { capacityOf, type Fleet, type Given, modelOf } from './model.js';
import { indicesWhere } from './numbers.js';
import { Scenarios } from './scenarios.js';
import { Trace } from './trace.js';

export const SIDES = ['without', 'with'] as const;

export type Sides<Value> = Readonly<Record<(typeof SIDES)[number], Value>>;

export interface Trial extends Sides<RunResult> {
  readonly comparison: Comparison;
}

/** The busiest span at a multiple of its traffic. Rates are for the whole fleet, in requests a second. */
interface Rung {
  readonly times: number;
  readonly offered: number;
  /** What the fleet could have served of that. */
  readonly ideal: number;
  readonly served: Sides<number>;
}

export interface Replay {
  readonly seed: number;
  readonly formats: readonly string[];
  readonly requests: number;
  readonly routes: number;
  readonly spanMs: number;
  /** The requests that the log itself shows as served. */
  readonly served: number;
  readonly unreadable: Reading['unreadable'];
  readonly assumed: readonly string[];
  readonly fleet: Fleet & { readonly capacity: number };
  readonly asLogged: Trial;
  readonly busiestMs: number;
  readonly ladder: readonly Rung[];
  /** The first multiple at which it serves under half of what it could, or `null` for none that was tried. */
  readonly fallsOverAt: Sides<number | null>;
  /** None for a single node. */
  readonly loss: (Trial & { readonly nodes: number }) | undefined;
}

export interface ReplayOptions extends Given {
  readonly seed: number;
  readonly unit?: Unit | undefined;
}

/** Runs it to its end. `part` of `parts` says how far the whole has come. */
export type Runner = (simulation: Simulation, part: number, parts: number) => Promise<RunResult>;

/** Multiples of the traffic that just fills the fleet. */
const RUNGS = [0.5, 0.8, 1, 1.15, 1.3, 1.6, 2, 3, 4];
const FALLEN = 0.5;

export async function replay(reading: Reading, options: ReplayOptions, run: Runner): Promise<Replay> {
  const { seed } = options;
  const random = seededRandom(seed, STREAMS.load);
  const assumed: string[] = [];
  const trace = new Trace(reading, options.unit, random, assumed);
  const model = modelOf(trace, options, random, assumed);
  const scenarios = new Scenarios(trace, model, random, assumed);
  const multiples = [...new Set(RUNGS.map((rung) => Number((rung * scenarios.fullAt).toPrecision(2))))];

  let part = 0;
  const parts = SIDES.length * (2 + multiples.length);
  async function trial(scenario: Scenario): Promise<Trial> {
    const plain = { ...scenario, callers: scenario.callers.map((caller) => ({ ...caller, isPlain: true })) };
    const without = await run(new Simulation(plain, optionsOf('none', plain), seed), part++, parts);
    const guarded = await run(new Simulation(scenario, optionsOf('default', scenario), seed), part++, parts);
    const runs = [
      { policy: 'none', result: without },
      { policy: 'default', result: guarded },
    ] as const;
    return { without, with: guarded, comparison: { scenario, seed, runs } };
  }

  const asLogged = await trial(scenarios.whole());
  const ladder: Rung[] = [];
  for (const times of multiples) {
    const { scenario, scale } = scenarios.multiplied(times);
    ladder.push(rungOf(times, await trial(scenario), scale));
  }
  const { lostNodes, busiestMs } = scenarios;
  const loss = lostNodes === 0 ? undefined : { ...(await trial(scenarios.withLoss())), nodes: lostNodes };
  const fallsOverAt = (side: keyof Sides<unknown>): number | null =>
    ladder.find(({ served, ideal }) => served[side] < FALLEN * ideal)?.times ?? null;
  const { nodes, workers, serviceMs, timeoutMs } = model;
  return {
    seed,
    formats: reading.log.formats,
    requests: reading.log.length,
    routes: reading.log.routeNames.length - 1 || 1,
    spanMs: trace.spanMs(),
    served: indicesWhere(reading.log.length, (line) => ['served', 'tunnel'].includes(reading.log.fateOf(line))).length,
    unreadable: reading.unreadable,
    assumed,
    fleet: { nodes, workers, serviceMs: rounded(serviceMs, 3), timeoutMs, capacity: rounded(capacityOf(model), 1) },
    asLogged,
    busiestMs,
    ladder,
    fallsOverAt: { without: fallsOverAt('without'), with: fallsOverAt('with') },
    loss,
  };
}

function rungOf(times: number, trial: Trial, scale: number): Rung {
  const { durationMs, nodes, arrivals } = trial.comparison.scenario;
  const { offered, stepMs } = trial.without.series;
  const rateOf = (count: number): number => rounded((1000 * count) / durationMs / scale, 1);
  let [sound, cost] = [0, 0];
  for (let i = 0; i < arrivals.length; i++) {
    const arrival = arrivals.at(i)!;
    if (arrival.kind!.answer === 'normal') [sound, cost] = [sound + 1, cost + arrival.cost];
  }
  // The busiest span may have other requests than the rest of the log.
  const capacity = (sumOf(nodes, ({ workers, serviceMs }) => (1000 * workers) / serviceMs) * sound) / cost || 0;
  const ideal = sumOf(offered, (rate) => (Math.min((rate * sound) / arrivals.length || 0, capacity) * stepMs) / 1000);
  return {
    times,
    offered: rateOf(arrivals.length),
    ideal: rateOf(Math.min(ideal, sound)),
    served: { without: rateOf(trial.without.good), with: rateOf(trial.with.good) },
  };
}
