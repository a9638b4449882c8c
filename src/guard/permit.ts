/**
 * One request's standing in a guard. A protocol sees it as a `Permit`, and the queue as a `QueuedRequest`.
 *
 *   waiting --admitted--> running --settled--> answered --closed--> over
 *
 * A refusal, or a caller that leaves, takes it to `over` early. An exempt request is `uncounted` throughout.
 */
import type { Clock, Timer } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import type { Bill, Tenants } from '../policy/queue/tenants.js';
import type { RequestContext } from '../runtime/context.js';
import type { Admission, AdmissionSettings } from './admission.js';
import type { Gate, Refusal } from './gate.js';
import type { IncomingRequest, Permit, Verdict } from './request.js';
import type { QueuedRequest, Ticket } from './route.js';
import type { GuardStats } from './stats.js';

export interface PermitHost {
  readonly clock: Clock;
  readonly settings: AdmissionSettings;
  readonly queue: Admission;
  readonly gates: readonly Gate[];
  readonly stats: GuardStats;
  readonly tenants: Tenants;
  onRefusal(): void;
  /** A caller has gone without its answer. */
  onLeft(): void;
}

/** An upload that takes longer is waiting for the caller, and gives up its place in the limit until it is complete. */
const UPLOAD_MS = 50;
/** A handler may go on working for a caller that has left, or may never answer it. It counts for at least this long. */
const ORPHAN_MS = 1000;
/** In multiples of the time that a handler usually takes. */
const ORPHAN_TIMES = 5;
const UNSEEN_TIMES = 1.5;

export class RequestPermit implements Permit, QueuedRequest {
  readonly method: string;
  readonly path: string;
  readonly isMethod: boolean | undefined;
  readonly criticality: Criticality;
  readonly arrivedAt: number;
  readonly deadline: number;
  readonly callersDeadline: number;
  readonly timeoutMs: number;
  readonly bytes: number;
  readonly bill: Bill | undefined;
  readonly #host: PermitHost;
  readonly #request: IncomingRequest;
  readonly #context: RequestContext;
  #stage: 'uncounted' | 'waiting' | 'running' | 'answered' | 'over' = 'uncounted';
  #ticket: Ticket | undefined;
  #timer: Timer | undefined;
  /** When its handler started, until it has answered. */
  #startedAt: number | undefined;
  /** Where its latency is measured from, until the gates have been told. `Infinity` during its upload. */
  #timedFrom: number | undefined;
  #isUnseen = false;

  constructor(host: PermitHost, request: IncomingRequest, now: number) {
    const isHonoured = !request.isExempt && !host.settings.observeOnly;
    this.#host = host;
    this.#request = request;
    this.method = request.method;
    this.path = request.path;
    this.isMethod = request.isMethod;
    this.criticality = request.criticality;
    this.timeoutMs = request.timeoutMs;
    this.bytes = request.bytes ?? 0;
    this.bill = request.isExempt ? undefined : host.tenants.billFor(request.tenant, now);
    this.arrivedAt = now;
    this.deadline = now + request.deadline.timeLeftMs;
    this.callersDeadline = isHonoured ? this.deadline : Infinity;
    const deadline = request.deadline.isTrusted ? this.callersDeadline : Infinity;
    const tenant = this.bill?.tenant ?? request.tenant;
    this.#context = { criticality: this.criticality, tenant, deadline, isAnswered: false, isClosed: false };
    request.observer?.noteTerms(this.criticality, tenant?.label, Math.min(request.deadline.timeLeftMs, this.timeoutMs));
  }

  // For the pipeline, the queue and the scheduler.

  get usualMs(): number {
    return this.#ticket!.partition.usualMs;
  }

  get isAtWork(): boolean {
    return this.#stage === 'running';
  }

  enqueue(isObserved: boolean): void {
    const { queue } = this.#host;
    this.#stage = 'waiting';
    queue.enqueue((this.#ticket = queue.ticketFor(this, isObserved)), this.arrivedAt);
  }

  firstInLine(): Ticket {
    const first = this.#request.firstInLine?.();
    return (first instanceof RequestPermit ? first : this).#ticket!;
  }

  noteAdmitted(now: number): void {
    const { counts, timings } = this.#host.stats;
    counts.started++;
    timings.wait.add(now - this.arrivedAt);
    this.#stage = 'running';
    this.#timedFrom = this.arrivedAt;
    this.#startedAt = now;
  }

  start(): void {
    this.#request.observer?.noteStart();
    this.#request.start();
  }

  turnDown(refusal: Refusal): void {
    const { settings, stats } = this.#host;
    (settings.observeOnly ? stats.observed : stats.refused).add(refusal.reason, this.criticality);
    this.#request.observer?.noteRefusal(refusal.reason, settings.observeOnly);
    if (settings.observeOnly) return;
    this.#stage = 'over';
    this.bill?.noteRefusal();
    this.#host.onRefusal();
    this.#request.refuse(refusal);
  }

  // For the protocol.

  get context(): Readonly<RequestContext> {
    return this.#context;
  }

  get isWaiting(): boolean {
    return this.#stage === 'waiting';
  }

  get isWithoutCaller(): boolean {
    return this.#ticket?.leftAt !== undefined;
  }

  settle(verdict: Verdict): void {
    const { clock, queue, stats } = this.#host;
    const startedAt = this.#startedAt;
    this.#startedAt = undefined;
    this.#context.isAnswered = true;
    if (verdict === 'ignored') return this.#stage === 'running' ? this.#finish() : undefined;
    const now = clock.now();
    const ticket = this.#ticket;
    const isTimed = this.#timedFrom !== Infinity;
    // Also for one that we had stopped counting, which is how we learn to count the next for longer.
    if (startedAt !== undefined && isTimed) ticket!.partition.noteHandled(now - startedAt);
    if (this.#stage !== 'running') return;
    this.#stage = 'answered';
    stats.outcomes[verdict === 'success' ? verdict : 'failure']++;
    // Whatever status it fails with, its other calls were wasted. It is cheaper to hold the whole request back here.
    const lesson = verdict === 'failure' && this.#context.hasMetOverload === true ? 'overloaded' : verdict;
    if (isTimed) ticket!.partition.teach(ticket!, lesson, !this.#context.isClosed, now);
    queue.vacate(ticket!, verdict === 'success');
    this.#tellGates(verdict !== 'success', now);
    if (this.#isUnseen) this.#finish();
  }

  close(): void {
    const { clock, queue, stats } = this.#host;
    this.#context.isClosed = true;
    if (this.#stage === 'waiting' || this.#stage === 'running') this.#host.onLeft();
    if (this.#stage === 'waiting') {
      this.#stage = 'over';
      stats.counts.left++;
      queue.withdraw(this.#ticket!, clock.now());
    } else if (this.#stage === 'running' && this.#timedFrom !== Infinity) this.#orphan(clock.now());
    // It has answered. Or its body is cut short, and the handler has nothing to work on.
    else this.#finish();
  }

  closeAtWork(): void {
    const isOrphan = this.#stage === 'running' && this.#timedFrom !== Infinity;
    if (isOrphan || (this.#stage !== 'running' && this.#stage !== 'answered')) return this.close();
    this.#context.isClosed = true;
    this.#timer?.cancel();
    this.#timer = this.#host.clock.setBackgroundTimer(this.#orphanMs, () => this.#finish());
  }

  closeUnseen(): void {
    this.#isUnseen = true;
    this.close();
  }

  keepsWithoutCaller(): boolean {
    if (!this.isWaiting) return false;
    this.#host.onLeft();
    return this.#host.queue.keepsWithoutCaller(this.#ticket!, this.#host.clock.now());
  }

  noteUploading(isSlow?: () => boolean): void {
    if (this.#stage !== 'running') return;
    const { clock, queue, settings } = this.#host;
    const look = (): void => {
      const isLearned = settings.maxConcurrency === undefined;
      if (isLearned) queue.vacate(this.#ticket!);
      if (isSlow === undefined) return;
      // Also where limits are learned, since a reload may bring a fixed one.
      if (isLearned || isSlow()) queue.fixedLimit.putAside(this);
      else this.#timer = clock.setBackgroundTimer(UPLOAD_MS, look);
    };
    this.#timedFrom = Infinity;
    this.#timer = clock.setBackgroundTimer(UPLOAD_MS, look);
  }

  noteUploaded(goOn: () => void): void {
    const { clock, queue } = this.#host;
    const ticket = this.#ticket;
    if (ticket === undefined || this.#context.isClosed) return goOn();
    this.#timer?.cancel();
    queue.fixedLimit.takeBack(this, () => {
      if (this.#stage === 'running' && this.#timedFrom === Infinity) {
        this.#timedFrom = this.#startedAt = clock.now();
        ticket.partition.occupy(ticket, this.#timedFrom);
      }
      goOn();
    });
  }

  get #orphanMs(): number {
    return Math.max(ORPHAN_MS, ORPHAN_TIMES * this.usualMs);
  }

  #orphan(now: number): void {
    const { clock, queue } = this.#host;
    const { usualMs } = this;
    this.#tellGates(false, now);
    queue.noteGivenUp(this.#ticket!, now);
    // Unseen, it most likely ends on time. To assume worse would let a caller that hangs up early take everyone's places.
    const dueInMs = this.#isUnseen ? (this.#startedAt ?? -Infinity) + UNSEEN_TIMES * usualMs - now : 0;
    // If it is overdue and still at work, the latency of later requests will show that.
    if (this.#isUnseen && dueInMs <= 0) queue.vacate(this.#ticket!);
    this.#timer = clock.setBackgroundTimer(dueInMs > 0 ? dueInMs : this.#orphanMs, () => this.#finish());
  }

  #finish(): void {
    if (this.#stage !== 'running' && this.#stage !== 'answered') return;
    const { queue } = this.#host;
    this.#stage = 'over';
    this.#timer?.cancel();
    queue.vacate(this.#ticket!);
    queue.fixedLimit.leave(this);
  }

  #tellGates(failed: boolean, now: number): void {
    if (this.#timedFrom === undefined) return;
    const latencyMs = Math.max(0, now - this.#timedFrom);
    this.#timedFrom = undefined;
    this.#host.stats.timings.latency.add(latencyMs);
    for (const gate of this.#host.gates) gate.noteResult(this, failed, latencyMs, now);
  }
}
