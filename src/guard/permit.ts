/** One request's way through a guard. An edge makes it, and tells `Pipeline` what becomes of it. */
import type { Timer } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import type { QueueEntry } from '../policy/queue/wait-queue.js';
import type { Sample } from '../policy/limit/samples.js';
import type { GuardRequest, Refusal } from './gate.js';
import type { Partition } from './partition.js';

/** What a caller says of its time. */
export interface Deadline {
  /** `Infinity` if it says nothing. */
  readonly timeLeftMs: number;
  /** A stranger's can keep its own request from starting, and decides nothing else. */
  readonly isTrusted: boolean;
}

export abstract class Visit implements GuardRequest {
  readonly method: string;
  readonly path: string;
  readonly criticality: Criticality;
  readonly arrivedAt: number;
  /** When its caller gives up, or `Infinity`. */
  readonly deadline: number;
  readonly trustedDeadline: number;

  /** Whether the handler's end goes unseen once the caller has left, as behind a proxy. */
  hidesEnd = false;
  /** How long after its arrival the edge itself gives up on an answer, as a proxy does. */
  timeoutMs = Infinity;

  // The rest of the fields are the guard's own.
  stage: 'new' | 'waiting' | 'running' | 'answered' | 'over' = 'new';
  partition!: Partition;
  place: QueueEntry<Visit> | undefined;
  /** Set while it counts against its partition's window. */
  seat: QueueEntry<Visit> | undefined;
  sample: Sample | undefined;
  /** Set while it has a seat, if a proxy has had to open a connection for it. */
  isOnNewConnection = false;
  /** About how much longer it would have waited, had it not gone ahead of older requests. */
  skippedMs = 0;
  /** Its caller has left, and whether the application still works on it cannot be seen. */
  isOutOfSight = false;
  /** Its caller left before it started, and it runs all the same. */
  isWithoutCaller = false;
  /** It waits for a slow upload, and meanwhile does not count against `maxConcurrency`. */
  standsAside = false;
  timer: Timer | undefined;
  /** When its handler started, until it has answered. */
  startedAt: number | undefined;
  /** Where its latency is measured from, until the gates have been told. */
  timedFrom: number | undefined;
  /** Observe-only mode has counted it as refused. */
  isObserved = false;

  constructor(request: GuardRequest, arrivedAt: number, { timeLeftMs, isTrusted }: Deadline) {
    this.method = request.method;
    this.path = request.path;
    this.criticality = request.criticality;
    this.arrivedAt = arrivedAt;
    this.deadline = arrivedAt + timeLeftMs;
    this.trustedDeadline = isTrusted ? this.deadline : Infinity;
  }

  get usualMs(): number {
    return this.partition.usualMs;
  }

  get isAtWork(): boolean {
    return this.stage === 'running';
  }

  /** Itself, or an earlier request that waits and must start first. */
  firstInLine(): Visit {
    return this;
  }

  /** Runs the handler. */
  abstract start(): void;

  abstract refuse(refusal: Refusal): void;
}
