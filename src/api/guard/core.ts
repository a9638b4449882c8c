/** What stands between a server's drain and its handler, in any protocol: its own breaker, its features and admission. */
import type { Hold } from '../../policy/hold.js';
import { flag, integer, milliseconds, type Rules } from '../../config/options.js';
import { TENANT_WEIGHTS_RULE, type TenantWeights } from '../../config/tenants.js';
import { resolveSwitches, SWITCHES_RULE, SwitchView } from '../../discovery/switches/switches.js';
import type { AdmissionSettings } from '../../guard/admission.js';
import type { ServerBreakerGate } from '../../guard/breaker/gate.js';
import { Pipeline, type PipelineWorld, type ProtectionSnapshot } from '../../guard/pipeline.js';
import { realClock } from '../../runtime/clock.js';
import { observeOnlyByEnvironment } from '../../runtime/environment.js';
import type { Explained, EventLog } from '../../telemetry/event-log.js';
import type { RecordEvents } from '../../telemetry/records/record.js';
import { Pacer } from '../../guard/scheduler/pacer.js';
import { Scheduler } from '../../guard/scheduler/scheduler.js';
import { realLoop } from '../../runtime/event-loop.js';
import type { DrainPhase } from '../../guard/drain.js';
import {
  createServerBreaker,
  SERVER_BREAKER_RULES,
  type OwnBreakerOptions,
  type OwnBreakerSnapshot,
} from './breaker.js';
import {
  createFeatures,
  type DrainView,
  type Features,
  type FeaturesSnapshot,
  NAME_RULE,
} from '../features/features.js';
import type { GuardChanges } from '../../telemetry/messages/guard.js';
import { KernelQueue } from '../../runtime/kernel-queue.js';

export interface DefenceOptions extends OwnBreakerOptions {
  /** The service's name, which heartbeats give and fleet switches go by. 1 to 200 characters. Default `unnamed`. */
  name?: string;
  /** The store of the fleet switches, such as `k8s://shop/switches`, or `false` for none. By default, that in `WEIRGATE_SWITCHES`. */
  switches?: string | false;
  /** A fixed limit on the requests whose response has not ended. From 1 to 1,000,000. By default, limits are learned. */
  maxConcurrency?: number;
  /** The longest that a request may wait before it is refused. At least 0 ms. By default, as long as its caller does. */
  maxWaitMs?: number;
  /** For up to 10,000 tenants' ids, how many shares each gets, from 0.001 to 1000. By default, every tenant has one. */
  tenantWeights?: TenantWeights;
  /** Count the requests that would be refused, and serve them all the same. The drain still works. Default `false`. */
  observeOnly?: boolean;
}

export const DEFENCE_RULES: Rules<DefenceOptions> = {
  name: NAME_RULE,
  switches: SWITCHES_RULE,
  maxConcurrency: integer(1, 1_000_000),
  maxWaitMs: milliseconds(0),
  tenantWeights: TENANT_WEIGHTS_RULE,
  observeOnly: flag,
  ...SERVER_BREAKER_RULES,
};

export type CoreDrain = DrainView & PipelineWorld['drain'];

export type GuardEvents = Explained<GuardChanges> & RecordEvents;

export interface GuardSnapshot extends ProtectionSnapshot, OwnBreakerSnapshot, FeaturesSnapshot {
  readonly name: string;
  readonly phase: DrainPhase;
  /** What the heartbeat says. */
  readonly ready: boolean;
}

const WORLD = { clock: realClock, random: Math.random };

export class GuardCore {
  // These three change only in the proxy, with a reload.
  name!: string;
  features: Features;
  breaker: ServerBreakerGate;
  readonly pipeline: Pipeline;
  /** Every part reads this one copy. */
  readonly #mode: AdmissionSettings & { observeOnly: boolean };
  readonly #scheduler: Scheduler;
  readonly #kernelQueue = new KernelQueue();
  readonly #emit: EventLog<GuardChanges>['emit'];
  readonly #drain: CoreDrain;
  readonly #switches: SwitchView;
  #store!: string | false;
  #observesByOption!: boolean;
  #hasBeenReady = false;

  /** It follows the fleet's switches only once `start` has been called. */
  constructor(
    options: DefenceOptions,
    emit: EventLog<GuardChanges>['emit'],
    drain: CoreDrain,
    pacer: Pacer = new Pacer(realLoop),
  ) {
    this.#emit = emit;
    this.#drain = drain;
    this.#scheduler = new Scheduler((now) => this.pipeline.take(now), pacer);
    this.#switches = new SwitchView(emit, () => this.#followSwitches());
    this.#readSwitchOptions(options);
    const mode = (this.#mode = { ...limitsIn(options), observeOnly: this.#observesByOption });
    this.pipeline = new Pipeline(mode, {
      clock: realClock,
      drain,
      onWork: (hasArrived) => (hasArrived && mode.observeOnly ? this.#startAtOnce() : this.#scheduler.wake()),
      unreadLoad: () => this.#kernelQueue.load,
      onRefusal: () => this.#scheduler.noteRefusal(),
      onLeft: () => this.#scheduler.noteLeft(),
      onShedding: (active, evidence) => emit('shedding', { active, evidence }),
    });
    this.breaker = this.#breakerFor(options);
    this.features = this.#noFeatures();
    this.#useGates();
  }

  get observeOnly(): boolean {
    return this.#mode.observeOnly;
  }

  get observeOnlyHold(): Hold {
    return this.#switches.observeOnlyHold(this.name);
  }

  noteConnection(): void {
    (this.#mode.observeOnly ? this.#kernelQueue : this.#scheduler).noteConnection();
  }

  holdObserveOnly(hold: Hold): void {
    this.#switches.ownObserveOnly = hold;
    this.#followSwitches();
  }

  /** Holds what an operator holds in the other. */
  holdAs(other: GuardCore): void {
    this.breaker.hold(other.breaker.snapshot().breaker.hold);
    this.#holdFeaturesAs(other.features);
    this.holdObserveOnly(other.#switches.ownObserveOnly);
  }

  /** A server that reported ready before it knew the switches would serve what the fleet has switched off. */
  get awaitsSwitches(): boolean {
    return !this.#hasBeenReady && this.#switches.isAwaited;
  }

  start(): void {
    this.#switches.use(this.#store);
    this.#followSwitches();
  }

  snapshot(phase: DrainPhase, isStarting: boolean): GuardSnapshot {
    return {
      name: this.name,
      phase,
      ready: phase === 'serving' && !isStarting,
      ...this.pipeline.snapshot(),
      ...this.breaker.snapshot(),
      ...this.features.snapshot(),
    };
  }

  stop(): void {
    this.#switches.use(false);
    for (const gate of this.pipeline.gates) gate.stop();
  }

  /** The queue and its counts stay, and the new settings hold for those that wait in it too. */
  protected reconfigure(options: DefenceOptions): void {
    // A server that serves already must not turn unready for a new store: a reload reaches a whole fleet at once.
    this.#hasBeenReady = !this.awaitsSwitches;
    this.#readSwitchOptions(options);
    Object.assign(this.#mode, limitsIn(options));
    this.start();
    this.pipeline.followSettings();
  }

  protected replaceBreaker(options: DefenceOptions): void {
    const former = this.breaker;
    former.stop();
    this.breaker = this.#breakerFor(options);
    this.breaker.hold(former.snapshot().breaker.hold);
    this.#useGates();
  }

  protected replaceFeatures(declare: () => void): void {
    const former = this.features;
    former.stop();
    this.features = this.#noFeatures();
    declare();
    this.#holdFeaturesAs(former);
    this.#useGates();
  }

  #holdFeaturesAs({ switches }: Features): void {
    for (const { settings, ownHold, heldUntil } of switches)
      this.features.holdByName(settings.name, ownHold, heldUntil - realClock.now());
  }

  #readSwitchOptions({ name = 'unnamed', switches, observeOnly }: DefenceOptions): void {
    this.name = name;
    this.#store = resolveSwitches(switches);
    this.#observesByOption = observeOnlyByEnvironment() || observeOnly === true;
  }

  #breakerFor(options: DefenceOptions): ServerBreakerGate {
    return createServerBreaker(options, WORLD, (name, event) => this.#emit(name, event as never));
  }

  #noFeatures(): Features {
    const host = {
      pressure: this.pipeline.queue,
      mode: this.#mode,
      drain: this.#drain,
      isUp: (name: string) => this.breaker.isUp(name),
      fleetHoldOf: (name: string) => this.#switches.holdOf(name, this.name),
    };
    return createFeatures(WORLD, host, this.#emit);
  }

  /** The breaker speaks for the whole server, so it comes before the features. */
  #useGates(): void {
    this.pipeline.gates = [this.breaker, this.features];
  }

  /**
   * As a bare server does. A queue that refuses nothing would take in more than that, and serve it all too late.
   * The scheduler works off those that waited as the mode began.
   */
  #startAtOnce(): void {
    const now = realClock.now();
    this.#kernelQueue.noteRequest(now);
    this.pipeline.take(now)?.start();
  }

  #followSwitches(): void {
    const observeOnly = this.#switches.observesOnly(this.name) ?? this.#observesByOption;
    this.features.followFleet();
    if (observeOnly === this.#mode.observeOnly) return;
    this.#mode.observeOnly = observeOnly;
    this.#emit('observing', { active: observeOnly });
    this.features.noteNewMode();
    this.pipeline.queue.followSettings();
  }
}

const limitsIn = ({
  maxConcurrency,
  maxWaitMs,
  tenantWeights,
}: DefenceOptions): Omit<AdmissionSettings, 'observeOnly'> => ({
  maxConcurrency,
  maxWaitMs,
  tenantWeights,
});
