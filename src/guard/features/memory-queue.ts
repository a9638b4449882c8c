/** A bounded queue of jobs that is lost with the process. */
import type { Clock } from '../../policy/clock.js';
import type { JobQueue, TakenJob } from './job-queue.js';

interface Entry {
  readonly job: string;
  failures: number;
  dueAt: number;
}

const MAX_CHARACTERS = 2 ** 26;
const ATTEMPTS = 10;
const FIRST_RETRY_MS = 1000;

export class MemoryQueue implements JobQueue {
  readonly #maxJobs: number;
  readonly #clock: Clock;
  readonly #warn: (message: string, error?: Error) => void;
  /** In order of arrival. A job that is lent out keeps its place, so there is always room to take it back. */
  readonly #entries = new Set<Entry>();
  #characters = 0;
  #hasWarned = false;

  constructor(maxJobs: number, clock: Clock, warn: (message: string, error?: Error) => void) {
    this.#maxJobs = maxJobs;
    this.#clock = clock;
    this.#warn = warn;
  }

  async add(job: string): Promise<void> {
    if (this.#entries.size >= this.#maxJobs || this.#characters + job.length > MAX_CHARACTERS) {
      throw new Error(`The queue in memory is full, with ${this.#entries.size} jobs`);
    }
    if (!this.#hasWarned) {
      this.#warn(
        'Jobs are queued in memory, which is not durable: they are lost when the process ends. Use weirgate/bullmq in production.',
      );
    }
    this.#hasWarned = true;
    this.#entries.add({ job, failures: 0, dueAt: -Infinity });
    this.#characters += job.length;
  }

  async take(): Promise<TakenJob | undefined> {
    const now = this.#clock.now();
    for (const entry of this.#entries) {
      if (entry.dueAt > now) continue;
      entry.dueAt = Infinity;
      return {
        job: entry.job,
        done: async () => this.#forget(entry),
        failed: async (error) => this.#retry(entry, error),
      };
    }
    return undefined;
  }

  async close(): Promise<void> {
    if (this.#entries.size > 0) this.#warn(`A queue in memory was closed. Jobs lost: ${this.#entries.size}.`);
    for (const entry of this.#entries) this.#forget(entry);
  }

  #retry(entry: Entry, error: Error): void {
    entry.dueAt = this.#clock.now() + FIRST_RETRY_MS * 2 ** entry.failures++;
    if (entry.failures < ATTEMPTS) return;
    this.#forget(entry);
    this.#warn(`A job in memory failed ${ATTEMPTS} times, and is lost.`, error);
  }

  #forget(entry: Entry): void {
    if (this.#entries.delete(entry)) this.#characters -= entry.job.length;
  }
}
