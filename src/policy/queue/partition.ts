/**
 * The calls of one route: their limit, and those that wait for it. Latency means something only among like calls, and a
 * route whose pool is full must not hold up the routes that do not use it.
 */
import type { Clock } from '../clock.js';
import { CRITICALITIES, type Criticality, rankOf } from '../criticality.js';
import { AdaptiveLimit } from '../limit/adaptive-limit.js';
import type { LimitOwner } from '../limit/owner.js';
import { roomFor } from '../limit/window.js';
import { type Billed, Fairness } from './fairness.js';
import { Line, type Place } from './line.js';
import { MIN_PATIENCE_MS, OverloadDetector } from './overload-detector.js';
import type { Run } from './work-meter.js';

/** A call or a request, as the queue sees it. */
export interface Waiter extends Billed {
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
/** Before shedding begins, and for the more critical and light tenants, that margin is only just enough to save the connection. */
const LAST_WAIT_SHARE = 0.8;
const PATIENCE_WEIGHT = 0.2;
/** A caller that is still there after this multiple of the learned patience shows it to be wrong. */
const OUTLASTS = 1.5;
/** A tenant's backlog that needs more than this share of the time that it has left can no longer let others pass. */
const TIGHT_SHARE = 0.7;
/** A route that waits its turn has room for this multiple of its load, so its backlog is never let go all at once. */
const TURN_ROOM = 2;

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
  /** By rank of criticality. */
  readonly #running = CRITICALITIES.map(() => 0);
  #fair: Fairness<T> | undefined;
  /** What its calls took with no queue, when they began to wait their turn behind another route's. */
  #calmBeforeTurnMs: number | undefined;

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

  /** How long its calls wait in their pool. While they take turns that is steady, and would soon pass for their own latency. */
  get poolWaitMs(): number {
    const calmMs = this.waiting > 0 ? this.#calmBeforeTurnMs : undefined;
    return calmMs === undefined ? this.limit.queuedMs : this.limit.latency.meanMs - calmMs;
  }

  get #fairness(): Fairness<T> {
    return (this.#fair ??= new Fairness(this.limit));
  }

  /** Also for a call that never enters the queue. */
  noteArrival(now: number): void {
    this.overload.noteArrival();
    this.limit.noteArrival(now);
  }

  /**
   * After a cut, far more may be running than the limit allows. Those that are less critical may take until their
   * deadlines, and must not keep out one that is more.
   */
  hasRoom(criticality: Criticality, now: number): boolean {
    const { limit } = this;
    if (limit.hasRoom(now)) return true;
    if (limit.running <= limit.size + 1) return false;
    let rivals = 0;
    for (let rank = rankOf(criticality); rank >= 0; rank--) rivals += this.#running[rank]!;
    return rivals + 1 <= limit.size;
  }

  /** For one that would start without having waited. */
  hasRoomInShare(item: T, now: number): boolean {
    return item.bill === undefined || this.#fairness.hasRoom(item, now);
  }

  /** Its next call waits for an older one of a route that shares its pool. */
  awaitTurn(now: number): void {
    const { limit } = this;
    if (this.waiting === 0 || this.#calmBeforeTurnMs === undefined) this.#calmBeforeTurnMs = limit.calmMs;
    limit.begin(Math.min(limit.size, TURN_ROOM * roomFor(limit.running)), now);
  }

  add(item: T): Place<T> {
    this.waiting++;
    this.noteArrival(item.arrivedAt);
    if (item.bill !== undefined) this.#fairness.add(item);
    return this.lines[rankOf(item.criticality)]!.add(item);
  }

  remove(place: Place<T>): void {
    const { item } = place;
    if (--this.waiting === 0) this.#calmBeforeTurnMs = undefined;
    if (item.bill !== undefined) this.#fairness.remove(item);
    this.lines[rankOf(item.criticality)]!.remove(place);
  }

  /** It counts against the limit until it leaves. */
  enter(item: T, now: number): Place<Run> | undefined {
    this.limit.running++;
    this.#running[rankOf(item.criticality)]!++;
    return item.bill && this.#fairness.noteStart(item, now);
  }

  /** `run` is what `enter` returned. The clock is read only where there are tenants. */
  leave(item: T, run: Place<Run> | undefined, isServed: boolean, clock: Pick<Clock, 'now'>): void {
    this.limit.running--;
    this.#running[rankOf(item.criticality)]!--;
    if (run === undefined) return;
    this.#fairness.noteEnd(item, run, isServed, clock.now());
  }

  /**
   * The most critical goes first, and then the tenant whose turn it is. Of its calls the oldest does, while that serves
   * everybody in time. Otherwise the newest does, since it has the most time left. But a queue that drains goes back to
   * the oldest that can still be served, if deadlines tell which that is.
   */
  next(now: number, ignoresLimits: boolean = false): T | undefined {
    for (const line of this.lines) {
      const item = isOccupied(line) ? this.#nextIn(line, ignoresLimits, now) : undefined;
      if (item !== undefined) return item;
    }
    return undefined;
  }

  /** Who makes way in a full queue. Somebody must wait. */
  get firstToGo(): T {
    const { item } = this.lastLine.oldest!;
    return this.#fair?.firstToGo(item) ?? item;
  }

  #nextIn(all: Line<T>, ignoresLimits: boolean, now: number): T | undefined {
    const { overload } = this;
    const first = all.oldest!.item;
    // Those that came before the first tenant did keep their places.
    const flow = first.bill && this.#fairness.next(first.criticality, ignoresLimits, now);
    if (flow === undefined && first.bill !== undefined) return undefined;
    if (all.oldest === all.newest) return first;
    const line = flow === undefined || this.#needsItsTurn(first, now) ? all : flow.line;
    const [oldest, newest] = [line.oldest!.item, line.newest!.item];
    if (overload.lost(now) > 0) return overload.isGrowing || oldest.deadline === Infinity ? newest : oldest;
    const isTooLong = this.#shareOfTimeFor(flow?.waiting ?? this.waiting, newest, now) > 1;
    return isTooLong && overload.isGrowing && all === this.lastLine ? newest : oldest;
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

  /** What so many calls would need of the time that the last of them has left. */
  #shareOfTimeFor(calls: number, last: T, now: number): number {
    const { perMs } = this.limit.traffic.throughput;
    return perMs === 0 ? 0 : calls / perMs / Math.max(0, this.lastChanceAt(last, now) - now);
  }

  /** Fairness must not make calls late that the order of arrival would serve in time. */
  #needsItsTurn(item: T, now: number): boolean {
    const { inFlow } = item;
    if (inFlow === undefined || this.overload.lost(now) > 0 || !this.hasRoomInShare(item, now)) return false;
    const share = this.#shareOfTimeFor(inFlow.flow.waiting, inFlow.flow.line.newest!.item as T, now);
    return share > TIGHT_SHARE && share <= 1;
  }

  /** The share of its caller's patience after which it is shed. */
  #shedShare({ criticality, deadline, wasLostFirst, bill }: Waiter, now: number): number {
    const { overload } = this;
    if (!overload.isGrowing) return Infinity;
    const isShedding = overload.isShedding(now);
    if (isShedding && this.lines[rankOf(criticality)] === this.lastLine && bill?.payer.isLight !== true)
      return deadline === Infinity ? GUESSED_SHED_WAIT_SHARE : SHED_WAIT_SHARE;
    const savesConnection = wasLostFirst === undefined && overload.keepsLosing(now);
    return deadline === Infinity && (isShedding || savesConnection) ? LAST_WAIT_SHARE : Infinity;
  }
}

const isOccupied = ({ oldest }: Line<unknown>): boolean => oldest !== undefined;
