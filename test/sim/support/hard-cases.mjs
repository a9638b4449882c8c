// Small fleets that each corner the limit or the queue. A case returns a figure, of which more is better.
import { served, simulate, simulateAs } from '../../support/simulate.mjs';
import { sum } from '../../support/sum.mjs';
import { slowing } from './slowing.mjs';

const PLAIN = { plain: true };
const ROOMY = 10_000;

const ideal = (run) => Math.min(1, run.shareOfIdeal);
const quick = (run) => Math.min(1, 400 / run.medianMs);
const surge = (from, to, at = '4s') => [
  { at: 0, rate: from },
  { at, rate: to },
];
const slow = (factor, at = '4s') => [{ at, do: 'slow', factor }];
const mix = (weight, cost) => [{ weight: 1 - weight }, { route: 'dear', weight, cost }];

/** The mean of a figure over the first few seeds. */
function fleet(figureOf, seeds, { nodes, policy = 'default', ...more }) {
  const scenario = { duration: '16s', timeout: '500ms', judge: { from: '4s' }, ...more };
  scenario.nodes = { workers: 8, serviceTime: '40ms', ...nodes };
  return () => sum(Array.from({ length: seeds }, (_, i) => figureOf(simulate(scenario, policy, i + 1)))) / seeds;
}

const builtIn = (figureOf, name, setUp) => () => figureOf(simulateAs(name, setUp, 1));

export const CASES = {
  'a batch': builtIn(served, 'batch', 'cluster'),
  'a cold node': builtIn(served, 'cold-start', 'cluster'),
  'a short poll, guarded': builtIn(served, 'short-poll', 'guard'),
  'a short poll': builtIn(served, 'short-poll', 'cluster'),
  'one route for quick and slow calls, guarded': builtIn(served, 'shared-route', 'guard'),
  'one route for quick and slow calls': builtIn(served, 'shared-route', 'cluster'),
  'a surge of mixed costs': builtIn(ideal, 'mixed-surge', 'cluster'),
  'a surge of mixed costs, guarded': builtIn(ideal, 'mixed-surge', 'guard'),
  'a pool that lets newcomers overtake': builtIn(ideal, 'overtaking-pool', 'guard'),
  'a crowd on slow nodes': builtIn(ideal, 'crowded-slow-nodes', 'cluster'),
  'a cliff, guarded': fleet(ideal, 1, {
    nodes: { workers: 16, spread: 0.1, whenFull: 'cliff', guard: true },
    callers: PLAIN,
    load: surge('30%', '200%'),
  }),
  'a cliff': fleet(ideal, 1, { nodes: { workers: 16, spread: 0.1, whenFull: 'cliff' }, load: surge('30%', '200%') }),
  'pauses that look like a cliff': fleet(served, 1, {
    nodes: { serviceTime: '10ms', spread: 0.2, guard: true },
    policy: 'none',
    load: '50%',
    judge: { from: '12s' },
    faults: [
      { at: '4s', for: '3900ms', do: 'slow', factor: 8 },
      { at: '8s', do: 'freeze', for: '60ms', every: '200ms' },
    ],
  }),
  'a node that fills as it slows, guarded': fleet(ideal, 3, {
    nodes: { spread: 1, guard: true },
    policy: 'none',
    load: '70%',
    faults: slowing(5, 4000, 3000),
    duration: '30s',
  }),
  'nodes that are slow and full': fleet(ideal, 2, {
    nodes: { count: 3, workers: 4 },
    callers: 4,
    load: '70%',
    faults: slow(5),
    duration: '30s',
  }),
  'a slowdown with room': fleet(served, 4, {
    nodes: { workers: ROOMY, spread: 0.15 },
    callers: 2,
    load: '200/s',
    faults: slow(6),
    duration: '8s',
  }),
  'a slowdown with room, guarded': fleet(served, 3, {
    nodes: { workers: ROOMY, spread: 0.6, guard: true },
    callers: PLAIN,
    load: '200/s',
    faults: slow(12),
    duration: '9s',
    timeout: '2s',
  }),
  'a slowdown that sparse callers meet': fleet(served, 1, {
    nodes: { workers: ROOMY, spread: 0.15 },
    callers: 20,
    load: '25/s',
    faults: slow(6),
    duration: '40s',
  }),
  'a slowdown with room, on nodes that pause': fleet(served, 4, {
    nodes: { count: 3, workers: 1000, spread: 0.3, roundTrip: '4ms' },
    load: '300/s',
    faults: [...slow(6, '5s'), { at: '4100ms', do: 'freeze', for: '60ms', every: '1300ms' }],
    duration: '25s',
    judge: { from: '5s' },
  }),
  'a slowdown with room, on nodes that pause for longer': fleet(served, 4, {
    nodes: { count: 3, workers: 1000, spread: 0.3, roundTrip: '4ms' },
    load: '300/s',
    faults: [...slow(6, '5s'), { at: '4100ms', do: 'freeze', for: '150ms', every: '1300ms' }],
    duration: '25s',
    judge: { from: '5s' },
  }),
  'a slowdown with room, in which a fifth of the calls must time out': fleet(served, 4, {
    nodes: { count: 2, workers: ROOMY, spread: 0.3 },
    load: '200/s',
    faults: slow(10),
    duration: '24s',
  }),
  'a slowdown with room, of calls that vary widely': fleet(served, 4, {
    nodes: { workers: ROOMY, spread: 1 },
    load: '200/s',
    faults: slow(25),
    timeout: '2s',
    duration: '24s',
  }),
  'a quiet route with room that is rushed, slows and freezes at once': fleet(served, 3, {
    nodes: { count: 3, workers: 1000, spread: 0.3 },
    load: surge('3/s', '300/s', '2s'),
    faults: [...slow(6, '2s'), { at: '2100ms', do: 'freeze', for: '1500ms' }],
    duration: '40s',
    judge: { from: '30s' },
  }),
  'callers that share a processor through a long surge': fleet(ideal, 2, {
    nodes: { workers: 12, whenFull: 'share', spread: 0.7 },
    callers: 10,
    load: surge('50%', '500%'),
    timeout: '1500ms',
    duration: '50s',
  }),
  'callers that share a processor that slows': fleet(ideal, 2, {
    nodes: { count: 4, workers: 2, whenFull: 'share', spread: 0.6 },
    callers: 5,
    load: '70%',
    faults: slow(2.5),
    timeout: '1500ms',
    duration: '50s',
  }),
  'a steep slowdown with room': fleet(served, 2, {
    nodes: { workers: ROOMY, serviceTime: '5ms' },
    load: '100/s',
    faults: slowing(40, 4000, 600),
    duration: '20s',
    timeout: '3s',
  }),
  'a shared processor, guarded': fleet(ideal, 3, {
    nodes: { whenFull: 'share', spread: 0.2, guard: true },
    callers: PLAIN,
    load: surge('60%', '800%'),
  }),
  'a shared processor': fleet(ideal, 1, {
    nodes: { whenFull: 'share', spread: 0.2 },
    callers: 2,
    load: surge('60%', '800%'),
  }),
  'a very mild overload, guarded': fleet(ideal, 2, {
    nodes: { guard: true },
    callers: PLAIN,
    load: surge('60%', '103%'),
    duration: '50s',
  }),
  'a patient surge, as 400 ms over its median': fleet(quick, 2, {
    load: surge('60%', '300%'),
    timeout: '10s',
    duration: '34s',
  }),
  'a caller that starts late, as its share of half': fleet((run) => (2 * Math.min(...run.goodByCaller)) / run.good, 1, {
    nodes: { count: 2 },
    callers: [{}, { startAt: '6s' }],
    load: surge('60%', '300%'),
    duration: '20s',
    judge: { from: '10s' },
  }),
  'a patient surge on few workers, as 400 ms over its median': fleet(quick, 1, {
    nodes: { workers: 2, spread: 0.7 },
    load: surge('60%', '300%'),
    timeout: '10s',
    duration: '40s',
    judge: { from: '10s' },
  }),
  'a rush on a new route whose calls are quick or very slow': fleet(served, 1, {
    nodes: { workers: ROOMY, serviceTime: '10ms' },
    calls: [{}, { cost: 300 }],
    load: surge('10/s', '300/s', '1s'),
    timeout: '5s',
  }),
  'a cliff that moves, guarded': fleet(ideal, 1, {
    nodes: { workers: 16, spread: 0.2, whenFull: 'cliff', guard: true },
    callers: PLAIN,
    load: surge('30%', '200%'),
    faults: slow(2, '15s'),
    timeout: '2s',
    duration: '35s',
  }),
  'a queue that creeps up, guarded': fleet(ideal, 1, {
    nodes: { guard: true },
    callers: PLAIN,
    load: surge('60%', '103%', '10s'),
    duration: '200s',
  }),
  'a surge on a slow pool, guarded': fleet(ideal, 6, {
    nodes: { count: 2, workers: 2, serviceTime: '400ms', spread: 0.1, guard: true },
    callers: PLAIN,
    load: surge('50%', '300%', '5s'),
    timeout: '2s',
    duration: '27s',
    judge: { from: '12s' },
  }),
  'a surge on a slow pool whose calls vary, guarded': fleet(ideal, 12, {
    nodes: { count: 2, workers: 2, serviceTime: '400ms', spread: 0.3, guard: true },
    callers: PLAIN,
    load: surge('50%', '300%', '5s'),
    timeout: '2s',
    duration: '27s',
    judge: { from: '12s' },
  }),
  'quick calls on a route where half hang': fleet(({ byKind: [quickCalls] }) => served(quickCalls), 8, {
    nodes: { count: 2, workers: ROOMY, serviceTime: '5ms' },
    calls: [{ route: 'one' }, { route: 'one', cost: 5000 }],
    load: '20/s',
    timeout: '2s',
    duration: '30s',
  }),
  'quick calls on a route where most hang': fleet(({ byKind: [quickCalls] }) => served(quickCalls), 8, {
    nodes: { count: 2, workers: ROOMY, serviceTime: '5ms', spread: 0.1 },
    calls: [{ route: 'one' }, { route: 'one', weight: 3, cost: 500 }],
    load: '20/s',
    timeout: '2s',
    judge: { from: 0 },
  }),
  'an outage': fleet(ideal, 1, {
    nodes: { count: 3, workers: 4 },
    callers: 4,
    load: '80%',
    faults: [
      { at: '3s', do: 'kill' },
      { at: '4s', do: 'start', stagger: '3s' },
    ],
  }),
  'a crowd on one worker that slows': fleet(ideal, 2, {
    nodes: { workers: 1, serviceTime: '20ms', spread: 0.2 },
    callers: 40,
    load: '75%',
    faults: slow(2.5, '20s'),
    timeout: '1s',
    duration: '100s',
    judge: { from: '20s' },
  }),
  'a surge of cheap and dear routes': fleet(ideal, 2, {
    nodes: { count: 2, workers: 2, serviceTime: '20ms' },
    callers: 15,
    calls: mix(0.3, 7),
    load: surge('60%', '400%', '20s'),
    timeout: '2s',
    duration: '80s',
    judge: { from: '20s' },
  }),
  'a surge with a rare dear route': fleet(ideal, 2, {
    nodes: { workers: 1, serviceTime: '40ms', spread: 0.3 },
    callers: 10,
    calls: mix(0.08, 7),
    load: surge('60%', '500%', '30s'),
    timeout: '4s',
    duration: '150s',
    judge: { from: '30s' },
  }),
  'a surge of cheap and dear routes, guarded': fleet(ideal, 2, {
    nodes: { count: 2, workers: 1, serviceTime: '60ms', spread: 0.7, guard: true },
    callers: 4,
    calls: mix(0.1, 5),
    load: surge('60%', '220%', '20s'),
    timeout: '3s',
    duration: '100s',
    judge: { from: '20s' },
  }),
  'a patient crowd in a surge': fleet(ideal, 2, {
    nodes: { count: 2, workers: 1, serviceTime: '20ms' },
    callers: 40,
    load: surge('60%', '250%', '20s'),
    timeout: '6s',
    duration: '120s',
    judge: { from: '20s' },
  }),
  'a crowd with little time in an outage': fleet(ideal, 2, {
    nodes: { count: 4, workers: 2, serviceTime: '50ms', spread: 0.2 },
    callers: 40,
    load: '75%',
    timeout: '200ms',
    duration: '30s',
    faults: [
      { at: '5s', do: 'kill' },
      { at: '6s', do: 'start', stagger: '5s' },
    ],
  }),
  'a crowd on nodes that slow, with room': fleet(served, 2, {
    nodes: { count: 7, workers: 2, serviceTime: '30ms', spread: 0.3 },
    callers: 40,
    load: '24%',
    faults: slow(3, '10s'),
    timeout: '300ms',
    duration: '40s',
  }),
};
