/** One cluster's control, with no sockets and no status codes. Transports make a `Call` on it for each request. */
import type { Address } from '../config/address.js';
import type { Clock, Random } from '../policy/clock.js';
import type { RefusalReason } from '../policy/errors.js';
import type { NodeHold } from '../policy/hold.js';
import { MeteredRecovery } from '../policy/metered-recovery.js';
import { type Outcome, zeroPerOutcome } from '../policy/outcomes.js';
import { RefusalCounts } from '../policy/stats/refusal-counts.js';
import { RollingCounts } from '../policy/stats/rolling-counts.js';
import { RouteTable } from '../policy/queue/route-table.js';
import { Tenants } from '../policy/queue/tenants.js';
import { Timings } from '../policy/stats/timings.js';
import type { Criticality } from '../policy/criticality.js';
import type { Report } from './attempt.js';
import { PlacementPicker } from './balancer/placement.js';
import type { CallHost, CallTerms } from './call.js';
import { Hedging } from './hedging.js';
import type { CallWatch } from './observer.js';
import { ResendPolicy } from './resend-policy.js';
import { ClusterRoute, type QueuedCall } from './route.js';
import { Slot, type SlotHost } from './slot.js';
import { StallWatch } from './stall-watch.js';
import { Throttles } from './throttles.js';
import { UnprovenStreams } from './unproven-streams.js';
import { Health } from './nodes/health.js';
import type { Emit } from './events.js';
import { NodeSet } from './nodes/node-set.js';
import { Heartbeats, type Prober } from './nodes/heartbeats.js';
import type { Node } from './nodes/node.js';
import { Membership } from './nodes/membership.js';
import type { ControlSettings, HasChanged } from './settings.js';
import type { TcpCheck } from './nodes/tcp-checks.js';
import { PendingQueue } from './pending-queue.js';

/** What the control is given of the world around it. */
export interface World {
  readonly clock: Clock;
  readonly random: Random;
  readonly emit: Emit;
  readonly prober?: Prober | undefined;
  readonly tcpCheck?: TcpCheck | undefined;
  readonly watch?: CallWatch;
  /** Lets a protocol close its idle connections to a node that has gone out, or off the list. */
  readonly onOut?: (node: Node) => void;
}

const PRESSURE_WINDOW_MS = 2000;
const PRESSED_SHARE = 0.1;
const CALLS = 0;
const SIGNS = 1;

export class Control implements CallHost, SlotHost {
  readonly settings: ControlSettings;
  readonly clock: Clock;
  readonly membership: Membership;
  readonly nodeSet: NodeSet;
  readonly picker: PlacementPicker;
  readonly routes: RouteTable<ClusterRoute>;
  readonly queue: PendingQueue;
  readonly health: Health;
  readonly stalls: StallWatch;
  readonly unproven: UnprovenStreams;
  readonly tenants = new Tenants();
  readonly watch: CallWatch | undefined;
  resends!: ResendPolicy;
  hedging: Hedging | undefined;
  throttles: Throttles | undefined;
  recovery: MeteredRecovery | undefined;
  readonly counts = {
    calls: 0,
    pending: 0,
    hedges: { sent: 0, won: 0 },
    outcomes: zeroPerOutcome(),
    refused: new RefusalCounts<RefusalReason>(),
    observed: {} as Partial<Record<RefusalReason | 'waiting', number>>,
  };
  /** From a call's start to its result, and to its first attempt. */
  readonly timings = { latency: new Timings(), wait: new Timings() };

  readonly #random: Random;
  readonly #emit: Emit;
  readonly #pressure = new RollingCounts(PRESSURE_WINDOW_MS, 2);
  readonly #heartbeats: Heartbeats;
  /** The usable nodes, or in an outage the last of them. */
  #nodes = 1;
  #outage: { readonly wereGone: boolean } | undefined;
  /** Set once `close` has been called. */
  #onClosed: (() => void) | undefined;

  /** With no `addresses`, calls wait for the membership's first list. */
  constructor(addresses: readonly Address[] | undefined, given: ControlSettings, world: World) {
    const { clock, emit, prober } = world;
    const serve = (): void => this.queue.serve(clock.now());
    // Every part reads this one copy, which `reconfigure` changes in place.
    const settings = (this.settings = { ...given });
    const picker = (this.picker = new PlacementPicker(settings, world.random));
    this.#emit = emit;
    this.clock = clock;
    this.watch = world.watch;
    this.#random = world.random;
    this.routes = new RouteTable((name) => this.#newRoute(name));
    this.membership = new Membership(addresses, settings, world, () => this.nodeSet);
    this.nodeSet = new NodeSet(this.membership.members, settings, world, picker, {
      hasHeartbeat: (node) => this.#heartbeats.covers(node),
      isRegistryHeard: () => this.membership.fault === undefined,
      onRested: (node) => this.#heartbeats.ask(node),
      onOut: (node) => {
        if (node.isUnlisted) this.#heartbeats.forget(node);
        world.onOut?.(node);
      },
      onListed: (node, isDoubted) => {
        const mustPass = this.#heartbeats.watch(node, isDoubted);
        if (mustPass) this.#heartbeats.ask(node);
        return mustPass;
      },
      onUsableChange: (now) => {
        this.membership.noteUsableChange();
        this.#followNodes(now);
        this.recovery?.setUsable(this.membership.usableOfAll, now);
        if (this.nodeSet.usable === 0 && this.queue.length > 0) this.#heartbeats.askAllNow(now);
        serve();
      },
      reserve: this.membership,
    });
    this.membership.start();
    this.#heartbeats = new Heartbeats(this.nodeSet, clock, serve);
    this.#heartbeats.start(prober, settings.timeoutMs);
    for (const node of this.nodeSet.nodes)
      if (this.#heartbeats.watch(node, false)) this.nodeSet.holdUntilVerified(node);
    this.#followNodes(clock.now());
    this.health = new Health(this.nodeSet, this.routes, settings, world);
    this.unproven = new UnprovenStreams(clock);
    this.stalls = new StallWatch(clock, settings, () => this.counts.pending > 0);
    this.queue = new PendingQueue(this.membership, this.nodeSet, this.#heartbeats, settings, clock, (what) =>
      count(this.counts.observed, what),
    );
    this.#renewPolicies(() => true);
  }

  /** A policy whose settings are the same keeps what it has learned, and so does every node. */
  reconfigure(settings: ControlSettings, prober: Prober | undefined): void {
    const before = { ...this.settings };
    const hasChanged: HasChanged = (key) => JSON.stringify(before[key]) !== JSON.stringify(settings[key]);
    const now = this.clock.now();
    this.setObserveOnly(settings.observeOnly);
    Object.assign(this.settings, settings);
    this.#renewPolicies(hasChanged);
    this.#heartbeats.start(prober, settings.timeoutMs);
    this.nodeSet.reconfigure(hasChanged, now);
    for (const route of this.routes.all) route.reconfigure(settings, hasChanged);
    if (hasChanged('subsetSize')) this.membership.relist();
    this.queue.serve(now);
  }

  setObserveOnly(observeOnly: boolean): void {
    if (observeOnly === this.settings.observeOnly) return;
    Object.assign(this.settings, { observeOnly });
    this.#emit('observing', { active: observeOnly });
    this.queue.serve(this.clock.now());
  }

  /** Returns whether it has such a node. */
  holdNode(id: string, hold: NodeHold): boolean {
    const node = this.nodeSet.nodes.find(({ address }) => address.id === id);
    if (node !== undefined) this.nodeSet.hold(node, hold, this.clock.now());
    return node !== undefined;
  }

  get timeoutMs(): number {
    return this.settings.timeoutMs;
  }

  get isClosed(): boolean {
    return this.#onClosed !== undefined;
  }

  get isPressed(): boolean {
    const now = this.clock.now();
    if (this.queue.isPressed(now)) return true;
    return this.#pressure.total(SIGNS, now) > PRESSED_SHARE * this.#pressure.total(CALLS, now);
  }

  routeFor(route: CallTerms['route'], now: number): ClusterRoute {
    if (typeof route !== 'object') return this.routes.named(route, now);
    return route.isMethod ? this.routes.forMethod(route.path, now) : this.routes.forPath(route.method, route.path, now);
  }

  /** The gates before the nodes. The throttle comes first so that its counts see all the demand. */
  admit(call: QueuedCall, now: number): RefusalReason | undefined {
    const { observeOnly } = this.settings;
    this.counts.calls++;
    this.counts.pending++;
    this.#pressure.add(CALLS, now);
    if (this.#onClosed !== undefined) return 'closed';
    if (call.deadline <= now) return 'expired';
    if (this.nodeSet.usable === 0) this.health.acquitFor(call.route, now);

    let refusal: RefusalReason | undefined;
    if (this.throttles?.admits(call, observeOnly, now) === false) refusal = 'throttled';
    else {
      refusal = this.recovery?.refusal(now, this.#random);
      if (refusal !== undefined) this.#heartbeats.noteShortage();
    }
    if (refusal !== undefined && !observeOnly) return refusal;
    if (refusal !== undefined) count(this.counts.observed, refusal);
    this.resends.noteCall(now);
    return undefined;
  }

  takeSlot(call: QueuedCall, node: Node, waitedMs: number | undefined, now: number): Slot {
    if (waitedMs !== undefined) this.timings.wait.add(waitedMs);
    this.stalls.start(now);
    return new Slot(this, call, node, now);
  }

  releaseSlot(call: QueuedCall, slot: Slot, report: Report, now: number): void {
    const latencyMs = now - slot.sample.sentAt;
    if (report.outcome === 'overloaded') this.hedging?.noteRefusal(now);
    if (report.notice === 'degraded') this.#pressure.add(SIGNS, now);
    // A refusal that comes after a long wait is old news, and the route's limit has acted on it.
    const isOldNews =
      report.outcome === 'overloaded' && this.settings.windows && latencyMs > call.route.limit.queueingMs;
    if (!isOldNews) this.throttles?.record(call, report, now);
    if (report.outcome === 'success') this.membership.noteSuccess(call.route.limit.baseline.ms || latencyMs);
    slot.release(report, now);
  }

  noteOutcome(outcome: Outcome, latencyMs: number | undefined): void {
    this.counts.outcomes[outcome]++;
    if (outcome !== 'cancelled' && latencyMs !== undefined) this.timings.latency.add(latencyMs);
    this.#noteEnd();
  }

  noteRefusal(reason: RefusalReason, criticality: Criticality): void {
    this.counts.refused.add(reason, criticality);
    if (reason !== 'expired') this.#pressure.add(SIGNS, this.clock.now());
    this.#noteEnd();
  }

  /** Refuses new calls at once, and calls `done` when the pending ones have ended. */
  close(done: () => void): void {
    this.#onClosed = done;
    this.#stopIfClosed();
  }

  #followNodes(now: number): void {
    const { usable, nodes } = this.nodeSet;
    if (usable === 0) return void (this.#outage = { wereGone: nodes.some(({ isGone }) => isGone) });
    const outage = this.#outage;
    this.#outage = undefined;
    this.#nodes = usable;
    for (const { limit } of this.routes.all) {
      limit.setNodes(usable);
      if (outage !== undefined) limit.restart(outage.wereGone, now);
    }
  }

  #newRoute(name: string): ClusterRoute {
    const route = new ClusterRoute(name, this.#emit);
    route.limit.window.isEnabled = this.settings.windows;
    route.limit.setNodes(this.#nodes);
    return route;
  }

  #noteEnd(): void {
    this.counts.pending--;
    this.#stopIfClosed();
  }

  #renewPolicies(hasChanged: HasChanged): void {
    const { retry, throttle, recovery, tenantWeights } = this.settings;
    if (hasChanged('tenantWeights')) this.tenants.setWeights(tenantWeights);
    if (hasChanged('hedge')) this.hedging = this.settings.hedge ? new Hedging() : undefined;
    if (hasChanged('retry')) this.resends = new ResendPolicy(retry);
    if (hasChanged('throttle')) {
      this.throttles = throttle ? new Throttles(throttle, this.#random, this.#emit) : undefined;
    }
    if (hasChanged('recovery')) {
      this.recovery = recovery ? new MeteredRecovery(recovery, (event) => this.#emit('recovery', event)) : undefined;
    }
  }

  #stopIfClosed(): void {
    if (this.#onClosed === undefined || this.counts.pending > 0) return;
    this.#heartbeats.stop();
    this.membership.stop();
    this.nodeSet.stop();
    this.queue.stop();
    this.stalls.stop();
    this.unproven.stop();
    this.#onClosed();
  }
}

function count<Key extends string>(counts: Partial<Record<Key, number>>, key: Key): void {
  counts[key] = (counts[key] ?? 0) + 1;
}
