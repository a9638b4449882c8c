/**
 * Timers for our own plumbing, which a user's test must not stop. Fake timers replace the globals and the exports of
 * `node:timers`, and Jest's also `process.nextTick` and `queueMicrotask`. Node's insides keep the real ones.
 */
import timers from 'node:timers';
import { scheduler } from 'node:timers/promises';
import { callbackify } from 'node:util';

const SETTLED = Promise.resolve();

const asLoaded = { setTimeout: timers.setTimeout, clearTimeout: timers.clearTimeout };

/** Only a real timer shows among the process's resources. */
function areReal({ setTimeout, clearTimeout }: typeof asLoaded): boolean {
  const before = process.getActiveResourcesInfo().length;
  const timer = setTimeout(() => {}, 1);
  const isListed = process.getActiveResourcesInfo().length > before;
  clearTimeout(timer);
  return isListed;
}

export const hasRealTimers: boolean = areReal(asLoaded);

/** Fakes that were in place as the package loaded would be dead once their test is over, so they are not kept. */
export const realTimers: typeof asLoaded = hasRealTimers ? asLoaded : timers;

export const turn = (): Promise<void> => scheduler.yield();

export const sleep = (delayMs: number): Promise<void> => new Promise((done) => realTimers.setTimeout(done, delayMs));

/** As `setImmediate`. */
export const nextTurn: (work: () => void) => void = callbackify(turn);

/** Once every promise that is due has run, and before any I/O. */
export const afterPromises: (work: () => void) => void = callbackify(() => SETTLED);

/** As `queueMicrotask`. */
export const soon = (work: () => void): void => void SETTLED.then(work);
