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
function isReal<Handle>(set: (work: () => void) => Handle, clear: (handle: Handle) => void): boolean {
  const before = process.getActiveResourcesInfo().length;
  const handle = set(() => {});
  const isListed = process.getActiveResourcesInfo().length > before;
  clear(handle);
  return isListed;
}

export const hasRealTimers: boolean = isReal<NodeJS.Timeout>(timers.setTimeout, timers.clearTimeout);

/** Fakes that were in place as the package loaded would be dead once their test is over, so they are not kept. */
export const realTimers: typeof asLoaded = hasRealTimers ? asLoaded : timers;

export const turn = (): Promise<void> => scheduler.yield();

export const sleep = (delayMs: number): Promise<void> => new Promise((done) => realTimers.setTimeout(done, delayMs));

/** As `setImmediate`, which is the cheaper way where the real one is at hand. */
export const nextTurn: (work: () => void) => void = isReal<NodeJS.Immediate>(timers.setImmediate, timers.clearImmediate)
  ? timers.setImmediate
  : callbackify(turn);

/** Once every promise that is due has run, and before any I/O. */
export const afterPromises: (work: () => void) => void = callbackify(() => SETTLED);

/** As `queueMicrotask`. */
export const soon = (work: () => void): void => void SETTLED.then(work);
