/** One try of a call on one node, and the protocol's side that sends it. */
import type { Tenant } from '../config/tenants.js';
import type { RefusalReason } from '../policy/errors.js';
import type { Outcome } from '../policy/outcomes.js';
import type { Node } from './nodes/node.js';
import type { AttemptObserver } from './observer.js';

/** What a transport saw of an attempt. */
export interface Report {
  readonly outcome: Outcome;
  /** False only with proof that no handler ran. A user's mapping of outcomes is no such proof. */
  readonly mayHaveRun: boolean;
  /** Whether this answer would have carried a notice, had the node one to give. */
  readonly carriesNotices?: boolean;
  readonly notice?: 'draining' | 'tripped' | 'degraded' | undefined;
  readonly retryAfterMs?: number | undefined;
  /** The node turned the request down, as with a 4xx. That may be quick, however busy the node is. */
  readonly isRejection?: boolean;
  /** A body or a stream follows, so the transport will call `end`. */
  readonly staysOpen?: boolean;
  /** Whether another attempt would end the same way. */
  readonly isFinal?: boolean;
  /** It was stopped because another attempt of its call had succeeded, and so says nothing of the route. */
  readonly isOvertaken?: boolean;
  /** What to tell the caller if nothing ran, where the outcome does not say. */
  readonly refusal?: RefusalReason;
}

/** This process lacks the descriptors to connect. The node had no part in it, and no other node would help. */
export const OWN_SHORTAGE: Report = { outcome: 'cancelled', mayHaveRun: false, refusal: 'busy' };

/** A node whose HTTP/2 layer turns streams away is left alone as one that drains is, unless it is the last. */
export const UNPROCESSED: Report = { outcome: 'draining', mayHaveRun: false, refusal: 'unavailable' };

/** The process that says this is leaving, and its connection with it. Others behind the same address may be fine. */
export const meansLeaving = (word: string | undefined): boolean => word === 'draining' || word === 'tripped';

/** Once it has been settled or stopped, all of its methods but `end` do nothing. */
export interface Attempt<Result> {
  readonly node: Node;
  /** What the node may be told of the call's time. */
  readonly timeLeftMs: number;
  /** Whom the node is to charge. */
  readonly tenant: Tenant | undefined;
  /** Whether it must avoid the connections that have been used before. */
  readonly needsNewConnection: boolean;
  readonly isOpen: boolean;
  readonly observer: AttemptObserver | undefined;
  /** If the attempt may have run, the call keeps `result` for its caller. */
  settle(report: Report, result?: Result): void;
  /** What stayed open has ended. Until then it was load on its node, and if it `isBroken` it is a failure. */
  end(isBroken: boolean): void;
  /** `stop` is called if the call ends first: by its timeout, by its caller, or by another attempt's success. */
  whenStopped(stop: () => void): void;
  /** It is waiting for the caller's upload: no latency, no timeout and no place in the node's limit. */
  pause(): void;
  /**
   * More of the upload has come. The node gets the whole time anew for each piece, so a long upload is not cut.
   * The time before `since`, when the upload could first be read, stays spent.
   */
  resume(since?: number): void;
  /** It is a stream, which goes at its own pace for good, and will teach the limit no latency. */
  detach(): void;
}

/** A protocol's side of one call. The call ends with one `deliver` or one `fail`, unless the transport cancels it. */
export interface Transport<Result> {
  /** Whether it can have two attempts under way. A body that is read as it comes can feed only one. */
  readonly canOverlap: boolean;
  /** Whether its attempts are made by the user's own function. */
  readonly isOwnWork?: boolean;
  send(attempt: Attempt<Result>): void;
  /** Whether the request could be sent again, whole. */
  canResend(): boolean;
  /** Gives the caller the result of the last attempt that may have run. */
  deliver(result: Result): void;
  fail(reason: RefusalReason | 'timeout'): void;
  /** Frees a result that the caller will not get. */
  discard?(result: Result): void;
}
