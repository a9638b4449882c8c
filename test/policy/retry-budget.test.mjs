// The numbers are those of Finagle's own test.
import { expect, it } from 'vitest';
import { RetryBudget } from '../../src/policy/retry-budget.js';
import { createCluster } from '../../src/index.js';

function granted(budget, calls) {
  let retries = 0;
  for (let i = 0; i < calls; i++) {
    budget.noteCall(0);
    if (budget.trySpend(0)) retries++;
  }
  return retries;
}

it.each([
  [0.1, 1000],
  [0.25, 2500],
  [0.5, 5000],
])('with a ratio of %d grants %d retries for 10,000 calls', (ratio, expected) => {
  expect(Math.abs(granted(new RetryBudget({ ratio, minPerSecond: 0 }), 10_000) - expected)).toBeLessThanOrEqual(1);
});

it('starts with its floor, and has it again once the window has passed', () => {
  const budget = new RetryBudget({ ratio: 0.1, minPerSecond: 10, windowMs: 1000 });
  expect(budget.balance(0)).toBe(10);
  expect(Math.abs(granted(budget, 10_000) - 1010)).toBeLessThanOrEqual(1);
  expect(budget.balance(1000)).toBe(10);
});

it.each([0, 61_000])('rejects a window of %d ms', (windowMs) => {
  expect(() => createCluster({ nodes: ['node:1'], retry: { windowMs } })).toThrow(/retry.windowMs.*1000 to 60000/);
});
