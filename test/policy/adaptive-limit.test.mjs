// What a limit must not take for overload. The simulated fleets show what it does with the real thing.
import { describe, expect, it } from 'vitest';
import { AdaptiveLimit } from '../../src/policy/limit/adaptive-limit.js';

const TIMEOUT_MS = 10_000;

/** A route that has been answering one call at a time, in 10 ms. */
function calmRoute() {
  const limit = new AdaptiveLimit({ seesAllLoad: true, isLosing: () => false });
  let now = 0;
  const send = (count) =>
    Array.from({ length: count }, () => {
      const sample = limit.noteSent(TIMEOUT_MS, false, now);
      limit.running++;
      return sample;
    });
  /** Answers from a steady `load` in flight. */
  function answer(count, load, latencyOf) {
    for (let i = 0; i < count; i++) {
      limit.running = load - 1;
      const [sample] = send(1);
      const latencyMs = latencyOf(i);
      now += latencyMs / load;
      sample.sentAt = now - latencyMs;
      limit.noteAnswer(sample, true, now);
    }
    limit.running = 0;
  }
  answer(100, 1, () => 10);
  return { limit, send, answer, after: (ms) => (now += ms), now: () => now };
}

describe('calls that time out in a row', () => {
  it.each([
    [TIMEOUT_MS, true],
    [15, false],
  ])('after %i ms on the node begin a limit: %s', (afterMs, isLimiting) => {
    const { limit, send, after } = calmRoute();
    const samples = send(5);
    const now = after(afterMs);
    for (const sample of samples) limit.noteTimeout(sample, false, now);
    expect(limit.isLimiting).toBe(isLimiting);
  });
});

describe('callers that all leave after a second', () => {
  it.each([
    [300, true],
    [20, false],
  ])('begin a limit only if they come faster than the route was serving, as %i do: %s', (count, isLimiting) => {
    const { limit, send, after } = calmRoute();
    const samples = send(count);
    const now = after(1000);
    for (const sample of samples.slice(0, 5)) limit.noteGivenUp(sample, now);
    expect(limit.isLimiting).toBe(isLimiting);
  });
});

it('grows again with the first answers that come in time, however late the last were', () => {
  const { limit, send, answer, after } = calmRoute();
  const samples = send(5);
  const now = after(TIMEOUT_MS);
  for (const sample of samples) limit.noteTimeout(sample, false, now);
  answer(5, 1, () => 10 * TIMEOUT_MS);
  expect(limit.size).toBe(1);
  for (let i = 0; i < 3; i++) {
    after(TIMEOUT_MS);
    answer(1, 1, () => 10);
  }
  expect(limit.size).toBeGreaterThan(1.5);
});

describe('latency that follows load', () => {
  /** The load doubles until a limit begins. Every `quickEvery`th call is as quick as ever. */
  function risingRoute(quickEvery) {
    const route = calmRoute();
    for (let load = 2; !route.limit.isLimiting && load < 1000; load *= 2)
      route.answer(64, load, (i) => (i % quickEvery === 1 ? 10 : 5 * load));
    expect(route.limit.isLimiting).toBe(true);
    return route;
  }

  it('is held far under the timeout if it delays every call', () => {
    expect(risingRoute(1).limit.targetMs).toBeLessThan(500);
  });

  it('may use most of the timeout if some calls stay quick, since a change of mix looks the same', () => {
    expect(risingRoute(4).limit.targetMs).toBeGreaterThan(TIMEOUT_MS / 2);
  });

  it('was a change of mix after all, if some calls turn out to be as quick as ever', () => {
    const { limit, answer } = risingRoute(1);
    answer(200, 150, (i) => (i % 4 === 1 ? 10 : 500));
    expect(limit.targetMs).toBeGreaterThan(TIMEOUT_MS / 2);
  });

  it('has to prove its queue again after a while', () => {
    const { limit, answer, now } = risingRoute(1);
    const provenAt = now();
    while (limit.targetMs < 500 && now() - provenAt < 60_000)
      answer(1, Math.ceil(limit.size), () => 5 * Math.ceil(limit.size));
    expect(now() - provenAt).toBeGreaterThan(10_000);
    expect(now() - provenAt).toBeLessThan(60_000);
  });
});
