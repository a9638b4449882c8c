// From the build, which runs several times faster than source that the test runner has rewritten.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { optionsOf } from '../../dist/sim/policies.js';
import { loadScenario } from '../../dist/sim/scenario-file.js';
import { readScenario } from '../../dist/sim/scenario-rules.js';
import { Simulation } from '../../dist/sim/simulation.js';
import { sum } from './sum.mjs';

export const SEEDS = [1, 2, 3];

/** `scenario` is a built-in name, or what a scenario file would hold. */
export function simulationOf(scenario, policy = 'default', seed = 1) {
  const read = typeof scenario === 'string' ? loadScenario(scenario) : readScenario(scenario, 'test');
  return new Simulation(read, optionsOf(policy, read), seed);
}

export const simulate = (...args) => simulationOf(...args).finish();

/** The share of a run's calls, or of one kind's, that were answered in time. */
export const served = ({ good, calls }) => good / calls;

const SET_UPS = {
  none: { guard: false, isPlain: true },
  guard: { guard: true, isPlain: true },
  cluster: { guard: false, isPlain: false },
  both: { guard: true, isPlain: false },
};

/** A built-in scenario with weirgate on neither side, on one or on both, whatever its file says. */
export function simulateAs(name, setUp, seed) {
  const { guard, isPlain } = SET_UPS[setUp];
  const { nodes, callers, ...rest } = loadScenario(name);
  const scenario = {
    ...rest,
    nodes: nodes.map((each) => ({ ...each, guard })),
    callers: callers.map((each) => ({ ...each, isPlain })),
  };
  return new Simulation(scenario, optionsOf('default', scenario), seed).finish();
}

/** What a built-in scenario's file holds. */
export const fileOf = (name) => parse(readFileSync(`scenarios/${name}.yaml`, 'utf8'));

/** The same, with a guard on every node. */
export function withGuards(name) {
  const file = fileOf(name);
  return { ...file, nodes: file.nodes.map((group) => ({ ...group, guard: true })) };
}

/** A series' mean for each whole second. */
export function bySecond(values, stepMs) {
  const steps = 1000 / stepMs;
  return Array.from({ length: values.length / steps }, (_, i) => sum(values.slice(i * steps, (i + 1) * steps)) / steps);
}

/** How many calls each node that has a caller serves between two times. It runs the simulation until the second. */
export function loadsBetween(fromMs, toMs, simulation) {
  const servedBy = (time) => {
    simulation.clock.advanceTo(time);
    const byNode = new Map();
    for (const { address, outcomes } of simulation.startedCallers.flatMap(({ control }) => control.nodeSet.nodes))
      byNode.set(address.id, (byNode.get(address.id) ?? 0) + outcomes.success);
    return byNode;
  };
  const before = servedBy(fromMs);
  return Array.from(servedBy(toMs), ([id, count]) => count - before.get(id));
}
