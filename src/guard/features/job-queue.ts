/** Where deferred work waits, and the form in which it is stored. */

/** Keeps the jobs of one `defer`. A job is text, which the queue need not understand. */
export interface JobQueue {
  /** Resolves only once the job is stored. Rejects if it may not be. */
  add(job: string): Promise<unknown>;
  /**
   * Lends out the next job that is due, or gives `undefined` without waiting for one. It must settle. A durable queue
   * lends a job again if its borrower dies before calling `done` or `failed`.
   */
  take(): Promise<TakenJob | undefined>;
  close(): Promise<unknown>;
}

export interface TakenJob {
  readonly job: string;
  /** It ran, and can be forgotten. */
  done(): Promise<unknown>;
  /** It did not run to its end. The queue decides whether and when to lend it again. */
  failed(error: Error): Promise<unknown>;
}

export interface Job {
  readonly id: string;
  readonly data: unknown;
}

/** Jobs outlive releases. A new format takes a new number, and every older one must still be read. */
const FORMAT = 1;
const MAX_JOB = 2 ** 20;

export function writeJob({ id, data }: Job): string {
  const text = JSON.stringify({ weirgate: FORMAT, id, data });
  if (text.length <= MAX_JOB) return text;
  throw new RangeError(`A job may take up to ${MAX_JOB} characters as JSON, but this one takes ${text.length}`);
}

export function readJob(text: string): Job {
  const { weirgate, id, data } = (JSON.parse(text) ?? {}) as Record<string, unknown>;
  if (weirgate === FORMAT && typeof id === 'string') return { id, data };
  throw new Error(`The job is not in format ${FORMAT}. A later release of weirgate or another program stored it.`);
}
