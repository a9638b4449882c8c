/** A request's way to the handler, after the drain: its deadline, then the gates in order, then admission. */
import type { Clock } from '../policy/clock.js';
import { RefusalCounts } from '../policy/stats/refusal-counts.js';
import { Timings } from '../policy/stats/timings.js';
import { Admission, type AdmissionSettings, type AdmissionWatcher, EXPIRED } from './admission.js';
import type { Gate, Refusal } from './gate.js';
import type { Visit } from './permit.js';

type ByReason = Readonly<Partial<Record<Refusal['reason'], number>>>;

/** Exempt requests and heartbeats are not counted. `requests` equals `started + waiting + left` plus the sum of `refused`. */
export interface ProtectionSnapshot {
  readonly observeOnly: boolean;
  /** Whether admission is refusing what the server cannot take. */
  readonly shedding: boolean;
  /** Whether requests are queueing, or have just been refused. Features that follow `pressure` go off while it lasts. */
  readonly pressed: boolean;
  readonly requests: number;
  readonly started: number;
  /** Of those started, the ones whose handler is not done. */
  readonly running: number;
  readonly waiting: number;
  /** Requests that did not run since their caller had left: while the guard was shedding, or before they were complete. */
  readonly left: number;
  /** The answers that handlers have begun. A failure is a 5xx, or in gRPC its like. */
  readonly outcomes: { readonly success: number; readonly failure: number };
  readonly refused: ByReason;
  /** What observe-only mode would have refused. */
  readonly observed: ByReason;
  /** The learned limit of each kind of request that has one now, or `maxConcurrency` for the route `*`. */
  readonly limits: readonly { readonly route: string; readonly limit: number }[];
}

interface PipelineWatcher extends Omit<AdmissionWatcher, 'turnDown'> {
  onRefusal?(): void;
}

/** An upload that takes longer is waiting for the caller, and gives up its place in the window until it is complete. */
const UPLOAD_MS = 50;
/** A handler may go on working for a caller that has left, or may never answer it. It counts for at least this long. */
const ORPHAN_MS = 1000;

export class Pipeline {
  /** The server's own breaker comes before the features. */
  readonly gates: Gate[] = [];
  readonly admission: Admission;
  readonly refused = new RefusalCounts<Refusal['reason']>();
  /** From a request's arrival to its answer, and to its start. */
  readonly timings = { latency: new Timings(), wait: new Timings() };
  readonly #settings: AdmissionSettings;
  readonly #clock: Clock;
  readonly #watcher: PipelineWatcher;
  readonly #counts = { requests: 0, started: 0, left: 0 };
  readonly #outcomes = { success: 0, failure: 0 };
  readonly #observed = new RefusalCounts<Refusal['reason']>();

  constructor(settings: AdmissionSettings, clock: Clock, watcher: PipelineWatcher) {
    this.#settings = settings;
    this.#clock = clock;
    this.#watcher = watcher;
    this.admission = new Admission(settings, clock, {
      ...watcher,
      turnDown: (visit, refusal) => this.#turnDown(visit, refusal),
    });
  }

  /** What a served answer should tell its caller. */
  get notice(): Gate['notice'] {
    if (this.#settings.observeOnly) return undefined;
    for (const { notice } of this.gates) if (notice !== undefined) return notice;
    return undefined;
  }

  arrive(visit: Visit): void {
    const now = visit.arrivedAt;
    this.#counts.requests++;
    let refusal = visit.deadline <= now ? EXPIRED : undefined;
    for (const gate of this.gates) refusal ??= gate.refusal(visit, now);
    if (refusal !== undefined) this.#turnDown(visit, refusal);
    if (visit.stage === 'new') this.admission.enqueue(visit, now);
  }

  /** The next request that may run. The edge must `start` it. */
  take(now: number = this.#clock.now()): Visit | undefined {
    const visit = this.admission.take(now);
    if (visit === undefined) return undefined;
    this.#counts.started++;
    this.timings.wait.add(now - visit.arrivedAt);
    visit.timedFrom = visit.arrivedAt;
    visit.startedAt = now;
    return visit;
  }

  /** It has started, and its body has not arrived in full. Without `isSlow`, it counts against `maxConcurrency` throughout. */
  noteUploading(visit: Visit, isSlow?: () => boolean): void {
    visit.timedFrom = Infinity;
    const look = (): void => {
      if (this.#settings.maxConcurrency === undefined) this.admission.vacate(visit, false, this.#clock.now());
      else if (isSlow?.() === true) this.admission.putAside(visit);
      else if (isSlow !== undefined) visit.timer = this.#clock.setBackgroundTimer(UPLOAD_MS, look);
    };
    visit.timer = this.#clock.setBackgroundTimer(UPLOAD_MS, look);
  }

  /** Calls `goOn` when the handler may have the end of the body. */
  noteUploaded(visit: Visit, goOn: () => void): void {
    visit.timer?.cancel();
    this.admission.takeBack(visit, () => {
      if (visit.stage === 'running' && visit.timedFrom === Infinity) {
        visit.timedFrom = visit.startedAt = this.#clock.now();
        this.admission.occupy(visit, visit.timedFrom);
      }
      goOn();
    });
  }

  keepsWithoutCaller(visit: Visit): boolean {
    return this.admission.keepsWithoutCaller(visit, this.#clock.now());
  }

  /** The handler began its answer. From here on a stream is no load that we can measure. */
  noteAnswered(visit: Visit, failed: boolean): void {
    const now = this.#clock.now();
    // Also for one that we had stopped counting, which is how we learn to count the next for longer.
    if (visit.startedAt !== undefined && visit.timedFrom !== Infinity)
      visit.partition.noteAnswer(now - visit.startedAt);
    visit.startedAt = undefined;
    if (visit.stage !== 'running') return;
    visit.stage = 'answered';
    this.#outcomes[failed ? 'failure' : 'success']++;
    this.admission.vacate(visit, !failed && visit.timedFrom !== Infinity, now);
    this.#tellGates(visit, failed, now);
  }

  /** The response is complete, or the caller has left. */
  noteClosed(visit: Visit): void {
    if (visit.stage === 'answered') return this.noteDone(visit);
    const now = this.#clock.now();
    if (visit.stage === 'waiting') {
      visit.stage = 'over';
      this.#counts.left++;
      this.admission.withdraw(visit, now);
    } else if (visit.stage === 'running') {
      // With its body cut short, the handler has nothing to work on.
      if (visit.timedFrom === Infinity) return this.noteDone(visit);
      this.#tellGates(visit, false, now);
      this.admission.noteGivenUp(visit, now);
      visit.isOutOfSight = visit.hidesEnd;
      const { usualMs } = visit.partition;
      // Most likely it ends on time. To assume worse would let a caller that hangs up early take everyone's places.
      const dueInMs = visit.hidesEnd ? (visit.startedAt ?? -Infinity) + 1.5 * usualMs - now : 0;
      const orphanMs = dueInMs > 0 ? dueInMs : Math.max(ORPHAN_MS, 5 * usualMs);
      visit.timer = this.#clock.setBackgroundTimer(orphanMs, () => this.noteDone(visit));
    }
  }

  /** The handler is done with it. */
  noteDone(visit: Visit): void {
    if (visit.stage !== 'running' && visit.stage !== 'answered') return;
    if (visit.stage === 'running') this.admission.vacate(visit, false, this.#clock.now());
    visit.stage = 'over';
    visit.timer?.cancel();
    this.admission.finish(visit);
  }

  snapshot(): ProtectionSnapshot {
    const { admission } = this;
    const { observeOnly, maxConcurrency = Infinity } = this.#settings;
    const learned = admission.partitions.all.flatMap(({ name, limit, isLimited }) =>
      isLimited ? { route: name, limit: limit.size } : [],
    );
    return {
      observeOnly,
      shedding: admission.isShedding,
      pressed: admission.isPressed(this.#clock.now()),
      ...this.#counts,
      running: admission.running,
      waiting: admission.waiting,
      outcomes: { ...this.#outcomes },
      refused: this.refused.byReason(),
      observed: this.#observed.byReason(),
      limits: maxConcurrency === Infinity ? learned : [{ route: '*', limit: maxConcurrency }],
    };
  }

  #tellGates(visit: Visit, failed: boolean, now: number): void {
    const { timedFrom } = visit;
    if (timedFrom === undefined) return;
    visit.timedFrom = undefined;
    const latencyMs = Math.max(0, now - timedFrom);
    this.timings.latency.add(latencyMs);
    for (const gate of this.gates) gate.noteResult(visit, failed, latencyMs, now);
  }

  #turnDown(visit: Visit, refusal: Refusal): void {
    (this.#settings.observeOnly ? this.#observed : this.refused).add(refusal.reason, visit.criticality);
    if (this.#settings.observeOnly) visit.isObserved = true;
    else {
      visit.stage = 'over';
      this.#watcher.onRefusal?.();
      visit.refuse(refusal);
    }
  }
}
