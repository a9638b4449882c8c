/** One route of a guard, and the record of each of its requests. */
import type { Clock } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import type { Sample } from '../policy/limit/silence.js';
import { Line, type Place } from '../policy/queue/line.js';
import { Partition } from '../policy/queue/partition.js';
import type { Queued } from '../policy/queue/queue.js';
import type { Bill } from '../policy/queue/tenants.js';
import type { Run } from '../policy/queue/work-meter.js';
import type { GuardRequest, Refusal } from './gate.js';
import type { Verdict } from './request.js';
import type { Startable } from './scheduler/work.js';

/** A request as admission sees it. */
export interface QueuedRequest extends GuardRequest, Startable {
  readonly arrivedAt: number;
  readonly deadline: number;
  readonly timeoutMs: number;
  readonly bytes: number;
  readonly bill: Bill | undefined;
  /** Its own, or that of an earlier request that waits and must start first. */
  firstInLine(): Ticket;
  /** It has left the queue, and counts as running. */
  noteAdmitted(now: number): void;
  /** Refuses it, or in observe-only mode counts it. */
  turnDown(refusal: Refusal): void;
}

/** From a request's arrival until its handler is done. */
export class Ticket implements Queued<Ticket> {
  readonly request: QueuedRequest;
  readonly partition: GuardRoute;
  readonly criticality: Criticality;
  readonly arrivedAt: number;
  readonly deadline: number;
  readonly bytes: number;
  readonly bill: Bill | undefined;
  readonly isObserved: boolean;
  place: Place<Ticket> | undefined;
  /** Set while it counts against its route's limit. */
  slot: Place<Ticket> | undefined;
  sample: Sample | undefined;
  run: Place<Run> | undefined;
  /** When its caller left, if that was before it started. */
  leftAt: number | undefined;
  wasLostFirst: boolean | undefined;

  constructor(request: QueuedRequest, route: GuardRoute, isObserved: boolean) {
    this.request = request;
    this.partition = route;
    this.criticality = request.criticality;
    this.arrivedAt = request.arrivedAt;
    this.deadline = Math.min(request.deadline, request.arrivedAt + request.timeoutMs);
    this.bytes = request.bytes;
    this.bill = request.bill;
    this.isObserved = isObserved;
  }
}

/** A request that has run for both this long and this many usual latencies is a long poll, or has hung. */
const LONG_RUNNING_MS = 2000;
const LONG_RUNNING_LATENCIES = 10;
const USUAL_WEIGHT = 0.1;

export class GuardRoute extends Partition<Ticket> {
  /** The mean time from a handler's start to its answer, also where its caller has long left. */
  usualMs = 0;
  /**
   * The requests that count against the limit. A `Set` would keep those that have left in its former tables, and so
   * make the collector copy every request.
   */
  readonly #slots = new Line<Ticket>();
  readonly #clock: Clock;

  constructor(name: string, clock: Clock) {
    super(name, { seesAllLoad: true });
    this.#clock = clock;
  }

  /** Counts a running request against the limit, with its latency measured from now. */
  occupy(ticket: Ticket, now: number): void {
    this.vacate(ticket);
    ticket.sample = this.limit.noteSent(this.patienceOf(ticket), ticket.deadline !== Infinity, now);
    ticket.slot = this.#slots.add(ticket);
    ticket.run = this.enter(ticket, now);
  }

  /** Returns whether it had a slot. */
  vacate(ticket: Ticket, isServed: boolean = false): boolean {
    if (ticket.slot === undefined) return false;
    this.#slots.remove(ticket.slot);
    ticket.slot = undefined;
    this.leave(ticket, ticket.run, isServed, this.#clock);
    return true;
  }

  noteHandled(handlerMs: number): void {
    this.usualMs += (handlerMs - this.usualMs) * (this.usualMs === 0 ? 1 : USUAL_WEIGHT);
  }

  /** For a request that has not been vacated yet. */
  teach(ticket: Ticket, verdict: Verdict, hasCaller: boolean, now: number): void {
    const sample = ticket.sample!;
    if (hasCaller) this.noteServed(ticket, now);
    if (verdict === 'overloaded') this.limit.noteRefusal(sample, now);
    else if (verdict === 'success' || now - sample.sentAt > this.limit.latency.meanMs)
      this.limit.noteAnswer(sample, this.waiting > 0, now);
  }

  /** Its caller left while it ran. */
  noteGivenUp(ticket: Ticket, now: number): void {
    const { sample, leftAt } = ticket;
    if (sample === undefined || leftAt !== undefined) return;
    // One that leaves before an answer is due says nothing of how long the others wait.
    if (now - ticket.arrivedAt > Math.min(this.limit.baseline.lowestMs, this.usualMs)) this.noteLeft(ticket, now);
    this.noteTooLate(ticket, sample.sentAt, now);
    this.limit.noteGivenUp(sample, now);
  }

  /** Those use none of what the route is short of, and must not keep its slots for good. */
  forgetLongRunning(now: number): void {
    if (!this.limit.isLimiting) return;
    const startedBy = now - Math.max(LONG_RUNNING_MS, LONG_RUNNING_LATENCIES * this.limit.latency.meanMs);
    while ((this.#slots.oldest?.item.sample!.sentAt ?? now) <= startedBy) this.vacate(this.#slots.oldest!.item);
  }
}
