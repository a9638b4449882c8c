/**
 * The requests of one kind, with a limit of their own. Latency means something only among like requests, and a route
 * whose pool is full must not hold up the routes that do not use it.
 */
import { CRITICALITIES, type Criticality, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import { RollingCounts } from '../policy/stats/rolling-counts.js';
import type { Route } from '../config/routes.js';
import { ShortageDetector } from '../policy/queue/shortage-detector.js';
import { type QueueEntry, WaitQueue } from '../policy/queue/wait-queue.js';
import { AdaptiveLimit } from '../policy/limit/adaptive-limit.js';
import type { ConcurrencyLimit } from '../policy/limit/limit.js';
import type { Sample } from '../policy/limit/samples.js';
import type { QueuedRequest, Ticket } from './request-queue.js';

const MAX_PARTITIONS = 64;
const IDLE_PARTITION_MS = 60_000;
const KEY_SEGMENTS = 3;
/** A segment that looks like an id: it is long, or has a digit and is no version. */
const ID = /^(?!v\d{1,2}$).*\d|.{25}/;
/** Paths whose partition is remembered, so that the usual request needs no parsing. */
const MAX_PATHS = 1000;
const MAX_PATH = 200;

const ENDS_PER_START_OVER_LIMIT = 2;
const USUAL_WEIGHT = 0.1;
const ARRIVED = 0;
const STARTED = 1;

/** Only admission and its partitions see more of this than a `Ticket` shows. */
export class PartitionTicket implements Ticket {
  readonly request: QueuedRequest;
  readonly partition: Partition;
  readonly criticality: Criticality;
  readonly arrivedAt: number;
  /** Set while it waits. */
  entry: QueueEntry<PartitionTicket> | undefined;
  /** Set while it counts against its partition's limit. */
  slot: QueueEntry<PartitionTicket> | undefined;
  sample: Sample | undefined;
  isOnNewConnection = false;
  skippedMs = 0;
  /** Its caller has left, and whether the application still works on it cannot be seen. */
  isOutOfSight = false;
  isWithoutCaller = false;
  standsAside = false;
  isObserved: boolean;

  constructor(request: QueuedRequest, partition: Partition, isObserved: boolean) {
    this.request = request;
    this.partition = partition;
    this.criticality = request.criticality;
    this.arrivedAt = request.arrivedAt;
    this.isObserved = isObserved;
  }

  get usualMs(): number {
    return this.partition.usualMs;
  }
}

export class Partition {
  readonly name: string;
  readonly queue = new WaitQueue<PartitionTicket>();
  readonly limit: ConcurrencyLimit;
  readonly shortage = new ShortageDetector();
  usedAt = 0;
  /** The mean time from a handler's start to its answer. */
  usualMs = 0;
  /** Kept only while it is limited. */
  readonly #recent = new RollingCounts(1000, 2);

  /**
   * The requests that count against the limit. A `Set` would keep those that have left in its former tables, and so
   * make the collector copy every request.
   */
  readonly #slots = new WaitQueue<PartitionTicket>();
  #onNewConnections = 0;
  /** The requests that have ended and left no room, less those that a start has used up. */
  #endedOverLimit = 0;

  constructor(name: string, limit: ConcurrencyLimit) {
    this.name = name;
    this.limit = limit;
  }

  get isLimited(): boolean {
    return this.limit.size !== Infinity;
  }

  get hasRoom(): boolean {
    return this.limit.hasRoom(this.running);
  }

  /**
   * A limit that has shrunk below its load starts nothing until the excess has ended, which can take most of a
   * timeout. So a request that is more critical than others that wait gets every second slot that is left.
   */
  hasRoomFor({ criticality }: PartitionTicket): boolean {
    if (this.hasRoom) return true;
    return this.#endedOverLimit >= ENDS_PER_START_OVER_LIMIT && criticality !== this.queue.last()!.criticality;
  }

  get running(): number {
    return this.#slots.length;
  }

  get longestRunning(): PartitionTicket | undefined {
    return this.#slots.next('oldest')?.item;
  }

  /** Of the requests that wait. */
  get oldestArrivalAt(): number {
    let oldestAt = Infinity;
    for (const each of CRITICALITIES) {
      oldestAt = Math.min(oldestAt, this.queue.oldestOf(each)?.item.arrivedAt ?? Infinity);
    }
    return oldestAt;
  }

  occupy(ticket: PartitionTicket): void {
    ticket.slot ??= this.#slots.add(ticket, DEFAULT_CRITICALITY);
  }

  /** Returns whether it had a slot. */
  vacate(ticket: PartitionTicket): boolean {
    if (ticket.slot === undefined) return false;
    this.#slots.remove(ticket.slot);
    ticket.slot = undefined;
    if (ticket.isOnNewConnection) this.#onNewConnections--;
    ticket.isOnNewConnection = false;
    this.#endedOverLimit = this.hasRoom ? 0 : this.#endedOverLimit + 1;
    return true;
  }

  /**
   * It has been passed on to an application. A busy one may serve its open connections before it accepts another, so a
   * request on an open connection does not wait for those on new ones.
   */
  noteForwarded(ticket: PartitionTicket, isOnNewConnection: boolean): void {
    const { sample, slot } = ticket;
    if (sample === undefined || slot === undefined || ticket.isOnNewConnection) return;
    ticket.isOnNewConnection = isOnNewConnection;
    if (isOnNewConnection) this.#onNewConnections++;
    else sample.lineLength = Math.max(1, sample.load - this.#onNewConnections);
  }

  /** The application served it out of turn. Its latency shows the queue only with the wait that it was spared. */
  noteSkipped({ sample }: PartitionTicket, skippedMs: number): void {
    if (sample !== undefined) sample.sentAt -= skippedMs;
  }

  noteArrival(now: number): void {
    this.shortage.noteJoined(this.queue.length === 0, now);
    if (this.isLimited) this.#recent.add(ARRIVED, now);
  }

  noteStart(now: number): void {
    this.#endedOverLimit = Math.max(0, this.#endedOverLimit - ENDS_PER_START_OVER_LIMIT);
    if (this.isLimited) this.#recent.add(STARTED, now);
  }

  noteAnswer(latencyMs: number): void {
    this.usualMs += (latencyMs - this.usualMs) * (this.usualMs === 0 ? 1 : USUAL_WEIGHT);
  }

  /** The share of the last second's requests that have started. */
  admittedShare(now: number): number {
    return this.#recent.total(STARTED, now) / Math.max(1, this.#recent.total(ARRIVED, now));
  }
}

export class Partitions {
  readonly #byName = new Map<string, Partition>();
  readonly #byPath = new Map<string, { readonly method: string; readonly partition: Partition }>();
  readonly #newLimit: () => ConcurrencyLimit;
  readonly #rest: Partition;
  #prunedAt = 0;

  constructor(newLimit: () => ConcurrencyLimit = () => new AdaptiveLimit(undefined, () => {})) {
    this.#newLimit = newLimit;
    this.#rest = new Partition('*', newLimit());
  }

  get all(): Partition[] {
    return [...this.#byName.values(), this.#rest];
  }

  for({ method, path }: Route, now: number): Partition {
    const known = this.#byPath.get(path);
    const partition = known?.method === method ? known.partition : this.#find(method, path, now);
    partition.usedAt = now;
    return partition;
  }

  #find(method: string, path: string, now: number): Partition {
    const segments = path.split('/', KEY_SEGMENTS + 1).map((segment) => (ID.test(segment) ? ':id' : segment));
    const name = `${method} ${segments.join('/')}`;
    let partition = this.#byName.get(name);
    if (partition === undefined) {
      if (this.#byName.size >= MAX_PARTITIONS) this.#prune(now);
      if (this.#byName.size >= MAX_PARTITIONS) return this.#rest;
      this.#byName.set(name, (partition = new Partition(name, this.#newLimit())));
    }
    if (this.#byPath.size >= MAX_PATHS) this.#byPath.clear();
    if (path.length <= MAX_PATH) this.#byPath.set(path, { method, partition });
    return partition;
  }

  /** A scanner's paths must not keep the partitions for good. */
  #prune(now: number): void {
    if (now - this.#prunedAt < 1000) return;
    this.#prunedAt = now;
    for (const [name, partition] of this.#byName) {
      if (now - partition.usedAt < IDLE_PARTITION_MS || partition.running + partition.queue.length > 0) continue;
      this.#byName.delete(name);
      this.#byPath.clear();
    }
  }
}
