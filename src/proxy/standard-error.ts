/** Where the log goes. A reader that is stuck or gone holds up neither a request nor the exit. */
import { constants, fstatSync, openSync } from 'node:fs';
import { isatty } from 'node:tty';
import { destination } from 'pino';
import type { Output } from './log.js';

const MAX_UNWRITTEN_BYTES = 2 ** 20;
const MAX_FLUSH_MS = 1000;
const STDERR = 2;

/** While its reader is stuck, lines are kept up to a limit and then dropped. */
export function standardError(): Output {
  let giveUpAt = Infinity;
  const stream = destination({
    dest: ownDescriptor(STDERR),
    sync: false,
    maxLength: MAX_UNWRITTEN_BYTES,
    retryEAGAIN: () => performance.now() < giveUpAt,
  }).on('error', () => {});
  // Ahead of pino's own flush, which would wait for ever.
  process.prependListener('exit', () => {
    giveUpAt = performance.now() + MAX_FLUSH_MS;
    try {
      stream.flushSync();
    } catch {
      stream.flushSync = () => {};
    }
  });
  return { isTerminal: isatty(STDERR), write: (line) => stream.write(line) };
}

/**
 * Starting an application makes the outputs that it inherits blocking, and Node cannot exit during a blocked write.
 * Linux can open a pipe a second time, with flags of its own.
 */
export function ownDescriptor(fd: number): number {
  try {
    return fstatSync(fd).isFIFO() ? openSync(`/proc/self/fd/${fd}`, constants.O_WRONLY | constants.O_NONBLOCK) : fd;
  } catch {
    return fd;
  }
}
