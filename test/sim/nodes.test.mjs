// A node's CPU, pools, routes and cold starts.
import { describe, expect, it } from 'vitest';
import { SimulatedClock } from '../../dist/sim/clock.js';
import { SimulatedLoop } from '../../dist/sim/event-loop.js';
import { readScenario } from '../../dist/sim/scenario-rules.js';
import { simulate } from '../support/simulate.mjs';

const node = (spec) => ({ workers: 1, serviceTime: '10ms', spread: 0, roundTrip: 0, ...spec });
const plainly = (scenario) => simulate({ duration: '10s', timeout: '1s', callers: { plain: true }, ...scenario });

describe('an event loop', () => {
  it('runs promises, timers, reads and immediates in turn, once its work is done', () => {
    const clock = new SimulatedClock();
    const loop = new SimulatedLoop(clock, true);
    const seen = [];
    const note = (what) => () => seen.push(`${what} at ${loop.now()}`);
    clock.advanceTo(3);
    loop.nextTurn(() => {
      loop.nextTurn(note('immediate'));
      loop.afterPromises(note('promise'));
      loop.read(note('read'));
      loop.setTimer(5, () => (note('timer')(), late.cancel()));
      const late = loop.setTimer(6, note('cancelled timer'));
      loop.compute(10);
    });
    clock.advanceTo(20);
    expect(seen).toEqual(['promise at 13', 'timer at 13', 'read at 13', 'immediate at 13']);
    expect(loop.idleMs()).toBe(10);
  });
});

describe('a handler that uses the CPU', () => {
  const computing = (spec) => node({ serviceTime: 0, cpuTime: '9.8ms', ...spec });

  it('runs alone, and its request and answer cost a little more', () => {
    const scenario = { nodes: computing({ workers: 50 }), timeout: '1005ms', batches: { at: 0, count: 300 } };
    expect(plainly(scenario)).toMatchObject({ good: 100, timedOut: 200 });
  });

  it('computes before it waits for a worker', () => {
    const { medianMs } = plainly({ nodes: computing({ serviceTime: '30ms' }), batches: { at: 0, count: 1 } });
    expect(medianMs / 40).toBeCloseTo(1, 1);
  });

  it('collapses a bare node, while behind the scheduler the guard sees the queue', () => {
    const shareWith = (guard) => plainly({ duration: '30s', nodes: computing({ guard }), load: '300%' }).shareOfIdeal;
    expect(shareWith(false)).toBeLessThan(0.1);
    expect(shareWith(true)).toBeGreaterThan(0.7);
  });

  it.each([false, true])('loses its calls when killed and holds them while frozen, with guard: %s', (guard) => {
    const struck = (action) =>
      plainly({
        timeout: '5s',
        nodes: computing({ guard }),
        batches: [
          { at: 0, count: 10 },
          { at: '500ms', count: 1 },
          { at: '3s', count: 1 },
        ],
        faults: { at: '5ms', do: action, for: '1s' },
      });
    expect(struck('kill')).toMatchObject({ good: 2, failed: 10 });
    expect(struck('freeze').good).toBe(12);
    expect(struck('freeze').p99Ms).toBeGreaterThan(450);
  });
});

describe('pools and routes', () => {
  it('a full pool holds up only its own calls, and sets what 100% means', () => {
    const calls = [{}, { pool: 'reports', cost: 10 }];
    const { byKind, series } = plainly({ nodes: node({ workers: 4, pools: { reports: 1 } }), calls, load: '400%' });
    expect(series.capacity[0]).toBe(20);
    expect(byKind[0].good).toBe(byKind[0].calls);
    expect(byKind[1].good / byKind[1].calls).toBeLessThan(0.1);
  });

  it('kinds share a route if they name the same one, or name none and do the same work', () => {
    const calls = [{}, { idempotent: true }, { cost: 2 }, { route: 'find' }, { route: '/find', cost: 9 }];
    const paths = readScenario({ nodes: {}, load: '1/s', calls }, 'test').calls.map(({ path }) => path);
    expect(paths.map((path) => paths.indexOf(path))).toEqual([0, 0, 2, 3, 3]);
  });

  it('a route fails on one node, and nothing else does', () => {
    const { byKind, shareOfIdeal } = plainly({
      nodes: node({ count: 2, workers: 10 }),
      calls: [{ route: 'reads' }, { route: 'exports' }],
      load: '200/s',
      faults: [
        { at: 0, do: 'fail', nodes: 1, route: 'exports' },
        { at: '1s', do: 'fail', nodes: 1, route: 'reads', share: '0%' },
      ],
    });
    expect(byKind[0].good).toBe(byKind[0].calls);
    expect(byKind[1].good / byKind[1].calls).toBeCloseTo(0.5, 1);
    expect(shareOfIdeal).toBeCloseTo(0.75, 1);
  });

  it('newcomers overtake in a random pool, which does as much work as a queue', () => {
    const [queue, random] = ['queue', 'random'].map((whenFull) =>
      plainly({ duration: '60s', timeout: '30s', nodes: node({ whenFull }), users: { count: 50 } }),
    );
    expect(random.good).toBe(queue.good);
    expect(random.medianMs).toBeLessThan(0.8 * queue.medianMs);
    expect(random.p99Ms).toBeGreaterThan(3 * queue.p99Ms);
  });
});

it('a node is cold at the start, and again after a restart', () => {
  const { series } = plainly({
    nodes: node({ workers: 100, warmUp: { for: '2s', factor: 10 } }),
    load: '200/s',
    faults: { at: '4s', do: 'restart' },
  });
  const medianAt = (ms) => Math.round(series.medianMs[ms / series.stepMs] / 10);
  expect([1000, 3000, 6000, 8000].map(medianAt)).toEqual([10, 1, 10, 1]);
});
