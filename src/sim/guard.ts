/** The production guard and its scheduler, in front of a simulated node. One lives as long as the node's process. */
import type { Report } from '../cluster/attempt.js';
import { labelOf, type Tenant, type TenantWeights } from '../config/tenants.js';
import type { Criticality } from '../policy/criticality.js';
import { Drain, resolveDrain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import { Pipeline } from '../guard/pipeline.js';
import type { Deadline, IncomingRequest, Permit } from '../guard/request.js';
import { Pacer } from '../guard/scheduler/pacer.js';
import { Scheduler } from '../guard/scheduler/scheduler.js';
import type { Answer, Delivery } from './delivery.js';
import type { SimulatedLoop } from './event-loop.js';
import { MESSAGE_CPU_MS } from './scenario.js';

type Handler = (delivery: Delivery, answer: Answer) => void;

class SimulatedRequest implements IncomingRequest {
  readonly method = 'POST';
  readonly path: string;
  readonly criticality: Criticality;
  readonly deadline: Deadline;
  readonly timeoutMs = Infinity;
  readonly isExempt = false;
  readonly tenant: Tenant | undefined;
  readonly #delivery: Delivery;
  readonly #guard: SimulatedGuard;
  #permit!: Permit;

  constructor(delivery: Delivery, guard: SimulatedGuard) {
    const { tenant } = delivery.offer;
    this.tenant = tenant === undefined ? undefined : { label: labelOf(tenant) };
    this.path = delivery.offer.kind.path;
    this.criticality = delivery.offer.kind.criticality;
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
    this.#guard.handle(this.#delivery, (outcome) => {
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
  readonly handle: Handler;
  readonly #loop: SimulatedLoop;
  readonly #drain: Drain;
  readonly #pipeline: Pipeline;
  /** The deliveries whose caller still waits. */
  readonly #open = new Set<Delivery>();
  #isDead = false;

  constructor(loop: SimulatedLoop, handle: Handler, tenantWeights: TenantWeights | undefined) {
    this.handle = handle;
    this.#loop = loop;
    const scheduler = new Scheduler((now) => this.#pipeline.take(now), new Pacer(loop));
    const server = {
      stopListening: () => void (this.isListening = false),
      closeIdle: () => this.#open.size === 0,
      cutAll: () => ({ requests: this.#open.size, upgrades: 0 }),
    };
    this.#drain = new Drain(resolveDrain({}, false, []), loop, server, () => {});
    this.#pipeline = new Pipeline(
      { maxConcurrency: undefined, maxWaitMs: undefined, tenantWeights, observeOnly: false },
      {
        clock: loop,
        drain: this.#drain,
        onWork: () => scheduler.wake(),
        onRefusal: () => scheduler.noteRefusal(),
        onLeft: () => scheduler.noteLeft(),
        onShedding: () => {},
      },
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
    // The end of the connection is read after the request that it carried.
    if (delivery.hasHungUp) delivery.onAbandoned?.();
  }

  watch(delivery: Delivery, permit: Permit): void {
    this.#open.add(delivery);
    const onClosed = (): void => {
      if (this.#open.delete(delivery) && (this.#isDead || !permit.keepsWithoutCaller())) permit.close();
    };
    delivery.onAbandoned = () => this.#loop.read(onClosed);
  }

  reply(delivery: Delivery, report: Report): void {
    if (this.#isDead) return;
    this.#open.delete(delivery);
    this.#loop.compute(MESSAGE_CPU_MS);
    delivery.reply(this.isDraining ? { ...report, notice: 'draining' } : report, this.#loop.lagMs);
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
}
