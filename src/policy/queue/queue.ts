/**
 * The one queue of the cluster, the guard and the proxy. It says who goes next, and refuses only on evidence that waiting
 * is useless: a deadline that cannot be met, callers that keep leaving, or no space left.
 */
import type { Clock, Timer } from '../clock.js';
import { rankOf } from '../criticality.js';
import type { Line, Place } from './line.js';
import { MIN_PATIENCE_MS } from './overload-detector.js';
import type { Partition, Waiter } from './partition.js';
import { compareClaims, isOutOfTurn, isOutranked } from './shared-pool.js';

export interface Queued<T extends Waiter> extends Waiter {
  readonly partition: Partition<T>;
  /** Set by the queue while it waits. */
  place: Place<T> | undefined;
}

export interface QueueSettings {
  readonly maxWaiting: number;
  readonly maxWaitMs: number;
}

export interface QueueOwner<T> {
  /** It has been taken out of the queue. */
  refuse(item: T, why: 'late' | 'full', now: number): void;
  /** Comes from time to time while anybody waits. A limit that paces may have room by now. */
  onSweep(now: number): void;
  /** While this holds, nobody is refused for being late or for want of space. The owner must keep the queue from growing. */
  servesAll?(): boolean;
}

export const DEFAULT_MAX_WAITING = 10_000;
const MAX_WAITING_BYTES = 256 * 2 ** 20;
/** Sweeps come at least this far apart, and at most this share of the longest wait. */
const MIN_SWEEP_MS = 10;
const SWEEP_SHARE = 1 / 8;
/** A queue that is this old and still growing is pressure. */
const PRESSED_AFTER_MS = 200;

export class Queue<T extends Queued<T>> {
  readonly #settings: QueueSettings;
  readonly #clock: Clock;
  readonly #owner: QueueOwner<T>;
  /** The partitions in which somebody waits. */
  readonly #busy = new Set<Partition<T>>();
  #length = 0;
  #bytes = 0;
  #refusedAt = -Infinity;
  #sweep: Timer | undefined;
  #sweepAt = Infinity;

  constructor(settings: QueueSettings, clock: Clock, owner: QueueOwner<T>) {
    this.#settings = settings;
    this.#clock = clock;
    this.#owner = owner;
  }

  get length(): number {
    return this.#length;
  }

  longestWaitMs(now: number): number {
    let oldestAt = now;
    for (const { oldestArrivalAt } of this.#busy) oldestAt = Math.min(oldestAt, oldestArrivalAt);
    return now - oldestAt;
  }

  /** Whether a queue stands and grows, or has just refused somebody. */
  isPressed(now: number): boolean {
    for (const { overload, oldestArrivalAt } of this.#busy)
      if (now - oldestArrivalAt > PRESSED_AFTER_MS && overload.isGrowing) return true;
    return now - this.#refusedAt < PRESSED_AFTER_MS;
  }

  /**
   * If the queue is full, the oldest of the least critical in the longest partition makes way, of the
   * tenant that has the most there. That may be `item`.
   */
  add(item: T, now: number): void {
    const { partition } = item;
    if (partition.waiting === 0) {
      this.#busy.add(partition);
      this.#sweepBy(now + MIN_SWEEP_MS, now);
    }
    item.place = partition.add(item);
    this.#length++;
    this.#bytes += item.bytes;
    if (this.#owner.servesAll?.() === true) return;
    while (this.#length > this.#settings.maxWaiting || this.#bytes > MAX_WAITING_BYTES) {
      const { firstToGo } = [...this.#busy].reduce((a, b) => (makesWayBefore(a, b) ? a : b));
      this.#refuse(firstToGo, 'full', now);
    }
  }

  /** Who goes next, among those whose limit has room. It stays in the queue until it is started or removed. */
  next(now: number, ignoresLimits: boolean = false): T | undefined {
    let best: T | undefined;
    for (const partition of this.#busy) {
      if (!ignoresLimits && !partition.hasRoom(partition.firstLine.oldest!.item.criticality, now)) continue;
      const item = partition.next(now, ignoresLimits);
      if (item === undefined || (best !== undefined && !goesBefore(item, best))) continue;
      if (ignoresLimits || (partition.hasRoom(item.criticality, now) && !this.mustYield(item, now))) best = item;
    }
    return best;
  }

  /** Whether it has to let another route's call go first, though its own limit has room. */
  mustYield(item: T, now: number): boolean {
    if (this.#busy.size === 0) return false;
    const { partition } = item;
    if (!isOutOfTurn(item, partition, this.#busy, now)) return isOutranked(item, partition, this.#busy, now);
    partition.awaitTurn(now);
    return true;
  }

  /** Takes it out of the queue, and returns whether it may start. If it is too late, it has been refused. */
  start(item: T, now: number): boolean {
    // Even a request that finds room has waited for a moment. If it is alone, only a pause of ours has held it up.
    const minWaitMs = this.#length === 1 ? Infinity : MIN_SWEEP_MS;
    if (now >= this.#dueAt(item, minWaitMs, now)) return (this.#refuse(item, 'late', now), false);
    this.remove(item);
    item.partition.overload.noteStart();
    return true;
  }

  remove(item: T): void {
    const { partition, place } = item;
    if (place === undefined) return;
    if (isFirst(item)) markLostAfter(place);
    item.place = undefined;
    partition.remove(place);
    this.#length--;
    this.#bytes -= item.bytes;
    if (partition.waiting === 0) this.#busy.delete(partition);
  }

  /**
   * Its caller has given up while it waits. Only the loss of the oldest shows overload: while an older one still waits,
   * this caller was just impatient.
   */
  noteLeft(item: T, now: number): void {
    item.wasLostFirst = isFirst(item);
    if (item.wasLostFirst) markLostAfter(item.place);
    if (!item.wasLostFirst || now - item.arrivedAt < MIN_PATIENCE_MS) return;
    item.partition.noteLeft(item, now);
    item.partition.overload.noteLost(now - item.arrivedAt, now);
  }

  stop(): void {
    this.#sweep?.cancel();
  }

  #dueAt(item: T, minWaitMs: number, now: number): number {
    return Math.min(item.arrivedAt + Math.max(minWaitMs, this.#settings.maxWaitMs), item.partition.dueAt(item, now));
  }

  #refuse(item: T, why: 'late' | 'full', now: number): void {
    const { partition, arrivedAt } = item;
    // One caller's tiny deadlines are no sign of overload.
    if (now < item.deadline || now - arrivedAt >= MIN_PATIENCE_MS) {
      const patienceMs = Math.min(partition.patienceOf(item), Math.max(MIN_PATIENCE_MS, this.#settings.maxWaitMs));
      if (isFirst(item)) partition.overload.noteLost(patienceMs, now);
      this.#refusedAt = now;
    }
    this.remove(item);
    this.#owner.refuse(item, why, now);
  }

  /** A request that stays in line without its caller may be due later than those behind it. */
  #refuseDue(line: Line<T>, looksBehind: boolean, now: number): void {
    let kept: Place<T> | undefined;
    for (let place = line.oldest; place !== undefined; place = kept === undefined ? line.oldest : kept.newer) {
      if (now >= this.#dueAt(place.item, 0, now)) this.#refuse(place.item, 'late', now);
      else if (looksBehind && place.item.wasLostFirst !== undefined) kept = place;
      else return;
      if (kept !== undefined && kept.item.place !== kept) return;
    }
  }

  #sweepBy(at: number, now: number): void {
    if (at >= this.#sweepAt) return;
    this.#sweep?.cancel();
    this.#sweepAt = at;
    this.#sweep = this.#clock.setBackgroundTimer(at - now, this.#onSweep);
  }

  readonly #onSweep = (): void => {
    const now = this.#clock.now();
    this.#sweepAt = Infinity;
    this.#sweep = undefined;
    const refuses = this.#owner.servesAll?.() !== true;
    let nextAt = Infinity;
    for (const partition of this.#busy) {
      for (const line of partition.lines) {
        if (refuses) this.#refuseDue(line, partition.overload.keepsLosing(now), now);
        const item = line.oldest?.item;
        if (item === undefined) continue;
        nextAt = Math.min(nextAt, this.#dueAt(item, 0, now), now + SWEEP_SHARE * (now - item.arrivedAt));
      }
    }
    if (nextAt < Infinity) this.#sweepBy(Math.max(nextAt, now + MIN_SWEEP_MS), now);
    this.#owner.onSweep(now);
  };
}

/** A request may stay in line without its caller. */
function isFirst<T extends Queued<T>>({ place }: T): boolean {
  return place?.older === undefined || place.older.item.wasLostFirst === true;
}

/** Those that left out of turn would otherwise pass for older callers that still wait, and hide every later loss. */
function markLostAfter<T extends Queued<T>>(place: Place<T> | undefined): void {
  for (let next = place?.newer; next?.item.wasLostFirst === false; next = next.newer) next.item.wasLostFirst = true;
}

/** Among partitions, the longer wait goes first. So one that serves its newest cannot starve one that keeps up. */
function goesBefore(a: Waiter, b: Waiter): boolean {
  return (compareClaims(a, b) || a.arrivedAt - b.arrivedAt) < 0;
}

function makesWayBefore<T extends Waiter>(a: Partition<T>, b: Partition<T>): boolean {
  const rank = ({ lastLine }: Partition<T>): number => rankOf(lastLine.oldest!.item.criticality);
  return (rank(a) - rank(b) || a.waiting - b.waiting) > 0;
}
