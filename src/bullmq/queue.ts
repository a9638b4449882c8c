/** Jobs in BullMQ. Its worker is driven by hand, because only the guard knows when there is room for a job. */
import { randomUUID } from 'node:crypto';
import type { Job, Queue, Worker } from 'bullmq';
import type { JobQueue, TakenJob } from '../guard/features/job-queue.js';
import { realClock } from '../runtime/clock.js';
import { Connection } from './connection.js';
import { bullmq } from './peers.js';

export interface BullSettings {
  readonly name: string;
  readonly connection: string | object;
  readonly prefix: string;
  readonly attempts: number;
  readonly lockMs: number;
  readonly maxJobs: number;
}

const FIRST_RETRY_MS = 1000;
const FAILED_JOBS_KEPT = 10_000;
const COUNT_EVERY_MS = 1000;

const ignore = (): void => {};

export class BullQueue implements JobQueue {
  readonly #settings: BullSettings;
  readonly #connection: Connection;
  readonly #queue: Queue<string>;
  readonly #worker: Worker<string>;
  #length = 0;
  #countedAt = -Infinity;
  #counting: Promise<unknown> | undefined;

  constructor(settings: BullSettings) {
    const { name, prefix, attempts, lockMs } = settings;
    this.#settings = settings;
    this.#connection = new Connection(settings.connection);
    // BullMQ's own start-up checks hang while Redis is down, and are never made again if they fail.
    const shared = { connection: this.#connection.client, prefix, skipWaitingForReady: true, skipVersionCheck: true };
    this.#queue = new bullmq.Queue<string>(name, { ...shared, skipMetasUpdate: true });
    this.#worker = new bullmq.Worker<string>(name, null, {
      ...shared,
      lockDuration: lockMs,
      stalledInterval: Math.round(lockMs / 2),
      maxStalledCount: attempts,
    });
    // A fault that matters also rejects the command that met it.
    this.#queue.on('error', ignore);
    this.#worker.on('error', ignore);
    // This is what returns a dead process's jobs to the queue.
    this.#connection.client.once('ready', () => void this.#worker.startStalledCheckTimer().catch(ignore));
  }

  async add(job: string): Promise<void> {
    const { name, attempts, maxJobs } = this.#settings;
    await this.#connection.requireReady();
    if (realClock.now() - this.#countedAt >= COUNT_EVERY_MS) await (this.#counting ??= this.#count());
    if (this.#length >= maxJobs) throw new Error(`The queue "${name}" is full, with ${this.#length} jobs`);
    this.#length++;
    await this.#queue.add(name, job, {
      attempts,
      backoff: { type: 'exponential', delay: FIRST_RETRY_MS },
      removeOnComplete: true,
      removeOnFail: FAILED_JOBS_KEPT,
    });
  }

  async take(): Promise<TakenJob | undefined> {
    await this.#connection.requireReady();
    const token = randomUUID();
    const job: Job<string> | undefined = await this.#worker.getNextJob(token, { block: false });
    if (job === undefined) return undefined;
    if (!job.deferredFailure) return this.#lend(job, token);
    // Process after process has died while running it, so it may be what kills them.
    await job.moveToFailed(new bullmq.UnrecoverableError(job.deferredFailure), token, false);
    return undefined;
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#worker.close(true), this.#queue.close()]);
    this.#connection.client.disconnect();
  }

  #count(): Promise<unknown> {
    return this.#queue
      .count()
      .then((length) => {
        this.#length = length;
        this.#countedAt = realClock.now();
      })
      .finally(() => (this.#counting = undefined));
  }

  #lend(job: Job<string>, token: string): TakenJob {
    const { lockMs } = this.#settings;
    const renewal = setInterval(() => void job.extendLock(token, lockMs).catch(ignore), lockMs / 3).unref();
    return {
      job: job.data,
      done: () => job.moveToCompleted(null, token, false).finally(() => clearInterval(renewal)),
      failed: (error) => job.moveToFailed(error, token, false).finally(() => clearInterval(renewal)),
    };
  }
}
