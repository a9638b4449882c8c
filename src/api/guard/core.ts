/** What stands between a server's drain and its handler, in any protocol: its own breaker, its features and admission. */
import type { Hold } from '../../policy/hold.js';
import { flag, integer, type Rules } from '../../config/options.js';
import { resolveSwitches, SWITCHES_RULE, SwitchView } from '../../discovery/switches/switches.js';
import type { OwnBreakerGate } from '../../guard/breaker/gate.js';
import { Protection, type ProtectionSnapshot } from '../../guard/pipeline.js';
import { realClock } from '../../runtime/clock.js';
import { observeOnlyByEnvironment } from '../../runtime/environment.js';
import type { Explained, Journal } from '../../telemetry/event-log.js';
import { Pump } from '../../runtime/scheduler.js';
import type { DrainPhase } from '../../guard/drain.js';
import { createOwnBreaker, OWN_BREAKER_RULES, type OwnBreakerOptions, type OwnBreakerSnapshot } from './breaker.js';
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
  /** Count the requests that would be refused, and serve them all the same. The drain still works. Default `false`. */
  observeOnly?: boolean;
}

export const DEFENCE_RULES: Rules<DefenceOptions> = {
  name: NAME_RULE,
  switches: SWITCHES_RULE,
  maxConcurrency: integer(1, 1_000_000),
  observeOnly: flag,
  ...OWN_BREAKER_RULES,
};

export type GuardEvents = Explained<GuardChanges>;

export interface GuardSnapshot extends ProtectionSnapshot, OwnBreakerSnapshot, FeaturesSnapshot {
  readonly name: string;
  readonly phase: DrainPhase;
  /** What the heartbeat says. */
  readonly ready: boolean;
}

export class Defences {
  readonly name: string;
  readonly protection: Protection;
  readonly pump = new Pump((now) => this.protection.take(now));
  readonly features: Features;
  readonly breaker: OwnBreakerGate;
  /** Every part reads this one copy. */
  readonly #mode: { readonly maxConcurrency: number | undefined; observeOnly: boolean };
  readonly #kernelQueue = new KernelQueue();
  readonly #emit: Journal<GuardChanges>['emit'];
  readonly #switches: SwitchView;
  readonly #store: string | false;
  readonly #observesByOption: boolean;
  #hasBeenReady = false;

  /** It follows the fleet's switches only once `start` has been called. */
  constructor(options: DefenceOptions, emit: Journal<GuardChanges>['emit'], drain: DrainView) {
    const world = { clock: realClock, random: Math.random };
    this.name = options.name ?? 'unnamed';
    this.#emit = emit;
    this.#store = resolveSwitches(options.switches);
    this.#switches = new SwitchView(emit, () => this.#followSwitches());
    this.#observesByOption = observeOnlyByEnvironment() || options.observeOnly === true;
    const mode = (this.#mode = { maxConcurrency: options.maxConcurrency, observeOnly: this.#observesByOption });
    const breaker = (this.breaker = createOwnBreaker(options, world, (name, event) => emit(name, event as never)));
    this.protection = new Protection(mode, realClock, {
      onWork: () => (mode.observeOnly ? this.#startAtOnce() : this.pump.wake()),
      unreadLoad: () => this.#kernelQueue.load,
      onRefusal: () => this.pump.noteRefusal(),
      onShedding: (active, evidence) => emit('shedding', { active, evidence }),
      canDegradeFurther: () => this.features.canDegradeFurther(),
      hasBeenCatchingUpFor: (ms) => this.pump.hasBeenCatchingUpFor(ms),
    });
    const host = {
      pressure: this.protection.admission,
      mode,
      drain,
      isUp: (name: string) => breaker.isUp(name),
      fleetHoldOf: (name: string) => this.#switches.holdOf(name, this.name),
    };
    this.features = createFeatures(world, host, emit);
    this.protection.gates.push(breaker, this.features);
  }

  get observeOnly(): boolean {
    return this.#mode.observeOnly;
  }

  get observeOnlyHold(): Hold {
    return this.#switches.observeOnlyHold(this.name);
  }

  noteConnection(): void {
    (this.#mode.observeOnly ? this.#kernelQueue : this.pump).noteConnection();
  }

  holdObserveOnly(hold: Hold): void {
    this.#switches.ownObserveOnly = hold;
    this.#followSwitches();
  }

  /** A server that reported ready before it knew the switches would serve what the fleet has switched off. */
  get awaitsSwitches(): boolean {
    return !this.#hasBeenReady && this.#switches.isAwaited;
  }

  /** A server that serves already must not turn unready for a new store: a reload reaches a whole fleet at once. */
  start(former?: Defences): void {
    if (former !== undefined) {
      this.#hasBeenReady = !former.awaitsSwitches;
      this.#switches.takeOver(former.#switches);
      this.breaker.hold(former.breaker.snapshot().breaker.hold);
      for (const { settings, ownHold, heldUntil } of former.features.switches)
        this.features.holdByName(settings.name, ownHold, heldUntil - realClock.now());
    }
    this.#switches.use(this.#store);
    this.#followSwitches();
  }

  snapshot(phase: DrainPhase, isStarting: boolean): GuardSnapshot {
    return {
      name: this.name,
      phase,
      ready: phase === 'serving' && !isStarting,
      ...this.protection.snapshot(),
      ...this.breaker.snapshot(),
      ...this.features.snapshot(),
    };
  }

  stop(): void {
    this.#switches.use(false);
    for (const gate of this.protection.gates) gate.stop();
  }

  /** As a bare server does. A queue that refuses nothing would take in more than that, and serve it all too late. */
  #startAtOnce(): void {
    if (this.protection.admission.waiting > 1) return this.pump.wake();
    const now = realClock.now();
    if (this.protection.admission.waiting > 0) this.#kernelQueue.noteRequest(now);
    this.protection.take(now)?.start();
  }

  #followSwitches(): void {
    const observeOnly = this.#switches.observesOnly(this.name) ?? this.#observesByOption;
    this.features.followFleet();
    if (observeOnly === this.#mode.observeOnly) return;
    this.#mode.observeOnly = observeOnly;
    this.#emit('observing', { active: observeOnly });
    this.features.noteNewMode();
    this.pump.wake();
  }
}
