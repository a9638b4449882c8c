import type { Clock } from '../policy/clock.js';

/** Waits without keeping the process alive. It rejects once `signal` aborts. */
export function pause(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((done, fail) => {
    signal.throwIfAborted();
    const abort = (): void => {
      timer.cancel();
      fail(signal.reason as Error);
    };
    const timer = clock.setBackgroundTimer(Math.max(0, delayMs), () => {
      signal.removeEventListener('abort', abort);
      done();
    });
    signal.addEventListener('abort', abort, { once: true });
  });
}
