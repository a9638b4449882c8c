/** One address that the proxy serves: a guard, whose handler is the relay to the clusters. */
import type { Server } from 'node:http';
import type { Http2Server } from 'node:http2';
import type { Server as TlsServer } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { GuardSnapshot } from '../api/guard/core.js';
import { type GuardComponent, guardComponent } from '../api/guard/component.js';
import { GUARD_MESSAGES } from '../telemetry/messages/guard.js';
import { type Endpoint, formatEndpoint } from '../config/endpoint.js';
import { OptionError } from '../config/options.js';
import { messageOf } from '../text/printable.js';
import { Registration } from '../discovery/registration.js';
import { Drain, type DrainReport, type DrainSettings } from '../guard/drain.js';
import { Http1Forwarding } from '../transport/http/forward/http1.js';
import { Http2Forwarding } from '../transport/http/forward/http2.js';
import type { Forwarding } from '../transport/http/forward/passage.js';
import type { Downstream } from '../transport/http/server/downstream.js';
import { type Classifier, createClassifier } from '../transport/http/server/classify.js';
import { ServerConnections } from '../transport/http/server/connections.js';
import type { Guarded } from '../transport/http/server/guarded.js';
import { noteHttp1, receive } from '../transport/http/server/receive.js';
import { realClock } from '../runtime/clock.js';
import { EventLog } from '../telemetry/event-log.js';
import { listen } from '../runtime/listen.js';
import type { Role } from './config-rules.js';
import { ConnectionLimit } from './connection-limit.js';
import { ListenerCore } from './guard-core.js';
import { createStreamServer } from './http2-server.js';
import { readerOf } from './identity.js';
import { IdleClients } from './idle-clients.js';
import { IdleStreams } from './idle-streams.js';
import { applyLimits, type Limits, resolveLimits } from './limits.js';
import type { Log } from './log.js';
import { proxyStatusOf } from './own-answers.js';
import type { ListenerPlan } from './plan.js';
import { Relay, type RelayHost } from './relay.js';
import { createListenerServer } from './server.js';
import type { Upstream } from './upstream.js';

export interface ListenerSnapshot extends GuardSnapshot {
  readonly address: string;
  readonly role: Role;
}

export class Listener implements Guarded, RelayHost {
  readonly log: Log;
  readonly drain: Drain;
  readonly connections: ServerConnections;
  readonly passesContext = false;
  readonly proxyStatusOf = proxyStatusOf;
  readonly uploaders = new Set<string | undefined>();
  plan: ListenerPlan;
  address: Endpoint;
  // These are set by `follow`.
  upstreams: ReadonlyMap<string, Upstream> = new Map();
  core!: ListenerCore;
  classifier!: Classifier;

  readonly #server: Server;
  readonly #streamServer: Http2Server;
  readonly #idleClients: IdleClients;
  readonly #connectionLimit: ConnectionLimit;
  readonly #registration: Registration;
  readonly #events = new EventLog('guard', () => this.plan.key, GUARD_MESSAGES);
  readonly watch = this.#events.recording;
  readonly #drainSettings: Required<DrainSettings>;
  /** Requests that came between `listen` and the first `follow`. */
  #early: (() => void)[] | undefined = [];
  #limits: Limits;
  #draining: Promise<DrainReport> | undefined;

  constructor(plan: ListenerPlan, log: Log) {
    this.plan = plan;
    this.log = log;
    this.address = plan.endpoint;
    this.#drainSettings = { ...plan.drain };
    const limits = (this.#limits = resolveLimits(plan.config));
    const server = (this.#server = createListenerServer(
      plan.tls,
      limits,
      (request, response, awaitsContinue, head) => {
        const downstream = noteHttp1(this, request, response);
        if (downstream !== undefined) this.#serve(downstream, new Http1Forwarding(downstream, awaitsContinue, head));
      },
      (socket) => this.#streamServer.emit('connection', socket),
      (socket, status, words) => this.connections.of(socket).oldest?.observer?.noteFailure('failure', words, status),
    ));
    this.connections = new ServerConnections(server, () => realClock.now());
    this.#streamServer = createStreamServer(this.connections, (downstream) =>
      this.#serve(downstream, new Http2Forwarding(downstream, this.#limits.maxHeaderBytes)),
    );
    applyLimits(server, this.#streamServer, limits);
    const onCut = (count: number): void =>
      this.#warn('cut', `${count} streams that stood still were cut, to free memory`);
    this.#idleClients = new IdleClients(this.connections, new IdleStreams(onCut));
    this.#connectionLimit = new ConnectionLimit(this.connections, this.#idleClients);
    this.#registration = new Registration(
      server,
      () => this.isStarting(),
      (event) => this.#events.emit('registry', event),
    );
    this.drain = new Drain(this.#drainSettings, realClock, this.connections, (event) => {
      this.watch.hasStopped = event.phase === 'stopped';
      this.#events.emit('phase', event);
    });
    server.on('connection', (socket) => {
      if (this.#early === undefined) this.core.noteConnection();
      if (!this.#connectionLimit.admits(socket))
        this.#warn('dropped', 'a connection was dropped, since maxConnections is reached');
      else if (this.#connectionLimit.isShortOfDescriptors)
        this.#warn('descriptors', 'file descriptors are running short, so new clients may be dropped. Raise ulimit -n');
    });
    this.#events.onChange = (change) => log.writeChange({ listener: this.plan.key }, change);
  }

  get isLeaving(): boolean {
    return this.#draining !== undefined;
  }

  get component(): GuardComponent {
    return guardComponent(this, this.#events, this.plan.role === 'inbound' ? () => this.leave(false) : undefined);
  }

  isStarting(): boolean {
    const { role, router } = this.plan;
    if (this.core.awaitsSwitches) return true;
    return role === 'inbound' && router.clusters.some((name) => !this.upstreams.get(name)!.isReachable);
  }

  async listen(): Promise<void> {
    this.address = await listen(this.#server, this.plan.endpoint, ['listeners', this.plan.key, 'listen']);
    // The server outlives a failed accept.
    this.#server.on('error', (error) => this.#warn('accept', `a connection was not accepted: ${messageOf(error)}`));
  }

  /** Throws if the plan asks for something that only a new server could do. */
  check({ key, tls }: ListenerPlan): void {
    const kindOf = (each: ListenerPlan['tls']): string => (each === undefined ? 'plain' : each.ca ? 'mutual' : 'tls');
    if (kindOf(tls) === kindOf(this.plan.tls)) return;
    throw new OptionError(
      ['listeners', key, 'tls'],
      'can be added or removed, like its ca, only with a restart or a new port',
    );
  }

  /** `former` is the listener that had its name on another address. */
  follow(plan: ListenerPlan, upstreams: ReadonlyMap<string, Upstream>, former?: Listener): void {
    const { config, tls } = plan;
    if (tls !== undefined && !isDeepStrictEqual(tls, this.plan.tls))
      (this.#server as unknown as TlsServer).setSecureContext(tls);
    const before = this.#early === undefined ? this.plan : former?.plan;
    this.plan = plan;
    for (const upstream of upstreams.values()) upstream.hold();
    for (const upstream of this.upstreams.values()) upstream.release();
    this.upstreams = upstreams;
    const limits = (this.#limits = resolveLimits(config));
    applyLimits(this.#server, this.#streamServer, limits);
    this.#connectionLimit.max = limits.maxConnections;
    this.#idleClients.enforce(limits);
    Object.assign(this.#drainSettings, plan.drain);
    const tenant = config.tenant && readerOf(config.tenant, plan.trustedProxies);
    this.classifier = createClassifier({ exempt: config.exempt, tenant, trust: config.trust });
    this.#defend(plan);
    if (former !== undefined) this.core.holdAs(former.core);
    this.core.applyHolds(plan, before);
    void this.#registration.use(config.register);
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const serve of early) serve();
  }

  /** Drains once, however often it is called. */
  leave(skipNotice: boolean): Promise<DrainReport> {
    if (skipNotice) this.drain.skipNotice();
    return (this.#draining ??= this.#registration
      .withdrawAnd(() => new Promise<DrainReport>((done) => this.drain.start(done)))
      .then((report) => {
        const { requests, upgrades } = report.cut;
        if (requests + upgrades > 0) this.#warn('cut', `the deadline cut ${requests} requests and ${upgrades} tunnels`);
        this.#idleClients.stop();
        this.core.stop();
        for (const upstream of this.upstreams.values()) upstream.release();
        return report;
      }));
  }

  /** Closes at once, with no drain. */
  abandon(): void {
    this.connections.stopListening();
    this.connections.cutAll();
  }

  snapshot(): ListenerSnapshot {
    const guard = this.core.snapshot(this.drain.phase, this.isStarting());
    return { address: formatEndpoint(this.address), role: this.plan.role, ...guard };
  }

  #serve(downstream: Downstream, forwarding: Forwarding): void {
    if (this.#early === undefined) receive(this, downstream, new Relay(this, forwarding));
    else this.#early.push(() => forwarding.isGone || this.#serve(downstream, forwarding));
  }

  #defend(plan: ListenerPlan): void {
    if (this.#early === undefined) return this.core.follow(plan);
    this.core = new ListenerCore(plan, {
      emit: this.#events.emit,
      drain: this.drain,
      isPressed: (cluster) => this.upstreams.get(cluster)!.isPressed,
    });
    this.core.start();
  }

  #warn(event: string, message: string): void {
    this.log.write('warn', event, { listener: this.plan.key }, message);
  }
}
