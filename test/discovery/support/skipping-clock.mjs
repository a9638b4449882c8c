import { SimulatedClock } from '../../../src/sim/clock.js';

const TICK_MS = 10;

/** Keeps pace with real time for the length of the test, as real servers need, and jumps ahead on `advance`. */
export function skippingClock({ onTestFinished }) {
  const clock = new SimulatedClock();
  const ticks = setInterval(() => clock.advance(TICK_MS), TICK_MS);
  onTestFinished(() => clearInterval(ticks));
  return clock;
}
