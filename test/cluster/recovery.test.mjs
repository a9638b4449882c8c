// The numbers are those of brpc's own tests.
import { describe, expect, it } from 'vitest';
import { attemptsOn, countEnding, FakeCluster } from '../support/fake-cluster.mjs';

/** A cluster whose nodes have all been found dead. `revive` brings the first `count` back. */
function brokenCluster(nodes, recovery) {
  const cluster = new FakeCluster({ nodes, recovery, windows: false, ramp: false, breaker: false });
  cluster.backend = () => ['success', 0];
  cluster.pulses.fill('unreachable');
  cluster.clock.advance(10);
  cluster.revive = (count) => {
    cluster.pulses.fill('unreachable').fill('ready', 0, count);
    while (cluster.control.nodeSet.usable !== count) cluster.clock.advance(1);
  };
  cluster.picks = (count) => Array.from({ length: count }, () => cluster.call());
  return cluster;
}

describe('two nodes, both needed, with a hold of 2 s', () => {
  const broken = () => brokenCluster(2, { minNodes: 2, holdMs: 2000 });

  it('tells the first call that no node is up, and refuses the next by the policy', () => {
    const [first, ...rest] = broken().picks(11);
    expect(first.ending).toBe('refused:unavailable');
    expect(countEnding(rest, 'refused:recovering')).toBe(10);
  });

  it('admits half the calls with one node back, and all once the hold has passed', () => {
    const cluster = broken();
    cluster.revive(1);
    cluster.clock.advance(10);
    const picks = cluster.picks(1000);
    const [admitted, refused] = [attemptsOn(picks), countEnding(picks, 'refused:recovering')];
    expect(admitted + refused).toBe(1000);
    expect(Math.abs(admitted - refused)).toBeLessThan(200);

    cluster.clock.advance(2010);
    expect(attemptsOn(cluster.picks(10))).toBe(10);
    expect(cluster.named('recovery').map(({ active }) => active)).toEqual([true, false]);
  });

  it('does not end by the hold while no node is back', () => {
    const cluster = broken();
    cluster.clock.advance(60_000);
    cluster.revive(1);
    expect(cluster.snapshot.recoveryPassRate).toBe(0.5);
  });

  it('does not start while one node survives', () => {
    const cluster = new FakeCluster({ recovery: { minNodes: 2, holdMs: 2000 } });
    cluster.pulses[0] = 'unreachable';
    cluster.clock.advance(10);
    expect(cluster.states).toEqual(['out', 'in-service']);
    expect(cluster.snapshot.recoveryPassRate).toBe(1);
  });
});

describe('larger fleets', () => {
  it.each([
    [1, 1, 1 / 6],
    [3, 1, 1 / 2],
    [6, 1, 1],
    [8, 1, 1],
    [6, 1.5, 2 / 3],
  ])('with %d nodes back of 6 needed and a redundancy of %d, admits %d', (back, redundancy, share) => {
    const cluster = brokenCluster(8, { minNodes: 6, redundancy, holdMs: 2000 });
    cluster.revive(back);
    expect(cluster.snapshot.recoveryPassRate).toBeCloseTo(share, 10);
    expect(attemptsOn(cluster.picks(5000)) / 5000).toBeCloseTo(share, 1);
  });

  it('restarts the hold whenever the count changes, up or down', () => {
    const cluster = brokenCluster(8, { minNodes: 6, holdMs: 5000 });
    for (const count of [1, 3, 2]) {
      cluster.revive(count);
      cluster.clock.advance(3500);
      expect(cluster.snapshot.recoveryPassRate).toBeCloseTo(count / 6, 10);
    }
    cluster.clock.advance(1500);
    expect(cluster.snapshot.recoveryPassRate).toBe(1);
  });
});

// As in brpc's test of staggered revival, 100 calls are under way at once and a node can take 70.
it.each([1, 2, 3])('meters calls while nodes return one by one, so that the first is not overrun: seed %i', (seed) => {
  const cluster = new FakeCluster({
    seed,
    heartbeats: false,
    timeoutMs: 1200,
    retry: false,
    breaker: { openMs: 3000, maxOpenMs: 3000, minCalls: 20, failureRate: 0.3 },
    windows: false,
    ramp: false,
    throttle: false,
    recovery: { minNodes: 2, holdMs: 2000 },
  });
  cluster.backend = () => ['unsent', 0];
  cluster.call();
  cluster.clock.advance(1400);
  cluster.call();
  cluster.clock.advance(1);
  expect(cluster.states).toEqual(['out', 'out']);

  const runningOn = (node) => [...cluster.open].filter((attempt) => attempt.node === node).length;
  cluster.backend = (node) => ['success', runningOn(node) > 70 ? 4000 : 400];
  const [during, afterwards] = [cluster.load(250, 3500), cluster.load(250, 4000)];
  cluster.clock.advance(1200);

  const endings = during.map(({ ending }) => ending);
  expect(endings.filter((each) => each !== 'success' && each !== 'refused:recovering')).toEqual([
    'refused:unavailable',
  ]);
  expect(endings.lastIndexOf('refused:recovering')).toBeGreaterThan(endings.indexOf('success'));
  expect(countEnding(afterwards, 'success')).toBe(afterwards.length);
  expect(cluster.snapshot.nodes.map((node) => node.removals)).toEqual([1, 1]);
});
