/** The production guard, in front of a simulated node. One lives as long as the node's process. */
import type { Report } from '../cluster/attempt.js';
import type { Criticality } from '../policy/criticality.js';
import { Drain, resolveDrain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import { Pipeline } from '../guard/pipeline.js';
import type { Deadline, IncomingRequest, Permit } from '../guard/request.js';
import type { SimulatedClock } from './clock.js';

/** An attempt that has reached a node. */
export interface Delivery {
  readonly criticality: Criticality;
  readonly path: string;
  readonly timeLeftMs: number;
  /** Set by the node, to hear that the caller has given up. */
  onAbandoned: (() => void) | undefined;
  /** Runs the handler, which may never answer. */
  handle(onAnswer: (outcome: 'success' | 'failure') => void): void;
  reply(report: Report): void;
}

class SimulatedRequest implements IncomingRequest {
  readonly method = 'POST';
  readonly path: string;
  readonly criticality: Criticality;
  readonly deadline: Deadline;
  readonly timeoutMs = Infinity;
  readonly isExempt = false;
  readonly #delivery: Delivery;
  readonly #guard: SimulatedGuard;
  #permit!: Permit;

  constructor(delivery: Delivery, guard: SimulatedGuard) {
    this.path = delivery.path;
    this.criticality = delivery.criticality;
    this.deadline = { timeLeftMs: delivery.timeLeftMs, isTrusted: false };
    this.#delivery = delivery;
    this.#guard = guard;
  }

  attach(permit: Permit): void {
    this.#permit = permit;
    this.#guard.watch(this.#delivery, permit);
  }

  start(): void {
    const permit = this.#permit;
    if (permit.isWithoutCaller) permit.close();
    this.#delivery.handle((outcome) => {
      permit.settle(outcome);
      permit.close();
      this.#guard.reply(this.#delivery, { outcome, mayHaveRun: true });
    });
  }

  refuse({ reason, retryAfterMs }: Refusal): void {
    this.#guard.reply(this.#delivery, {
      outcome: reason === 'expired' ? 'cancelled' : reason,
      mayHaveRun: false,
      retryAfterMs,
    });
  }
}

export class SimulatedGuard {
  isListening = true;
  readonly #clock: SimulatedClock;
  readonly #drain: Drain;
  readonly #pipeline: Pipeline;
  /** The deliveries whose caller still waits. */
  readonly #open = new Set<Delivery>();
  #isAwake = false;
  #isDead = false;

  constructor(clock: SimulatedClock) {
    this.#clock = clock;
    const server = {
      stopListening: () => void (this.isListening = false),
      closeIdle: () => this.#open.size === 0,
      cutAll: () => ({ requests: this.#open.size, upgrades: 0 }),
    };
    this.#drain = new Drain(resolveDrain({}, false, []), clock, server, () => {});
    this.#pipeline = new Pipeline(
      { maxConcurrency: undefined, observeOnly: false },
      { clock, drain: this.#drain, onWork: () => this.#wake(), onShedding: () => {}, canDegradeFurther: () => false },
    );
  }

  get isDraining(): boolean {
    return this.#drain.phase !== 'serving';
  }

  receive(delivery: Delivery): void {
    this.#pipeline.admit({
      refuseForDrain: () => this.reply(delivery, { outcome: 'draining', mayHaveRun: false }),
      read: (next) => next(new SimulatedRequest(delivery, this)),
    });
  }

  watch(delivery: Delivery, permit: Permit): void {
    this.#open.add(delivery);
    delivery.onAbandoned = () => {
      if (this.#open.delete(delivery) && (this.#isDead || !permit.keepsWithoutCaller())) permit.close();
    };
  }

  reply(delivery: Delivery, report: Report): void {
    if (this.#isDead) return;
    this.#open.delete(delivery);
    delivery.reply(this.isDraining ? { ...report, notice: 'draining' } : report);
  }

  drain(done: () => void): void {
    if (!this.isDraining) this.#drain.start(() => this.#isDead || done());
  }

  /** The process dies, and its callers' connections with it. */
  kill(): void {
    this.#isDead = true;
    for (const delivery of this.#open) {
      delivery.onAbandoned?.();
      delivery.reply({ outcome: 'failure', mayHaveRun: true });
    }
  }

  #wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    this.#clock.setTimer(0, () => {
      for (let next = this.#pipeline.take(); next !== undefined; next = this.#pipeline.take()) next.start();
      this.#isAwake = false;
    });
  }
}
