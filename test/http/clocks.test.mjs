import { afterEach, expect, vi } from 'vitest';
import { createThrottle } from '../../src/index.js';
import { seededRandom } from '../../src/sim/random.js';
import { resultOf } from '../support/clients.mjs';
import { answer, ok, sequence } from '../support/nodes.mjs';
import { it, removals, states } from '../support/rig.mjs';
import { inTurn, until } from '../support/wait.mjs';

// These tests move the process's clocks, so they run one at a time.
const HOUR_MS = 3_600_000;
const realNow = performance.now.bind(performance);

/** Returns a function that makes the monotonic clock skip ahead. */
function skippingClock(base = realNow) {
  let skippedMs = 0;
  performance.now = () => base() + skippedMs;
  return (byMs) => (skippedMs += byMs);
}

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  delete performance.now;
});

it('takes no notice when the wall clock jumps', async ({ rig }) => {
  const [good, broken] = [await rig.node(), await rig.node(answer(500))];
  const cluster = rig.cluster([good, broken], { ramp: { stepMs: 50 }, retry: { minPerSecond: 100 } });
  const callUntil = (state) =>
    until(async () => {
      expect(await resultOf(cluster)).toBe(200);
      return states(cluster)[1] === state;
    });
  await callUntil('out');
  vi.setSystemTime(Date.now() - HOUR_MS);
  await until(() => states(cluster)[1] === 'trial');
  await callUntil('out');
  const pending = resultOf(cluster);
  vi.setSystemTime(Date.now() + 2 * HOUR_MS);
  expect(await pending).toBe(200);
  broken.handler = ok;
  await callUntil('in-service');

  const numbers = [];
  JSON.stringify(cluster.snapshot(), (_, value) => (typeof value === 'number' && numbers.push(value), value));
  expect(numbers.filter((number) => !(number >= 0))).toEqual([]);
  expect(cluster.snapshot().nodes[0].removals).toBe(0);
});

it('holds nothing back after one error at low traffic', async ({ rig }) => {
  const skip = skippingClock();
  const cluster = rig.cluster(await rig.node(sequence(answer(500), ok)));
  skip(60_000);
  const results = await inTurn(30, () => resultOf(cluster, { method: 'POST' }).finally(() => skip(2000)));
  expect(results).toEqual([500, ...Array(29).fill(200)]);
  expect([removals(cluster), cluster.snapshot().refused]).toEqual([0, {}]);
});

it.for([200, 1])("ends throttling within the documented 6 s of an outage's end, at %i calls a second", async (rate) => {
  const skip = skippingClock(() => 0);
  vi.spyOn(Math, 'random').mockImplementation(seededRandom(1));
  const throttle = createThrottle();
  const passedInASecond = async (calls, work) => {
    const results = await inTurn(calls, () => {
      skip(1000 / calls);
      return throttle.run(work, { fallback: (error) => error.reason });
    });
    return results.filter((reason) => reason !== 'throttled').length;
  };
  const outage = await inTurn(30, () => passedInASecond(200, () => Promise.reject(new Error('down'))));
  expect(Math.min(...outage)).toBeGreaterThan(0);
  expect(Math.max(...outage.slice(1))).toBeLessThan(60);
  const healed = await inTurn(20, () => passedInASecond(rate, () => 'ok'));
  expect(healed.slice(6)).toEqual(Array(14).fill(rate));
});
