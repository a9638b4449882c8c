/**
 * Decides which waiting request runs next, and which are refused. Every request passes through the queue. If the event
 * loop is the limit, the queue grows because the scheduler takes requests only as fast as they run. If something behind the
 * server is, the partitions' limits hold requests back. Either way the overload shows here, where it can be refused.
 */
import { OverloadDetector } from '../policy/queue/overload-detector.js';
import type { Clock } from '../policy/clock.js';
import { CRITICALITIES, rankOf } from '../policy/criticality.js';
import type { ConcurrencyLimit } from '../policy/limit/limit.js';
import type { Load, Refusal } from './gate.js';
import { type Partition, Partitions, PartitionTicket } from './partition.js';
import type { QueuedRequest, RequestQueue } from './request-queue.js';

export interface AdmissionSettings {
  /** Replaces the learned limits. */
  readonly maxConcurrency: number | undefined;
  readonly observeOnly: boolean;
}

export interface AdmissionWatcher {
  /** There may be a request to `take`. */
  onWork(): void;
  onShedding(active: boolean, load: Load): void;
  canDegradeFurther(): boolean;
  /** Whether the scheduler has spent all of the last `ms` fetching requests that had gathered out of the queue's sight. */
  hasBeenCatchingUpFor?(ms: number): boolean;
  /** In observe-only mode nothing waits here. This is what can be told of the queue in front of it. */
  unreadLoad?(): Omit<Load, 'running'>;
}

const OVERLOADED: Refusal = { reason: 'overloaded', retryAfterMs: 1000 };
export const EXPIRED: Refusal = { reason: 'expired' };

const MAX_WAITING = 10_000;
const SWEEP_MS = 10;
/**
 * A sweep that has refused for this long leaves the rest for later, up to a multiple of the usual wait. Callers that ask
 * again as soon as they are refused would otherwise fill the event loop, and its long turns would read as slow handlers.
 */
const MAX_REFUSING_MS = 2;
const PATIENCE_WHEN_SWAMPED = 5;
/** While there are less critical requests to refuse, a hiccup should not cost a more critical one. */
const PATIENCE_OF_RANK = 5;
const RANK_MEMORY_MS = 1000;
/** A request that is let in with little of its timeout left may run in vain, and a refused one can be sent elsewhere. */
const HELD_SHARE_OF_TIMEOUT = 0.5;
/** Degrading comes before refusing, for up to this many of the overload detector's checks. */
const CHECKS_FOR_DEGRADING = 4;
/** Less than this is not worth a header. */
const MIN_SKIPPED_MS = 10;

export class Admission implements RequestQueue {
  readonly #partitions: Partitions;
  readonly #settings: AdmissionSettings;
  readonly #clock: Clock;
  readonly #watcher: AdmissionWatcher;
  readonly #overload: OverloadDetector;
  /** The partitions in which requests wait. */
  readonly #busyPartitions = new Set<Partition>();
  readonly #rankSeenAt = CRITICALITIES.map(() => -Infinity);
  /** Slow uploads that have come to their end, and wait for a place under `maxConcurrency`, oldest first. */
  readonly #returning = new Map<PartitionTicket, () => void>();
  #standingAside = 0;
  #waiting = 0;
  #running = 0;
  #isSweepSet = false;
  #refusedAtLimitAt = -Infinity;

  constructor(settings: AdmissionSettings, clock: Clock, watcher: AdmissionWatcher, newLimit?: () => ConcurrencyLimit) {
    this.#partitions = new Partitions(newLimit);
    this.#settings = settings;
    this.#clock = clock;
    this.#watcher = watcher;
    this.#overload = new OverloadDetector((active) => watcher.onShedding(active, this.load(clock.now())));
  }

  get waiting(): number {
    return this.#waiting;
  }

  get running(): number {
    return this.#running;
  }

  get isShedding(): boolean {
    return this.#overload.isShedding;
  }

  get limits(): RequestQueue['limits'] {
    return this.#partitions.all.flatMap(({ name, limit, isLimited }) =>
      isLimited ? { route: name, limit: limit.size } : [],
    );
  }

  load(now: number): Load {
    const unread = this.#settings.observeOnly && this.#waiting === 0 ? this.#watcher.unreadLoad?.() : undefined;
    if (unread !== undefined) return { ...unread, running: this.#running };
    let oldestAt = now;
    for (const partition of this.#busyPartitions) oldestAt = Math.min(oldestAt, partition.oldestArrivalAt);
    return { waiting: this.#waiting, longestWaitMs: now - oldestAt, running: this.#running };
  }

  isPressed(now: number): boolean {
    return this.#overload.isPressed(now) || now - this.#refusedAtLimitAt < 300;
  }

  ticketFor(request: QueuedRequest, isObserved: boolean): PartitionTicket {
    return new PartitionTicket(request, this.#partitions.for(request, request.arrivedAt), isObserved);
  }

  enqueue(ticket: PartitionTicket, now: number): void {
    const { partition } = ticket;
    this.#rankSeenAt[rankOf(ticket.criticality)] = now;
    this.#overload.noteArrival(now);
    partition.noteArrival(now);
    ticket.entry = partition.queue.add(ticket, ticket.criticality);
    this.#busyPartitions.add(partition);
    if (++this.#waiting > MAX_WAITING) this.#refuseLeastCritical(now);
    this.#sweepSoon();
    this.#watcher.onWork();
  }

  take(now: number): QueuedRequest | undefined {
    const { observeOnly } = this.#settings;
    while (this.#waiting > 0 && (observeOnly || !this.#isAtFixedLimit)) {
      const ticket = this.#choose(now);
      if (ticket === undefined) return undefined;
      const refusal =
        refusalIfLate(ticket, ticket.request.timeoutMs, now) ??
        (observeOnly && this.#wouldHold(ticket, now) ? OVERLOADED : undefined);
      if (refusal !== undefined && this.#refuse(ticket, refusal, now)) continue;
      this.#dequeue(ticket);
      this.#overload.noteStart(this.#waiting > 0, now);
      ticket.partition.noteStart(now);
      ticket.skippedMs = this.#skippedMs(ticket);
      this.#running++;
      this.occupy(ticket, now);
      ticket.request.noteAdmitted(now);
      return ticket.request;
    }
    return undefined;
  }

  /** A caller that left at once never meant to wait, and is no sign of overload. */
  keepsWithoutCaller(ticket: PartitionTicket, now: number): boolean {
    if (this.isShedding && !this.#settings.observeOnly) return false;
    if (!ticket.isWithoutCaller && now - ticket.arrivedAt >= this.#overload.waitMs) this.#overload.noteLost(now);
    ticket.isWithoutCaller = true;
    return true;
  }

  withdraw(ticket: PartitionTicket, now: number): void {
    this.#dequeue(ticket);
    this.#overload.noteLost(now);
  }

  noteForwarded(ticket: PartitionTicket, isOnNewConnection: boolean): void {
    ticket.partition.noteForwarded(ticket, isOnNewConnection);
  }

  noteSkipped(ticket: PartitionTicket, skippedMs: number): void {
    ticket.partition.noteSkipped(ticket, skippedMs);
  }

  noteHandled({ partition }: PartitionTicket, handlerMs: number): void {
    partition.noteAnswer(handlerMs);
  }

  noteGivenUp(ticket: PartitionTicket, isOutOfSight: boolean, now: number): void {
    const { partition, sample, arrivedAt, isWithoutCaller } = ticket;
    ticket.isOutOfSight = isOutOfSight;
    if (sample === undefined || isWithoutCaller) return;
    if (sample.sentAt - arrivedAt >= this.#overload.waitMs) this.#overload.noteLost(now);
    // Once there is a limit, the answers steer it. Callers that hang up on purpose must not be able to shrink it.
    if (!partition.isLimited) partition.limit.noteTimeout(sample, partition.running, now);
    partition.limit.notePatience(now - arrivedAt);
  }

  occupy(ticket: PartitionTicket, now: number): void {
    if (this.#settings.maxConcurrency !== undefined) return;
    const { partition } = ticket;
    partition.occupy(ticket);
    ticket.sample = partition.limit.noteSent(partition.running, now);
  }

  vacate(ticket: PartitionTicket, isSample: boolean, now: number): void {
    const { partition, sample } = ticket;
    const { limit, running } = partition;
    if (sample !== undefined && isSample) {
      const patienceMs = Math.min(ticket.request.timeoutMs, ticket.request.trustedDeadline - ticket.arrivedAt);
      if (patienceMs < Infinity) limit.notePatience(patienceMs);
      const shortForMs = partition.shortage.forMs(partition.queue.length > 0, limit.queueingMs, now);
      limit.noteAnswer(sample, Math.max(1, running), shortForMs, now);
    }
    if (partition.vacate(ticket) && partition.queue.length > 0) this.#watcher.onWork();
  }

  finish(ticket: PartitionTicket): void {
    this.#running--;
    if (ticket.standsAside) this.#bringBack(ticket, this.#returning.get(ticket));
    this.#fillPlaces();
  }

  /** A few slow uploads must not take all places under a fixed limit, while the server has nothing to do. */
  putAside(ticket: PartitionTicket): void {
    ticket.standsAside = true;
    this.#standingAside++;
    this.#fillPlaces();
  }

  /** It has begun, so it goes before all that wait and is never refused. */
  takeBack(ticket: PartitionTicket, goOn: () => void): void {
    if (!ticket.standsAside) return goOn();
    this.#returning.set(ticket, goOn);
    this.#fillPlaces();
  }

  #fillPlaces(): void {
    if (this.#returning.size > 0) {
      for (const [ticket, goOn] of this.#returning) {
        if (this.#isAtFixedLimit && !this.#settings.observeOnly) break;
        this.#bringBack(ticket, goOn);
      }
    }
    if (this.#waiting > 0) this.#watcher.onWork();
  }

  #bringBack(ticket: PartitionTicket, goOn: (() => void) | undefined): void {
    ticket.standsAside = false;
    this.#standingAside--;
    this.#returning.delete(ticket);
    goOn?.();
  }

  get #isAtFixedLimit(): boolean {
    return this.#running - this.#standingAside >= (this.#settings.maxConcurrency ?? Infinity);
  }

  /** A proxy that heard of the queue would hold it back, and the features would not go off. So they come first. */
  #skippedMs({ partition, arrivedAt }: PartitionTicket): number {
    const skippedMs = partition.queue.length * this.#overload.gapMs;
    if (skippedMs < MIN_SKIPPED_MS || partition.oldestArrivalAt >= arrivedAt) return 0;
    return this.#settings.observeOnly || this.#watcher.canDegradeFurther() ? 0 : skippedMs;
  }

  #wouldHold({ partition }: PartitionTicket, now: number): boolean {
    const isHeld = this.#isAtFixedLimit || !partition.hasRoom;
    if (isHeld) partition.shortage.noteRefused(now);
    return isHeld || (this.isShedding && (this.#watcher.unreadLoad?.().longestWaitMs ?? 0) > this.#overload.waitMs);
  }

  #choose(now: number): PartitionTicket | undefined {
    const { observeOnly } = this.#settings;
    const first = observeOnly ? 'oldest' : this.#overload.first;
    let best: PartitionTicket | undefined;
    for (const partition of this.#busyPartitions) {
      const { item } = partition.queue.next(first)!;
      if (partition.isLimited && !observeOnly && (!partition.hasRoomFor(item) || this.#mustYield(item, now))) continue;
      if (best === undefined || goesBefore(item, best, first)) best = item;
    }
    return best?.request.firstInLine() as PartitionTicket | undefined;
  }

  /**
   * Limited partitions may share a pool. So while one holds a request back, the others start no lesser one. And a slow
   * route, to which a long queue is little, gets no larger share of its requests in than a quick route that is held.
   */
  #mustYield({ partition, criticality }: PartitionTicket, now: number): boolean {
    for (const other of this.#busyPartitions) {
      if (other === partition || other.hasRoom) continue;
      const ranksAbove = rankOf(criticality) - rankOf(other.queue.next('oldest')!.criticality);
      if (ranksAbove > 0) return true;
      const isSlower = ranksAbove === 0 && partition.limit.queueingMs > other.limit.queueingMs && partition.running > 0;
      if (isSlower && partition.admittedShare(now) > other.admittedShare(now)) return true;
    }
    return false;
  }

  #sweepSoon(): void {
    if (!this.#isSweepSet) this.#clock.setBackgroundTimer(SWEEP_MS, this.#onSweep);
    this.#isSweepSet = true;
  }

  readonly #onSweep = (): void => {
    const now = this.#clock.now();
    for (const partition of this.#busyPartitions) this.#forgetLongRunning(partition, now);
    this.#judgeBacklog(now);
    for (const partition of this.#busyPartitions) this.#refuseStale(partition, now);
    this.#isSweepSet = false;
    const { waiting } = this.load(now);
    if (waiting === 0) this.#overload.observe(0, 0, 0, now);
    else this.#watcher.onWork();
    // Shedding must end even if no further request comes.
    if (waiting > 0 || this.isShedding) this.#sweepSoon();
  };

  #judgeBacklog(now: number): void {
    const { waiting, longestWaitMs } = this.load(now);
    // After a pause the queue grows as the kernel hands its connections over, though the whole backlog is shrinking.
    if (longestWaitMs > this.#overload.waitMs && this.#watcher.hasBeenCatchingUpFor?.(longestWaitMs) === true) return;
    const extraChecks = this.#watcher.canDegradeFurther() ? CHECKS_FOR_DEGRADING : 0;
    this.#overload.observe(waiting, longestWaitMs, extraChecks, now);
  }

  /**
   * A long poll in a limited partition uses none of what the partition is short of. Nor does a request that has gone out of
   * sight, once a later one has come back quickly.
   */
  #forgetLongRunning(partition: Partition, now: number): void {
    if (!partition.isLimited) return;
    for (let ticket = partition.longestRunning; ticket !== undefined; ticket = partition.longestRunning) {
      const sample = ticket.sample!;
      const isGone = ticket.isOutOfSight && partition.limit.isOvertaken(sample);
      if (!isGone && now - sample.sentAt < Math.max(2000, 10 * partition.limit.latencyMs)) return;
      partition.vacate(ticket);
    }
  }

  #refuseStale(partition: Partition, now: number): void {
    const isAtLimit = this.#isAtFixedLimit && !this.#settings.observeOnly;
    const waitMs = this.isShedding || isAtLimit ? this.#overload.waitMs : Infinity;
    const shareOfTimeout = isAtLimit || !partition.hasRoom ? HELD_SHARE_OF_TIMEOUT : 1;
    const lowestRank = this.#rankSeenAt.findLastIndex((seenAt) => now - seenAt < RANK_MEMORY_MS);
    for (const [rank, criticality] of CRITICALITIES.entries()) {
      const patienceMs = waitMs * (rank < lowestRank ? PATIENCE_OF_RANK : 1);
      for (let entry = partition.queue.oldestOf(criticality); entry !== undefined;) {
        const ticket = entry.item;
        entry = entry.newer;
        const isSwamped = this.#clock.now() - now > MAX_REFUSING_MS;
        const arrivedBy = now - patienceMs * (isSwamped ? PATIENCE_WHEN_SWAMPED : 1);
        const refusal =
          ticket.arrivedAt > arrivedBy
            ? refusalIfLate(ticket, shareOfTimeout * ticket.request.timeoutMs, now)
            : OVERLOADED;
        if (refusal === undefined) break;
        if (isAtLimit) this.#refusedAtLimitAt = now;
        this.#refuse(ticket, refusal, now);
      }
    }
  }

  #refuseLeastCritical(now: number): void {
    const lasts = [...this.#busyPartitions].map((partition) => partition.queue.last()!.item);
    this.#refuse(
      lasts.reduce((a, b) => (goesBefore(a, b, 'newest') ? b : a)),
      OVERLOADED,
      now,
    );
  }

  /** Returns whether it has left the queue. In observe-only mode it stays, and is counted once. */
  #refuse(ticket: PartitionTicket, refusal: Refusal, now: number): boolean {
    const { observeOnly } = this.#settings;
    if (ticket.isObserved && observeOnly) return false;
    // One caller's tiny deadlines are no sign of overload.
    const hasWaited = now - ticket.arrivedAt >= this.#overload.waitMs;
    if (hasWaited || (observeOnly && refusal === OVERLOADED)) this.#overload.noteLost(now);
    if (refusal === OVERLOADED) ticket.partition.shortage.noteRefused(now);
    if (observeOnly) ticket.isObserved = true;
    else this.#dequeue(ticket);
    ticket.request.turnDown(refusal);
    return !observeOnly;
  }

  #dequeue(ticket: PartitionTicket): void {
    const { partition } = ticket;
    partition.queue.remove(ticket.entry!);
    ticket.entry = undefined;
    this.#waiting--;
    if (partition.queue.length === 0) this.#busyPartitions.delete(partition);
  }
}

/** `expired` is kept for the caller's own deadline, since a caller that hears it tries nowhere else. */
function refusalIfLate(
  { arrivedAt, request }: PartitionTicket,
  longestWaitMs: number,
  now: number,
): Refusal | undefined {
  if (now >= request.deadline) return EXPIRED;
  return now - arrivedAt >= longestWaitMs ? OVERLOADED : undefined;
}

function goesBefore(a: PartitionTicket, b: PartitionTicket, first: 'newest' | 'oldest'): boolean {
  if (a.criticality !== b.criticality) return rankOf(a.criticality) < rankOf(b.criticality);
  return first === 'newest' ? a.arrivedAt > b.arrivedAt : a.arrivedAt < b.arrivedAt;
}
