import { performance } from 'node:perf_hooks';
import type { Clock, Timer } from '../policy/clock.js';
import { detached } from './context.js';
import { TimerLine } from './timer-line.js';
import { hasRealTimers, realTimers } from './timers.js';

// Node keeps one list of timers for each distinct delay and drops the fraction, so whole delays are cheaper and later.
function start(source: typeof realTimers, delayMs: number, fire: () => void, holdsProcess: boolean): Timer {
  const { setTimeout, clearTimeout } = source;
  const timeout = detached(() => setTimeout(fire, Math.max(1, Math.ceil(delayMs))));
  if (!holdsProcess) timeout.unref();
  return { cancel: () => clearTimeout(timeout) };
}

const now = (): number => performance.now();
/** Each timer joins the first line that takes it, so calls with a few different timeouts all find one. */
const lines = Array.from({ length: 4 }, () => new TimerLine(now, realTimers));

/** A user's test may put fake timers in place, and expects them to drive its calls' timeouts. Housekeeping stays real. */
export const realClock: Clock = {
  now,
  setTimer(delayMs, fire, from = now()) {
    const dueAt = from + Math.max(1, delayMs);
    let timer: Timer | undefined;
    if (hasRealTimers && setTimeout === realTimers.setTimeout)
      for (const line of lines) if ((timer = line.add(dueAt, fire))) break;
    return timer ?? start(globalThis, delayMs, fire, true);
  },
  setBackgroundTimer: (delayMs, fire) => start(realTimers, delayMs, fire, false),
};

/** For a drain, which waits for real sockets whatever a test has done to the timers. */
export const drainClock: Clock = { ...realClock, setTimer: (delayMs, fire) => start(realTimers, delayMs, fire, true) };
