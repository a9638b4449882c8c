/** Open-loop load: calls start on a schedule, as users' calls do, however the earlier ones fare. */
import type { Caller } from './callers.js';

export interface LoadOptions {
  readonly caller: Caller;
  readonly callsPerSecond: number;
  /** A later answer counts as a failure. */
  readonly timeoutMs: number;
  /** Told of each call as it starts. It returns the function that is told whether the call was served. */
  readonly onCall: () => (wasServed: boolean) => void;
}

export interface Load {
  /** Starts no more calls, and resolves when the last has ended. */
  stop(): Promise<void>;
}

const TICK_MS = 5;
/** A process that was suspended would otherwise send everything that it missed at once. */
const MAX_CATCH_UP_MS = 250;

export function startLoad({ caller, callsPerSecond, timeoutMs, onCall }: LoadOptions): Load {
  const pending = new Set<Promise<void>>();

  async function makeCall(): Promise<void> {
    const onEnd = onCall();
    const startedAt = performance.now();
    const status = await caller.call().catch(() => undefined);
    onEnd(status === 200 && performance.now() - startedAt <= timeoutMs);
  }

  let dueAt = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    for (dueAt = Math.max(dueAt, now - MAX_CATCH_UP_MS); dueAt <= now; dueAt += 1000 / callsPerSecond) {
      const call: Promise<void> = makeCall().then(() => void pending.delete(call));
      pending.add(call);
    }
  }, TICK_MS);

  return {
    async stop() {
      clearInterval(timer);
      await Promise.all(pending);
    },
  };
}
