// Zones, keys, weights, subsets and hedges in simulated fleets.
import { describe, expect, it } from 'vitest';
import { fileOf, loadsBetween, SEEDS, simulate, simulationOf } from '../support/simulate.mjs';
import { sum } from '../support/sum.mjs';

const runsOf = (scenario, policy = 'default') => SEEDS.map((seed) => simulate(scenario, policy, seed));

describe('zones', () => {
  const zones = fileOf('zone-loss');

  it('keep 0.95 of the calls local while all three are healthy', () => {
    for (const { localShare, good, calls } of runsOf({ ...zones, faults: [] })) {
      expect(localShare).toBeGreaterThanOrEqual(0.95);
      expect(good).toBe(calls);
    }
  });

  it.each([
    ['one loses most of its nodes', {}],
    ['all callers are in one, which has too little room', { faults: [], callers: { count: 12, zone: 'a' } }],
    ["the callers' own has no nodes", { faults: [], callers: { zone: 'elsewhere' } }],
  ])('lose no call when %s', (_, change) => {
    for (const { good, calls } of runsOf({ ...zones, ...change })) expect(good).toBe(calls);
  });

  it('are local again once the lost nodes are back', () => {
    const faults = [{ at: '1s', do: 'kill', nodes: [1, 2, 3, 4], for: '2s' }];
    expect(simulate({ ...zones, faults }).localShare).toBeGreaterThanOrEqual(0.95);
  });
});

describe('keys', () => {
  it('go to their own nodes while those have room', () => {
    const scenario = { ...fileOf('hot-key'), calls: { keys: 1000 }, load: '50%' };
    for (const { homeShare } of runsOf(scenario)) expect(homeShare).toBeGreaterThanOrEqual(0.95);
  });

  it.each([
    ['half', {}],
    ['all', { calls: { keys: 1 }, callers: 30 }],
  ])('overload no node when %s of the calls have the same one', (_, change) => {
    for (const { good, calls } of runsOf({ ...fileOf('hot-key'), ...change })) expect(good).toBe(calls);
  });
});

describe('subsets', () => {
  it.each(SEEDS)('give no node over 1.2 times the mean load, with seed %d', (seed) => {
    const nodes = { count: 100, workers: 4, serviceTime: '40ms' };
    const fleet = { duration: '15s', timeout: '500ms', nodes, callers: 200, load: '70%' };
    const simulation = simulationOf({ ...fleet, cluster: { subset: { size: 10 } } }, 'custom', seed);
    const loads = loadsBetween(5000, 15_000, simulation);
    expect(Math.max(...loads) / (sum(loads) / nodes.count)).toBeLessThan(1.2);
  });
});

describe('hedging', () => {
  it('lowers goodput in a surge by under 0.01', () => {
    const [plain, hedged] = ['default', 'custom'].map((policy) => runsOf('hedged-surge', policy));
    for (const [i, { shareOfIdeal, hedges }] of hedged.entries()) {
      expect(hedges).toBeGreaterThan(0);
      expect(plain[i].shareOfIdeal - shareOfIdeal).toBeLessThan(0.01);
    }
  });

  it('shortens a long tail, for under 5% more attempts', () => {
    const nodes = { count: 3, workers: 16, spread: 1 };
    const scenario = { ...fileOf('hedged-surge'), nodes, load: '30%', timeout: '5s' };
    const [plain, hedged] = ['default', 'custom'].map((policy) => simulate(scenario, policy));
    expect(hedged.p99Ms).toBeLessThan(0.8 * plain.p99Ms);
    expect(hedged.attempts / hedged.calls).toBeLessThan(1.05);
  });
});
