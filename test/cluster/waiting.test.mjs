import { describe, expect, it } from 'vitest';
import { attemptsOn, FakeCluster } from '../support/fake-cluster.mjs';

/** One node on trial, with both of its places taken. */
function full(options) {
  const cluster = new FakeCluster({ nodes: 1, timeoutMs: 1000, ...options });
  cluster.pulses[0] = 'unreachable';
  cluster.clock.advance(500);
  cluster.pulses[0] = 'ready';
  cluster.clock.advance(1000);
  return { cluster, running: [cluster.call(), cluster.call()] };
}

describe('waiting calls', () => {
  it('leave by criticality, and the oldest first', () => {
    const { cluster, running } = full();
    const levels = ['sheddable', 'critical', 'critical-plus', 'critical', 'sheddable-plus'];
    const waiting = levels.map((criticality) => cluster.call({ criticality }));
    const order = [];
    for (let call = running[0]; order.length < levels.length;) {
      call.cancel();
      call = waiting.find((each) => each.attempts.length > 0 && each.ending === undefined);
      order.push(waiting.indexOf(call));
    }
    expect(order).toEqual([2, 1, 3, 4, 0]);
  });

  it('are refused while there is still time to tell the caller', () => {
    const { cluster } = full();
    const call = cluster.call();
    cluster.clock.advance(999);
    expect(call).toMatchObject({ ending: 'refused:busy', attempts: [] });
  });

  it('are bounded: the oldest of the least critical makes way', () => {
    const { cluster } = full({ maxWaiting: 2 });
    const levels = ['sheddable', 'critical', 'critical', 'sheddable', 'critical'];
    const endings = levels.map((criticality) => cluster.call({ criticality })).map(({ ending }) => ending);
    expect(endings).toEqual(['refused:queue-full', 'refused:queue-full', undefined, 'refused:queue-full', undefined]);
    expect(cluster.snapshot.waiting).toBe(2);
  });

  it('are refused at once when the last node goes out', () => {
    const { cluster, running } = full();
    const call = cluster.call();
    running[0].attempts[0].answer('failure');
    expect(call.ending).toBe('refused:unavailable');
  });

  it('are sent with the time that they have left', () => {
    const { cluster, running } = full();
    const call = cluster.call();
    cluster.clock.advance(100);
    running[0].attempts[0].answer('success');
    expect(call.attempts[0].timeLeftMs).toBe(900);
  });

  it("get the place of an attempt that waits for its caller's upload, whose clock stands still", () => {
    const { cluster, running } = full();
    const call = cluster.call();
    running[0].pause();
    expect(call.attempts).toHaveLength(1);
    call.attempts[0].answer('success');
    running[1].attempts[0].answer('success');
    cluster.clock.advance(60_000);
    running[0].resume();
    cluster.clock.advance(999);
    expect(running[0].ending).toBeUndefined();
    cluster.clock.advance(1);
    expect(running[0].ending).toBe('timeout');
  });
});

it('ends a call once when its own result makes another caller cancel it', () => {
  const { cluster, running } = full();
  const waiting = cluster.call();
  waiting.onEnd = () => running[0].cancel();
  running[0].attempts[0].answer('failure');
  expect(running[0].endings).toEqual(['gave-up']);
  expect(cluster.snapshot.pending).toBe(1);
});

describe('observe-only mode', () => {
  it('counts the calls that would wait, and sends them', () => {
    const { cluster } = full({ observeOnly: true });
    expect(attemptsOn([cluster.call(), cluster.call(), cluster.call()])).toBe(3);
    expect(cluster.snapshot).toMatchObject({ waiting: 0, refused: {}, observed: { waiting: 3 } });
  });

  it.each([
    ['over-quota', 'throttled'],
    ['failure', 'unavailable'],
  ])('sends every call to nodes that answer %s, and counts them as %s', (outcome, reason) => {
    const cluster = new FakeCluster({ observeOnly: true });
    cluster.backend = () => [outcome, 1];
    expect(attemptsOn(cluster.load(100, 10_000, { tenant: 'a' }))).toBe(1000);
    expect(cluster.snapshot.refused).toEqual({});
    expect(cluster.snapshot.observed[reason]).toBeGreaterThan(500);
  });
});

describe('giving up', () => {
  it.each([
    ['a caller that gives up early', {}, 799, 'cancelled'],
    ['a caller that gives up after 0.8 of the timeout', {}, 800, 'timeout'],
    ["a deadline shorter than the cluster's", { timeoutMs: 100 }, 500, 'cancelled'],
  ])('takes %s as %s for the node', (_, terms, afterMs, outcome) => {
    const cluster = new FakeCluster({ nodes: 1, timeoutMs: 1000 });
    const call = cluster.call(terms);
    cluster.clock.advance(afterMs);
    call.cancel();
    expect(cluster.snapshot.nodes[0]).toMatchObject({ running: 0, outcomes: { [outcome]: 1 } });
  });
});
