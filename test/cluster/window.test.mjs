// Callers that the simulator's open-loop load does not model.
import { describe, expect, it } from 'vitest';
import { AdaptiveLimit } from '../../src/policy/limit/adaptive-limit.js';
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
  it('pauses for no more than 400 times the base, however slow the last answer was', () => {
    const window = new AdaptiveLimit(10_000, () => {});
    let now = 0;
    const send = () => window.noteSent(1, now);
    for (let i = 0; i < 20; i++) window.noteAnswer(send(), 1, 0, (now += 40));
    for (let i = 0; i < 6; i++) window.noteTimeout(send(), 1, (now += 10_000));
    for (let i = 0; i < 2; i++) window.noteAnswer(send(), 1, 0, (now += 9000));
    expect(window.pauseMs(9000)).toBeCloseTo(16_000);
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
