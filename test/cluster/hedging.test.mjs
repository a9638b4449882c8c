// When a hedge is sent. What happens to two attempts under way is in attempts.test.mjs.
import { expect, it } from 'vitest';
import { createCluster } from '../../src/index.js';
import { attemptsOn, FakeCluster } from '../support/fake-cluster.mjs';

const SAFE = { idempotent: true };

/** It has learned that calls take 20 ms. From here on, each call's first attempt stalls. */
function stalling(options) {
  const cluster = new FakeCluster({ nodes: 3, timeoutMs: 1000, hedge: true, ...options });
  cluster.backend = () => ['success', 20];
  cluster.load(100, 3000, SAFE);
  cluster.clock.advance(100);
  cluster.backend = (_, { attempts }) => ['success', attempts.length === 1 ? 600 : 20];
  return cluster;
}

function attemptsOfNext(cluster, terms = SAFE) {
  const { attempts } = cluster.call(terms);
  cluster.clock.advance(1000);
  return attempts;
}

it('comes after the usual latency, from another node, and is counted', () => {
  const cluster = stalling();
  const before = cluster.snapshot.hedges;
  const [first, second] = attemptsOfNext(cluster);
  expect(second.at - first.at).toBeCloseTo(23);
  expect([second.node === first.node, first.wasStopped, first.record.endedAt - first.at]).toEqual([false, true, 43]);
  expect(cluster.snapshot.hedges).toEqual({ sent: before.sent + 1, won: before.won + 1 });
});

it.each([
  ['without the option', { hedge: false }, SAFE],
  ['for a call that is not idempotent', {}, {}],
  ['on a route whose latency is not known', {}, { ...SAFE, route: 'new' }],
])('is not sent %s', (_, options, terms) => {
  expect(attemptsOfNext(stalling(options), terms)).toHaveLength(1);
});

it('is not sent for a while after a node has refused a call', () => {
  const cluster = stalling({ retry: { attempts: 2 } });
  const { backend } = cluster;
  cluster.backend = () => undefined;
  cluster.call({ route: 'other' }).attempts[0].answer('overloaded');
  cluster.backend = backend;
  expect(attemptsOfNext(cluster)).toHaveLength(1);
  cluster.backend = () => ['success', 20];
  cluster.load(100, 1500, SAFE);
  cluster.backend = backend;
  expect(attemptsOfNext(cluster)).toHaveLength(2);
});

it('does not win with a rejection, which the first attempt may have caused', () => {
  const cluster = stalling();
  cluster.backend = (_, { attempts }) =>
    attempts.length === 1 ? ['success', 600] : ['success', 20, { isRejection: true }];
  const [first] = attemptsOfNext(cluster);
  expect([first.wasStopped, first.record.attempts.length, first.record.endedAt - first.at]).toEqual([
    undefined,
    2,
    600,
  ]);
});

it('stays within 5% of the calls, however many stall', () => {
  const cluster = stalling();
  const records = cluster.load(100, 3000, SAFE);
  expect(attemptsOn(records)).toBeGreaterThan(records.length);
  expect(cluster.snapshot.hedges.sent).toBeLessThanOrEqual(0.05 * cluster.snapshot.calls);
});

it.each([false, { attempts: 1 }])('cannot be asked for beside retry: %j', (retry) => {
  expect(() => createCluster({ nodes: 'a:1', hedge: true, retry })).toThrow('Option "hedge" needs a second attempt');
});
