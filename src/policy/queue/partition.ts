/**
 * The calls of one route: their limit, and those that wait for it. Latency means something only among like calls, and a
 * route whose pool is full must not hold up the routes that do not use it.
 */
import { CRITICALITIES, type Criticality, rankOf } from '../criticality.js';
import { AdaptiveLimit } from '../limit/adaptive-limit.js';
import type { LimitOwner } from '../limit/owner.js';
import { Line, type Place } from './line.js';
import { MIN_PATIENCE_MS, OverloadDetector } from './overload-detector.js';

/** A call or a request, as the queue sees it. */
export interface Waiter {
  readonly criticality: Criticality;
  /** When it began to wait. */
  readonly arrivedAt: number;
  /** `Infinity` if it states none. */
  readonly deadline: number;
  /** What is held in memory on its behalf. */
  readonly bytes: number;
  /** Set by the queue once its caller has left: whether all older callers are gone too. */
  wasLostFirst?: boolean | undefined;
}

/** How long a request waits if its caller states no deadline. */
const ASSUMED_PATIENCE_MS = 30_000;
/** However slow or quick its route is, a call may wait for between these shares of its time. */
const MIN_WAIT_SHARE = 0.2;
const MAX_WAIT_SHARE = 0.95;
/** While shedding, what has waited for this share of its caller's patience will hardly be reached. */
const SHED_WAIT_SHARE = 0.5;
/** A guessed patience needs a wider margin: a caller that times out closes its connection, and a new one is dear. */
const GUESSED_SHED_WAIT_SHARE = 0.2;
/** Before shedding begins, and for the more critical, that margin is only just enough to save the connection. */
const LAST_WAIT_SHARE = 0.8;
const PATIENCE_WEIGHT = 0.2;
/** A caller that is still there after this multiple of the learned patience shows it to be wrong. */
const OUTLASTS = 1.5;

export class Partition<T extends Waiter> {
  readonly name: string;
  readonly limit: AdaptiveLimit;
  readonly overload = new OverloadDetector();
  /** By rank of criticality. */
  readonly lines = CRITICALITIES.map(() => new Line<T>());
  waiting = 0;
  usedAt = -Infinity;
  /** How long callers that state no deadline are seen to wait. */
  #patienceMs = ASSUMED_PATIENCE_MS;

  constructor(name: string, owner: Omit<LimitOwner, 'isLosing'>) {
    this.name = name;
    this.limit = new AdaptiveLimit({ ...owner, isLosing: (now) => this.overload.lost(now) > 0 });
  }

  get isIdle(): boolean {
    return this.waiting + this.limit.running === 0;
  }

  /** The line of the most critical that wait. Somebody must wait. */
  get firstLine(): Line<T> {
    return this.lines.find(isOccupied)!;
  }

  get lastLine(): Line<T> {
    return this.lines.findLast(isOccupied)!;
  }

  get oldestArrivalAt(): number {
    return this.lines.reduce((at, { oldest }) => Math.min(at, oldest?.item.arrivedAt ?? Infinity), Infinity);
  }

  /** Also for a call that never enters the queue. */
  noteArrival(now: number): void {
    this.overload.noteArrival();
    this.limit.noteArrival(now);
  }

  add(item: T): Place<T> {
    this.waiting++;
    this.noteArrival(item.arrivedAt);
    return this.lines[rankOf(item.criticality)]!.add(item);
  }

  remove(place: Place<T>): void {
    this.waiting--;
    this.lines[rankOf(place.item.criticality)]!.remove(place);
  }

  /**
   * The oldest goes first while that serves everybody in time. Otherwise the newest does, since it has the most time
   * left. But a queue that drains goes back to the oldest that can still be served, if deadlines tell which that is.
   */
  next(now: number): T {
    const { firstLine: line, overload } = this;
    const [oldest, newest] = [line.oldest!.item, line.newest!.item];
    if (oldest === newest) return oldest;
    if (overload.lost(now) > 0) return overload.isGrowing || oldest.deadline === Infinity ? newest : oldest;
    const { perMs } = this.limit.traffic.throughput;
    const isTooLong = perMs > 0 && now + this.waiting / perMs > this.lastChanceAt(newest, now);
    return isTooLong && overload.isGrowing && line === this.lastLine ? newest : oldest;
  }

  /** How long its caller waits in all, as far as that is known. */
  patienceOf({ arrivedAt, deadline }: Waiter): number {
    return deadline === Infinity ? this.#patienceMs : deadline - arrivedAt;
  }

  /** The last moment at which it may start. While others are lost, that is when it will most likely end in time. */
  lastChanceAt({ arrivedAt, deadline }: Waiter, now: number): number {
    if (deadline === Infinity) return arrivedAt + ASSUMED_PATIENCE_MS;
    const patienceMs = deadline - arrivedAt;
    const { latency, targetMs } = this.limit;
    const neededMs = this.overload.lost(now) > 0 ? latency.tailMs : Math.min(targetMs, latency.meanMs);
    const waitMs = Math.min(MAX_WAIT_SHARE * patienceMs, Math.max(MIN_WAIT_SHARE * patienceMs, patienceMs - neededMs));
    return Math.min(deadline, arrivedAt + Math.max(MIN_PATIENCE_MS, waitMs));
  }

  /** When waiting becomes useless. */
  dueAt(item: Waiter, now: number): number {
    const shedAt = item.arrivedAt + this.#shedShare(item, now) * this.patienceOf(item);
    return Math.min(shedAt, this.lastChanceAt(item, now));
  }

  /** Its caller has given up on it, while it waited or ran. */
  noteLeft({ arrivedAt }: Waiter, now: number): void {
    const waitedMs = now - arrivedAt;
    if (waitedMs < MIN_PATIENCE_MS) return;
    const weight = this.#patienceMs === ASSUMED_PATIENCE_MS ? 1 : PATIENCE_WEIGHT;
    this.#patienceMs += weight * (waitedMs - this.#patienceMs);
  }

  /** It started at `sentAt`, and was not answered in time. If most of its time went on waiting, the queue has lost it. */
  noteTooLate({ arrivedAt }: Waiter, sentAt: number, now: number): void {
    if (sentAt - arrivedAt > Math.max(MIN_PATIENCE_MS, now - sentAt)) this.overload.noteLost(now - arrivedAt, now);
  }

  /** Its caller was there for the answer. */
  noteServed({ arrivedAt }: Waiter, now: number): void {
    if (now - arrivedAt > OUTLASTS * this.#patienceMs) this.#patienceMs = ASSUMED_PATIENCE_MS;
  }

  /** The share of its caller's patience after which it is shed. */
  #shedShare({ criticality, deadline, wasLostFirst }: Waiter, now: number): number {
    const { overload } = this;
    if (!overload.isGrowing) return Infinity;
    const isShedding = overload.isShedding(now);
    if (isShedding && this.lines[rankOf(criticality)] === this.lastLine)
      return deadline === Infinity ? GUESSED_SHED_WAIT_SHARE : SHED_WAIT_SHARE;
    const savesConnection = wasLostFirst === undefined && overload.keepsLosing(now);
    return deadline === Infinity && (isShedding || savesConnection) ? LAST_WAIT_SHARE : Infinity;
  }
}

const isOccupied = ({ oldest }: Line<unknown>): boolean => oldest !== undefined;
