/** The production guard, in front of a simulated node. One lives as long as the node's process. */
import type { Report } from '../cluster/attempt.js';
import type { Criticality } from '../policy/criticality.js';
import { Drain, resolveDrain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import { Pipeline } from '../guard/pipeline.js';
import { Visit } from '../guard/permit.js';
import type { SimulatedClock } from './clock.js';

/** An attempt that has reached a node. */
export interface Arrival {
  readonly criticality: Criticality;
  readonly path: string;
  readonly timeLeftMs: number;
  /** Set by the node, to hear that the caller has given up. */
  onAbandoned: (() => void) | undefined;
  /** Runs the handler, which may never answer. */
  handle(onAnswer: (outcome: 'success' | 'failure') => void): void;
  reply(report: Report): void;
}

class SimulatedVisit extends Visit {
  readonly #arrival: Arrival;
  readonly #guard: SimulatedGuard;

  constructor(arrival: Arrival, guard: SimulatedGuard, now: number) {
    super({ method: 'POST', path: arrival.path, criticality: arrival.criticality }, now, {
      timeLeftMs: arrival.timeLeftMs,
      isTrusted: false,
    });
    this.#arrival = arrival;
    this.#guard = guard;
  }

  start(): void {
    const { pipeline } = this.#guard;
    if (this.isWithoutCaller) pipeline.noteClosed(this);
    this.#arrival.handle((outcome) => {
      pipeline.noteAnswered(this, outcome === 'failure');
      pipeline.noteDone(this);
      this.#guard.reply(this.#arrival, { outcome, mayHaveRun: true });
    });
  }

  refuse({ reason, retryAfterMs }: Refusal): void {
    this.#guard.reply(this.#arrival, {
      outcome: reason === 'expired' ? 'cancelled' : reason,
      mayHaveRun: false,
      retryAfterMs,
    });
  }
}

export class SimulatedGuard {
  readonly pipeline: Pipeline;
  isListening = true;
  readonly #clock: SimulatedClock;
  readonly #drain: Drain;
  /** The arrivals whose caller still waits. */
  readonly #open = new Set<Arrival>();
  #isAwake = false;
  #isDead = false;

  constructor(clock: SimulatedClock) {
    this.#clock = clock;
    this.pipeline = new Pipeline({ maxConcurrency: undefined, observeOnly: false }, clock, {
      onWork: () => this.#wake(),
      onShedding: () => {},
      canDegradeFurther: () => false,
    });
    const listener = {
      stopListening: () => void (this.isListening = false),
      closeIdle: () => this.#open.size === 0,
      cutAll: () => ({ requests: this.#open.size, upgrades: 0 }),
    };
    this.#drain = new Drain(resolveDrain({}, false, []), clock, listener, () => {});
  }

  get isDraining(): boolean {
    return this.#drain.phase !== 'serving';
  }

  receive(arrival: Arrival): void {
    if (!this.#drain.admits()) return this.reply(arrival, { outcome: 'draining', mayHaveRun: false });
    const visit = new SimulatedVisit(arrival, this, this.#clock.now());
    this.#open.add(arrival);
    arrival.onAbandoned = () => {
      if (!this.#open.delete(arrival)) return;
      const runs = visit.stage === 'waiting' && !this.#isDead && this.pipeline.keepsWithoutCaller(visit);
      if (!runs) this.pipeline.noteClosed(visit);
    };
    this.pipeline.arrive(visit);
  }

  reply(arrival: Arrival, report: Report): void {
    if (this.#isDead) return;
    this.#open.delete(arrival);
    arrival.reply(this.isDraining ? { ...report, notice: 'draining' } : report);
  }

  drain(done: () => void): void {
    if (!this.isDraining) this.#drain.start(() => this.#isDead || done());
  }

  /** The process dies, and its callers' connections with it. */
  kill(): void {
    this.#isDead = true;
    for (const arrival of this.#open) {
      arrival.onAbandoned?.();
      arrival.reply({ outcome: 'failure', mayHaveRun: true });
    }
  }

  #wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    this.#clock.setTimer(0, () => {
      for (let visit = this.pipeline.take(); visit !== undefined; visit = this.pipeline.take()) visit.start();
      this.#isAwake = false;
    });
  }
}
