// Callers that the simulator's open-loop load does not model.
import { describe, expect, it } from 'vitest';
import { countEnding, FakeCluster } from '../support/fake-cluster.mjs';

/** One node that works on one call at a time, in order. */
function serialNode(serviceMs, options) {
  const cluster = new FakeCluster({ nodes: 1, ...options });
  let freeAt = 0;
  cluster.backend = () => {
    freeAt = Math.max(freeAt, cluster.clock.now()) + serviceMs;
    return ['success', freeAt - cluster.clock.now()];
  };
  return cluster;
}

describe('a healthy node', () => {
  it('is never limited, however much is sent at once, while it shows no queue', () => {
    const cluster = new FakeCluster({ nodes: 1 });
    cluster.backend = () => ['success', 20];
    cluster.load(10, 5000);
    cluster.load(20_000, 500);
    expect(cluster.named('window')).toEqual([]);
  });

  it('serves every call of a large pool of workers, none of which starves', () => {
    const cluster = serialNode(1);
    const calls = [];
    const workers = Array.from({ length: 1000 });
    for (let ms = 0; ms < 30_000; ms += 2) {
      for (const [i, call] of workers.entries()) {
        if (call === undefined || call.ending !== undefined) calls.push((workers[i] = cluster.call()));
      }
      cluster.clock.advance(2);
    }
    expect(cluster.named('window')).not.toEqual([]);
    expect(cluster.snapshot.refused).toEqual({});
    expect(countEnding(calls, 'success')).toBeGreaterThan(29_000);
  });

  it('serves a busy spell on a slow route after a quiet one on a quick route', () => {
    const cluster = new FakeCluster({ nodes: 1 });
    cluster.backend = () => ['success', 5];
    cluster.load(1, 60_000);
    cluster.backend = () => ['success', 300];
    const calls = cluster.load(100, 20_000);
    cluster.clock.advance(10_000);
    expect(countEnding(calls, 'success')).toBe(calls.length);
    expect(Math.max(...calls.slice(-500).map((call) => call.endedAt - call.startedAt))).toBe(300);
  });
});

describe('a window', () => {
  it('never pauses for long, however many calls were lost', () => {
    const cluster = serialNode(40);
    cluster.load(10, 5000);
    cluster.backend = () => ['success', 9000];
    cluster.load(10, 5000);
    cluster.backend = () => ['success', 1e9];
    const sentAt = cluster.load(10, 120_000).flatMap(({ attempts }) => attempts.map(({ at }) => at));
    const gaps = sentAt.sort((a, b) => a - b).map((at, i) => at - (sentAt[i - 1] ?? at));
    expect(sentAt.at(-1)).toBeGreaterThan(cluster.clock.now() - 21_000);
    // One timeout, and one pause.
    expect(Math.max(...gaps)).toBeLessThan(21_000);
  });

  it('is lifted once the overload is over', () => {
    const cluster = serialNode(10, { timeoutMs: 500 });
    cluster.load(50, 5000);
    cluster.load(300, 5000);
    expect(cluster.snapshot.nodes[0].window).toBeLessThan(30);
    cluster.load(50, 8000);
    expect(cluster.named('window').map(({ window }) => window === null)).toEqual([false, true]);
  });
});
