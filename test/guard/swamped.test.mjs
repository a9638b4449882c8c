// Background work, and callers that ask again as soon as they are refused, must leave the handlers their time.
import { performance } from 'node:perf_hooks';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Pipeline } from '../../src/guard/pipeline.js';
import { Visit } from '../../src/guard/permit.js';
import { Scheduler } from '../../src/runtime/scheduler.js';
import { SimulatedClock } from '../../src/sim/clock.js';

/** A scheduler that has handlers of 1 ms to start for as long as the test lasts, on a clock that the test moves. */
function busyScheduler({ msPerReading = 0 } = {}) {
  const time = { now: Math.ceil(performance.now()) };
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => (time.now += msPerReading));
  const start = vi.fn(() => time.now++);
  let work = { usualMs: 1, isAtWork: false, start };
  onTestFinished(() => {
    work = undefined;
    spy.mockRestore();
  });
  return { scheduler: new Scheduler(() => work), start, time };
}

describe('a slice of handlers that take 1 ms each', () => {
  it.each([
    [0, 2],
    [5, 2],
    [100, 20],
    [10_000, 100],
  ])('after %i refusals starts %i', async (refusals, expected) => {
    const { scheduler, start } = busyScheduler();
    for (let i = 0; i < refusals; i++) scheduler.noteRefusal();
    scheduler.wake();
    await new Promise(setImmediate);
    expect(start).toHaveBeenCalledTimes(expected);
  });

  it('starts one even if the process is paused as the slice begins', async () => {
    const { scheduler, start } = busyScheduler({ msPerReading: 5 });
    scheduler.wake();
    await new Promise(setImmediate);
    expect(start).toHaveBeenCalledOnce();
  });
});

describe('handlers beside background work that fills the loop', () => {
  it.each([
    [3, true],
    [6, true],
    [6, false],
    [40, false],
  ])('get half of the time, with pieces of %i ms and new connections: %s', async (pieceMs, areConnecting) => {
    const { scheduler, start, time } = busyScheduler();
    async function shareOver(spanMs) {
      const from = time.now;
      for (start.mockClear(); time.now < from + spanMs; await new Promise(setImmediate)) {
        time.now += pieceMs;
        if (areConnecting) scheduler.noteConnection();
      }
      return start.mock.calls.length / (time.now - from);
    }
    scheduler.wake();
    // The loop must first be seen to be full.
    await shareOver(1000);
    expect(await shareOver(4000)).toBeCloseTo(0.5, 1);
  });
});

describe('1,000 requests that find no room', () => {
  /** Returns when each was refused. Timers do not count the time that refusing takes. */
  function refusedAtMs(costMs) {
    const timers = new SimulatedClock();
    const times = [];
    const clock = {
      now: () => timers.now() + times.length * costMs,
      setBackgroundTimer: (ms, onDue) => timers.setBackgroundTimer(ms, onDue),
    };
    const watcher = { onWork() {}, onShedding() {}, canDegradeFurther: () => false };
    const protection = new Pipeline({ maxConcurrency: 1, observeOnly: false }, clock, watcher);
    class Waiting extends Visit {
      refuse = () => times.push(timers.now());
    }
    for (let i = 0; i <= 1000; i++) {
      protection.arrive(new Waiting({ method: 'GET', path: '/', criticality: 'critical' }, 0, Infinity));
    }
    protection.take();
    timers.advance(1000);
    expect(times).toHaveLength(1000);
    return times;
  }

  it('are refused together after 50 ms if that is quick', () => {
    expect(new Set(refusedAtMs(0.001))).toEqual(new Set([50]));
  });

  it('are refused 2 ms at a time if it is not, and all within 250 ms', () => {
    const times = refusedAtMs(0.125);
    expect(times.filter((ms) => ms === 50)).toHaveLength(17);
    expect(times.at(-1)).toBeLessThanOrEqual(250);
  });
});
