import { describe, expect, test } from 'vitest';
import { countEnding } from '../support/fake-cluster.mjs';
import { entriesOf, Listed } from './support/listed.mjs';

/** Each tier is a list of nodes, the best first. */
function list(cluster, ...tiers) {
  cluster.control.membership.noteList(tiers.flatMap((nodes, i) => entriesOf(nodes, { priority: 10 * i })).reverse());
}

function ranked(options, ...tiers) {
  const cluster = new Listed({ nodes: 1, ...options });
  list(cluster, ...tiers);
  return cluster;
}

/** The nodes that serve once things have settled. No call may fail on the way there. */
function serving(cluster) {
  const calls = cluster.load(20, 12_000);
  cluster.after(100);
  expect(countEnding(calls, 'success')).toBe(calls.length);
  return cluster.reachedBy(calls.slice(-40));
}

describe('backups', () => {
  test.for([{}, { heartbeats: false }, { observeOnly: true }, { breaker: false }, { verifiesFirst: true }])(
    'take over by priority and hand back, with no failed call and no alarm, given %j',
    (options) => {
      const cluster = ranked(options, [0, 1], [2, 3], [4]);
      const steps = [[], [0], [0, 1], [0, 1, 2, 3], [0, 1, 2], [0, 2]].map((dead) => {
        cluster.dead = new Set(dead);
        return serving(cluster);
      });
      expect(steps).toEqual([[0, 1], [1], [2, 3], [4], [3], [1]]);
      expect(cluster.after(0)).toEqual([0, 1]);
      expect(cluster.named('unavailable')).toEqual([]);
      expect(cluster.snapshot).toMatchObject({ listed: 5, kept: 0 });
    },
  );

  test.for(['draining', 'tripped'])('take the call of a last node that is %s', (word) => {
    const cluster = ranked({}, [0], [1]);
    const call = cluster.call();
    call.attempts[0].answer(word);
    expect(call.attempts.map(({ node }) => node)).toEqual([0, 1]);
  });

  test('take over from a frozen node without waiting out the timeout', () => {
    const cluster = ranked({ timeoutMs: 60_000 }, [0], [1]);
    cluster.frozen.add(0);
    expect(cluster.after(3000)).toEqual([0, 1]);
  });

  test('stay while the better node passes heartbeats and fails its trials', () => {
    const cluster = ranked({}, [0], [1]);
    cluster.backend = (node) => [node === 0 ? 'failure' : 'success', 1];
    cluster.load(100, 30_000);
    expect(countEnding(cluster.load(100, 10_000), 'success')).toBeGreaterThan(980);
    expect(cluster.named('node').filter(({ address }) => address.endsWith('1'))).toHaveLength(1);
  });

  test('get no call while a better node is being verified, and the waiting call once it has failed that', () => {
    const cluster = new Listed({ nodes: 1, verifiesFirst: true });
    cluster.dead.add(1);
    list(cluster, [1], [2]);
    const call = cluster.call();
    expect(cluster.after(0)).toEqual([1]);
    cluster.after(10);
    expect(call).toMatchObject({ ending: 'success', attempts: [{ node: 2 }] });
  });

  test('that are listed during an outage end it', () => {
    const cluster = ranked({}, [0], [1]);
    cluster.dead = new Set([0, 1]);
    cluster.after(3000);
    expect(cluster.named('unavailable')).toHaveLength(1);
    list(cluster, [0], [1], [2]);
    expect(serving(cluster)).toEqual([2]);
  });

  test.for(['dead', 'frozen'])('of a large fleet that is %s are a subset too', (fate) => {
    const [best, spare] = [0, 200].map((first) => Array.from({ length: 200 }, (_, i) => first + i));
    const cluster = ranked({ subset: { size: 10 } }, best, spare);
    cluster[fate] = new Set(best);
    cluster.after(6000);
    expect(serving(cluster).every((node) => node >= 200)).toBe(true);
    expect(cluster.inUse).toHaveLength(20);
    cluster[fate].clear();
    expect(serving(cluster).every((node) => node < 200)).toBe(true);
  });
});
