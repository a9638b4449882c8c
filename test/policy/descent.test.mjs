// When a falling limit has shown that a route's latency is its own.
import { expect, it } from 'vitest';
import { Descent } from '../../src/policy/limit/descent.js';

const TIMEOUT_MS = 1000;

/** The load of the first held round that shows the descent to be in vain. Each is `[load, latencyMs]`. */
function futileAt(rounds, { seesAllLoad = false, shortfall = 1 } = {}) {
  const descent = new Descent(seesAllLoad);
  return rounds.find(([load, latencyMs]) => descent.isFutileBy({ load, latencyMs }, true, shortfall, TIMEOUT_MS))?.[0];
}

const LOADS = [100, 70, 50, 35, 25, 18, 12];
const at = (latencyOf) => LOADS.map((load) => [load, latencyOf(load)]);

it('goes on while latency falls with the load', () => {
  const queue = at((load) => 8 * load);
  expect(futileAt(queue, { seesAllLoad: true })).toBeUndefined();
});

it('ends sooner for a server than for a caller, which may be giving way to others', () => {
  const flat = at(() => 600);
  expect([futileAt(flat, { seesAllLoad: true }), futileAt(flat), futileAt(flat, { shortfall: 2 })]).toEqual([
    50, 18, 70,
  ]);
});

it('ends at rest under the usual rate, if calls have time to spare', () => {
  const resting = (latencyMs) => LOADS.map(() => [5, latencyMs]);
  expect(futileAt(resting(300), { shortfall: 2 })).toBe(5);
  expect(futileAt(resting(700), { shortfall: 2 })).toBeUndefined();
});

it('lets the load fall far enough for a verdict, and not much further before it', () => {
  const descent = new Descent(true);
  descent.isFutileBy({ load: 100, latencyMs: 600 }, true, 1, TIMEOUT_MS);
  const { minLoad } = descent;
  expect(minLoad).toBeGreaterThan(40);
  expect(descent.isFutileBy({ load: minLoad, latencyMs: 600 }, true, 1, TIMEOUT_MS)).toBe(true);
});
