/** Runs long work that yields wherever it may be interrupted. */
import { performance } from 'node:perf_hooks';
import { turn } from './timers.js';

export type Steps<Result> = Generator<void, Result, void>;

const SLICE_MS = 3;

export function atOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done === true) return step.value;
  }
}

/** Gives the event loop a turn between slices. */
export async function inSlices<Result>(steps: Steps<Result>): Promise<Result> {
  for (let startedAt = performance.now(); ;) {
    const step = steps.next();
    if (step.done === true) return step.value;
    if (performance.now() - startedAt < SLICE_MS) continue;
    await turn();
    startedAt = performance.now();
  }
}
