/** Node's event loop, as a guard's scheduler needs it. */
import { performance } from 'node:perf_hooks';
import { afterPromises, nextTurn, realTimers } from './timers.js';

export const realLoop = {
  now: (): number => performance.now(),
  idleMs: (): number => performance.nodeTiming.idleTime,
  nextTurn,
  afterPromises,
  after: (delayMs: number, run: () => void): void => void realTimers.setTimeout(run, delayMs),
};
