import { expect, it, onTestFinished, vi } from 'vitest';
import { createCluster } from '../../src/index.js';

it('starts no waiting work when a signal that the whole batch shares is aborted', async () => {
  const cluster = createCluster({ nodes: ['replica:1'], outcomeOf: ({ value }) => value });
  onTestFinished(() => cluster.close());
  // An overload refusal brings the window down to one.
  await cluster.run(() => 'overloaded');

  const batch = new AbortController();
  const work = vi.fn(() => new Promise(() => {}));
  const calls = Array.from({ length: 5 }, () => cluster.run(work, { signal: batch.signal, idempotent: false }));
  expect(cluster.snapshot().waiting).toBe(4);
  batch.abort(new Error('enough'));
  const results = await Promise.allSettled(calls);
  expect(results.map(({ reason }) => reason.message)).toEqual(Array(5).fill('enough'));
  expect(work).toHaveBeenCalledTimes(1);
  expect(cluster.snapshot()).toMatchObject({ pending: 0, nodes: [{ running: 0 }] });
});

it("work that fails for the process's own lack of descriptors counts against no node", async () => {
  const cluster = createCluster({ nodes: ['db://one'] });
  const error = Object.assign(new Error('connect EMFILE'), { code: 'EMFILE' });
  await expect(cluster.run(() => Promise.reject(error))).rejects.toBe(error);
  expect(cluster.snapshot().nodes[0].outcomes).toMatchObject({ failure: 0, cancelled: 1 });
  await cluster.close();
});
