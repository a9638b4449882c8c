/** One call, from its start to its single ending. `#advance` is its whole path. */
import type { Route } from '../config/routes.js';
import { labelOf, type Tenant } from '../config/tenants.js';
import type { Clock, Timer } from '../policy/clock.js';
import { type Criticality, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import { EFFECTS, NEARLY_TIMED_OUT, type Outcome } from '../policy/outcomes.js';
import type { Place } from '../policy/queue/line.js';
import type { Bill, Tenants } from '../policy/queue/tenants.js';
import { meansLeaving, type Report, type Transport } from './attempt.js';
import { hashOf } from './balancer/key-homes.js';
import { CallDeadline, type Served } from './deadline.js';
import type { Hedging } from './hedging.js';
import { type Id, textOf } from './labels.js';
import type { Node } from './nodes/node.js';
import type { CallObserver, CallWatch } from './observer.js';
import { type AttemptOwner, OpenAttempt } from './open-attempt.js';
import type { PendingQueue } from './pending-queue.js';
import type { ResendPolicy } from './resend-policy.js';
import type { ClusterRoute, QueuedCall } from './route.js';
import type { Slot } from './slot.js';

export interface CallTerms {
  readonly timeoutMs?: number | undefined;
  readonly criticality?: Criticality | undefined;
  readonly idempotent?: boolean | undefined;
  /** Its name, or the HTTP request from which that comes. */
  readonly route?: string | Route | undefined;
  readonly tenant?: Id | undefined;
  readonly key?: Id | undefined;
  /** What weirgate holds in memory for it while it waits. */
  readonly bytes?: number | undefined;
  /** An attempt that outlasts the timeout is taken for a stream that has yet to speak, and goes on. */
  readonly mayStream?: boolean | undefined;
  /** The request on whose behalf the call is made. */
  readonly serves?: Served | undefined;
}

/** All that a call needs of its cluster. */
export interface CallHost {
  readonly clock: Clock;
  readonly timeoutMs: number;
  readonly queue: PendingQueue;
  readonly resends: ResendPolicy;
  readonly tenants: Tenants;
  readonly hedging: Hedging | undefined;
  readonly watch: CallWatch | undefined;
  readonly counts: { readonly hedges: { sent: number; won: number } };
  routeFor(route: CallTerms['route'], now: number): ClusterRoute;
  admit(call: QueuedCall, now: number): RefusalReason | undefined;
  /** `waitedMs` is given for a call's first attempt. */
  takeSlot(call: QueuedCall, node: Node, waitedMs: number | undefined, now: number): Slot;
  releaseSlot(call: QueuedCall, slot: Slot, report: Report, now: number): void;
  /** Every call ends with one of these two, once. A stream has no latency. */
  noteOutcome(outcome: Outcome, latencyMs: number | undefined): void;
  noteRefusal(reason: RefusalReason, criticality: Criticality): void;
}

type Step =
  | { readonly to: 'admit' }
  | { readonly to: 'pick' }
  | { readonly to: 'send'; readonly node: Node }
  | { readonly to: 'judge'; readonly node: Node; readonly report: Report };

const ADMIT = { to: 'admit' } as const;
const PICK = { to: 'pick' } as const;

const OVERTAKEN: Report = { outcome: 'cancelled', mayHaveRun: true, isOvertaken: true };

const REFUSAL_FOR: Partial<Record<Outcome, RefusalReason>> = {
  overloaded: 'overloaded',
  tripped: 'tripped',
  draining: 'draining',
  degraded: 'degraded',
  cancelled: 'expired',
};

export class Call<Result> implements QueuedCall, AttemptOwner<Result> {
  readonly criticality: Criticality;
  readonly bytes: number;
  readonly keyHash: number | undefined;
  readonly boundTo: Node | undefined;
  /** Set by `start`. */
  route!: ClusterRoute;
  bill: Bill | undefined;
  arrivedAt = 0;
  place: Place<QueuedCall> | undefined;
  readonly #routeName: CallTerms['route'];
  readonly #tenant: Tenant | undefined;
  readonly #host: CallHost;
  readonly #transport: Transport<Result>;
  readonly #isIdempotent: boolean;
  readonly #mayStream: boolean;
  readonly #serves: Served | undefined;
  readonly #deadline: CallDeadline;
  #tried: Map<Node, number> | undefined;
  #timer: Timer | undefined;
  /** The attempts under way. There is a second only beside a first. */
  #first: OpenAttempt<Result> | undefined;
  #second: OpenAttempt<Result> | undefined;
  /** Set where the call could have a hedge. */
  #hedge: { readonly since: number; readonly timer: Timer | undefined } | undefined;
  /** Those that have been settled, and had made a connection. */
  #attempts = 0;
  #lastOutcome: Outcome | undefined;
  #mayResend = true;
  /** Of the last attempt that may have run. */
  #resultOutcome: Outcome | undefined;
  #result: Result | undefined;
  /** From its start to the end of its last attempt. */
  #latencyMs: number | undefined;
  #observer: CallObserver | undefined;
  #isOver = false;

  constructor(host: CallHost, transport: Transport<Result>, terms: CallTerms, boundTo?: Node) {
    this.#host = host;
    this.#transport = transport;
    this.#serves = terms.serves;
    this.#isIdempotent = terms.idempotent === true;
    this.#mayStream = terms.mayStream === true;
    this.#deadline = new CallDeadline(terms.timeoutMs ?? host.timeoutMs, terms.serves);
    this.criticality = terms.criticality ?? terms.serves?.criticality ?? DEFAULT_CRITICALITY;
    const id = textOf(terms.tenant);
    const key = textOf(terms.key);
    this.#tenant = id === undefined ? terms.serves?.tenant : { label: labelOf(id) };
    this.keyHash = key === undefined ? undefined : hashOf(key);
    this.bytes = terms.bytes ?? 0;
    this.#routeName = terms.route;
    this.boundTo = boundTo;
  }

  /**
   * The whole path. The call leaves it to wait for a node or an answer, and comes back at the step that follows.
   * At any of those moments, its deadline or its caller can end it through `#abandon`.
   */
  #advance(step: Step, now: number): void {
    const host = this.#host;

    // 1. The throttle and metered recovery may refuse it before it costs a node anything.
    if (step.to === 'admit') {
      const refusal = host.admit(this, now);
      if (refusal !== undefined) return this.#refuse(refusal);
      step = PICK;
    }

    // 2. If its route's limit has room, the picker finds it a node. If not, it waits in the queue.
    if (step.to === 'pick') {
      this.arrivedAt = now;
      const found = host.queue.acquire(this, now);
      if (typeof found === 'string') return this.turnAway(found);
      if (found === undefined) return this.isWaiting ? this.#armDeadline(now) : undefined;
      step = { to: 'send', node: found };
    }

    // 3. The transport sends an attempt, and settles it. That teaches the route's limit and the node's health.
    if (step.to === 'send') return this.#send(step.node, now);

    // 4. An attempt has been settled. Unless it succeeded, another that is still under way may do better.
    //    That one may even be why this one was turned down.
    const { node, report } = step;
    this.#mayResend &&= host.resends.allows(report, this.#isIdempotent, this.#attempts);
    if (this.#mayResend) this.#noteTried(node, report, now);
    if (this.#first !== undefined && (report.outcome !== 'success' || report.isRejection === true)) return;

    // 5. It is sent again, where that is safe, of use and within the budget.
    const resendAt = this.#mayResend ? this.#planResend(report.outcome, now) : undefined;
    if (resendAt !== undefined) return resendAt <= now ? this.#advance(PICK, now) : this.#backOff(resendAt, now);

    // 6. The caller gets the last result. Only a call that never ran is refused.
    if (this.#resultOutcome !== undefined) this.#deliver(this.#resultOutcome, now);
    else this.#refuse(report.refusal ?? REFUSAL_FOR[report.outcome] ?? 'unavailable');
  }

  // For its transport.

  /** The time that it has in all: its own timeout, or what the request that it serves had left. */
  get timeoutMs(): number {
    return this.#deadline.timeoutMs;
  }

  get hasOpenAttempt(): boolean {
    return this.#first !== undefined;
  }

  start(): void {
    const now = this.#host.clock.now();
    this.#deadline.start(now);
    this.route = this.#host.routeFor(this.#routeName, now);
    this.bill = this.#host.tenants.billFor(this.#tenant, now);
    this.#observe(now);
    this.#advance(ADMIT, now);
  }

  /**
   * Sends a second attempt beside the one under way, if that is safe, in the budget, and another node has room.
   * Returns whether it did.
   */
  hedge(): boolean {
    const first = this.#first;
    if (first === undefined || this.#second !== undefined) return false;
    if (!this.#mayOverlap) return false;
    const now = this.#host.clock.now();
    const node = this.#host.queue.spare(this, first.node, now);
    if (node === undefined || !this.#host.resends.payForHedge(now)) return false;
    (this.#tried ??= new Map()).set(first.node, now).set(node, now);
    this.#host.counts.hedges.sent++;
    this.#advance({ to: 'send', node }, now);
    return true;
  }

  /** The caller gave up, or its request turned out to be unusable. The transport tells the caller itself. */
  cancel(): void {
    if (this.isWaiting) this.#host.queue.noteLeft(this, this.#host.clock.now());
    this.#abandon('cancelled');
  }

  /** Its deadline has passed, by our own timer or by a node's. */
  timeOut(): void {
    this.#abandon('timeout');
  }

  // For its attempts.

  onSettled(attempt: OpenAttempt<Result>, report: Report, result: Result | undefined): void {
    const { clock, queue, resends } = this.#host;
    const now = clock.now();
    const { outcome } = report;
    if (outcome === 'success' && attempt.isHedge) this.#host.counts.hedges.won++;
    if (report.mayHaveRun) this.#keep(outcome, result);
    this.#restartIfPaused(attempt.slot, now);
    this.#release(attempt, report, now);
    // That can turn other calls away, whose callers may have cancelled this one in turn.
    if (!this.#isOver) {
      if (this.#lastOutcome !== undefined) resends.noteResent(this.#lastOutcome, outcome, now);
      this.#lastOutcome = outcome;
      if (outcome !== 'unsent') this.#attempts++;
      this.#advance({ to: 'judge', node: attempt.node, report }, now);
    }
    queue.serve(now);
  }

  onPaused(slot: Slot): void {
    this.#clearTimer();
    slot.setHeld(false);
    this.#host.queue.serve(this.#host.clock.now());
  }

  onResumed(slot: Slot, since: number): void {
    const now = this.#host.clock.now();
    this.#deadline.extend(Math.min(slot.restart(now), now - since));
    this.#clearTimer();
    this.#armDeadline(now);
  }

  // For the queue.

  get tried(): ReadonlyMap<Node, number> | undefined {
    return this.#tried;
  }

  get isWaiting(): boolean {
    return this.place !== undefined;
  }

  get quotaHolder(): string | undefined {
    return this.#serves?.hearsQuota === true ? undefined : this.#tenant?.label;
  }

  get partition(): ClusterRoute {
    return this.route;
  }

  get deadline(): number {
    return this.#deadline.at;
  }

  sendTo(node: Node, now: number): void {
    this.#advance({ to: 'send', node }, now);
  }

  /** It gets no further attempt. If an earlier one ran, the caller gets that result. */
  turnAway(reason: RefusalReason): void {
    if (this.#resultOutcome === undefined) this.#refuse(reason);
    else this.#deliver(this.#resultOutcome, this.#host.clock.now());
  }

  get #mayOverlap(): boolean {
    return this.#isIdempotent && this.#transport.canOverlap;
  }

  #observe(now: number): void {
    const { watch } = this.#host;
    const passesOn = this.#serves?.observer;
    if (watch === undefined || (passesOn === undefined && !watch.isActive)) return;
    const { route, criticality, timeoutMs } = this;
    const isOwnWork = this.#transport.isOwnWork === true;
    const call = { route: route.name, criticality, tenant: this.#tenant?.label, timeoutMs, isOwnWork };
    this.#observer = watch.observeCall(call, passesOn, now);
  }

  #send(node: Node, now: number): void {
    const waitedMs = this.#tried === undefined ? this.#deadline.elapsedMs(now) : undefined;
    const slot = this.#host.takeSlot(this, node, waitedMs, now);
    const needsNewConnection = meansLeaving(this.#lastOutcome) && this.#tried?.has(node) === true;
    const attempt = new OpenAttempt(this, slot, this.#deadline.toldToNode - now, needsNewConnection);
    attempt.isHedge = this.#first !== undefined;
    attempt.observer = this.#observer?.onAttempt(node.address.id, now);
    if (attempt.isHedge) this.#second = attempt;
    else this.#first = attempt;
    this.#armDeadline(now);
    if (this.#host.hedging !== undefined && this.#tried === undefined && this.#mayOverlap)
      this.#armHedge(this.#host.hedging, now);
    this.#transport.send(attempt);
  }

  #armHedge(hedging: Hedging, now: number): void {
    const { clock } = this.#host;
    const delayMs = hedging.noteCall(this.route, now);
    const onDue = (): void => hedging.offer(this.route, () => this.hedge(), clock.now());
    this.#hedge = { since: now, timer: delayMs === undefined ? undefined : clock.setTimer(delayMs, onDue, now) };
  }

  #noteTried(node: Node, { outcome, retryAfterMs = 0 }: Report, now: number): void {
    const delayMs = outcome === 'unsent' ? Infinity : meansLeaving(outcome) ? 0 : retryAfterMs;
    (this.#tried ??= new Map()).set(node, now + delayMs);
  }

  /** Returns when to send it again, if at all. */
  #planResend(outcome: Outcome, now: number): number | undefined {
    const { resends, queue } = this.#host;
    // An attempt with less time than the node usually needs would only turn a known result into a timeout.
    const neededMs = EFFECTS[outcome].resend === 'free' ? 0 : this.route.limit.latency.meanMs;
    if (this.#deadline.at - now <= neededMs || !this.#transport.canResend()) return undefined;
    const readyAt = queue.earliestChance(this, now);
    return readyAt <= Math.max(now, queue.lastChanceAt(this, now)) && resends.pay(outcome, now) ? readyAt : undefined;
  }

  #backOff(until: number, now: number): void {
    const { clock } = this.#host;
    this.#clearTimer();
    this.#timer = clock.setTimer(until - now, () => {
      this.#timer = undefined;
      // A timer can fire a fraction early.
      for (const [node, at] of this.#tried!) if (at <= until) this.#tried!.set(node, 0);
      this.#advance(PICK, clock.now());
    });
  }

  #deliver(outcome: Outcome, now: number): void {
    const loser = this.#first;
    this.#end();
    if (loser !== undefined) this.#release(loser, OVERTAKEN, now);
    if (this.#hedge !== undefined && outcome === 'success')
      this.#host.hedging?.noteLatency(this.route, now - this.#hedge.since);
    this.#host.noteOutcome(outcome, this.#latencyMs);
    this.#observer?.onOutcome(outcome, now);
    try {
      this.#transport.deliver(this.#result!);
    } finally {
      loser?.stop();
    }
  }

  #refuse(reason: RefusalReason): void {
    this.#end();
    if (this.#serves !== undefined && (reason === 'busy' || reason === 'overloaded'))
      this.#serves.hasMetOverload = true;
    this.bill?.noteRefusal();
    this.#host.noteRefusal(reason, this.criticality);
    this.#observer?.onRefusal(reason, this.#host.clock.now());
    this.#transport.fail(reason);
  }

  #abandon(ending: 'timeout' | 'cancelled'): void {
    if (this.#isOver) return;
    const host = this.#host;
    const now = host.clock.now();
    const open = [this.#first, this.#second].filter((attempt) => attempt !== undefined);
    this.#end();
    for (const attempt of open) {
      this.#restartIfPaused(attempt.slot, now);
      // A deadline shorter than the cluster's, like a caller that gives up early, says little about the node.
      // Nor does an attempt that began later, beside another.
      const fullMs = Math.max(this.#deadline.ownTimeoutMs, host.timeoutMs);
      const hadItsTime = attempt === open[0] && this.#deadline.elapsedMs(now) >= NEARLY_TIMED_OUT * fullMs;
      const outcome = hadItsTime ? 'timeout' : 'cancelled';
      this.#release(attempt, { outcome, mayHaveRun: true }, now);
    }
    this.#keep(undefined, undefined);
    host.noteOutcome(ending, this.#latencyMs);
    this.#observer?.onOutcome(ending, now);
    host.queue.serve(now);
    try {
      if (ending === 'timeout') this.#transport.fail(ending);
    } finally {
      for (const attempt of open) attempt.stop();
    }
  }

  #end(): void {
    this.#isOver = true;
    this.#host.queue.remove(this);
    this.#clearTimer();
  }

  #keep(outcome: Outcome | undefined, result: Result | undefined): void {
    if (this.#resultOutcome !== undefined) this.#transport.discard?.(this.#result!);
    this.#resultOutcome = outcome;
    this.#result = result;
  }

  #release(attempt: OpenAttempt<Result>, report: Report, now: number): void {
    const { slot } = attempt;
    attempt.close();
    attempt.observer?.onEnd(report.outcome, report.mayHaveRun, now);
    this.#hedge?.timer?.cancel();
    if (attempt === this.#first) this.#first = this.#second;
    this.#second = undefined;
    this.#latencyMs = slot.isTimed ? this.#deadline.elapsedMs(now) : undefined;
    this.#host.releaseSlot(this, slot, report, now);
  }

  #restartIfPaused(slot: Slot, now: number): void {
    if (!slot.isHeld) this.#deadline.extend(slot.restart(now));
  }

  #armDeadline(now: number): void {
    const { at } = this.#deadline;
    const onDue = (): void => {
      this.#timer = undefined;
      if (this.#deadline.at > at) this.#armDeadline(this.#host.clock.now());
      else if (this.isWaiting) this.#host.queue.expire(this);
      else if (this.#mayStream && this.#first !== undefined) this.#first.detach();
      else this.timeOut();
    };
    this.#timer ??= this.#host.clock.setTimer(at - now, onDue, now);
  }

  #clearTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }
}
