/** The subpath `weirgate/bullmq`. The package's root never loads it. */
import '../runtime/bundled-require.js';

import { ipv4Mistake } from '../config/ipv4.js';
import { integer, milliseconds, OptionError, rule, section, text } from '../config/options.js';
import type { JobQueue } from '../guard/features/job-queue.js';
import { BullQueue } from './queue.js';

export interface BullQueueOptions {
  /** The same in every process that shares these jobs, and used for no others. 1 to 200 characters, with no colon. */
  name: string;
  /** A `redis://` or `rediss://` URL, or ioredis's options. Those for timeouts and retries are replaced. */
  connection: string | object;
  /** What BullMQ's keys begin with. Default `bull`. */
  prefix?: string;
  /** How often a job is tried, after waits of 1 s, 2 s, 4 s and so on. From 1 to 25. Default 10. */
  attempts?: number;
  /** A job runs again once its process has been dead or blocked for about this long. From 200 to 3,600,000 ms. Default 30,000. */
  lockMs?: number;
  /** A job beyond about this many is rejected. From 1 to 1,000,000,000. Default 1,000,000. */
  maxJobs?: number;
}

const isPlainObject = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !('duplicate' in value);

const OPTIONS = section<BullQueueOptions>(
  {
    name: text('text of 1 to 200 characters, with no colon', /^(?=.*\S)[^:]{1,200}$/su),
    connection: rule(
      'a redis:// or rediss:// URL, or the options of an ioredis client',
      (value) => typeof value === 'string' || isPlainObject(value),
      (value: string | object, path) => {
        const address = typeof value === 'string' ? value : (value as { host?: unknown }).host;
        const mistake = typeof address === 'string' ? ipv4Mistake(address) : undefined;
        if (mistake !== undefined) throw new OptionError(path, mistake);
        if (typeof value !== 'string' || (/^rediss?:\/\//.test(value) && URL.canParse(value))) return value;
        // The value is not shown, since it may hold a password.
        throw new OptionError(path, 'must be a valid URL that begins with redis:// or rediss://');
      },
    ),
    prefix: text(),
    attempts: integer(1, 25),
    lockMs: milliseconds(200, 3_600_000),
    maxJobs: integer(1, 1_000_000_000),
  },
  ['name', 'connection'],
);

/** A queue in Redis for a feature's `defer`. Its jobs outlive the process. It keeps the process alive until closed. */
export function createBullQueue(options: BullQueueOptions): JobQueue {
  const {
    name,
    connection,
    prefix = 'bull',
    attempts = 10,
    lockMs = 30_000,
    maxJobs = 1_000_000,
  } = OPTIONS.read(options, []);
  return new BullQueue({ name, connection, prefix, attempts, lockMs: Math.round(lockMs), maxJobs });
}
