import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/sim/random.js';
import { attemptsOn, countEnding, FakeCluster } from '../support/fake-cluster.mjs';

const changesOf = (cluster, node) => cluster.named('node').filter(({ address }) => address === `http://node-${node}`);
const firstNodeGives = (outcome) => (node) => (node === 0 ? [outcome, 1] : ['success', 10]);

describe('going out', () => {
  it('takes out a node that fails while its peers do not, after a handful of calls', () => {
    const cluster = new FakeCluster({ nodes: 4 });
    cluster.backend = firstNodeGives('failure');
    cluster.load(100, 1000);
    const [out] = changesOf(cluster, 0);
    expect(out).toMatchObject({ from: 'in-service', to: 'out', cause: 'failing' });
    expect(cluster.snapshot.nodes[0].outcomes.failure).toBeLessThan(15);
    expect(cluster.states.slice(1)).toEqual(['in-service', 'in-service', 'in-service']);
  });

  it.each([0.02, 0.2, 0.6, 0.8])('takes nobody out when all nodes begin to fail %d of their calls', (rate) => {
    const cluster = new FakeCluster({ nodes: 5 });
    const random = seededRandom(7);
    cluster.backend = () => ['success', 10];
    cluster.load(200, 5000);
    cluster.backend = () => [random() < rate ? 'failure' : 'success', 10];
    cluster.load(200, 60_000);
    expect(cluster.named('node')).toEqual([]);
  });

  it('holds no number of overload refusals against a node, nor learns a latency from them', () => {
    const cluster = new FakeCluster({ throttle: false });
    cluster.backend = () => ['success', 10];
    cluster.load(100, 1000);
    cluster.backend = firstNodeGives('overloaded');
    cluster.load(200, 60_000);
    const [node] = cluster.snapshot.nodes;
    expect(node.outcomes.overloaded).toBeGreaterThan(50);
    expect(node).toMatchObject({ state: 'in-service', removals: 0, outcomes: { failure: 0 } });
    expect(node.latencyMs).toBeCloseTo(10, 6);
  });

  it('takes all nodes out when none has any success, raises the alarm once, and goes on with trials', () => {
    const cluster = new FakeCluster({ nodes: 3 });
    cluster.backend = () => ['failure', 5];
    cluster.load(100, 5000);
    const later = cluster.load(100, 30_000);
    expect(cluster.named('unavailable')).toHaveLength(1);
    expect(attemptsOn(later)).toBeGreaterThan(10);
    expect(countEnding(later, 'refused:unavailable')).toBeGreaterThan(0.95 * later.length);

    cluster.backend = () => ['success', 5];
    cluster.load(100, 8000);
    expect(cluster.states).toEqual(['in-service', 'in-service', 'in-service']);
    expect(cluster.named('available')).toHaveLength(1);
  });

  it('takes out a node whose calls hang though its heartbeat answers', () => {
    const cluster = new FakeCluster({ nodes: 3, timeoutMs: 500 });
    cluster.backend = (node) => (node === 0 ? undefined : ['success', 10]);
    const calls = cluster.load(100, 30_000);
    expect(cluster.snapshot.nodes[0].removals).toBe(1);
    expect(countEnding(calls, 'timeout')).toBeLessThan(0.01 * calls.length);
  });

  it('acts on a notice at once, though the node stays listed, and serves the call that carried it', () => {
    const cluster = new FakeCluster();
    const call = cluster.call();
    const [attempt] = call.attempts;
    attempt.answer('success', { notice: 'draining' });
    expect(call).toMatchObject({ ending: 'success', attempts: [attempt] });
    expect(cluster.snapshot.nodes[attempt.node]).toMatchObject({ state: 'out', cause: 'draining' });
    const next = Array.from({ length: 20 }, () => cluster.call());
    expect(attemptsOn(next, attempt.node)).toBe(0);
  });

  it.each(['draining', 'tripped'])(
    'keeps the last address when it says %s, and resends on a new connection',
    (word) => {
      const cluster = new FakeCluster({ nodes: 1 });
      const call = cluster.call();
      call.attempts[0].answer(word, { retryAfterMs: 60_000 });
      call.attempts[1].answer('success');
      expect(call.attempts.map(({ fresh }) => fresh)).toEqual([false, true]);
      expect(call.ending).toBe('success');
      expect(cluster.named('node')).toEqual([]);
    },
  );
});

describe('heartbeats', () => {
  it('take a silent node out after two periods', () => {
    const cluster = new FakeCluster();
    cluster.clock.advance(500);
    cluster.pulses[0] = undefined;
    cluster.clock.advance(5000);
    expect(changesOf(cluster, 0)).toMatchObject([{ to: 'out', cause: 'silent', at: 2750 }]);
  });

  it('that we could not send neither take a node out nor bring one back', () => {
    const cluster = new FakeCluster();
    cluster.pulses = ['lost', 'unreachable'];
    cluster.clock.advance(500);
    cluster.pulses.fill('unasked');
    cluster.clock.advance(30_000);
    expect(cluster.states).toEqual(['in-service', 'out']);
  });

  it('give the last node the whole timeout, since its calls could still succeed', () => {
    const cluster = new FakeCluster({ nodes: 1, timeoutMs: 10_000 });
    cluster.pulses[0] = undefined;
    cluster.backend = () => ['success', 6000];
    expect(countEnding(cluster.load(0.2, 60_000), 'success')).toBe(11);
    expect(cluster.named('node')).toEqual([]);
    cluster.clock.advance(15_000);
    expect(cluster.named('unavailable')).toHaveLength(1);
  });

  it('are sent at once for a call that finds no node, which then waits for the answer', () => {
    const cluster = new FakeCluster();
    cluster.backend = () => ['success', 1];
    cluster.pulses.fill('unreachable');
    cluster.clock.advance(100);
    const tooEarly = cluster.call();
    cluster.clock.advance(100);
    cluster.pulses[1] = 'ready';
    const inTime = cluster.call();
    cluster.clock.advance(5);
    expect(tooEarly).toMatchObject({ ending: 'refused:unavailable', endedAt: 101 });
    expect(inTime.ending).toBe('success');
  });

  it('are given up when they hang, however long the timeout is', () => {
    const cluster = new FakeCluster({ timeoutMs: 300_000 });
    cluster.pulses[0] = undefined;
    cluster.clock.advance(5000);
    expect(cluster.states[0]).toBe('out');
    cluster.pulses[0] = 'ready';
    cluster.clock.advance(10_000);
    expect(cluster.states[0]).toBe('trial');
  });

  it('earn a trial and no more', () => {
    const cluster = new FakeCluster();
    cluster.pulses[0] = 'unreachable';
    cluster.clock.advance(100);
    cluster.pulses[0] = 'ready';
    cluster.clock.advance(600_000);
    expect(cluster.states).toEqual(['trial', 'in-service']);
  });
});

describe('coming back', () => {
  it('is selectable after its time but not yet revived, and one failure removes it again', () => {
    const breaker = { consecutiveFailures: 3, openMs: 5000 };
    const cluster = new FakeCluster({ nodes: 1, heartbeats: false, breaker });
    cluster.backend = () => ['failure', 1];
    cluster.load(100, 30);
    expect(cluster.snapshot.nodes[0]).toMatchObject({ state: 'out', removals: 1, trials: 0 });
    cluster.clock.advance(5000);
    expect(cluster.states).toEqual(['trial']);
    expect(cluster.named('available')).toEqual([]);
    expect(attemptsOn(cluster.load(100, 10))).toBe(1);
    expect(cluster.snapshot.nodes[0]).toMatchObject({ state: 'out', removals: 1, trials: 1 });
  });

  it('stays out longer after each relapse, with jitter and up to a cap, and is forgiven with good service', () => {
    const cluster = new FakeCluster();
    const timesOut = () => changesOf(cluster, 0).flatMap(({ openMs }) => openMs ?? []);
    cluster.backend = firstNodeGives('failure');
    cluster.load(200, 20_000);
    for (const [relapses, openMs] of timesOut().slice(0, 5).entries()) {
      expect(openMs).toBeGreaterThan(250 * 2 ** relapses);
      expect(openMs).toBeLessThanOrEqual(1.25 * 250 * 2 ** relapses);
    }
    expect(timesOut().slice(5, 7)).toEqual([5000, 5000]);

    cluster.backend = firstNodeGives('success');
    cluster.load(200, 12_000);
    const before = timesOut().length;
    cluster.backend = firstNodeGives('failure');
    cluster.load(200, 1000);
    expect(timesOut()[before]).toBeLessThan(320);
  });

  it('costs light traffic about one call in a hundred while it stays broken', () => {
    const cluster = new FakeCluster();
    cluster.backend = firstNodeGives('failure');
    cluster.load(0.2, 1_000_000);
    expect(countEnding(cluster.load(0.2, 5_000_000), 'failure')).toBeLessThanOrEqual(10);
  });

  function ramping() {
    const steps = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
    const cluster = new FakeCluster({ ramp: { steps, stepMs: 5000 } });
    cluster.backend = firstNodeGives('tripped');
    while (cluster.states[0] !== 'out') cluster.load(1000, 1);
    cluster.backend = () => ['success', 0];
    while (cluster.states[0] !== 'ramping') cluster.load(1000, 1);
    return { cluster, steps };
  }

  it('gets the share of each step in turn', () => {
    const { cluster, steps } = ramping();
    for (const step of steps) {
      expect(cluster.snapshot.nodes[0].share).toBe(step);
      const calls = cluster.load(1000, 4900);
      while (cluster.snapshot.nodes[0].share === step) cluster.load(1000, 1);
      expect(attemptsOn(calls, 0) / (calls.length / 2)).toBeCloseTo(step, 1);
    }
    expect(cluster.states[0]).toBe('in-service');
  });

  it('does not advance by time alone', () => {
    const { cluster } = ramping();
    cluster.clock.advance(600_000);
    expect(cluster.snapshot.nodes[0]).toMatchObject({ state: 'ramping', share: 0.1 });
  });

  it.each(['tripped', 'failure'])('goes out again on %s, and starts from the first step', (outcome) => {
    const { cluster } = ramping();
    cluster.load(1000, 11_000);
    const before = changesOf(cluster, 0).length;
    cluster.backend = firstNodeGives(outcome);
    while (cluster.states[0] !== 'out') cluster.load(1000, 1);
    cluster.backend = () => ['success', 0];
    cluster.load(1000, 2000);
    expect(changesOf(cluster, 0).slice(before)).toMatchObject([
      { from: 'ramping', to: 'out' },
      { to: 'trial' },
      { to: 'ramping', share: 0.1 },
    ]);
  });

  it('takes all the calls, whatever its step, when no other node has room', () => {
    const { cluster } = ramping();
    cluster.pulses[1] = 'unreachable';
    cluster.clock.advance(2000);
    expect(countEnding(cluster.load(100, 1000), 'success')).toBe(100);
  });
});

describe('after a spell of very late answers', () => {
  /** The share of light traffic that the first of four nodes gets from 20 s after the spell, as a mean of 20 seeds. */
  function shareAfter(spell) {
    const calls = Array.from({ length: 20 }, (_, seed) => {
      const cluster = new FakeCluster({ nodes: 4, seed, timeoutMs: 1000 });
      const healthy = () => ['success', 2];
      cluster.backend = healthy;
      cluster.load(25, 10_000);
      spell(cluster);
      cluster.backend = healthy;
      cluster.load(25, 20_000);
      return cluster.load(25, 4000);
    }).flat();
    return attemptsOn(calls, 0) / calls.length;
  }

  it('gives a node that went out for timeouts its share again', () => {
    const share = shareAfter((cluster) => {
      cluster.backend = (node) => (node === 0 ? undefined : ['success', 2]);
      while (cluster.states[0] !== 'out') cluster.load(25, 40);
    });
    expect(share).toBeGreaterThan(0.2);
  });

  it('gives a node that paused during a burst its share again', () => {
    const share = shareAfter((cluster) => {
      cluster.backend = (node) => ['success', node === 0 ? 900 : 2];
      for (let call = 0; call < 40; call++) cluster.call();
      cluster.clock.advance(1000);
    });
    expect(share).toBeGreaterThan(0.2);
  });
});
