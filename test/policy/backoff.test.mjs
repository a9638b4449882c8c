// The numbers are those of brpc's own test.
import { expect, it } from 'vitest';
import { Backoff } from '../../src/policy/breaker/backoff.js';

it('doubles on each relapse, and is forgiven after serving for longer than its cap', () => {
  const backoff = new Backoff({ openMs: 10, maxOpenMs: 200, growth: 2 });
  const relapseAt = (now) => {
    backoff.noteServing(now);
    return backoff.goOut(now);
  };
  expect([backoff.goOut(0), relapseAt(10), relapseAt(30)]).toEqual([10, 20, 40]);
  backoff.noteServing(70);
  expect(backoff.goOut(70 + 210)).toBe(10);
});

it('stops at its cap, with jitter too, however many relapses there are', () => {
  const backoff = new Backoff({ openMs: 10, maxOpenMs: 11, growth: 2 });
  expect([backoff.goOut(0), backoff.goOut(10)]).toEqual([10, 11]);
  for (let i = 0; i < 2000; i++) expect(backoff.goOut(20, 1)).toBe(11);
});

it('is not forgiven by time in which nothing was served', () => {
  const backoff = new Backoff({ openMs: 10, maxOpenMs: 200, growth: 2 });
  expect([backoff.goOut(0), backoff.goOut(60_000)]).toEqual([10, 20]);
});
