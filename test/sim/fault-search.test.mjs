// Random fleets under random faults. `npm run search` runs a long batch; SEED and RUNS choose the seeds.
import { expect, inject, it } from 'vitest';
import { snapshotOf } from '../../dist/cluster/snapshot.js';
import { seededRandom } from '../../dist/sim/random.js';
import { simulationOf } from '../support/simulate.mjs';
import { sum } from '../support/sum.mjs';

const USUAL = inject('hasMoreSeeds') ? { from: 16, runs: 45 } : { from: 1, runs: 15 };
const FIRST_SEED = Number(process.env.SEED ?? USUAL.from);
const RUNS = Number(process.env.RUNS ?? USUAL.runs);

/** Times are in service times, or in 20 ms where those are shorter, since back-off and heartbeats are in seconds. */
function randomScenario(seed) {
  const random = seededRandom(seed);
  const between = (low, high) => low * (high / low) ** random();
  const whole = (low, high) => Math.floor(between(low, high + 1));
  const oneOf = (...choices) => choices[Math.floor(random() * choices.length)];
  const ms = (value) => `${value.toFixed(2)}ms`;

  const serviceMs = between(5, 500);
  const timeoutMs = serviceMs * between(5, 250);
  const unitMs = Math.max(20, serviceMs);
  const faultsEndMs = 600 * unitMs;
  const nodeCount = whole(1, 12);
  const mostWorkers = Math.max(1, Math.floor((64 * serviceMs) / unitMs / nodeCount));
  const hasGuards = oneOf(true, false);
  const nodes = Array.from({ length: nodeCount }, () => ({
    workers: whole(1, mostWorkers),
    serviceTime: ms(serviceMs),
    spread: between(0.1, 0.6),
    whenFull: oneOf('queue', 'queue', 'share'),
    guard: hasGuards,
  }));

  const faults = Array.from({ length: whole(1, 6) }, () => {
    const action = oneOf('kill', 'restart', 'freeze', 'slow', 'fail');
    const atMs = random() * 0.8 * faultsEndMs;
    return {
      at: ms(atMs),
      do: action,
      nodes: oneOf('all', [whole(1, nodeCount), whole(1, nodeCount)]),
      for: ms(1 + random() * (faultsEndMs - atMs - 1)),
      ...(action === 'slow' && { factor: between(1.5, 20) }),
      ...(action === 'fail' && { share: oneOf('10%', '50%', '100%') }),
    };
  });
  const usual = `${between(5, 60).toFixed(0)}%`;
  const load = [
    { at: 0, rate: usual },
    { at: ms(between(0.1, 0.8) * faultsEndMs), rate: oneOf(usual, '0%', '120%', '400%') },
    { at: ms(faultsEndMs), rate: usual },
  ];

  // Time to work off what was abandoned, and for the longest back-off and ramp.
  const judgedFromMs = faultsEndMs + 2 * timeoutMs + 1000 * unitMs;
  const durationMs = judgedFromMs + 500 * unitMs;
  return {
    duration: ms(durationMs),
    timeout: ms(timeoutMs),
    nodes,
    callers: whole(1, 20),
    calls: [{ idempotent: true }, { idempotent: false, criticality: oneOf('critical', 'sheddable') }],
    load,
    faults,
    judge: { from: ms(judgedFromMs) },
  };
}

/** Every other fleet also has tenants, hedges, weights, zones and keys. */
function withEverything(scenario, seed) {
  if (seed % 2 === 1) return { ...scenario, cluster: {} };
  const random = seededRandom(seed, 1);
  const oneOf = (...choices) => choices[Math.floor(random() * choices.length)];
  const labels = (tenant) => ({ tenant, tenantIds: oneOf(1, 5, 1e6), keys: oneOf(undefined, 1, 100) });
  return {
    ...scenario,
    nodes: scenario.nodes.map((node) => ({ ...node, weight: oneOf(1, node.workers), zone: oneOf('a', 'b') })),
    callers: { count: scenario.callers, zone: oneOf(undefined, 'a') },
    calls: scenario.calls.map((kind, i) => ({ ...kind, ...labels(`tenant-${i}`) })),
    tenantWeights: { 'tenant-0': oneOf(0.5, 3) },
    cluster: { hedge: true },
  };
}

function brokenInvariants({ control, books }, elapsedMs) {
  const { calls, pending, outcomes, refused, nodes, hedges, tenants } = snapshotOf(control);
  const running = sum(nodes.map((node) => node.running));
  const numbers = nodes.flatMap((node) => [node.running, node.latencyMs, node.window ?? 0]);
  numbers.push(...tenants.map(({ share }) => share));
  const invariants = {
    'every call is counted once': calls === pending + sum(Object.values(outcomes)) + sum(Object.values(refused)),
    'every permit belongs to an open attempt': running === books.openAttempts,
    "every place in a route's limit does too": sum(control.routes.all.map(({ limit }) => limit.running)) === running,
    'hedges are within their budget': hedges.sent <= 0.055 * calls,
    'retries are within the budget': books.repeats <= 0.11 * calls + 2.2 * (elapsedMs / 1000 + 10),
    'no figure is negative or NaN': numbers.every((number) => number >= 0 && number < Infinity),
  };
  return Object.keys(invariants).filter((name) => !invariants[name]);
}

function faultsFoundBy(seed) {
  const scenario = withEverything(randomScenario(seed), seed);
  const simulation = simulationOf(scenario, 'custom', seed);
  for (let step = 1; step <= 100; step++) {
    const now = (step * simulation.endsAt) / 100;
    simulation.clock.advanceTo(now);
    const broken = simulation.startedCallers.flatMap((caller) => brokenInvariants(caller, now));
    if (broken.length > 0) return [`at ${now.toFixed(0)} ms it is not true that ${broken[0]}`];
  }
  const { unsafeRepeats, good, calls } = simulation.finish();
  const pending = sum(simulation.startedCallers.map(({ control }) => control.counts.pending));
  // Some of these fleets lose calls on a good day, so the measure is the same fleet on one.
  const goodDay = simulationOf({ ...scenario, faults: [], load: scenario.load[0].rate }, 'none', seed).finish();
  const noise = 2 / Math.sqrt(calls);
  return [
    unsafeRepeats > 0 && `${unsafeRepeats} unsafe calls ran twice`,
    pending > 0 && `${pending} calls never ended`,
    good / calls < goodDay.good / goodDay.calls - 0.03 - noise &&
      `only ${good} of ${calls} calls were served after the faults had stopped`,
  ].filter(Boolean);
}

it(`holds its invariants and recovers, on ${RUNS} random fleets`, { timeout: 0 }, () => {
  const failures = [];
  for (let seed = FIRST_SEED; seed < FIRST_SEED + RUNS; seed++) {
    for (const fault of faultsFoundBy(seed)) failures.push(`SEED=${seed} RUNS=1: ${fault}`);
    // Saved to a file, this replays with `weirgate sim FILE --seed N`.
    if (RUNS === 1) console.log(JSON.stringify(withEverything(randomScenario(seed), seed)));
  }
  expect(failures).toEqual([]);
});
