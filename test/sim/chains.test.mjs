// A page is of use only if every call behind it is served, so tiers that each refuse at random would finish hardly any.
import { expect, it } from 'vitest';
import { steppedPipeline } from '../guard/support/pipeline.mjs';
import { wholePages } from '../support/chain.mjs';
import { FakeCluster } from '../support/fake-cluster.mjs';
import { SEEDS } from '../support/simulate.mjs';

it.each([
  ['four calls in turn', [{ count: 1, calls: 4 }]],
  ['four calls at once', [{ count: 1, calls: 4, atOnce: true }]],
  [
    'two calls that each make two more',
    [
      { count: 2, calls: 2 },
      { count: 2, calls: 2, atOnce: true },
    ],
  ],
])('an overloaded chain spends its capacity on whole pages of %s', (_, tiers) => {
  for (const seed of SEEDS)
    expect(wholePages({ tiers, seed, overload: 2.5, timeoutMs: 1500, workers: 8, serviceMs: 40 })).toBeGreaterThan(
      0.95,
    );
});

it.each([
  ['is refused for overload, and fails its handler', 'overloaded', true, true],
  ['is refused for overload, and its handler copes', 'overloaded', false, false],
  ['only fails, and fails its handler', 'failure', true, false],
])('a guard judges its route by a call that %s', (_, outcome, fails, isLimited) => {
  const { pipeline, start, answer } = steppedPipeline();
  const cluster = new FakeCluster({ nodes: 1 });
  cluster.backend = () => [outcome, 1];
  const permit = start();
  const call = cluster.call({ serves: permit.context });
  cluster.clock.advance(20_000);
  expect(call.ending).toContain(outcome);
  answer(permit, fails);
  expect(pipeline.snapshot().limits.length > 0).toBe(isLimited);
});
