// Background work, and callers that ask again as soon as they are refused, must leave the handlers their time.
import { describe, expect, it } from 'vitest';
import { Pacer } from '../../src/guard/scheduler/pacer.js';
import { Scheduler } from '../../src/guard/scheduler/scheduler.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { steppedPipeline } from './support/pipeline.mjs';

/** A scheduler that always has handlers of 1 ms to start, on an event loop that is never idle and that the test turns. */
function busyScheduler({ msPerReading = 0 } = {}) {
  const seen = { now: 0, starts: 0 };
  const [due, promised] = [[], []];
  const loop = {
    now: () => (seen.now += msPerReading),
    idleMs: () => 0,
    nextTurn: (run) => due.push(run),
    afterPromises: (run) => promised.push(run),
    after: (_, run) => due.push(run),
  };
  const work = { usualMs: 1, isAtWork: false, start: () => (seen.now++, seen.starts++) };
  const scheduler = new Scheduler(() => work, new Pacer(loop));
  scheduler.wake();
  /** Returns how many handlers it started. */
  function turn() {
    const before = seen.starts;
    for (const run of due.splice(0)) for (let next = run; next !== undefined; next = promised.shift()) next();
    return seen.starts - before;
  }
  return { scheduler, seen, turn };
}

describe('handlers that take 1 ms each', () => {
  function startsAfter(refusals) {
    const { scheduler, turn } = busyScheduler();
    for (let i = 0; i < refusals; i++) scheduler.noteRefusal();
    return turn();
  }

  it('let the loop turn every few milliseconds', () => {
    expect(startsAfter(0)).toBeGreaterThan(0);
    expect(startsAfter(5)).toBeLessThanOrEqual(3);
  });

  it.each([50, 100, 400])('get more time than %i refusals of 0.1 ms have taken', (refusals) => {
    expect(startsAfter(refusals)).toBeGreaterThan(0.1 * refusals);
  });

  it('never keep the loop for over a tenth of a second', () => {
    expect(startsAfter(10_000)).toBeLessThanOrEqual(100);
  });

  it('start even if the process is paused as their turn begins', () => {
    expect(busyScheduler({ msPerReading: 5 }).turn()).toBe(1);
  });
});

describe('handlers beside background work that fills the loop', () => {
  it.each([
    [3, true],
    [6, true],
    [6, false],
    [40, false],
  ])('get half of the time, with pieces of %i ms and new connections: %s', (pieceMs, areConnecting) => {
    const { scheduler, seen, turn } = busyScheduler();
    function shareOver(spanMs) {
      const from = { ...seen };
      for (; seen.now < from.now + spanMs; turn()) {
        seen.now += pieceMs;
        if (areConnecting) scheduler.noteConnection();
      }
      return (seen.starts - from.starts) / (seen.now - from.now);
    }
    // The loop must first be seen to be full.
    shareOver(1000);
    expect(shareOver(4000)).toBeCloseTo(0.5, 1);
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
    const { pipeline, arrive } = steppedPipeline({ clock, maxConcurrency: 1 });
    for (let i = 0; i <= 1000; i++) arrive('critical', { refuse: () => times.push(timers.now()) });
    pipeline.take();
    timers.advance(1000);
    expect(times).toHaveLength(1000);
    return times;
  }

  it('are refused together and soon if that is quick', () => {
    const times = refusedAtMs(0.001);
    expect(new Set(times).size).toBe(1);
    expect(times[0]).toBeLessThan(100);
  });

  it('are refused a few milliseconds at a time if it is not, and still all soon', () => {
    const costMs = 0.125;
    const times = refusedAtMs(costMs);
    expect(costMs * times.filter((ms) => ms === times[0]).length).toBeLessThan(3);
    expect(times.at(-1)).toBeLessThanOrEqual(250);
  });
});
