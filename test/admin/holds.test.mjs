import { describe, expect, test } from 'vitest';
import { readAddresses } from '../../src/config/address.js';
import { failing, FakeServer, isServed } from '../guard/support/own-breaker.mjs';
import { attemptsOn, countEnding, FakeCluster } from '../support/fake-cluster.mjs';

function healthy(options) {
  const cluster = new FakeCluster(options);
  cluster.backend = () => ['success', 5];
  cluster.hold = (node, hold) => cluster.control.holdNode(`http://node-${node}`, hold);
  return cluster;
}

describe('a node that is held out', () => {
  test.for([{}, { heartbeats: false }, { verifiesFirst: true }, { observeOnly: true }, { breaker: false }])(
    'finishes its calls, gets no more, and returns when released, with %j',
    (options) => {
      const cluster = healthy(options);
      const before = cluster.load(1000, 100);
      expect(cluster.hold(0, 'out')).toBe(true);
      const during = cluster.load(100, 120_000);
      expect([countEnding(before, 'success'), attemptsOn(during, 0)]).toEqual([100, 0]);
      expect(cluster.snapshot.nodes[0]).toMatchObject({ state: 'out', cause: 'held', removals: 0 });
      cluster.hold(0, 'auto');
      cluster.load(100, 10_000);
      expect(cluster.states).toEqual(['in-service', 'in-service']);
      expect(cluster.control.nodeSet.usable).toBe(2);
    },
  );

  test.for([false, true])('gets no call even as the last one (observe-only: %s)', (observeOnly) => {
    const cluster = healthy({ nodes: 1, observeOnly });
    cluster.hold(0, 'out');
    cluster.hold(0, 'out');
    expect(countEnding(cluster.load(10, 3000), 'refused:unavailable')).toBe(30);
    cluster.hold(0, 'auto');
    cluster.clock.advance(1);
    const call = cluster.call();
    cluster.clock.advance(100);
    expect(call.ending).toBe('success');
    expect(cluster.events.map(({ name }) => name).filter((name) => name.endsWith('available'))).toEqual([
      'unavailable',
      'available',
    ]);
  });

  test('stays out when it was out already, and its back-off ends', () => {
    const cluster = healthy();
    cluster.backend = (node) => [node === 0 ? 'failure' : 'success', 5];
    while (cluster.states[0] !== 'out') cluster.load(100, 10);
    cluster.hold(0, 'out');
    expect(attemptsOn(cluster.load(100, 60_000), 0)).toBe(0);
    expect(cluster.control.nodeSet.usable).toBe(1);
  });

  test('stays out through a reload and an empty list', () => {
    const cluster = healthy();
    const { control } = cluster;
    cluster.hold(0, 'out');
    control.reconfigure({ ...control.settings, timeoutMs: 300 }, undefined);
    control.membership.noteList([]);
    cluster.clock.advance(2000);
    control.membership.noteList(readAddresses(['node-0:80', 'node-1:80'], []));
    expect(cluster.snapshot.nodes.find(({ address }) => address === 'http://node-0').cause).toBe('held');
  });

  test.for(['unreachable', 'other-service'])('is not put back while its heartbeat says %s', (pulse) => {
    const cluster = healthy();
    cluster.hold(0, 'out');
    cluster.pulses[0] = pulse;
    cluster.hold(0, 'auto');
    expect(attemptsOn(cluster.load(100, 5000), 0)).toBe(0);
    expect(cluster.snapshot.nodes[0].cause).toBe(pulse);
  });
});

test('putting back a node that went out by itself ends its back-off', () => {
  const cluster = healthy({ breaker: { openMs: 600_000, maxOpenMs: 600_000 } });
  cluster.backend = (node) => [node === 0 ? 'failure' : 'success', 5];
  while (cluster.states[0] !== 'out') cluster.load(100, 10);
  cluster.backend = () => ['success', 5];
  cluster.hold(0, 'auto');
  cluster.load(100, 10_000);
  expect(cluster.states[0]).toBe('in-service');
  expect(cluster.hold(7, 'auto')).toBe(false);
});

describe("a guard's breaker", () => {
  const breaker = { failureRate: 0.5, forMs: 1000 };

  test.for([{}, { breaker }])('held open refuses as tripped, and returns in steps, with %j', (options) => {
    const server = new FakeServer(options);
    server.gate.hold('open');
    expect(new Set(server.load(10, 120_000).map(({ reason }) => reason))).toEqual(new Set(['tripped']));
    expect(server.status).toMatchObject({ state: 'tripped', cause: 'held', hold: 'open' });
    server.gate.hold('auto');
    expect(server.status).toMatchObject({ state: 'recovering', share: 0.1, hold: 'auto' });
    server.loadUntil('serving', 100);
  });

  test('held closed ends a trip, and ignores errors until it is released', () => {
    const server = new FakeServer({ breaker });
    server.loadUntil('tripped', 100, failing);
    server.gate.hold('closed');
    expect(server.load(100, 60_000, failing).every(isServed)).toBe(true);
    server.gate.hold('auto');
    server.loadUntil('tripped', 100, failing);
  });

  test('outranks a dependency, whose state counts again afterwards', async () => {
    let isUp = false;
    const server = new FakeServer({ dependencies: { database: { probe: () => isUp, failures: 1 } } });
    server.gate.hold('closed');
    await server.pass(5000);
    expect(server.request().reason).toBeUndefined();
    server.gate.hold('auto');
    expect(server.status).toMatchObject({ state: 'tripped', cause: 'dependency' });
    server.gate.hold('open');
    isUp = true;
    await server.pass(60_000);
    expect(server.status).toMatchObject({ state: 'tripped', cause: 'held' });
  });
});
