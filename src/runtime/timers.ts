/**
 * Timers for our own plumbing, which a user's test must not stop. Fake timers replace the globals and the exports of
 * `node:timers`, and Jest's also `process.nextTick` and `queueMicrotask`. Node's insides keep the real ones.
 */
import timers from 'node:timers';
import { scheduler } from 'node:timers/promises';
import { callbackify } from 'node:util';

const SETTLED = Promise.resolve();

/** As they were when the package was loaded. */
export const realTimers = { setTimeout: timers.setTimeout, clearTimeout: timers.clearTimeout };

export const turn = (): Promise<void> => scheduler.yield();

export const sleep = (delayMs: number): Promise<void> => new Promise((done) => realTimers.setTimeout(done, delayMs));

/** As `setImmediate`. */
export const nextTurn: (work: () => void) => void = callbackify(turn);

/** Once every promise that is due has run, and before any I/O. */
export const afterPromises: (work: () => void) => void = callbackify(() => SETTLED);

/** As `queueMicrotask`. */
export const soon = (work: () => void): void => void SETTLED.then(work);
