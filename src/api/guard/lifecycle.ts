/** What a guard is in any protocol: its core, its readiness, its entry in a registry, and its drain. */
import { setMaxListeners } from 'node:events';
import { callback, either, flag, list, oneOf, rule, type Rules, section } from '../../config/options.js';
import { type BoundServer, REGISTER_RULE, Registration } from '../../discovery/registration.js';
import {
  Drain,
  DRAIN_RULES,
  type DrainReport,
  type DrainSettings,
  type DrainTarget,
  resolveDrain,
} from '../../guard/drain.js';
import type { RequestWatch } from '../../guard/observer.js';
import { drainClock } from '../../runtime/clock.js';
import type { Listenable } from '../../runtime/emitter.js';
import { isInKubernetes } from '../../runtime/environment.js';
import { warn } from '../../runtime/hooks.js';
import { EventLog } from '../../telemetry/event-log.js';
import { type Drainable, joinShutdown } from '../../runtime/shutdown.js';
import { DEFENCE_RULES, type DefenceOptions, GuardCore, type GuardEvents, type GuardSnapshot } from './core.js';
import type { Feature, FeatureOptions } from '../features/features.js';
import { guardComponent } from './component.js';
import { withComponent } from '../component.js';
import { GUARD_MESSAGES } from '../../telemetry/messages/guard.js';

const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR2', 'SIGBREAK'] as const;

type DrainSignal = (typeof SIGNALS)[number];

export interface LifeOptions extends DefenceOptions {
  /** Where to be listed while ready, such as `etcd://10.0.0.9:2379/services/orders/`. By default, nowhere. */
  register?: string;
  /** Signals on which to drain every guard in the process, run `cleanUp` and exit. By default, none. */
  drainOn?: readonly DrainSignal[] | DrainSignal;
  /** The times of the drain. By default, a notice of 2 to 8 s (10 to 15 s inside Kubernetes) and a deadline of 25 s. */
  drain?: DrainSettings;
  /** Runs between the drain and the exit that a signal began. It gets 4 s. By default, nothing runs. */
  cleanUp?: (report: DrainReport) => unknown;
  /** The heartbeat says "starting" until this resolves. Requests are served all the same. By default, it does not wait. */
  ready?: PromiseLike<unknown>;
  /** Whether a handler's cluster calls inherit its request's criticality, and a trusted caller's time left. Default `true`. */
  context?: boolean;
}

export interface Guard extends Listenable<GuardEvents> {
  /** Aborts when the notice is over. Streams, long polls and WebSockets should end then. */
  readonly signal: AbortSignal;
  /** Declares a piece of optional work, which is switched off under pressure. */
  feature(name: string, options?: FeatureOptions): Feature;
  /** Drains the server, once however often it is called. It never exits the process. */
  drain(): Promise<DrainReport>;
  /** Its counts, its limits and the state of each defence, as plain JSON. */
  snapshot(): GuardSnapshot;
}

export const LIFE_RULES: Rules<LifeOptions> = {
  register: REGISTER_RULE,
  drainOn: either(list(oneOf(SIGNALS), 0, SIGNALS.length), oneOf(SIGNALS)),
  drain: section(DRAIN_RULES),
  cleanUp: callback(),
  ready: rule('a promise', (value) => typeof (value as Promise<unknown> | null)?.then === 'function'),
  context: flag,
  ...DEFENCE_RULES,
};

export class Lifecycle {
  readonly guard: Guard;
  readonly core: GuardCore;
  readonly drain: Drain;
  readonly watch: RequestWatch;
  readonly #options: LifeOptions;
  readonly #registration: Registration;
  readonly #member: Drainable;
  #awaitsReady: boolean;
  #draining: Promise<DrainReport> | undefined;
  #leaveShutdown = (): void => {};

  constructor(options: LifeOptions, place: BoundServer, listener: DrainTarget) {
    const { ready, cleanUp } = (this.#options = options);
    const settings = resolveDrain(options.drain ?? {}, isInKubernetes(), ['drain']);
    const events = new EventLog('guard', () => options.name, GUARD_MESSAGES);
    this.watch = events.recording;
    const finishing = new AbortController();
    // Every open stream may listen.
    setMaxListeners(0, finishing.signal);
    this.drain = new Drain(settings, drainClock, listener, (event) => {
      events.recording.hasStopped = event.phase === 'stopped';
      events.emit('phase', event);
      if (event.phase === 'finish') finishing.abort(new DOMException('The server is draining', 'AbortError'));
    });
    const core = (this.core = new GuardCore(options, events.emit, this.drain));
    this.#awaitsReady = ready !== undefined;
    ready?.then(
      () => (this.#awaitsReady = false),
      (error: unknown) => warn('The promise in the option "ready" was rejected, so the server stays unready.', error),
    );
    this.#registration = new Registration(place, this.isStarting, (event) => events.emit('registry', event));
    this.#member = {
      drain: (skipNotice) => {
        if (skipNotice || !place.listening) this.drain.skipNotice();
        return this.#drainOnce();
      },
      cleanUp: async () => cleanUp?.(await this.#drainOnce()),
    };
    const drain = (): Promise<DrainReport> => this.#drainOnce().finally(this.#leaveShutdown);
    this.guard = events.addTo({
      signal: finishing.signal,
      drain,
      feature: (name: string, featureOptions?: FeatureOptions) => core.features.feature(name, featureOptions),
      snapshot: () => this.snapshot(),
    });
    withComponent(this.guard, guardComponent(this, events, drain));
  }

  snapshot(): GuardSnapshot {
    return this.core.snapshot(this.drain.phase, this.isStarting());
  }

  readonly isStarting = (): boolean => this.#awaitsReady || this.core.awaitsSwitches;

  /** At first, and whenever the server listens. */
  start(): void {
    const { register, drainOn = [] } = this.#options;
    this.core.start();
    if (this.drain.phase === 'serving') void this.#registration.use(register);
    this.#leaveShutdown = joinShutdown(this.#member, [drainOn].flat());
  }

  /** The server has closed. If the application closed it, it no longer holds on to the signals. */
  stop(): void {
    this.core.stop();
    void this.#registration.use(undefined);
    if (this.drain.phase === 'serving') this.#leaveShutdown();
  }

  #drainOnce(): Promise<DrainReport> {
    return (this.#draining ??= this.#registration.withdrawAnd(() => new Promise((done) => this.drain.start(done))));
  }
}
