// Fair shares, on the guard, on the cluster and down a chain. The first kind of call is always the quiet tenants'.
import { describe, expect, it } from 'vitest';
import { runChain } from '../support/chain.mjs';
import { fileOf, SEEDS, served, simulate } from '../support/simulate.mjs';

describe.each([
  ['a guard', true, true],
  ['a cluster', false, false],
  ['both', true, false],
])('with %s', (_, guard, plain) => {
  function runsOf(name, loud = {}, more = {}) {
    const { nodes, calls, ...file } = fileOf(name);
    const scenario = {
      ...file,
      nodes: { ...nodes, guard },
      callers: { plain },
      calls: [calls[0], { ...calls[1], ...loud }],
    };
    return SEEDS.map((seed) => simulate({ ...scenario, ...more }, 'default', seed));
  }

  it.each([
    ['a flood', {}],
    ['a flood with a new id for each call', { tenantIds: 1e9 }],
  ])('quiet tenants keep 0.99 beside %s, and the nodes stay busy', (_, loud) => {
    for (const { byKind, shareOfIdeal } of runsOf('noisy-tenant', loud)) {
      expect(served(byKind[0])).toBeGreaterThanOrEqual(0.99);
      expect(shareOfIdeal).toBeGreaterThanOrEqual(0.95);
    }
  });

  it.each([
    ['their route', {}],
    ['a route of its own', { route: 'report' }],
  ])('they keep 0.99 beside a tenant with few dear calls on %s, which gets the rest', (_, loud) => {
    // Eight workers for 40 s, less the quiet tenant's fifth, at half a second a call.
    const rest = (0.8 * 8 * 40) / 0.5;
    for (const { byKind } of runsOf('dear-tenant', loud)) {
      expect(served(byKind[0])).toBeGreaterThanOrEqual(0.99);
      expect(byKind[1].good).toBeGreaterThanOrEqual(0.9 * rest);
    }
  });

  it('two that flood share by their weights', () => {
    const more = { calls: [{ tenant: 'gold' }, { tenant: 'free' }], tenantWeights: { gold: 3 } };
    for (const { byKind } of runsOf('noisy-tenant', {}, more))
      expect(byKind[0].good / (byKind[0].good + byKind[1].good)).toBeCloseTo(0.75, 1);
  });

  it('a lone tenant loses nothing on nodes that have room', () => {
    for (const run of runsOf('dear-tenant', {}, { load: '40%' })) expect(served(run)).toBe(1);
  });
});

it('a quiet tenant keeps 0.99 beside one whose calls take fifty times the CPU', () => {
  const nodes = { serviceTime: 0, cpuTime: '1ms', spread: 0.2, guard: true };
  const { byKind } = simulate({ ...fileOf('dear-tenant'), nodes, duration: '30s' });
  expect(served(byKind[0])).toBeGreaterThanOrEqual(0.99);
});

it('a quiet tenant keeps 0.99 when the overload is two services further down, and only the first knows the tenants', () => {
  const tiers = [
    { count: 1, calls: 1 },
    { count: 1, calls: 1 },
  ];
  const streams = [
    { tenant: 'quiet', before: 0.2, after: 0.2 },
    { tenant: 'noisy', before: 0.1, after: 4 },
  ];
  for (const seed of SEEDS) {
    const [quiet, noisy] = runChain({ tiers, streams, seed, timeoutMs: 1500, workers: 8, serviceMs: 40 });
    expect(quiet.ofAsked).toBeGreaterThanOrEqual(0.99);
    expect(quiet.ofCapacity + noisy.ofCapacity).toBeGreaterThanOrEqual(0.95);
  }
});

it('like calls of many tenants are not taken for cheap and dear ones when their nodes slow down', () => {
  const scenario = {
    duration: '60s',
    timeout: '1700ms',
    nodes: { count: 6, workers: 10, serviceTime: '135ms', spread: 0.7 },
    callers: 8,
    calls: [
      { weight: 7, tenant: 'large' },
      { weight: 3, tenant: 'small', tenantIds: 20 },
    ],
    load: '34%',
    faults: [{ at: '15s', do: 'slow', factor: 2 }],
  };
  for (const seed of SEEDS)
    expect(simulate(scenario, 'default', seed).good).toBeGreaterThanOrEqual(
      0.995 * simulate(scenario, 'none', seed).good,
    );
});
