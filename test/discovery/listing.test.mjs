import { describe, expect, test } from 'vitest';
import { readAddresses } from '../../src/config/address.js';
import { attemptsOn, countEnding } from '../support/fake-cluster.mjs';
import { entriesOf, Listed } from './support/listed.mjs';

describe('a list that turns empty', () => {
  test('keeps its nodes for as long as they answer', () => {
    const cluster = new Listed();
    cluster.list();
    expect(cluster.after(600_000)).toEqual([0, 1, 2, 3]);
    cluster.dead.add(2);
    expect(countEnding(cluster.load(100, 3000), 'success')).toBe(300);
    expect(cluster.after(0)).toEqual([0, 1, 3]);
    cluster.dead.clear();
    expect(cluster.after(10_000)).toEqual([0, 1, 3]);
    expect(cluster.named('list')).toMatchObject([
      { listed: 0, kept: 4 },
      { listed: 0, kept: 3 },
    ]);
  });

  test('takes back those that it dropped in the 15 s before', () => {
    const cluster = new Listed();
    cluster.list(1, 2, 3);
    expect(cluster.after(10_000)).toEqual([1, 2, 3]);
    cluster.list(3);
    expect(cluster.after(6000)).toEqual([3]);
    cluster.list();
    expect(cluster.after(0)).toEqual([1, 2, 3]);
  });

  test('does not take back a node that had died', () => {
    const cluster = new Listed();
    cluster.dead.add(0);
    cluster.after(3000);
    cluster.list(1);
    cluster.list();
    expect(cluster.after(0)).toEqual([1, 2, 3]);
  });

  test('keeps a node whose calls fail, since it still answers', () => {
    const cluster = new Listed();
    cluster.list();
    cluster.backend = (index) => [index === 0 ? 'failure' : 'success', 1];
    cluster.load(100, 5000);
    expect(cluster.snapshot.nodes[0].removals).toBeGreaterThan(0);
    expect(cluster.snapshot.kept).toBe(4);
  });

  test('has no node once all have died, and serves again when it fills', () => {
    const cluster = new Listed();
    cluster.list();
    cluster.dead = new Set([0, 1, 2, 3]);
    expect(cluster.after(5000)).toEqual([]);
    expect(cluster.call().ending).toBe('refused:unavailable');
    cluster.list(4);
    cluster.load(10, 30_000);
    expect(countEnding(cluster.load(10, 1000).slice(0, 9), 'success')).toBe(9);
    expect(cluster.snapshot.available).toBe(true);
  });
});

describe.for([
  ['fills again', (cluster) => cluster.list()],
  ['returns', (cluster) => cluster.lose()],
])('a list that %s', ([, upset]) => {
  test('gives the others 15 s to register again', () => {
    const cluster = new Listed();
    upset(cluster);
    cluster.after(60_000);
    cluster.list(0);
    cluster.after(7000);
    cluster.list(0, 1, 4);
    expect(cluster.after(7900)).toEqual([0, 1, 2, 3, 4]);
    expect(cluster.after(700)).toEqual([0, 1, 4]);
    expect(cluster.named('node').filter(({ address }) => /[01]$/.test(address))).toEqual([]);
  });

  test('is believed at once about a node that it drops later', () => {
    const cluster = new Listed();
    upset(cluster);
    cluster.list(0, 1, 2);
    cluster.list(0, 1);
    expect(cluster.after(0)).toEqual([0, 1, 3]);
  });

  test('drops nobody while it is gone once more', () => {
    const cluster = new Listed();
    upset(cluster);
    cluster.list(0);
    cluster.after(10_000);
    cluster.lose();
    expect(cluster.after(60_000)).toEqual([0, 1, 2, 3]);
    cluster.list(0);
    expect(cluster.after(14_000)).toEqual([0, 1, 2, 3]);
    expect(cluster.after(2000)).toEqual([0]);
  });

  test('is outranked by a fixed list', () => {
    const cluster = new Listed();
    upset(cluster);
    cluster.control.membership.setAddresses(readAddresses(['node-1:80'], []));
    expect(cluster.after(0)).toEqual([1]);
  });
});

/** Each way of watching a node that the registry no longer vouches for. */
const WATCHED = [
  ['a guard', {}],
  ['no guard', { pulse: 'unguarded' }],
  ['no heartbeat', { heartbeats: false }],
  ['observe-only mode', { observeOnly: true }],
];

describe.for(WATCHED)('a kept address that passes to another service, with %s,', ([, options]) => {
  test.for(['dead', 'frozen'])('gets no call after its idle node was %s for a moment', (fate) => {
    const cluster = new Listed({ nodes: 1, ...options });
    cluster.after(5000);
    cluster.list();
    expect(cluster.after(60_000)).toEqual([0]);
    cluster.silence(fate, [0], fate === 'dead' ? 1100 : 3100);
    expect(attemptsOn(cluster.load(10, 20_000))).toBe(0);
    cluster.list(0);
    expect(attemptsOn(cluster.load(1, 1000))).toBe(1);
  });

  test('is not taken back by an empty list, if its node died after it was dropped', () => {
    const cluster = new Listed(options);
    cluster.list(2, 3);
    cluster.after(3000);
    cluster.silence('dead', [0], 1100);
    cluster.list();
    expect(cluster.after(1000)).toEqual([1, 2, 3]);
  });

  test('gets no call though it was outside the subset', () => {
    const cluster = new Listed({ nodes: 30, subset: { size: 3 }, ...options });
    const members = cluster.inUse;
    const [survivor, ...others] = [...Array(30).keys()].filter((each) => !members.includes(each));
    cluster.list();
    cluster.silence('dead', others, 1100);
    cluster.dead = new Set(members);
    cluster.after(5000);
    expect(cluster.reachedBy(cluster.load(10, 5000))).toEqual([survivor]);
  });
});

describe('a kept node', () => {
  test.for([
    ['resting', (cluster) => cluster.call().attempts[0].answer('failure')],
    ['held', (cluster) => cluster.control.holdNode('http://node-0', 'out')],
  ])('that dies while it is %s does not return', ([, sideline]) => {
    const cluster = new Listed({ nodes: 1, breaker: { consecutiveFailures: 1, openMs: 5000 } });
    cluster.list();
    sideline(cluster);
    expect(cluster.states).toEqual(['out']);
    cluster.silence('dead', [0], 1100);
    cluster.control.holdNode('http://node-0', 'auto');
    expect(attemptsOn(cluster.load(10, 10_000))).toBe(0);
  });

  test.for(WATCHED)('that a call found dead does not return before the next review, with %s', ([, options]) => {
    const cluster = new Listed({ nodes: 1, breaker: { openMs: 1 }, ...options });
    cluster.list();
    cluster.call().attempts[0].answer('unsent');
    expect(attemptsOn(cluster.load(100, 1000))).toBe(0);
  });

  test('stays while we lack the descriptors to ask it', () => {
    const cluster = new Listed({ heartbeats: false, pulse: 'unasked' });
    cluster.list();
    expect(cluster.after(60_000)).toEqual([0, 1, 2, 3]);
  });

  test('goes as soon as a registry that knows says that it no longer exists', () => {
    const cluster = new Listed();
    const existing = (...numbers) => new Set(entriesOf(numbers).map(({ id }) => id));
    cluster.control.membership.noteList(entriesOf([2, 3]), existing(1, 2, 3));
    cluster.control.membership.noteList([], existing(1, 2));
    expect(cluster.after(0)).toEqual([1, 2]);
    cluster.lose();
    cluster.control.membership.noteList(entriesOf([4]), existing(2, 4));
    expect(cluster.after(0)).toEqual([2, 4]);
  });

  test('is one of at most 250 that get no heartbeat, and checks end with the doubt', () => {
    const cluster = new Listed({ nodes: 2000 });
    const members = cluster.after(0);
    cluster.list();
    expect(cluster.after(10_000)).toEqual(members);
    expect(cluster.snapshot.kept).toBe(350);
    expect(cluster.checks).toBeLessThanOrEqual(2500);
    cluster.list(0);
    cluster.after(16_000);
    cluster.checks = 0;
    cluster.after(10_000);
    expect(cluster.checks).toBe(0);
  });
});

describe.for([true, false])('the last node, which drains while heartbeats are %s,', (heartbeats) => {
  const draining = (cluster) => {
    cluster.backend = () => undefined;
    for (let i = 0; i < 20; i++) {
      const [attempt] = cluster.call().attempts;
      attempt.answer('success', { notice: 'draining' });
      cluster.after(500);
    }
    cluster.backend = () => ['success', 1];
  };

  test('serves through its notice when it is kept, and leaves no calls to the heir of its address', () => {
    const cluster = new Listed({ nodes: 1, heartbeats });
    cluster.list();
    draining(cluster);
    expect(cluster.states).toEqual(['in-service']);
    cluster.after(1600);
    expect(attemptsOn(cluster.load(10, 20_000))).toBe(0);
  });

  test('stays in use after its notice when it is listed', () => {
    const cluster = new Listed({ nodes: 1, heartbeats });
    draining(cluster);
    cluster.after(5000);
    cluster.list();
    expect(attemptsOn(cluster.load(10, 5000))).toBe(50);
  });
});

describe.for([false, true])(
  'a node that dies while the registry is gone, with observe-only mode %s,',
  (observeOnly) => {
    /** It has been busy since it was listed, so its answers could have stood in for every heartbeat. */
    function replaced(before, after, upset = (cluster) => cluster.lose()) {
      const cluster = new Listed({ nodes: 1, observeOnly });
      cluster.after(100);
      cluster.guard = before;
      cluster.list(1);
      cluster.load(50, 3000);
      upset(cluster);
      cluster.silence('dead', [1], 2100);
      cluster.guard = after;
      cluster.after(1100);
      return cluster;
    }

    test.for([
      ['orders', 'billing'],
      ['orders', null],
      [null, 'billing'],
    ])('as %s does not return as %s until it is listed again', ([before, after]) => {
      const cluster = replaced(before, after);
      expect(attemptsOn(cluster.load(10, 20_000))).toBe(0);
      expect(cluster.named('node').at(-1).cause).toBe('other-service');
      cluster.list(1);
      cluster.after(1100);
      expect(attemptsOn(cluster.load(1, 1000))).toBe(1);
    });

    test.for(['orders', null])('returns under the name that it had, which is %s', (name) => {
      expect(attemptsOn(replaced(name, name).load(1, 1000))).toBe(1);
    });

    test('returns after a stranger has come and gone', () => {
      const cluster = replaced('orders', 'billing');
      cluster.guard = 'orders';
      cluster.after(1100);
      expect(attemptsOn(cluster.load(1, 1000))).toBe(1);
    });

    test('may have any name if the registry was there all along', () => {
      expect(attemptsOn(replaced('orders', 'billing', () => {}).load(1, 1000))).toBe(1);
    });
  },
);

describe('a node that is listed on an earlier word', () => {
  const listStale = (cluster, fresh, stale) =>
    cluster.control.membership.noteList([...entriesOf(fresh), ...entriesOf(stale, { isStale: true })]);

  test('serves as a listed one, but once it has died only a new word brings it back', () => {
    const cluster = new Listed({ pulse: 'unguarded' });
    cluster.after(3000);
    listStale(cluster, [0], [1, 2, 3]);
    cluster.silence('dead', [1], 1100);
    listStale(cluster, [2], [0, 1, 3]);
    expect(cluster.reachedBy(cluster.load(50, 5000))).toEqual([0, 2, 3]);
    listStale(cluster, [1], [0, 2, 3]);
    expect(cluster.reachedBy(cluster.load(50, 5000))).toEqual([0, 1, 2, 3]);
    expect(cluster.named('list')).toEqual([]);
  });

  test('gets its trial with the new word, if there are no heartbeats', () => {
    const cluster = new Listed({ nodes: 1, heartbeats: false });
    listStale(cluster, [], [0]);
    cluster.call().attempts[0].answer('unsent');
    expect(attemptsOn(cluster.load(1, 10_000))).toBe(0);
    listStale(cluster, [0], []);
    expect(cluster.states).toEqual(['trial']);
  });

  test('does not join from outside the fleet, where nobody has watched it', () => {
    const cluster = new Listed({ nodes: 1 });
    listStale(cluster, [0], [1]);
    expect(cluster.after(1000)).toEqual([0]);
    cluster.list();
    expect(cluster.after(1000)).toEqual([0]);
  });

  test('is what the nodes of a former source become', () => {
    const cluster = new Listed();
    cluster.control.membership.noteSourceLeft();
    cluster.silence('dead', [1], 1100);
    expect(cluster.reachedBy(cluster.load(50, 5000))).toEqual([0, 2, 3]);
  });
});
