import { AsyncLocalStorage } from 'node:async_hooks';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { createBreaker, createCluster } from '../src/index.js';
import { TimerLine } from '../src/runtime/timer-line.js';
import { it } from './support/rig.mjs';
import { rejection } from './support/wait.mjs';

afterEach(() => vi.useRealTimers());

const never = () => new Promise(() => {});

test('timers in a line fire once and on time, unless they were cancelled', () => {
  vi.useFakeTimers();
  const step = fc.record({
    delayMs: fc.constantFrom(1, 5, 50),
    passMs: fc.nat(20),
    cancels: fc.option(fc.nat()),
    setsAnother: fc.boolean(),
  });
  const property = fc.property(fc.array(step, { maxLength: 40 }), (steps) => {
    const line = new TimerLine(Date.now, globalThis);
    const records = [];
    const set = (delayMs, then) => {
      const record = { due: [Date.now() + delayMs], fired: [] };
      record.timer = line.add(Date.now() + delayMs, () => (record.fired.push(Date.now()), then?.()));
      if (record.timer !== undefined) records.push(record);
    };
    for (const { delayMs, passMs, cancels, setsAnother } of steps) {
      set(delayMs, setsAnother ? () => set(delayMs) : undefined);
      const cancelled = cancels === null ? undefined : records[cancels % records.length];
      cancelled?.timer.cancel();
      if (cancelled?.fired.length === 0) cancelled.due = [];
      vi.advanceTimersByTime(passMs);
    }
    vi.runAllTimers();
    expect(records.map(({ fired }) => fired)).toEqual(records.map(({ due }) => due));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a timer that throws holds up none behind it', () => {
  vi.useFakeTimers();
  const line = new TimerLine(Date.now, globalThis);
  const behind = vi.fn();
  line.add(Date.now() + 5, () => expect.fail('thrown'));
  line.add(Date.now() + 5, behind);
  expect(() => vi.advanceTimersByTime(5)).toThrow('thrown');
  vi.advanceTimersByTime(1);
  expect(behind).toHaveBeenCalledOnce();
});

test("a user's fake timers drive a timeout, and real ones do afterwards", async () => {
  const breaker = createBreaker({ timeoutMs: 3_600_000 });
  await breaker.run(() => 'sets a real timer');
  vi.useFakeTimers();
  const faked = rejection(breaker.run(never));
  await vi.advanceTimersByTimeAsync(3_600_000);
  expect((await faked).name).toBe('TimeoutError');
  vi.useRealTimers();
  expect((await rejection(breaker.run(never, { timeoutMs: 5 }))).name).toBe('TimeoutError');
});

test("a signal that times out aborts in its own call's async context", async () => {
  const storage = new AsyncLocalStorage();
  const cluster = createCluster({ nodes: 'db://one', timeoutMs: 20 });
  const seen = [];
  const work = ({ signal }) => (signal.addEventListener('abort', () => seen.push(storage.getStore())), never());
  await Promise.all(['a', 'b'].map((id) => storage.run(id, () => rejection(cluster.run(work)))));
  expect(seen).toEqual(['a', 'b']);
  await cluster.close();
});

it('a pending timeout keeps a script alive, and one that is over does not', async ({ rig }) => {
  const script = rig.script(`
    const run = (work, timeoutMs) => weirgate.createBreaker({ timeoutMs }).run(work);
    await run(() => 1, 30);
    console.log(await run(() => new Promise(() => {}), 60).catch((error) => error.name));
    await run(() => 1, 3_600_000);
  `);
  expect([await script.exited, script.stdout]).toEqual([0, 'TimeoutError\n']);
});
