import { describe, expect, it } from 'vitest';
import { readAddresses } from '../../src/config/address.js';
import { countEnding, FakeCluster } from '../support/fake-cluster.mjs';

const numberOf = ({ address }) => Number(/\d+/.exec(address.id)[0]);
const listOf = (count, first = 0) =>
  readAddresses(
    Array.from({ length: count }, (_, i) => `node-${first + i}:80`),
    [],
  );

/** Its nodes are known by the number in their address, whichever of them are members. */
class LargeFleet extends FakeCluster {
  heartbeats = 0;

  constructor(options, latencyOf = () => 10) {
    super(options);
    this.backend = (node) => (this.pulses[node] === 'ready' ? ['success', latencyOf(node)] : ['unsent', 1]);
    this.pulses = new Proxy(this.pulses, { get: (pulses, node) => (this.heartbeats++, pulses[node]) });
  }

  indexOf(node) {
    return numberOf(node);
  }

  get members() {
    return this.control.nodeSet.nodes.map(numberOf);
  }

  set(nodes, pulse) {
    for (const node of nodes) this.pulses[node] = pulse;
  }
}

describe('a subset', () => {
  it.each([
    [{ nodes: 100 }, 100],
    [{ nodes: 101 }, 100],
    [{ nodes: 500, subset: { size: 20 } }, 20],
    [{ nodes: 500, subset: false }, 500],
  ])('with %j has %d nodes', (options, size) => {
    const { snapshot } = new LargeFleet(options);
    expect([snapshot.nodes.length, snapshot.listed]).toEqual([size, options.nodes]);
  });

  it('sends no more heartbeats on a larger fleet', () => {
    const [small, large] = [200, 5000].map((nodes) => {
      const fleet = new LargeFleet({ nodes });
      fleet.clock.advance(10_000);
      return fleet.heartbeats;
    });
    expect(small).toBeGreaterThanOrEqual(1000);
    expect(large).toBe(small);
  });

  it('changes by at most one member when a node joins or leaves, and by none when the order changes', () => {
    const fleet = new LargeFleet({ nodes: 150 });
    const newcomersWith = (list) => {
      const before = fleet.members;
      fleet.control.membership.noteList(list);
      return fleet.members.filter((node) => !before.includes(node)).length;
    };
    const growing = Array.from({ length: 50 }, (_, i) => newcomersWith(listOf(151 + i)));
    const shrinking = Array.from({ length: 50 }, (_, i) => newcomersWith(listOf(199 - i)));
    expect(new Set([...growing, ...shrinking])).toEqual(new Set([0, 1]));
    expect(newcomersWith(listOf(150).toReversed())).toBe(0);
  });

  it('stays as it is under light load', () => {
    const fleet = new LargeFleet({ nodes: 300 });
    const before = fleet.members;
    expect(countEnding(fleet.load(100, 70_000), 'success')).toBeGreaterThan(6990);
    expect(fleet.members).toEqual(before);
  });

  it('prefers the nodes that have no queue, and still hears from the others', () => {
    const fleet = new LargeFleet({ nodes: 100, subset: { size: 20 } }, (node) => (slow.includes(node) ? 20 : 10));
    const slow = fleet.members.slice(0, 5);
    const calls = fleet.load(100, 30_000);
    const share = calls.filter(({ attempts }) => slow.includes(attempts[0].node)).length / calls.length;
    expect(share).toBeGreaterThan(0.02);
    expect(share).toBeLessThan(0.15);
  });

  it('widens for a caller that would fill it, and narrows again afterwards', () => {
    const fleet = new LargeFleet({ nodes: 500, subset: { size: 10 } }, () => 100);
    const before = fleet.members;
    // This keeps 30 workers busy.
    fleet.load(300, 5000);
    expect(fleet.members.length).toBeGreaterThanOrEqual(100);
    expect(fleet.members.length).toBeLessThan(150);
    fleet.load(10, 61_000);
    expect(fleet.members).toEqual(before);
  });

  it('widens without waiting for a review when a caller starts at a very high rate', () => {
    const fleet = new LargeFleet({ nodes: 1000 });
    fleet.load(10_000, 100);
    expect(fleet.members.length).toBeGreaterThan(300);
  });

  it('widens with windows off too', () => {
    const fleet = new LargeFleet({ nodes: 500, subset: { size: 10 }, windows: false }, () => 100);
    fleet.load(300, 5000);
    expect(fleet.members.length).toBeGreaterThanOrEqual(100);
    expect(fleet.members.length).toBeLessThan(150);
  });

  it.each([true, false])('that fails finds other nodes and fails no call, with heartbeats %s', (heartbeats) => {
    const fleet = new LargeFleet({ nodes: 60, subset: { size: 5 }, heartbeats });
    const before = fleet.members;
    fleet.set(before, 'unreachable');
    const calls = fleet.load(50, 5000);
    fleet.clock.advance(100);
    expect(countEnding(calls, 'success')).toBe(calls.length);
    expect(fleet.named('unavailable')).toEqual([]);

    fleet.set(before, 'ready');
    fleet.load(20, 61_000);
    expect(fleet.members).toEqual(before);
  });

  it('searches the whole fleet for the last live node, a few at a time, with one alarm', () => {
    const fleet = new LargeFleet({ nodes: 200, subset: { size: 10 } });
    const survivor = [...Array(200).keys()].find((node) => !fleet.members.includes(node));
    fleet.set(Array(200).keys(), 'unreachable');
    for (let i = 0; i < 100; i++) {
      fleet.load(10, 200);
      expect(fleet.members.length).toBeLessThanOrEqual(20);
    }
    expect([fleet.named('unavailable').length, fleet.named('available').length]).toEqual([1, 0]);

    fleet.set([survivor], 'ready');
    fleet.clock.advance(11_000);
    const calls = fleet.load(10, 15_000);
    expect(countEnding(calls, 'success')).toBe(calls.length);
  });
});

describe('a call whose node is replaced while it is under way', () => {
  it('waits for the newcomer to be verified', () => {
    const fleet = new LargeFleet({ nodes: 1, verifiesFirst: true });
    fleet.set([1], 'ready');
    fleet.clock.advance(10);
    fleet.backend = (node) => (node === 0 ? undefined : ['success', 1]);
    const call = fleet.call();
    fleet.control.membership.noteList(listOf(1, 1));
    call.attempts[0].answer('draining');
    fleet.clock.advance(10);
    expect(call.ending).toBe('success');
  });
});

describe('metered recovery on a subset', () => {
  const afterOutage = (recovery) => {
    const fleet = new LargeFleet({ nodes: 200, subset: { size: 10 }, recovery });
    const { members } = fleet;
    fleet.set(Array(200).keys(), 'unreachable');
    fleet.load(10, 3000);
    expect(fleet.named('recovery').map(({ active }) => active)).toEqual([true]);
    return { fleet, members };
  };

  it('ends once the fleet is back, though it needs more nodes than a subset has', () => {
    const { fleet } = afterOutage({ minNodes: 100, holdMs: 60_000 });
    fleet.set(Array(200).keys(), 'ready');
    fleet.load(10, 5000);
    expect(countEnding(fleet.load(50, 2000), 'refused:recovering')).toBe(0);
  });

  it('ends after the hold time while scouts come and go', () => {
    const { fleet, members } = afterOutage({ minNodes: 100, holdMs: 3000 });
    fleet.set([members[0]], 'ready');
    fleet.load(10, 8000);
    expect(countEnding(fleet.load(50, 2000), 'refused:recovering')).toBe(0);
  });
});

describe('a large fleet that falls silent', () => {
  it('raises the alarm, refuses calls promptly, and is found again', () => {
    const fleet = new LargeFleet({ nodes: 200, subset: { size: 10 }, timeoutMs: 2000 });
    fleet.load(50, 2000);
    fleet.set(Array(200).keys(), undefined);
    fleet.clock.advance(10_000);
    expect(fleet.named('unavailable').length).toBe(1);
    const calls = fleet.load(10, 3000);
    fleet.clock.advance(2000);
    expect(countEnding(calls, 'refused:unavailable')).toBe(calls.length);
    expect(Math.max(...calls.map(({ startedAt, endedAt }) => endedAt - startedAt))).toBeLessThanOrEqual(500);

    fleet.set(Array(200).keys(), 'ready');
    fleet.load(10, 2000);
    expect(fleet.named('available').length).toBe(1);
  });
});

describe('a deploy that replaces many nodes at once', () => {
  it.each([
    [100, 1],
    [100, 10],
    [1000, 30],
    [1000, 0],
  ])('of %d, leaving %d, does not pile the calls on those that stay', (nodes, staying) => {
    const fleet = new LargeFleet({ nodes });
    fleet.set(Array(2 * nodes).keys(), 'ready');
    fleet.load(1000, 1000);
    fleet.control.membership.noteList(listOf(nodes, nodes - staying));
    const calls = fleet.load(1000, 1000);
    fleet.clock.advance(100);
    expect(countEnding(calls, 'success')).toBe(calls.length);
    const loads = new Map();
    for (const { attempts } of calls) loads.set(attempts[0].node, (loads.get(attempts[0].node) ?? 0) + 1);
    // The mean is 10.
    expect(Math.max(...loads.values())).toBeLessThan(35);
  });
});
