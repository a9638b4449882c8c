/** Visitors who know nothing of weirgate. Most browse, and some check out. Each message is how many come in a second. */
import { parentPort, workerData } from 'node:worker_threads';
import { roundRobinCaller } from './callers.js';
import { type Load, startLoad } from './load.js';
import { BROWSE, CHECKOUT } from './service.js';

const CHECKOUT_SHARE = 0.2;
const PATIENCE_MS = 3000;

const nextPath = (): string => (Math.random() < CHECKOUT_SHARE ? CHECKOUT : BROWSE);
const caller = roundRobinCaller([workerData as string], PATIENCE_MS, nextPath);
// The shop's guard counts what becomes of them.
const onCall = () => () => {};

let load: Load | undefined;
parentPort!.on('message', (callsPerSecond: number) => {
  void load?.stop();
  load = startLoad({ caller, callsPerSecond, timeoutMs: PATIENCE_MS, onCall });
});
