/** Runs queued jobs while the server is calm, at the pace that `JobPace` allows. */
import type { Clock, Timer } from '../../policy/clock.js';
import type { JobPace } from '../../policy/job-pace.js';
import type { JobQueue, TakenJob } from './job-queue.js';

export interface JobHost {
  /** `pressed` also slows the pace at which jobs resume. */
  condition(now: number): 'calm' | 'pressed' | 'paused';
  run(job: string): Promise<unknown>;
  onQueueFault(error: unknown): void;
  /** A drain waits until the returned function is called. */
  awaitWork(): () => void;
}

/** Other processes add jobs too, so an empty queue is asked again. */
const POLL_MS = 500;

export class JobRunner {
  readonly #queue: JobQueue;
  readonly #pace: JobPace;
  readonly #clock: Clock;
  readonly #host: JobHost;
  readonly #running = new Set<Promise<void>>();
  #taking: Promise<void> | undefined;
  #pollAt = -Infinity;
  #timer: Timer | undefined;
  #isClosed = false;

  constructor(queue: JobQueue, pace: JobPace, clock: Clock, host: JobHost) {
    this.#queue = queue;
    this.#pace = pace;
    this.#clock = clock;
    this.#host = host;
  }

  /** Takes a job if one may start. To be called often, since nothing else tells of a change in the condition. */
  readonly advance = (): void => {
    this.#timer?.cancel();
    const now = this.#clock.now();
    const condition = this.#host.condition(now);
    if (condition === 'pressed') this.#pace.notePressure();
    if (condition !== 'calm' || this.#isClosed || this.#taking !== undefined) return;
    const startAt = Math.max(this.#pollAt, this.#pace.nextStartAt(this.#running.size));
    if (startAt > now) {
      if (startAt < Infinity) this.#timer = this.#clock.setBackgroundTimer(startAt - now, this.advance);
      return;
    }
    this.#taking = this.#take().finally(() => {
      this.#taking = undefined;
      this.#advanceSoon();
    });
  };

  /** Resolves once the jobs that were taken have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#taking;
    await Promise.all(this.#running);
  }

  /** Through a timer, or a queue in memory would run job after job and never let a request in. */
  #advanceSoon(): void {
    this.#timer?.cancel();
    this.#timer = this.#clock.setBackgroundTimer(0, this.advance);
  }

  async #take(): Promise<void> {
    let taken: TakenJob | undefined;
    try {
      taken = await this.#queue.take();
    } catch (error) {
      this.#host.onQueueFault(error);
    }
    if (taken == null) {
      this.#pace.noteEmpty();
      this.#pollAt = this.#clock.now() + POLL_MS;
      return;
    }
    const letGo = this.#host.awaitWork();
    const running: Promise<void> = this.#run(taken)
      .catch((error: unknown) => this.#host.onQueueFault(error))
      .finally(() => {
        letGo();
        this.#running.delete(running);
        this.#advanceSoon();
      });
    this.#running.add(running);
  }

  async #run(taken: TakenJob): Promise<void> {
    const startedAt = this.#clock.now();
    this.#pace.noteStart(startedAt);
    const failure = await this.#host.run(taken.job).then(
      () => undefined,
      (error: unknown) => (error instanceof Error ? error : new Error('The job failed', { cause: error })),
    );
    this.#pace.noteEnd(this.#clock.now() - startedAt);
    await (failure === undefined ? taken.done() : taken.failed(failure));
  }
}
