import { setMaxListeners } from 'node:events';
import { Server as HttpServer } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import { callback, either, flag, integer, list, oneOf, rule, section, text } from '../core/options.js';
import {
  Drain,
  DRAIN_RULES,
  type DrainPhase,
  type DrainReport,
  type DrainSettings,
  resolveDrain,
} from '../guard/drain.js';
import { Protection, type ProtectionSnapshot } from '../guard/protection.js';
import { CLASSIFY_RULES, type ClassifyOptions, createClassifier } from '../http/server-classify.js';
import { ServerConnections } from '../http/server-connections.js';
import { guardServer } from '../http/server-guard.js';
import { realClock } from '../runtime/clock.js';
import { Emitter, type Listenable } from '../runtime/emitter.js';
import { isInKubernetes, observeOnlyByEnvironment } from '../runtime/environment.js';
import { warn } from '../runtime/hooks.js';
import { Pump } from '../runtime/pump.js';
import { joinShutdown } from '../runtime/shutdown.js';
import {
  createOwnBreaker,
  OWN_BREAKER_EVENTS,
  OWN_BREAKER_RULES,
  type OwnBreakerEvents,
  type OwnBreakerOptions,
  type OwnBreakerSnapshot,
} from './guard-breaker.js';
import {
  createFeatures,
  type Feature,
  FEATURE_EVENTS,
  type FeatureEvents,
  type FeatureOptions,
  type FeaturesSnapshot,
} from './guard-features.js';

const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR2', 'SIGBREAK'] as const;

export type DrainSignal = (typeof SIGNALS)[number];

export interface GuardOptions extends ClassifyOptions, OwnBreakerOptions {
  /** The service's name, which heartbeats give. Up to 200 characters. Default `unnamed`. */
  name?: string;
  /** Signals on which to drain every guard in the process, run `cleanUp` and exit. By default, none. */
  drainOn?: readonly DrainSignal[] | DrainSignal;
  drain?: DrainSettings;
  /** Runs between the drain and the exit that a signal began. It gets 4 s. */
  cleanUp?: (report: DrainReport) => unknown;
  /** The heartbeat says "starting" until this resolves. Requests are served all the same. */
  ready?: PromiseLike<unknown>;
  /** A fixed limit on the requests whose response has not ended, in place of the learned one. From 1 to 1,000,000. */
  maxConcurrency?: number;
  /** Count the requests that would be refused, and serve them all the same. The drain still works. Default `false`. */
  observeOnly?: boolean;
  /** Whether a handler's cluster calls inherit its request's criticality and time left. Default `true`. */
  context?: boolean;
}

export interface GuardEvents extends OwnBreakerEvents, FeatureEvents {
  /** Admission began or ceased to refuse what the server cannot take. */
  shedding: { readonly active: boolean };
  /** The drain reached its next phase. */
  phase: { readonly phase: DrainPhase };
}

export interface GuardSnapshot extends ProtectionSnapshot, OwnBreakerSnapshot, FeaturesSnapshot {
  readonly name: string;
  readonly phase: DrainPhase;
  /** What the heartbeat says. */
  readonly ready: boolean;
}

export interface Guard extends Listenable<GuardEvents> {
  /** Aborts when the notice is over. Streams, long polls and WebSockets should end then. */
  readonly signal: AbortSignal;
  /** Declares a piece of optional work, which is switched off under pressure. */
  feature(name: string, options?: FeatureOptions): Feature;
  /** Drains the server, once however often it is called. It never exits the process. */
  drain(): Promise<DrainReport>;
  snapshot(): GuardSnapshot;
}

const OPTIONS = section<GuardOptions>({
  name: text('text of 1 to 200 characters', /^(?=.*\S).{1,200}$/su),
  drainOn: either(list(oneOf(SIGNALS), 0, SIGNALS.length), oneOf(SIGNALS)),
  drain: section(DRAIN_RULES),
  cleanUp: callback(),
  ready: rule('a promise', (value) => typeof (value as Promise<unknown> | null)?.then === 'function'),
  maxConcurrency: integer(1, 1_000_000),
  observeOnly: flag,
  context: flag,
  ...CLASSIFY_RULES,
  ...OWN_BREAKER_RULES,
});

const GUARDED = Symbol.for('weirgate.guarded');

/** The serving side: keeps a server serving under overload, and lets it leave without losing a call. */
export function createGuard(server: HttpServer | HttpsServer, options: GuardOptions = {}): Guard {
  requireUnguardedServer(server);
  const { name = 'unnamed', drainOn = [], cleanUp, ready, ...given } = OPTIONS.read(options, []);
  const settings = resolveDrain(given.drain ?? {}, isInKubernetes(), ['drain']);
  const observeOnly = observeOnlyByEnvironment() || given.observeOnly === true;

  const events = new Emitter<GuardEvents>(['phase', 'shedding', ...OWN_BREAKER_EVENTS, ...FEATURE_EVENTS]);
  const world = { clock: realClock, random: Math.random };
  const breaker = createOwnBreaker(given, world, (eventName, event) => events.emit(eventName, event as never));
  const pump = new Pump(() => protection.take(), !observeOnly);
  const protection: Protection = new Protection({ maxConcurrency: given.maxConcurrency, observeOnly }, realClock, {
    onWork: () => pump.wake(),
    onShedding: (active) => events.emit('shedding', { active }),
    canDegradeFurther: () => features.canDegradeFurther(),
  });
  const isDraining = (): boolean => drain.phase !== 'serving';
  const features = createFeatures(
    world,
    { pressure: protection.admission, isUp: (each) => breaker.isUp(each), observeOnly, isDraining },
    events.emit,
  );
  protection.gates.push(breaker, features);

  const finishing = new AbortController();
  // Every open stream may listen.
  setMaxListeners(0, finishing.signal);
  const connections = new ServerConnections(server, () => realClock.now());
  const drain = new Drain(settings, realClock, connections, (phase) => {
    events.emit('phase', { phase });
    if (phase === 'finish') finishing.abort(new DOMException('The server is draining', 'AbortError'));
  });

  let isStarting = ready !== undefined;
  ready?.then(
    () => (isStarting = false),
    (error: unknown) => warn('The promise in the option "ready" was rejected, so the server stays unready.', error),
  );
  Object.defineProperty(server, GUARDED, { value: true });
  guardServer(server, {
    name,
    drain,
    connections,
    protection,
    classifier: createClassifier(given),
    observeOnly,
    passesContext: given.context ?? true,
    isStarting: () => isStarting,
  });
  server.on('connection', () => pump.noteConnection());
  server.on('close', () => protection.gates.forEach((gate) => gate.stop()));

  let draining: Promise<DrainReport> | undefined;
  const drainOnce = (): Promise<DrainReport> => (draining ??= new Promise((done) => drain.start(done)));
  const member = {
    drain(skipNotice: boolean): Promise<DrainReport> {
      if (skipNotice || !server.listening) drain.skipNotice();
      return drainOnce();
    },
    cleanUp: async (): Promise<unknown> => cleanUp?.(await drainOnce()),
  };
  const signals = [drainOn].flat();
  let leaveShutdown = joinShutdown(member, signals);
  // A server that the application has closed no longer holds on to the signals, unless it listens again.
  server.on('close', () => draining === undefined && leaveShutdown());
  server.on('listening', () => (leaveShutdown = joinShutdown(member, signals)));

  return events.addTo({
    signal: finishing.signal,
    drain: () => drainOnce().finally(leaveShutdown),
    feature: (featureName: string, featureOptions?: FeatureOptions) => features.feature(featureName, featureOptions),
    snapshot: () => ({
      name,
      phase: drain.phase,
      ready: !isDraining() && !isStarting,
      ...protection.snapshot(),
      ...breaker.snapshot(),
      ...features.snapshot(),
    }),
  });
}

function requireUnguardedServer(server: unknown): void {
  if (!(server instanceof HttpServer || server instanceof HttpsServer)) {
    throw new TypeError(
      'createGuard needs a node:http or node:https server. With Express or Koa that is what app.listen() returns, ' +
        'with Fastify app.server, with Hono what serve() returns, and with Nest app.getHttpServer()',
    );
  }
  if (GUARDED in server) throw new TypeError('This server already has a guard');
}
