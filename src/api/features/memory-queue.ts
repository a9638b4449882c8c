import { integer, section } from '../../config/options.js';
import type { JobQueue } from '../../guard/features/job-queue.js';
import { MemoryQueue } from '../../guard/features/memory-queue.js';
import { realClock } from '../../runtime/clock.js';
import { warn } from '../../runtime/hooks.js';

export interface MemoryQueueOptions {
  /** A job beyond this many, or beyond 2^26 characters in all, is rejected. From 1 to 100,000. Default 10,000. */
  maxJobs?: number;
}

const OPTIONS = section<MemoryQueueOptions>({ maxJobs: integer(1, 100_000) });

/** A queue for trying deferred work out. **It is not durable:** its jobs are lost when the process ends. */
export function createMemoryQueue(options: MemoryQueueOptions = {}): JobQueue {
  const { maxJobs = 10_000 } = OPTIONS.read(options, []);
  return new MemoryQueue(maxJobs, realClock, (message, error) =>
    error === undefined ? process.emitWarning(message, 'WeirgateWarning') : warn(message, error),
  );
}
