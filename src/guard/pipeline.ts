/** A request's way through a guard, in any protocol. `admit` is its whole path. */
import type { Clock } from '../policy/clock.js';
import { Tenants, type TenantSnapshot } from '../policy/queue/tenants.js';
import { Admission, type AdmissionSettings, type AdmissionWatcher, EXPIRED } from './admission.js';
import type { Gate, Refusal } from './gate.js';
import { type PermitHost, RequestPermit } from './permit.js';
import type { Arrival } from './request.js';
import type { Startable } from './scheduler/work.js';
import { GuardStats } from './stats.js';

type ByReason = Readonly<Partial<Record<Refusal['reason'], number>>>;

/** Exempt requests and heartbeats are not counted. `requests` equals `started + waiting + left` plus the sum of `refused`. */
export interface ProtectionSnapshot {
  readonly observeOnly: boolean;
  /** Whether admission is refusing what the server cannot take. */
  readonly shedding: boolean;
  /** Whether requests are queueing, or have just been refused. Features that follow `pressure` go off while it lasts. */
  readonly pressed: boolean;
  readonly requests: number;
  readonly started: number;
  /** Of those started, the ones whose handler is not done. */
  readonly running: number;
  readonly waiting: number;
  /** Requests that did not run since their caller had left: while the guard was shedding, or before they were complete. */
  readonly left: number;
  /** The answers that handlers have begun. A failure is a 5xx, or in gRPC its like. */
  readonly outcomes: { readonly success: number; readonly failure: number };
  readonly refused: ByReason;
  /** What observe-only mode would have refused. */
  readonly observed: ByReason;
  /** The learned limit of each kind of request that has one now, or `maxConcurrency` for the route `*`. */
  readonly limits: readonly { readonly route: string; readonly limit: number }[];
  /** The ten heaviest and the sum of the others, if any request has had a tenant. */
  readonly tenants: readonly TenantSnapshot[];
}

export interface PipelineWorld extends AdmissionWatcher {
  readonly clock: Clock;
  readonly drain: { admits(): boolean };
  onRefusal?(): void;
  onLeft?(): void;
}

export class Pipeline implements PermitHost {
  readonly clock: Clock;
  readonly settings: AdmissionSettings;
  gates: readonly Gate[] = [];
  readonly queue: Admission;
  readonly stats = new GuardStats();
  readonly tenants = new Tenants();
  readonly #world: PipelineWorld;

  constructor(settings: AdmissionSettings, world: PipelineWorld) {
    this.clock = world.clock;
    this.settings = settings;
    this.tenants.setWeights(settings.tenantWeights);
    this.queue = new Admission(settings, world.clock, world);
    this.#world = world;
  }

  admit(arrival: Arrival): void {
    // 1. Once its notice is over, a draining server takes nothing new.
    if (!this.#world.drain.admits()) return arrival.refuseForDrain();

    // 2. The protocol reads its route, its criticality and its deadline, and is handed the permit.
    arrival.read((request) => {
      const now = this.clock.now();
      const permit = new RequestPermit(this, request, now);
      request.attach(permit);

      // 3. An exempt request, such as a health check, starts at once and is not counted.
      if (request.isExempt) return permit.start();
      this.stats.counts.requests++;

      // 4. Its deadline, the server's own breaker and the features may each refuse it before it has waited.
      let refusal = permit.deadline <= now ? EXPIRED : undefined;
      for (const gate of this.gates) refusal ??= gate.refusal(permit, now);
      if (refusal !== undefined) permit.turnDown(refusal);
      if (refusal !== undefined && !this.settings.observeOnly) return;

      // 5. It waits in its partition. The queue refuses it there, or the scheduler takes it and starts its handler.
      //    The protocol then settles the permit as the answer begins, which teaches the limit and the gates.
      permit.enqueue(refusal !== undefined);
    });
  }

  /** For once its settings have been changed. */
  followSettings(): void {
    this.tenants.setWeights(this.settings.tenantWeights);
    this.queue.followSettings();
  }

  /** The next request that may run. It counts as running from here on, so it must be started. */
  take(now: number = this.clock.now()): Startable | undefined {
    return this.queue.take(now);
  }

  /** What a served answer should tell its caller. */
  get notice(): Gate['notice'] {
    if (this.settings.observeOnly) return undefined;
    for (const { notice } of this.gates) if (notice !== undefined) return notice;
    return undefined;
  }

  onRefusal(): void {
    this.#world.onRefusal?.();
  }

  onLeft(): void {
    this.#world.onLeft?.();
  }

  snapshot(): ProtectionSnapshot {
    const { queue, stats } = this;
    const { observeOnly, maxConcurrency = Infinity } = this.settings;
    return {
      observeOnly,
      shedding: queue.isShedding,
      pressed: queue.isPressed(this.clock.now()),
      ...stats.counts,
      running: queue.fixedLimit.running,
      waiting: queue.waiting,
      outcomes: { ...stats.outcomes },
      refused: stats.refused.byReason(),
      observed: stats.observed.byReason(),
      limits: maxConcurrency === Infinity ? queue.limits : [{ route: '*', limit: maxConcurrency }],
      tenants: this.tenants.heaviest,
    };
  }
}
