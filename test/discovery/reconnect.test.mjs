import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { stayConnected } from '../../src/discovery/reconnect.js';
import { StatusError } from '../../src/discovery/registry-client.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { seededRandom } from '../../src/sim/random.js';

const down = () => Promise.reject(new Error('down'));
const holds = ({ onContact }) => new Promise(() => onContact());

/** `behave` is each spell, and may be replaced. */
function keptUp(behave, seed = 1) {
  const clock = new SimulatedClock();
  const wait = (ms) => new Promise((done) => clock.setTimer(ms, done));
  const run = { clock, behave, starts: [], signals: [], events: [] };
  const spell = (signal, onContact) => {
    run.starts.push(clock.now());
    run.signals.push(signal);
    return run.behave({ onContact, wait });
  };
  return Object.assign(run, {
    stop: stayConnected('registry', spell, { clock, random: seededRandom(seed) }, (event) => run.events.push(event)),
    gaps: () => run.starts.slice(1).map((at, i) => at - run.starts[i]),
    told: () => run.events.map(({ reachable }) => reachable),
    async pass(ms) {
      const end = clock.now() + ms;
      for (await nextTurn(); clock.nextAt <= end; await nextTurn()) clock.advanceTo(clock.nextAt);
      clock.advanceTo(end);
    },
  });
}

describe('keeping up with a registry', () => {
  test('backs off from 0.2 s to 4 s, with one event each way', async () => {
    const run = keptUp(down);
    await run.pass(60_000);
    for (const [i, gap] of run.gaps().entries()) {
      const most = Math.min(4000, 200 * 2 ** i);
      expect(gap).toBeGreaterThanOrEqual(most / 2);
      expect(gap).toBeLessThanOrEqual(most);
    }
    run.behave = holds;
    await run.pass(4000);
    expect(run.events).toEqual([
      { registry: 'registry', reachable: false, error: new Error('down') },
      { registry: 'registry', reachable: true },
    ]);
  });

  test('spreads the callers that lost it together', async () => {
    const runs = Array.from({ length: 40 }, (_, seed) => keptUp(down, seed + 1));
    await Promise.all(runs.map((run) => run.pass(30_000)));
    const tenths = new Set(runs.map(({ starts }) => Math.floor(starts[8] / 100)));
    expect(tenths.size).toBeGreaterThan(20);
  });

  test('begins at 0.2 s again after a spell that held', async () => {
    const run = keptUp(down);
    await run.pass(30_000);
    run.behave = ({ onContact, wait }) => (onContact(), (run.behave = down), wait(10_000).then(down));
    const before = run.starts.length;
    await run.pass(30_000);
    expect(run.gaps()[before + 1]).toBeLessThanOrEqual(200);
    expect(run.told()).toEqual([false, true, false]);
  });

  test('says nothing of long watches that break', async () => {
    const run = keptUp(({ onContact, wait }) => (onContact(), wait(5000).then(down)));
    await run.pass(60_000);
    expect(run.events).toEqual([]);
    expect(Math.max(...run.gaps())).toBeLessThanOrEqual(5250);
  });

  test.for([
    [8000, 8000],
    [86_400_000, 60_000],
  ])('that asks for a pause of %i ms waits %i ms, and says so even after a long watch', async ([asked, waited]) => {
    const busy = () => Promise.reject(new StatusError(429, 'busy', asked));
    const run = keptUp(({ onContact, wait }) => (onContact(), (run.behave = holds), wait(5000).then(busy)));
    await run.pass(70_000);
    expect(run.gaps()[0]).toBeGreaterThan(5000 + waited);
    expect(run.gaps()[0]).toBeLessThanOrEqual(5200 + waited);
    expect(run.told()).toEqual([false, true]);
  });

  test('polls about once a second', async () => {
    const run = keptUp(({ onContact }) => onContact());
    await run.pass(20_000);
    expect(Math.min(...run.gaps())).toBeGreaterThanOrEqual(1000);
    expect(Math.max(...run.gaps())).toBeLessThanOrEqual(1250);
  });

  test.for([0, 3000])('takes a list after %i ms and a failing watch for one outage', async (listMs) => {
    const run = keptUp(({ onContact, wait }) => wait(listMs).then(onContact).then(down));
    await run.pass(60_000);
    expect(run.told()).toEqual([false]);
    expect(run.gaps().at(-1)).toBeGreaterThanOrEqual(listMs + 2000);
    run.behave = holds;
    await run.pass(10_000);
    expect(run.told()).toEqual([false, true]);
  });

  test('takes a poll that works again for the end of such an outage', async () => {
    const run = keptUp(({ onContact }) => (onContact(), down()));
    await run.pass(1000);
    run.behave = ({ onContact }) => onContact();
    await run.pass(5000);
    expect(run.told()).toEqual([false, true]);
  });

  test.for([down, holds])('leaves nothing behind when it is stopped', async (behave) => {
    const run = keptUp(({ onContact }) => ((run.behave = behave), onContact(), down()));
    await run.pass(500);
    run.stop();
    await nextTurn();
    expect(run.clock.pendingTimers).toBe(0);
    expect(run.signals.filter(({ aborted }) => !aborted)).toEqual([]);
    expect(run.told()).toEqual([false]);
  });
});
