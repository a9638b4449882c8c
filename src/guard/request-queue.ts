/** Where requests wait for their turn, and what decides which of them runs next and which are refused. */
import type { GuardRequest, Pressure, Refusal } from './gate.js';
import type { Startable } from './scheduler/work.js';

/** A request as the queue sees it. */
export interface QueuedRequest extends GuardRequest, Startable {
  readonly arrivedAt: number;
  readonly deadline: number;
  readonly trustedDeadline: number;
  readonly timeoutMs: number;
  /** Its own, or that of an earlier request that waits and must start first. */
  firstInLine(): Ticket;
  /** It has left the queue, and counts as running. */
  noteAdmitted(now: number): void;
  /** Refuses it, or in observe-only mode counts it. */
  turnDown(refusal: Refusal): void;
}

/** The queue's record of one request, from its arrival until its handler is done. */
export interface Ticket {
  readonly isWithoutCaller: boolean;
  readonly skippedMs: number;
  /** The mean time that the handlers of its kind take. */
  readonly usualMs: number;
}

export interface RequestQueue extends Pressure {
  readonly waiting: number;
  readonly running: number;
  readonly isShedding: boolean;
  readonly limits: readonly { readonly route: string; readonly limit: number }[];

  /** `isObserved` says that observe-only mode has counted it as refused already. */
  ticketFor(request: QueuedRequest, isObserved: boolean): Ticket;
  enqueue(ticket: Ticket, now: number): void;
  /** The next request to run, if one may run now. */
  take(now: number): QueuedRequest | undefined;
  /** Its caller has left while it waits. Returns whether it is to run all the same, as it would on a bare server. */
  keepsWithoutCaller(ticket: Ticket, now: number): boolean;
  /** It will not run, since its caller has left. */
  withdraw(ticket: Ticket, now: number): void;

  /** Counts a running request against its limit, with its latency measured from now. */
  occupy(ticket: Ticket, now: number): void;
  /** Takes it out of its limit. With `isSample`, its latency teaches the limit. */
  vacate(ticket: Ticket, isSample: boolean, now: number): void;
  /** It waits for a slow upload, and meanwhile does not count against `maxConcurrency`. */
  putAside(ticket: Ticket): void;
  /** Calls `goOn` once it has a place again. */
  takeBack(ticket: Ticket, goOn: () => void): void;
  noteForwarded(ticket: Ticket, isOnNewConnection: boolean): void;
  noteSkipped(ticket: Ticket, skippedMs: number): void;
  noteHandled(ticket: Ticket, handlerMs: number): void;
  /** Its caller left while it ran. */
  noteGivenUp(ticket: Ticket, isOutOfSight: boolean, now: number): void;
  /** The handler is done with it. */
  finish(ticket: Ticket): void;
}
