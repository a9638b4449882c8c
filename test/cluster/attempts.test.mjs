import { describe, expect, it } from 'vitest';
import { Call } from '../../src/cluster/call.js';
import { FakeCluster } from '../support/fake-cluster.mjs';

const running = (cluster) => cluster.snapshot.nodes.map((node) => node.running);

it('counts only the first settling of an attempt', () => {
  const cluster = new FakeCluster({ nodes: 1 });
  const { attempts, endings } = cluster.call();
  attempts[0].sent.settle({ outcome: 'success', mayHaveRun: true }, 'success');
  attempts[0].sent.settle({ outcome: 'failure', mayHaveRun: true }, 'failure');
  attempts[0].sent.resume();
  expect([endings, running(cluster)]).toEqual([['success'], [0]]);
  expect(cluster.snapshot.nodes[0].outcomes).toMatchObject({ success: 1, failure: 0 });
});

it('does not queue a call that is cancelled by the caller whose place it takes', () => {
  const cluster = new FakeCluster({ nodes: 1, maxWaiting: 1, retry: false });
  cluster.call().attempts[0].answer('overloaded');
  const first = cluster.call();
  const sent = [];
  const newcomer = new Call(cluster.control, { send: (attempt) => sent.push(attempt) }, {});
  cluster.call({ criticality: 'sheddable' }).onEnd = () => newcomer.cancel();
  newcomer.start();
  first.attempts[0].answer('success');
  cluster.clock.advance(20_000);
  expect(sent).toEqual([]);
  expect(cluster.snapshot).toMatchObject({ pending: 0, waiting: 0, refused: { 'queue-full': 1 } });
});

describe('a call with two attempts under way', () => {
  function hedged(options) {
    const cluster = new FakeCluster({ nodes: 3, timeoutMs: 1000, ...options });
    const call = cluster.call({ idempotent: true });
    expect(call.hedge()).toBe(true);
    return { cluster, call, attempts: call.attempts };
  }

  it.each([0, 1])('ends when attempt %i succeeds, and stops the other with no blame', (winner) => {
    const { cluster, call, attempts } = hedged();
    const loser = attempts[1 - winner];
    expect(loser.node).not.toBe(attempts[winner].node);
    attempts[winner].answer('success');
    loser.sent.settle({ outcome: 'failure', mayHaveRun: true }, 'failure');
    expect([call.endings, loser.wasStopped, running(cluster)]).toEqual([['success'], true, [0, 0, 0]]);
    expect(cluster.snapshot.nodes[loser.node].outcomes).toMatchObject({ cancelled: 1, failure: 0 });
    expect(cluster.snapshot).toMatchObject({ pending: 0, outcomes: { success: 1, cancelled: 0 } });
  });

  it.each([0, 1])('waits for the other when attempt %i fails', (first) => {
    const { call, attempts } = hedged();
    attempts[first].answer('failure');
    expect([call.endings, attempts.length]).toEqual([[], 2]);
    attempts[1 - first].answer('success');
    expect(call.endings).toEqual(['success']);
  });

  it('goes to a third node when both fail', () => {
    const { attempts } = hedged();
    attempts[1].answer('failure');
    attempts[0].answer('failure');
    expect(new Set(attempts.map(({ node }) => node)).size).toBe(3);
  });

  it('is not refused if one ran and the other was refused', () => {
    const { call, attempts } = hedged({ retry: { attempts: 2 } });
    attempts[0].answer('failure');
    attempts[1].answer('overloaded');
    expect(call.endings).toEqual(['failure']);
  });

  it.each([
    ['timeout', ({ cluster }) => cluster.clock.advance(1000)],
    ['gave-up', ({ call }) => call.cancel()],
  ])('stops both when it ends as %s', (ending, end) => {
    const { cluster, call, attempts } = hedged();
    end({ cluster, call });
    expect([call.endings, attempts.map((each) => each.wasStopped)]).toEqual([[ending], [true, true]]);
    expect([running(cluster), cluster.snapshot.pending]).toEqual([[0, 0, 0], 0]);
  });

  it('keeps what the first to end has said about sending again', () => {
    const quota = hedged();
    quota.attempts[0].answer('over-quota');
    quota.attempts[1].answer('failure');
    const busy = hedged({ nodes: 2 });
    for (const attempt of busy.attempts.slice()) attempt.answer('overloaded', { retryAfterMs: 5000 });
    busy.cluster.clock.advance(1000);
    expect([quota.attempts.length, busy.attempts.length]).toEqual([2, 2]);
  });

  it('holds a timeout only against the node that had all of the time', () => {
    const { cluster, attempts } = hedged();
    cluster.clock.advance(1000);
    expect(attempts.map(({ node }) => cluster.snapshot.nodes[node].outcomes.timeout)).toEqual([1, 0]);
  });

  it('is never made of an unsafe call, on the same node, with retries off, or into three', () => {
    expect(new FakeCluster().call({ idempotent: false }).hedge()).toBe(false);
    expect(new FakeCluster({ nodes: 1 }).call({ idempotent: true }).hedge()).toBe(false);
    expect(new FakeCluster({ retry: false }).call({ idempotent: true }).hedge()).toBe(false);
    expect(hedged().call.hedge()).toBe(false);
  });
});
