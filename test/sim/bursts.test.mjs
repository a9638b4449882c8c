// An overload that ends before its backlog outlasts the timeout costs an unprotected fleet nothing.
import { describe, expect, it } from 'vitest';
import { SEEDS, served, simulate } from '../support/simulate.mjs';

const NODES = { count: 3, workers: 4, serviceTime: '20ms' };

/** 40% over capacity for 15 s leaves a backlog of 6 s. */
const burst = ({ guard = false, callers, calls }) => ({
  duration: '35s',
  timeout: '10s',
  nodes: { ...NODES, guard },
  callers,
  calls,
  load: [
    { at: 0, rate: '60%' },
    { at: '10s', rate: '140%' },
    { at: '25s', rate: '60%' },
  ],
  judge: { from: '10s', to: '25s' },
});

const routes = (weight, cost) => [
  { route: 'common', weight },
  { route: 'rare', cost },
];

describe.each(SEEDS)('with seed %i', (seed) => {
  it.each([
    ['a caller with a cheap and a dear route', { callers: 1, calls: routes(3, 5) }],
    ['a caller with a far dearer route', { callers: 1, calls: routes(10, 20) }],
    ['guards with a far dearer route', { guard: true, callers: { plain: true }, calls: routes(10, 20) }],
  ])('a burst that fits within the timeout is served by %s', (_, fleet) => {
    expect(served(simulate(burst({ calls: fleet.calls, callers: { plain: true } }), 'none', seed))).toBeGreaterThan(
      0.99,
    );
    expect(served(simulate(burst(fleet), 'default', seed))).toBeGreaterThan(0.99);
  });

  it.each([false, true])('a route that slows but has room does not wait for one that is full (guard: %s)', (guard) => {
    const scenario = {
      duration: '30s',
      timeout: '10s',
      nodes: { workers: 1000, serviceTime: '20ms', pools: { small: 5 }, guard },
      callers: { plain: guard },
      calls: [
        { route: 'roomy', weight: 3, cost: 5 },
        { route: 'full', pool: 'small' },
      ],
      load: '500/s',
      faults: [{ at: '10s', do: 'slow', factor: 3 }],
      judge: { from: '10s' },
    };
    // Its own work now takes 300 ms, and the other route's calls wait for seconds.
    expect(simulate(scenario, 'default', seed).medianMs).toBeLessThan(450);
  });
});
