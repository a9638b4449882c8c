/** A pool of workers on a simulated node. Like a real server, it goes on working for callers that have given up. */
import type { Random, Timer } from '../policy/clock.js';
import { SimulatedClock } from './clock.js';
import type { NodeSpec } from './scenario.js';

/** One attempt, as the node sees it. */
export interface Job {
  readonly workMs: number;
  /** Its caller no longer waits for the answer. */
  readonly isAbandoned: boolean;
  finish(result: 'success' | 'failure'): void;
}

const CLIFF_SLOWDOWN = 10;
/** A node that does not queue still runs out of threads or sockets at some point, and queues from there on. */
const MAX_RUNNING_PER_WORKER = { queue: 1, random: 1, share: 100, cliff: 4 };

export class Backend {
  readonly spec: NodeSpec;
  state: 'up' | 'frozen' | 'dead' = 'up';
  readonly #clock: SimulatedClock;
  readonly #random: Random;
  readonly #slots: number;
  #slowdown = 1;
  /** Runs as fast as each running job advances, so a job is a timer on it, whatever the node's speed does. */
  #workClock = new SimulatedClock();
  #syncedAt = 0;
  #wake: Timer | undefined;
  #wakeFor = Infinity;
  #speed = 1;
  readonly #running = new Set<Job>();
  #queue: Job[] = [];
  #head = 0;
  /** Abandoned jobs at the head of the queue are kept as two sums, so that a hopeless backlog takes no memory. */
  #abandoned = { jobs: 0, workMs: 0 };

  constructor(spec: NodeSpec, clock: SimulatedClock, random: Random) {
    this.spec = spec;
    this.#clock = clock;
    this.#random = random;
    this.#slots = spec.workers * MAX_RUNNING_PER_WORKER[spec.whenFull];
  }

  get backlog(): number {
    return this.#running.size + this.#queue.length - this.#head + this.#abandoned.jobs;
  }

  accept(job: Job): void {
    this.#sync();
    this.#queue.push(job);
    for (; this.#queue[this.#head]?.isAbandoned === true; this.#head++) {
      this.#abandoned.jobs++;
      this.#abandoned.workMs += this.#queue[this.#head]!.workMs;
    }
    if (this.#head > 1024 && this.#head > this.#queue.length / 2) {
      this.#queue = this.#queue.slice(this.#head);
      this.#head = 0;
    }
    this.#reschedule();
  }

  setSlowdown(slowdown: number): void {
    this.#sync();
    this.#slowdown = slowdown;
    this.#reschedule();
  }

  setState(state: Backend['state']): void {
    this.#sync();
    this.state = state;
    if (state === 'dead') {
      for (const job of [...this.#running, ...this.#queue.slice(this.#head)]) job.finish('failure');
      this.#running.clear();
      this.#queue = [];
      this.#head = 0;
      this.#abandoned = { jobs: 0, workMs: 0 };
      this.#workClock = new SimulatedClock();
    }
    this.#reschedule();
  }

  #sync(): void {
    const now = this.#clock.now();
    this.#workClock.advance((now - this.#syncedAt) * this.#speed);
    this.#syncedAt = now;
  }

  #reschedule(): void {
    const { workers, whenFull } = this.spec;
    while (this.#running.size < this.#slots) {
      const job = this.#nextJob();
      if (job === undefined) break;
      const isOverCliff = whenFull === 'cliff' && this.#running.size >= workers;
      this.#running.add(job);
      this.#workClock.setTimer(job.workMs * (isOverCliff ? CLIFF_SLOWDOWN : 1), () => {
        this.#running.delete(job);
        job.finish('success');
      });
    }
    const share = whenFull === 'share' ? Math.min(1, workers / this.#running.size) : 1;
    const speed = this.state === 'up' ? share / this.#slowdown : 0;
    const { nextAt } = this.#workClock;
    if (speed === this.#speed && nextAt === this.#wakeFor) return;
    this.#speed = speed;
    this.#wakeFor = nextAt;
    this.#wake?.cancel();
    const delayMs = (nextAt - this.#workClock.now()) / speed;
    if (Number.isFinite(delayMs)) this.#wake = this.#clock.setTimer(delayMs, this.#onWake);
  }

  readonly #onWake = (): void => {
    // Exactly to the job's end, which rounding in `#sync` might stop just short of.
    this.#workClock.advanceTo(this.#wakeFor);
    this.#syncedAt = this.#clock.now();
    this.#wakeFor = NaN;
    this.#reschedule();
  };

  #nextJob(): Job | undefined {
    const abandoned = this.#abandoned;
    const queue = this.#queue;
    const waiting = abandoned.jobs + queue.length - this.#head;
    if (waiting === 0) return undefined;
    const place = this.spec.whenFull === 'random' ? Math.floor(this.#random() * waiting) : 0;
    if (place >= abandoned.jobs) {
      const index = this.#head + place - abandoned.jobs;
      const job = queue[index];
      queue[index] = queue[this.#head++]!;
      return job;
    }
    const workMs = abandoned.workMs / abandoned.jobs--;
    abandoned.workMs -= workMs;
    return { workMs, isAbandoned: true, finish() {} };
  }
}
