/** One cluster's control, with no sockets and no status codes. Edges make a `Call` on it for each request. */
import type { Address } from '../config/address.js';
import type { Clock, Random } from '../policy/clock.js';
import type { RefusalReason } from '../policy/errors.js';
import type { NodeHold } from '../policy/hold.js';
import { MeteredRecovery } from '../policy/metered-recovery.js';
import { EFFECTS, type Outcome, zeroPerOutcome } from '../policy/outcomes.js';
import { RefusalCounts } from '../policy/stats/refusal-counts.js';
import { RetryBudget } from '../policy/retry-budget.js';
import { RollingCounts } from '../policy/stats/rolling-counts.js';
import { AdaptiveThrottle } from '../policy/throttle.js';
import { Timings } from '../policy/stats/timings.js';
import { type Attempt, Attempts, type Report } from './attempt.js';
import type { Call } from './call.js';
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
  /** Lets an edge close its idle connections to a node that has gone out, or off the list. */
  readonly onOut?: (node: Node) => void;
}

const PRESSURE_WINDOW_MS = 2000;
const PRESSED_SHARE = 0.1;
const CALLS = 0;
const SIGNS = 1;

export class Control {
  readonly settings: ControlSettings;
  readonly clock: Clock;
  readonly membership: Membership;
  readonly nodeSet: NodeSet;
  readonly attempts: Attempts;
  readonly waiting: PendingQueue;
  budget!: RetryBudget;
  throttle: AdaptiveThrottle | undefined;
  recovery: MeteredRecovery | undefined;
  readonly counts = {
    calls: 0,
    pending: 0,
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
  /** Set once `close` has been called. */
  #onClosed: (() => void) | undefined;

  /** With no `addresses`, calls wait for the membership's first list. */
  constructor(addresses: readonly Address[] | undefined, given: ControlSettings, world: World) {
    const { clock, emit, prober } = world;
    const serve = (): void => this.waiting.serve(clock.now());
    // Every part reads this one copy, which `reconfigure` changes in place.
    const settings = (this.settings = { ...given });
    this.#emit = emit;
    this.clock = clock;
    this.#random = world.random;
    this.membership = new Membership(addresses, settings, world, () => this.nodeSet);
    this.nodeSet = new NodeSet(this.membership.members, settings, world, {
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
        this.recovery?.setUsable(this.membership.usableOfAll, now);
        if (this.nodeSet.usable === 0 && this.waiting.length > 0) this.#heartbeats.askAllNow(now);
        serve();
      },
      onRoom: serve,
      reserve: this.membership,
    });
    this.membership.start();
    this.#heartbeats = new Heartbeats(this.nodeSet, clock, serve);
    this.#heartbeats.start(prober, settings.timeoutMs);
    for (const node of this.nodeSet.nodes)
      if (this.#heartbeats.watch(node, false)) this.nodeSet.holdUntilVerified(node);
    this.attempts = new Attempts(this.nodeSet, settings);
    this.waiting = new PendingQueue(this.membership, this.nodeSet, this.attempts, this.#heartbeats, settings, (what) =>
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
    if (hasChanged('subsetSize')) this.membership.relist();
    this.waiting.serve(now);
  }

  setObserveOnly(observeOnly: boolean): void {
    if (observeOnly === this.settings.observeOnly) return;
    Object.assign(this.settings, { observeOnly });
    this.#emit('observing', { active: observeOnly });
    this.waiting.serve(this.clock.now());
  }

  /** Returns whether it has such a node. */
  holdNode(id: string, hold: NodeHold): boolean {
    const node = this.nodeSet.nodes.find(({ address }) => address.id === id);
    if (node !== undefined) this.nodeSet.hold(node, hold, this.clock.now());
    return node !== undefined;
  }

  get isClosed(): boolean {
    return this.#onClosed !== undefined;
  }

  get isPressed(): boolean {
    const now = this.clock.now();
    if (this.waiting.shortForMs(now) > 0) return true;
    return this.#pressure.total(SIGNS, now) > PRESSED_SHARE * this.#pressure.total(CALLS, now);
  }

  /** The gates before the nodes. The throttle comes first so that its counts see all the demand. */
  admit({ criticality, timeoutMs }: Call, now: number): RefusalReason | undefined {
    const { observeOnly } = this.settings;
    this.counts.calls++;
    this.counts.pending++;
    this.#pressure.add(CALLS, now);
    if (this.#onClosed !== undefined) return 'closed';
    if (timeoutMs <= 0) return 'expired';

    let refusal: RefusalReason | undefined;
    if (this.throttle?.admits(criticality, now, this.#random) === false) {
      refusal = 'throttled';
      // When only observing, the call is sent, and its real outcome is counted instead.
      if (!observeOnly) this.throttle.record(criticality, false, now);
    } else {
      refusal = this.recovery?.refusal(now, this.#random);
      if (refusal !== undefined) this.#heartbeats.noteShortage();
    }
    if (refusal !== undefined && !observeOnly) return refusal;
    if (refusal !== undefined) count(this.counts.observed, refusal);
    this.budget.noteCall(now);
    return undefined;
  }

  settle(call: Call, attempt: Attempt, report: Report, now: number): void {
    // One client's quota must not hold back the others.
    const isOwnQuota = report.outcome === 'over-quota' && this.settings.isShared;
    const throttle = isOwnQuota ? 'uncounted' : EFFECTS[report.outcome].throttle;
    if (report.notice === 'degraded') this.#pressure.add(SIGNS, now);
    const timeoutCounts =
      report.outcome === 'timeout' && this.settings.throttle && this.settings.throttle.countsTimeouts;
    if (throttle !== 'uncounted' || timeoutCounts)
      this.throttle?.record(call.criticality, throttle === 'accepted', now);
    if (report.outcome === 'success') this.membership.noteSuccess(now - attempt.sample.sentAt);
    this.attempts.settle(attempt, report, this.waiting.shortForMs(now), now);
  }

  /** Every call ends here once, with an outcome or else a refusal. */
  noteEnd({ criticality }: Call, outcome: Outcome | undefined, refusal: RefusalReason | undefined): void {
    if (outcome !== undefined) this.counts.outcomes[outcome]++;
    else if (refusal !== undefined) this.counts.refused.add(refusal, criticality);
    if (outcome === undefined && refusal !== 'expired') this.#pressure.add(SIGNS, this.clock.now());
    this.counts.pending--;
    this.#stopIfClosed();
  }

  /** Refuses new calls at once, and calls `done` when the pending ones have ended. */
  close(done: () => void): void {
    this.#onClosed = done;
    this.#stopIfClosed();
  }

  #renewPolicies(hasChanged: HasChanged): void {
    const { retry, throttle, recovery } = this.settings;
    if (hasChanged('retry')) this.budget = new RetryBudget(retry || {});
    if (hasChanged('throttle')) {
      this.throttle = throttle ? new AdaptiveThrottle(throttle, (event) => this.#emit('throttle', event)) : undefined;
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
    this.#onClosed();
  }
}

function count<Key extends string>(counts: Partial<Record<Key, number>>, key: Key): void {
  counts[key] = (counts[key] ?? 0) + 1;
}
