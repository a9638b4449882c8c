// Which node a call goes to, by weight, zone and key.
import { describe, expect, it } from 'vitest';
import { readAddresses } from '../../src/config/address.js';
import { createCluster } from '../../src/index.js';
import { attemptsOn, FakeCluster } from '../support/fake-cluster.mjs';

function list(cluster, nodes) {
  const listed = nodes.map((each, i) => ({ address: `node-${i}:80`, ...each }));
  cluster.control.membership.setAddresses(readAddresses(listed, []));
}

function clusterOf(nodes, options) {
  const cluster = new FakeCluster({ nodes: nodes.length, heartbeats: false, ramp: false, ...options });
  cluster.backend = () => ['success', 10];
  list(cluster, nodes);
  return cluster;
}

const alike = (count) => Array.from({ length: count }, () => ({}));
const KEYS = Array.from({ length: 2000 }, (_, i) => `user-${i}`);

/** The address that each key goes to, one call at a time. */
const homesIn = (cluster) =>
  KEYS.map((key) => {
    const { sent } = cluster.call({ key }).attempts[0];
    cluster.clock.advance(20);
    return sent.node.address.id;
  });

describe('weights', () => {
  it.each([
    ['idle', 50],
    ['busy', 10_000],
  ])('share the calls of %s nodes', (_, perSecond) => {
    const records = clusterOf([{ weight: 10 }, { weight: 30 }, { weight: 60 }]).load(perSecond, 4e6 / perSecond);
    for (const [node, share] of [0.1, 0.3, 0.6].entries())
      expect(Math.abs(attemptsOn(records, node) / records.length - share)).toBeLessThan(0.025);
  });

  it.each([100, 300, 800, 5000])('give a canary about its hundredth of %i calls a second', (perSecond) => {
    const records = clusterOf([{ weight: 99 }, {}]).load(perSecond, 4e6 / perSecond);
    expect(Math.abs(attemptsOn(records, 1) / records.length - 0.01)).toBeLessThan(0.006);
  });

  it('share the keys', () => {
    const homes = homesIn(clusterOf([{}, { weight: 3 }]));
    expect(homes.filter((id) => id === 'http://node-1').length / KEYS.length).toBeCloseTo(0.75, 1);
  });

  it('follow a new list at once', () => {
    const cluster = clusterOf([{ weight: 1000 }, {}]);
    list(cluster, [{}, { weight: 1000 }]);
    expect(attemptsOn(cluster.load(50, 2000), 1)).toBeGreaterThan(95);
  });
});

describe('a key', () => {
  it('has the same node for every caller, in whatever order they list the nodes', () => {
    const other = clusterOf(alike(10), { seed: 2 });
    other.control.membership.setAddresses(other.control.nodeSet.nodes.map(({ address }) => address).reverse());
    expect(homesIn(other)).toEqual(homesIn(clusterOf(alike(10))));
  });

  it('moves only if its own node comes or goes, which is one key in n', () => {
    const cluster = clusterOf(alike(10));
    const before = homesIn(cluster);
    list(cluster, alike(9));
    const moved = homesIn(cluster).flatMap((id, i) => (id === before[i] ? [] : before[i]));
    expect(new Set(moved)).toEqual(new Set(['http://node-9']));
    expect(Math.abs(moved.length / KEYS.length - 0.1)).toBeLessThan(0.025);
    list(cluster, alike(10));
    expect(homesIn(cluster)).toEqual(before);
  });

  it('goes elsewhere once its node has several calls more than another', () => {
    const cluster = clusterOf(alike(4));
    const records = Array.from({ length: 40 }, () => cluster.call({ key: 'hot' }));
    expect(Math.max(...[0, 1, 2, 3].map((node) => attemptsOn(records, node)))).toBeLessThanOrEqual(12);
    expect(cluster.snapshot.placed.away).toBeGreaterThanOrEqual(28);
  });

  it('is retried on one and the same other node', () => {
    const cluster = clusterOf(alike(5), { breaker: false });
    cluster.backend = (_, { attempts }) => [attempts.length === 1 ? 'failure' : 'success', 1];
    const paths = cluster
      .load(1, 10_000, { key: 'a', idempotent: true })
      .map(({ attempts }) => attempts.map(({ node }) => node));
    expect(new Set(paths[0]).size).toBe(2);
    expect(paths).toEqual(paths.map(() => paths[0]));
  });

  it('outranks the zone', () => {
    const nodes = [{ zone: 'a' }, { zone: 'b' }, { zone: 'b' }];
    expect(homesIn(clusterOf(nodes, { zone: 'a' }))).toEqual(homesIn(clusterOf(nodes)));
  });
});

describe('a zone', () => {
  const NODES = [{ zone: 'a' }, { zone: 'b' }, {}];

  it('gets all of a light load, and counts it', () => {
    const cluster = clusterOf(NODES, { zone: 'b' });
    expect(attemptsOn(cluster.load(50, 2000), 1)).toBe(100);
    expect(cluster.snapshot.placed).toEqual({ home: 0, away: 0, local: 100, remote: 0 });
  });

  it('is no longer preferred once it refuses calls', () => {
    const cluster = clusterOf(NODES, { zone: 'b' });
    cluster.backend = (node) => [node === 1 ? 'overloaded' : 'success', 1];
    expect(attemptsOn(cluster.load(20, 5000), 1)).toBeLessThan(45);
  });
});

it.each([
  [[{ address: 'a:1', weight: 0 }], 'Option "nodes[0].weight" must be a number from 0.001 to 1000000, but is 0'],
  [[{ adress: 'a:1' }], 'Did you mean "address"?'],
  [[{ address: 'a:1', zone: ' ' }], 'Option "nodes[0].zone" must be a name'],
  [['a:1', { address: 'a:1', weight: 2 }], 'lists http://a:1 again, with another weight or zone'],
  [[{ address: 'dns://orders:80', zone: 'a' }], 'is a source of nodes'],
])('the list %j is refused', (nodes, message) => {
  expect(() => createCluster({ nodes })).toThrow(message);
});
