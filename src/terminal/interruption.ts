import { constants } from 'node:os';

const KILLED_BY_SIGNAL = 128;

/** Aborts on a signal, and when nobody reads the output any more, as with `weirgate demo | head`. */
export function watchForInterruption(): AbortSignal {
  const interruption = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    process.on(name, () => {
      process.exitCode = KILLED_BY_SIGNAL + constants.signals[name];
      interruption.abort();
    });
  }
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !interruption.signal.aborted) {
      console.error(`error: The output cannot be written: ${error.message}`);
      process.exitCode = 1;
    }
    interruption.abort();
  });
  return interruption.signal;
}
