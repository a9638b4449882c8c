import { describe, expect, test } from 'vitest';
import { resolveControl } from '../../src/cluster/settings.js';
import { readAddresses } from '../../src/config/address.js';
import { attemptsOn, countEnding, FakeCluster } from '../support/fake-cluster.mjs';

const LONG_REST = { breaker: { openMs: 60_000, maxOpenMs: 60_000 } };
const succeeding = () => ['success', 5];

function list(cluster, ...numbers) {
  const addresses = readAddresses(
    numbers.map((n) => `node-${n}:80`),
    [],
  );
  cluster.pulses = numbers.map(() => 'ready');
  cluster.control.nodeSet.setAddresses(addresses, cluster.clock.now());
}

const reconfigure = ({ control }, options, prober) => control.reconfigure(resolveControl(options), prober);

function withSecondNodeOut(options) {
  const cluster = new FakeCluster(options);
  cluster.backend = (node) => [node === 1 ? 'failure' : 'success', 5];
  while (cluster.states[1] !== 'out' && cluster.clock.now() < 10_000) cluster.load(100, 10);
  expect(cluster.states).toEqual(['in-service', 'out']);
  cluster.backend = succeeding;
  return cluster;
}

describe('a new list of nodes', () => {
  test('keeps the state of those that stay, and ramps a newcomer', () => {
    const cluster = withSecondNodeOut(LONG_REST);
    list(cluster, 1, 2, 0);
    expect(cluster.states).toEqual(['out', 'ramping', 'in-service']);
    expect(attemptsOn(cluster.load(100, 20_000), 0)).toBe(0);
    expect(cluster.states).toEqual(['out', 'in-service', 'in-service']);
  });

  test('is no event if only the order differs', () => {
    const cluster = new FakeCluster();
    list(cluster, 1, 0);
    expect(cluster.events).toEqual([]);
  });

  test('lets a removed node finish its attempts, and gives it no more', () => {
    const cluster = new FakeCluster({ nodes: 1 });
    const running = cluster.call();
    list(cluster, 1);
    expect([cluster.states, cluster.named('unavailable')]).toEqual([['in-service'], []]);
    running.attempts[0].answer('success');
    expect(running.endings).toEqual(['success']);
    cluster.backend = succeeding;
    expect(attemptsOn(cluster.load(100, 1000), 0)).toBe(100);
  });

  test("does not count a removed node's failures against the fleet", () => {
    const cluster = new FakeCluster({ nodes: 1, retry: false });
    const running = Array.from({ length: 30 }, () => cluster.call());
    list(cluster, 1);
    for (const { attempts } of running) attempts[0].answer('unsent');
    expect([cluster.states, cluster.control.nodeSet.usable]).toEqual([['in-service'], 1]);
  });

  test.for([true, false])('never brings a removed node back, with heartbeats %s', (heartbeats) => {
    const cluster = withSecondNodeOut({ heartbeats });
    list(cluster, 0);
    cluster.clock.advance(60_000);
    expect(cluster.named('node').at(-1)).toMatchObject({ address: 'http://node-1', cause: 'unlisted' });
    expect(cluster.control.nodeSet.usable).toBe(1);
  });

  test('ends an outage at once, and begins one if only a node that is out stays', () => {
    const cluster = withSecondNodeOut(LONG_REST);
    list(cluster, 1);
    expect(cluster.named('unavailable')).toHaveLength(1);
    list(cluster, 1, 2);
    expect(cluster.named('available')).toMatchObject([{ address: 'http://node-2' }]);
    expect(cluster.call().attempts).toMatchObject([{ node: 1 }]);
  });
});

describe('new settings', () => {
  test('renew only the policies that changed', () => {
    const cluster = withSecondNodeOut(LONG_REST);
    const { throttle, resends } = cluster.control;
    reconfigure(cluster, { ...LONG_REST, retry: { attempts: 2 } });
    expect(cluster.control.throttle).toBe(throttle);
    expect(cluster.control.resends).not.toBe(resends);
    expect(cluster.states).toEqual(['in-service', 'out']);
  });

  test('give a new timeout to later calls only', () => {
    const cluster = new FakeCluster({ timeoutMs: 1000 });
    const before = cluster.call();
    reconfigure(cluster, { timeoutMs: 100 });
    const after = cluster.call();
    cluster.clock.advance(2000);
    expect([before.endedAt, after.endedAt]).toEqual([1000, 100]);
  });

  test('free a node that waits for a heartbeat, once there are none', () => {
    const cluster = new FakeCluster();
    cluster.pulses[1] = 'unreachable';
    cluster.clock.advance(3000);
    expect(cluster.states[1]).toBe('out');
    reconfigure(cluster, {}, undefined);
    expect(cluster.states[1]).toBe('trial');
  });

  test('can switch the breaker off while a node is on trial', () => {
    const cluster = withSecondNodeOut();
    cluster.clock.advance(5000);
    expect(cluster.states[1]).toBe('trial');
    reconfigure(cluster, { breaker: false });
    cluster.load(100, 20_000);
    expect(cluster.states).toEqual(['in-service', 'in-service']);
  });
});

describe.for([true, false])('with the settings for many clients %s', (isShared) => {
  function clusterWith(options) {
    const cluster = new FakeCluster({ ...options, breaker: false });
    // Nodes get their judges only when the breaker's settings change.
    cluster.control.reconfigure({ ...resolveControl(options), ...(isShared && { trip: 'serving-peers' }) }, undefined);
    return cluster;
  }

  test('answers over a quota hold back only calls that name a tenant', () => {
    const cluster = clusterWith({});
    cluster.backend = () => ['over-quota', 5];
    expect(countEnding(cluster.load(100, 10_000), 'refused:throttled')).toBe(0);
    expect(countEnding(cluster.load(100, 10_000, { tenant: 'a' }), 'refused:throttled')).toBeGreaterThan(0);
  });

  test('a fleet that fails everything loses nodes only if it is not shared', () => {
    const cluster = clusterWith({ throttle: false });
    cluster.backend = () => ['failure', 5];
    cluster.load(100, 20_000);
    expect(cluster.named('node').some(({ to }) => to === 'out')).toBe(!isShared);
  });

  test('a node that fails while its peer succeeds goes out', () => {
    const cluster = clusterWith(LONG_REST);
    cluster.backend = (node) => [node === 1 ? 'failure' : 'success', 5];
    cluster.load(100, 10_000);
    expect(cluster.states).toEqual(['in-service', 'out']);
  });
});
