// Refusing many requests must leave the handlers their time.
import { describe, expect, it } from 'vitest';
import { SimulatedClock } from '../../src/sim/clock.js';
import { steppedPipeline } from './support/pipeline.mjs';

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
