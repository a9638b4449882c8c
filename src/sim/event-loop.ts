/**
 * A model of one process's event loop. Each turn runs the timers that are due, then reads what has come, then runs the
 * immediates. While the process computes or is paused, its own time is ahead of the simulation's, and all else waits.
 */
import type { EventLoop } from '../guard/scheduler/work.js';
import type { Clock, Timer } from '../policy/clock.js';
import type { SimulatedClock } from './clock.js';

type Task = () => void;

const TIMERS = 0;
const READS = 1;
const IMMEDIATES = 2;
/** As in Node. */
const MIN_DELAY_MS = 1;

export class SimulatedLoop implements EventLoop, Clock {
  readonly #clock: SimulatedClock;
  readonly #canLag: boolean;
  readonly #phases: [Task[], Task[], Task[]] = [[], [], []];
  readonly #afterPromises: Task[] = [];
  #phase = IMMEDIATES;
  /** What is left of the present phase, last first. */
  #batch: Task[] = [];
  #busyUntil = 0;
  #busyMs = 0;
  #isAwake = false;

  /** Without `canLag` it is never busy, so its timers and reads need not wait for a turn, which is much cheaper. */
  constructor(clock: SimulatedClock, canLag: boolean) {
    this.#clock = clock;
    this.#canLag = canLag;
  }

  /** How much later than the simulation's present the running code takes effect. */
  get lagMs(): number {
    return this.now() - this.#clock.now();
  }

  now(): number {
    return Math.max(this.#busyUntil, this.#clock.now());
  }

  idleMs(): number {
    return this.now() - this.#busyMs;
  }

  compute(ms: number): void {
    if (!this.#canLag || ms <= 0) return;
    this.#busyUntil = this.now() + ms;
    this.#busyMs += ms;
  }

  pauseUntil(time: number): void {
    this.compute(time - this.now());
  }

  setTimer(delayMs: number, fire: Task): Timer {
    if (!this.#canLag) return this.#clock.setTimer(delayMs, fire);
    let isCancelled = false;
    const timer = this.#clock.setTimer(this.lagMs + delayMs, () => this.#add(TIMERS, () => isCancelled || fire()));
    return {
      cancel() {
        isCancelled = true;
        timer.cancel();
      },
    };
  }

  setBackgroundTimer(delayMs: number, fire: Task): Timer {
    return this.setTimer(delayMs, fire);
  }

  after(delayMs: number, run: Task): void {
    this.setTimer(Math.max(MIN_DELAY_MS, delayMs), run);
  }

  /** Something has come from outside the process. */
  read(run: Task): void {
    if (this.#canLag) this.#add(READS, run);
    else run();
  }

  nextTurn(run: Task): void {
    this.#add(IMMEDIATES, run);
  }

  afterPromises(run: Task): void {
    this.#afterPromises.push(run);
    this.#wake();
  }

  #add(phase: 0 | 1 | 2, task: Task): void {
    this.#phases[phase].push(task);
    this.#wake();
  }

  #wake(): void {
    if (!this.#isAwake) this.#clock.setTimer(this.lagMs, this.#run);
    this.#isAwake = true;
  }

  readonly #run = (): void => {
    while (this.lagMs === 0) {
      const task = this.#afterPromises.shift() ?? this.#nextTask();
      if (task === undefined) {
        this.#isAwake = false;
        this.#phase = IMMEDIATES;
        return;
      }
      task();
    }
    this.#clock.setTimer(this.lagMs, this.#run);
  };

  #nextTask(): Task | undefined {
    const phases = this.#phases;
    for (let tried = 0; this.#batch.length === 0 && tried < phases.length; tried++) {
      this.#phase = (this.#phase + 1) % phases.length;
      const waiting = phases[this.#phase]!;
      if (waiting.length === 0) continue;
      phases[this.#phase] = this.#batch;
      this.#batch = waiting.reverse();
    }
    return this.#batch.pop();
  }
}
