/** Work that runs at once while its feature is on, and is queued while it is off. */
import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { Clock } from '../../policy/clock.js';
import { TimeoutError } from '../../policy/errors.js';
import { JobPace } from '../../policy/job-pace.js';
import { integer, milliseconds, OptionError, rule, section } from '../../config/options.js';
import type { Drain } from '../../guard/drain.js';
import { type JobQueue, readJob, writeJob } from '../../guard/features/job-queue.js';
import { type JobHost, JobRunner } from '../../guard/features/job-runner.js';
import { reportHookFault } from '../../runtime/hooks.js';
import { start } from '../work.js';

export interface DeferOptions {
  /** Where jobs wait. Each `defer` needs one of its own, and closes it. */
  queue: JobQueue;
  /** The most queued jobs that this process runs at once. The pace starts far lower. From 1 to 1000. Default 4. */
  maxConcurrency?: number;
  /** How long `run` waits for the queue to store a job before it rejects. At least 1 ms. Default 2000. */
  queueTimeoutMs?: number;
  /** A queued job that runs for longer counts as failed, though nothing can stop it. At least 1 ms. Default 60,000. */
  jobTimeoutMs?: number;
}

/** A queued job may run more than once. Its `id` is the same each time. */
export type JobWork<Data, Result> = (data: Data, job: { readonly id: string }) => Result | PromiseLike<Result>;

export interface Deferrable<Data, Result> {
  /**
   * Does the work now, or stores `data` as JSON for later. Answer 202 only if it resolves with `deferred`. It rejects if
   * the work fails now, or if the queue does not confirm the job in time.
   */
  readonly run: (
    data: Data,
  ) => Promise<
    { readonly id: string } & ({ readonly deferred: true } | { readonly deferred: false; readonly result: Result })
  >;
  /** Takes no more jobs, waits for all work that is running or being stored, and closes the queue. */
  readonly close: () => Promise<void>;
}

export interface DeferringFeature {
  readonly name: string;
  readonly clock: Clock;
  readonly onTick: Set<() => void>;
  readonly condition: JobHost['condition'];
  readonly drain: Pick<Drain, 'awaitWork'>;
  isEnabled(): boolean;
}

const isQueue = (value: unknown): boolean =>
  ['add', 'take', 'close'].every((method) => typeof (value as Record<string, unknown> | null)?.[method] === 'function');

const OPTIONS = section<DeferOptions>(
  {
    queue: rule('a queue, from createBullQueue or createMemoryQueue', isQueue),
    maxConcurrency: integer(1, 1000),
    queueTimeoutMs: milliseconds(1),
    jobTimeoutMs: milliseconds(1),
  },
  ['queue'],
);

const queuesInUse = new WeakSet<JobQueue>();

export function defer<Data, Result>(
  feature: DeferringFeature,
  work: JobWork<Data, Result>,
  options: DeferOptions,
): Deferrable<Data, Result> {
  if (typeof work !== 'function') throw new TypeError('defer needs a function, which it calls to do the work');
  const { queue, maxConcurrency = 4, queueTimeoutMs = 2000, jobTimeoutMs = 60_000 } = OPTIONS.read(options ?? {}, []);
  if (queuesInUse.has(queue)) throw new OptionError(['queue'], 'already holds the jobs of another defer');
  queuesInUse.add(queue);

  const { name, clock } = feature;
  const perform = async (job: string): Promise<Result> => {
    const { id, data } = readJob(job);
    return work(data as Data, { id });
  };
  const runner = new JobRunner(queue, new JobPace(maxConcurrency, watchEventLoop()), clock, {
    condition: feature.condition,
    awaitWork: () => feature.drain.awaitWork(),
    run: (job) =>
      within(clock, jobTimeoutMs, `a job of "${name}"`, perform(job)).catch((error: unknown) => {
        reportHookFault(work, `A queued job of "${name}"`, error);
        throw error;
      }),
    onQueueFault: (error) => reportHookFault(queue, `The queue of "${name}"`, error),
  });
  feature.onTick.add(runner.advance);

  const runs = new Set<Promise<unknown>>();
  let closing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    feature.onTick.delete(runner.advance);
    await runner.close();
    // Going through the set itself also meets the runs that begin meanwhile.
    for (const run of runs) await run;
    await queue.close();
  };

  const runOrStore: Deferrable<Data, Result>['run'] = async (data) => {
    const id = randomUUID();
    // Also when it runs at once, so that data which JSON cannot carry shows in development and not under overload.
    const job = writeJob({ id, data });
    if (feature.isEnabled()) return { id, deferred: false, result: await perform(job) };
    if (closing !== undefined) throw new Error(`The queue of "${name}" has been closed`);
    await within(
      clock,
      queueTimeoutMs,
      `the queue of "${name}"`,
      start((text) => queue.add(text), job),
    );
    return { id, deferred: true };
  };

  return {
    run(data) {
      const letGo = feature.drain.awaitWork();
      const result = runOrStore(data);
      const ended: Promise<unknown> = Promise.allSettled([result]).then(() => (runs.delete(ended), letGo()));
      runs.add(ended);
      // A promise of the caller's own, so that a rejection that it ignores is still reported.
      return result.then();
    },
    close: () => (closing ??= close()),
  };
}

function within<Result>(clock: Clock, timeoutMs: number, target: string, pending: Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    const timer = clock.setTimer(timeoutMs, () => reject(new TimeoutError(timeoutMs, { target })));
    void pending.finally(() => timer.cancel()).then(resolve, reject);
  });
}

function watchEventLoop(): () => number {
  let last = performance.eventLoopUtilization();
  return () => {
    const before = last;
    last = performance.eventLoopUtilization();
    return performance.eventLoopUtilization(last, before).utilization || 0;
  };
}
