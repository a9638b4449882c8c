/**
 * Decides which waiting request runs next, and which are refused. Every request passes through the queue. If the event
 * loop is the limit, the queue grows because the edge takes requests only as fast as they run. If something behind the
 * server is, the partitions' windows hold requests back. Either way the overload shows here, where it can be refused.
 */
import { OverloadDetector } from '../policy/queue/overload-detector.js';
import type { Clock } from '../policy/clock.js';
import { CRITICALITIES, rankOf } from '../policy/criticality.js';
import type { Load, Pressure, Refusal } from './gate.js';
import { type Partition, Partitions } from './partition.js';
import type { Visit } from './permit.js';

export interface AdmissionSettings {
  /** Replaces the windows. */
  readonly maxConcurrency: number | undefined;
  readonly observeOnly: boolean;
}

export interface AdmissionWatcher {
  /** There may be a request to `take`. */
  onWork(): void;
  onShedding(active: boolean, load: Load): void;
  /** Refuses the visit, or in observe-only mode counts it. */
  turnDown(visit: Visit, refusal: Refusal): void;
  canDegradeFurther(): boolean;
  /** Whether the edge has spent all of the last `ms` fetching requests that had gathered out of the queue's sight. */
  hasBeenCatchingUpFor?(ms: number): boolean;
  /** In observe-only mode nothing waits here. This is what the edge can tell of the queue in front of it. */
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
/** Degrading comes before refusing, for up to this many of the backlog's checks. */
const CHECKS_FOR_DEGRADING = 4;
/** Less than this is not worth a header. */
const MIN_SKIPPED_MS = 10;

export class Admission implements Pressure {
  readonly partitions = new Partitions();
  readonly #settings: AdmissionSettings;
  readonly #clock: Clock;
  readonly #watcher: AdmissionWatcher;
  readonly #overload: OverloadDetector;
  /** The partitions in which requests wait. */
  readonly #busyPartitions = new Set<Partition>();
  readonly #rankSeenAt = CRITICALITIES.map(() => -Infinity);
  /** Slow uploads that have come to their end, and wait for a place under `maxConcurrency`, oldest first. */
  readonly #returning = new Map<Visit, () => void>();
  #standingAside = 0;
  #waiting = 0;
  #running = 0;
  #isSweepSet = false;
  #refusedAtLimitAt = -Infinity;

  constructor(settings: AdmissionSettings, clock: Clock, watcher: AdmissionWatcher) {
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

  enqueue(visit: Visit, now: number): void {
    const partition = (visit.partition = this.partitions.for(visit, now));
    this.#rankSeenAt[rankOf(visit.criticality)] = now;
    this.#overload.noteArrival(now);
    partition.noteArrival(now);
    visit.stage = 'waiting';
    visit.place = partition.queue.add(visit, visit.criticality);
    this.#busyPartitions.add(partition);
    if (++this.#waiting > MAX_WAITING) this.#refuseLeastCritical(now);
    this.#sweepSoon();
    this.#watcher.onWork();
  }

  /** The next request to run, if one may run now. It counts as running from here on. */
  take(now: number): Visit | undefined {
    const { observeOnly } = this.#settings;
    while (this.#waiting > 0 && (observeOnly || !this.#isAtFixedLimit)) {
      const visit = this.#choose(now);
      if (visit === undefined) return undefined;
      const refusal =
        refusalIfLate(visit, visit.timeoutMs, now) ??
        (observeOnly && this.#wouldHold(visit, now) ? OVERLOADED : undefined);
      if (refusal !== undefined && this.#refuse(visit, refusal, now)) continue;
      this.#dequeue(visit);
      this.#overload.noteStart(this.#waiting > 0, now);
      visit.partition.noteStart(now);
      visit.skippedMs = this.#skippedMs(visit);
      this.#running++;
      visit.stage = 'running';
      this.occupy(visit, now);
      return visit;
    }
    return undefined;
  }

  /**
   * Its caller has left while it waits. Returns whether it is to run all the same, as it would on a bare server. One
   * that left at once never meant to wait, and is no sign of overload.
   */
  keepsWithoutCaller(visit: Visit, now: number): boolean {
    if (this.isShedding && !this.#settings.observeOnly) return false;
    if (!visit.isWithoutCaller && now - visit.arrivedAt >= this.#overload.waitMs) this.#overload.noteLost(now);
    visit.isWithoutCaller = true;
    return true;
  }

  /** It will not run, since its caller has left. */
  withdraw(visit: Visit, now: number): void {
    this.#dequeue(visit);
    this.#overload.noteLost(now);
  }

  /** Its caller left while it ran. */
  noteGivenUp({ partition, sample, arrivedAt, isWithoutCaller }: Visit, now: number): void {
    if (sample === undefined || isWithoutCaller) return;
    if (sample.sentAt - arrivedAt >= this.#overload.waitMs) this.#overload.noteLost(now);
    // Once there is a limit, the answers steer it. Callers that hang up on purpose must not be able to shrink it.
    if (!partition.isLimited) partition.limit.noteTimeout(sample, partition.running, now);
    partition.limit.notePatience(now - arrivedAt);
  }

  /** Counts a running request against its partition's window, with its latency measured from now. */
  occupy(visit: Visit, now: number): void {
    if (this.#settings.maxConcurrency !== undefined) return;
    const { partition } = visit;
    partition.seat(visit);
    visit.sample = partition.limit.noteSent(partition.running, now);
  }

  /** Takes it out of its partition's window. With `isSample`, its latency teaches the window. */
  vacate(visit: Visit, isSample: boolean, now: number): void {
    const { partition, sample } = visit;
    const { limit, running } = partition;
    if (sample !== undefined && isSample) {
      const patienceMs = Math.min(visit.timeoutMs, visit.trustedDeadline - visit.arrivedAt);
      if (patienceMs < Infinity) limit.notePatience(patienceMs);
      const shortForMs = partition.shortage.forMs(partition.queue.length > 0, limit.queueingMs, now);
      limit.noteAnswer(sample, Math.max(1, running), shortForMs, now);
    }
    if (partition.unseat(visit) && partition.queue.length > 0) this.#watcher.onWork();
  }

  /** The handler is done with it. */
  finish(visit: Visit): void {
    this.#running--;
    if (visit.standsAside) this.#bringBack(visit, this.#returning.get(visit));
    this.#fillPlaces();
  }

  /** A few slow uploads must not take all places under a fixed limit, while the server has nothing to do. */
  putAside(visit: Visit): void {
    visit.standsAside = true;
    this.#standingAside++;
    this.#fillPlaces();
  }

  /** Calls `goOn` once it has a place again. It has begun, so it goes before all that wait and is never refused. */
  takeBack(visit: Visit, goOn: () => void): void {
    if (!visit.standsAside) return goOn();
    this.#returning.set(visit, goOn);
    this.#fillPlaces();
  }

  #fillPlaces(): void {
    if (this.#returning.size > 0) {
      for (const [visit, goOn] of this.#returning) {
        if (this.#isAtFixedLimit && !this.#settings.observeOnly) break;
        this.#bringBack(visit, goOn);
      }
    }
    if (this.#waiting > 0) this.#watcher.onWork();
  }

  #bringBack(visit: Visit, goOn: (() => void) | undefined): void {
    visit.standsAside = false;
    this.#standingAside--;
    this.#returning.delete(visit);
    goOn?.();
  }

  get #isAtFixedLimit(): boolean {
    return this.#running - this.#standingAside >= (this.#settings.maxConcurrency ?? Infinity);
  }

  /** A proxy that heard of the queue would hold it back, and the features would not go off. So they come first. */
  #skippedMs({ partition, arrivedAt }: Visit): number {
    const skippedMs = partition.queue.length * this.#overload.gapMs;
    if (skippedMs < MIN_SKIPPED_MS || partition.oldestArrivalAt >= arrivedAt) return 0;
    return this.#settings.observeOnly || this.#watcher.canDegradeFurther() ? 0 : skippedMs;
  }

  #wouldHold({ partition }: Visit, now: number): boolean {
    const isHeld = this.#isAtFixedLimit || !partition.hasRoom;
    if (isHeld) partition.shortage.noteRefused(now);
    return isHeld || (this.isShedding && (this.#watcher.unreadLoad?.().longestWaitMs ?? 0) > this.#overload.waitMs);
  }

  #choose(now: number): Visit | undefined {
    const { observeOnly } = this.#settings;
    const first = observeOnly ? 'oldest' : this.#overload.first;
    let best: Visit | undefined;
    for (const partition of this.#busyPartitions) {
      const { item } = partition.queue.next(first)!;
      if (partition.isLimited && !observeOnly && (!partition.hasRoomFor(item) || this.#mustYield(item, now))) continue;
      if (best === undefined || goesBefore(item, best, first)) best = item;
    }
    return best?.firstInLine();
  }

  /**
   * Limited partitions may share a pool. So while one holds a request back, the others start no lesser one. And a slow
   * route, to which a long queue is little, gets no larger share of its requests in than a quick route that is held.
   */
  #mustYield({ partition, criticality }: Visit, now: number): boolean {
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
    for (let visit = partition.longestRunning; visit !== undefined; visit = partition.longestRunning) {
      const sample = visit.sample!;
      const isGone = visit.isOutOfSight && partition.limit.isOvertaken(sample);
      if (!isGone && now - sample.sentAt < Math.max(2000, 10 * partition.limit.latencyMs)) return;
      partition.unseat(visit);
    }
  }

  #refuseStale(partition: Partition, now: number): void {
    const isAtLimit = this.#isAtFixedLimit && !this.#settings.observeOnly;
    const waitMs = this.isShedding || isAtLimit ? this.#overload.waitMs : Infinity;
    const shareOfTimeout = isAtLimit || !partition.hasRoom ? HELD_SHARE_OF_TIMEOUT : 1;
    const lowestRank = this.#rankSeenAt.findLastIndex((seenAt) => now - seenAt < RANK_MEMORY_MS);
    for (const [rank, criticality] of CRITICALITIES.entries()) {
      const patienceMs = waitMs * (rank < lowestRank ? PATIENCE_OF_RANK : 1);
      for (let place = partition.queue.oldestOf(criticality); place !== undefined;) {
        const visit = place.item;
        place = place.newer;
        const isSwamped = this.#clock.now() - now > MAX_REFUSING_MS;
        const arrivedBy = now - patienceMs * (isSwamped ? PATIENCE_WHEN_SWAMPED : 1);
        const refusal =
          visit.arrivedAt > arrivedBy ? refusalIfLate(visit, shareOfTimeout * visit.timeoutMs, now) : OVERLOADED;
        if (refusal === undefined) break;
        if (isAtLimit) this.#refusedAtLimitAt = now;
        this.#refuse(visit, refusal, now);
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
  #refuse(visit: Visit, refusal: Refusal, now: number): boolean {
    const { observeOnly } = this.#settings;
    if (visit.isObserved && observeOnly) return false;
    // One caller's tiny deadlines are no sign of overload.
    const hasWaited = now - visit.arrivedAt >= this.#overload.waitMs;
    if (hasWaited || (observeOnly && refusal === OVERLOADED)) this.#overload.noteLost(now);
    if (refusal === OVERLOADED) visit.partition.shortage.noteRefused(now);
    if (!observeOnly) this.#dequeue(visit);
    this.#watcher.turnDown(visit, refusal);
    return !observeOnly;
  }

  #dequeue(visit: Visit): void {
    const { partition } = visit;
    partition.queue.remove(visit.place!);
    visit.place = undefined;
    this.#waiting--;
    if (partition.queue.length === 0) this.#busyPartitions.delete(partition);
  }
}

/** `expired` is kept for the caller's own deadline, since a caller that hears it tries nowhere else. */
function refusalIfLate({ arrivedAt, deadline }: Visit, longestWaitMs: number, now: number): Refusal | undefined {
  if (now >= deadline) return EXPIRED;
  return now - arrivedAt >= longestWaitMs ? OVERLOADED : undefined;
}

function goesBefore(a: Visit, b: Visit, first: 'newest' | 'oldest'): boolean {
  if (a.criticality !== b.criticality) return rankOf(a.criticality) < rankOf(b.criticality);
  return first === 'newest' ? a.arrivedAt > b.arrivedAt : a.arrivedAt < b.arrivedAt;
}
