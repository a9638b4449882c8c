/** One call, from its start to its single ending: its deadline, its attempts, and whether it is sent again. */
import type { Timer } from '../policy/clock.js';
import { type Criticality, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import { EFFECTS, NEARLY_TIMED_OUT, type Outcome } from '../policy/outcomes.js';
import type { QueueEntry } from '../policy/queue/wait-queue.js';
import type { RequestContext } from '../runtime/context.js';
import type { Attempt, Report } from './attempt.js';
import type { Control } from './control.js';
import type { Node } from './nodes/node.js';

/** An edge's side of a call. The call ends with one `deliver` or one `fail`, unless the edge cancels it. */
export interface Exchange {
  /** Starts an attempt, to be answered with `call.report`. `fresh` asks for a connection that was not used before. */
  send(node: Node, timeLeftMs: number, fresh: boolean): void;
  /** Whether the request could be sent again, whole. */
  canResend(): boolean;
  /** Gives the caller the result of the last attempt that may have run. */
  deliver(): void;
  /** On a `timeout`, an attempt may still be under way, and must be stopped. */
  fail(reason: RefusalReason | 'timeout'): void;
}

export interface CallTerms {
  readonly timeoutMs?: number | undefined;
  readonly criticality?: Criticality | undefined;
  readonly idempotent?: boolean | undefined;
  /** The request on whose behalf the call is made. */
  readonly serves?: Served | undefined;
}

/** A proxy's request may have no criticality of its own, and then leaves that to the node. */
interface Served extends Omit<RequestContext, 'criticality'> {
  readonly criticality: Criticality | undefined;
  /** The deadline is a stranger's. It ends this call, but the node, which may trust us, is not told of it. */
  readonly hidesDeadline?: boolean;
}

const REFUSAL_FOR: Partial<Record<Outcome, RefusalReason>> = {
  overloaded: 'overloaded',
  tripped: 'tripped',
  draining: 'draining',
  degraded: 'degraded',
  cancelled: 'expired',
};

export class Call {
  readonly criticality: Criticality;
  readonly #ownTimeoutMs: number;
  /** The nodes that this call has been to, and for each the earliest moment that it may go there again. */
  tried: Map<Node, number> | undefined;
  /** The node that has its caller's sign-in. While that is usable, the first attempt goes nowhere else. */
  boundTo: Node | undefined;
  /** Set while it waits in the queue. */
  place: QueueEntry<Call> | undefined;

  readonly #control: Control;
  readonly #exchange: Exchange;
  readonly #idempotent: boolean;
  readonly #serves: Served | undefined;
  #ownDeadline = 0;
  #timer: Timer | undefined;
  #attempt: Attempt | undefined;
  #attempts = 0;
  #lastOutcome: Outcome | undefined;
  /** The outcome of the last attempt that may have run. */
  #ranOutcome: Outcome | undefined;
  /** From its start to the end of its last attempt. A stream has none. */
  #latencyMs: number | undefined;
  #isOver = false;

  constructor(control: Control, exchange: Exchange, terms: CallTerms) {
    this.#control = control;
    this.#exchange = exchange;
    this.#serves = terms.serves?.isClosed === false ? terms.serves : undefined;
    this.#idempotent = terms.idempotent === true;
    this.criticality = terms.criticality ?? terms.serves?.criticality ?? DEFAULT_CRITICALITY;
    this.#ownTimeoutMs = terms.timeoutMs ?? control.settings.timeoutMs;
  }

  /** The time that it has in all: its own timeout, or what the request that it serves had left. */
  get timeoutMs(): number {
    return Math.max(0, this.#ownTimeoutMs - (this.#ownDeadline - this.#deadline));
  }

  /** An inherited deadline lapses once the request has been answered, also for a call that is under way. */
  get #deadline(): number {
    const serves = this.#serves;
    return serves === undefined || serves.isAnswered ? this.#ownDeadline : Math.min(this.#ownDeadline, serves.deadline);
  }

  start(): void {
    const now = this.#control.clock.now();
    this.#ownDeadline = now + this.#ownTimeoutMs;
    const refusal = this.#control.admit(this, now);
    if (refusal === undefined) this.#control.waiting.place(this, now);
    else this.refuse(refusal);
  }

  /** The edge tells what the current attempt showed. */
  report(report: Report): void {
    const attempt = this.#attempt;
    if (attempt === undefined) return;
    const now = this.#control.clock.now();
    if (!attempt.holdsPlace) this.#restartClock(attempt, now);
    this.#settle(attempt, report, now);
    // Settling can refuse other calls, whose callers may have cancelled this one in turn.
    if (this.#isOver) return this.#control.waiting.serve(now);
    const wasPaidRetry = this.#lastOutcome !== undefined && EFFECTS[this.#lastOutcome].resend === 'from-budget';
    if (wasPaidRetry && report.outcome !== 'success') this.#control.budget.noteRetryInVain(now);
    this.#lastOutcome = report.outcome;
    if (report.mayHaveRun) this.#ranOutcome = report.outcome;
    if (!this.#resend(attempt.node, report, now))
      this.refuse(report.refusal ?? REFUSAL_FOR[report.outcome] ?? 'unavailable');
    this.#control.waiting.serve(now);
  }

  /** The caller gave up, or its request turned out to be unusable. The edge tells the caller itself. */
  cancel(): void {
    if (!this.#isOver) this.#abandon('cancelled', this.#control.clock.now());
  }

  /** The attempt is waiting for the caller's upload: no latency, no timeout and no place in the window. */
  pause(): void {
    const attempt = this.#attempt;
    if (attempt === undefined || !attempt.holdsPlace) return;
    this.#clearTimer();
    this.#control.attempts.setHoldsPlace(attempt, false);
    this.#control.waiting.serve(this.#control.clock.now());
  }

  /** The attempt is a stream, which goes at its own pace for good. Its report will teach the window no latency. */
  detach(): void {
    if (this.#attempt !== undefined) this.#control.attempts.untime(this.#attempt);
    this.pause();
  }

  /** Its deadline has passed, by our own timer or by a node's. */
  timeOut(): void {
    this.#abandon('timeout', this.#control.clock.now());
    this.#exchange.fail('timeout');
  }

  /** More of the upload has come. The node gets the whole time anew for each piece, so a long upload is not cut. */
  resume(): void {
    if (this.#attempt === undefined) return;
    const now = this.#control.clock.now();
    this.#restartClock(this.#attempt, now);
    this.#clearTimer();
    this.#armDeadline(now);
  }

  // The rest is for the queue.

  /** When to stop waiting: while there is still time for an attempt to succeed. */
  get waitsUntil(): number {
    return this.#deadline - Math.min(0.8 * this.timeoutMs, 2 * this.#control.attempts.roundMs);
  }

  wait(place: QueueEntry<Call>, now: number): void {
    this.place = place;
    this.#clearTimer();
    const { clock, waiting } = this.#control;
    const deadline = this.#deadline;
    this.#timer = clock.setTimer(this.waitsUntil - now, () => {
      if (this.#deadline > deadline) this.wait(place, clock.now());
      else waiting.turnAway(this, 'busy', clock.now());
    });
  }

  sendTo(node: Node, now: number): void {
    this.#leaveQueue();
    if (this.#lastOutcome === undefined) this.#control.timings.wait.add(this.#elapsedMs(now));
    this.#attempt = this.#control.attempts.begin(node, now);
    this.#armDeadline(now);
    const processLeft = this.#lastOutcome === 'draining' || this.#lastOutcome === 'tripped';
    const deadline = this.#serves?.hidesDeadline === true ? this.#ownDeadline : this.#deadline;
    this.#exchange.send(node, deadline - now, processLeft && this.tried?.has(node) === true);
  }

  /** Ends a call that has no attempt under way. If an earlier attempt ran, the caller gets its result instead. */
  refuse(reason: RefusalReason): void {
    this.#end(this.#ranOutcome, reason);
    if (this.#ranOutcome === undefined) this.#exchange.fail(reason);
    else this.#exchange.deliver();
  }

  #resend(node: Node, report: Report, now: number): boolean {
    const { outcome } = report;
    const { resend } = EFFECTS[outcome];
    const { settings, budget, waiting, clock } = this.#control;
    if (resend === 'never' || settings.retry === false || report.isFinal === true) return false;
    if (report.mayHaveRun && !this.#idempotent) return false;
    if (outcome !== 'unsent' && ++this.#attempts >= settings.retry.attempts) return false;
    // An attempt with less time than the node usually needs would only turn a known result into a timeout.
    if (this.#deadline - now <= (resend === 'free' ? 0 : node.limit.latencyMs) || !this.#exchange.canResend()) {
      return false;
    }
    // A process that is draining or tripped does not speak for the others behind its address.
    const delayMs = outcome === 'draining' || outcome === 'tripped' ? 0 : (report.retryAfterMs ?? 0);
    (this.tried ??= new Map()).set(node, outcome === 'unsent' ? Infinity : now + delayMs);

    const readyAt = waiting.earliestChance(this, now);
    if (readyAt > Math.max(now, this.waitsUntil) || (resend === 'from-budget' && !budget.trySpend(now))) return false;
    if (readyAt <= now) waiting.place(this, now);
    else {
      this.#clearTimer();
      this.#timer = clock.setTimer(readyAt - now, () => {
        this.#timer = undefined;
        // A timer can fire a fraction early.
        for (const [each, at] of this.tried!) if (at <= readyAt) this.tried!.set(each, 0);
        waiting.place(this, clock.now());
      });
    }
    return true;
  }

  /** Less the time spent waiting for its upload. */
  #elapsedMs(now: number): number {
    return Math.max(0, now - (this.#ownDeadline - this.#ownTimeoutMs));
  }

  #restartClock(attempt: Attempt, now: number): void {
    this.#ownDeadline += now - attempt.sample.sentAt;
    attempt.sample.sentAt = now;
    this.#control.attempts.setHoldsPlace(attempt, true);
  }

  #armDeadline(now: number): void {
    const deadline = this.#deadline;
    const onDue = (): void => {
      this.#timer = undefined;
      if (this.#deadline > deadline) return this.#armDeadline(this.#control.clock.now());
      this.timeOut();
    };
    this.#timer ??= this.#control.clock.setTimer(deadline - now, onDue, now);
  }

  /** A deadline shorter than the cluster's, like a caller that gives up early, says little about the node. */
  #abandon(ending: 'timeout' | 'cancelled', now: number): void {
    const attempt = this.#attempt;
    if (attempt !== undefined) {
      if (!attempt.holdsPlace) this.#restartClock(attempt, now);
      const timedOut =
        this.#elapsedMs(now) >= NEARLY_TIMED_OUT * Math.max(this.#ownTimeoutMs, this.#control.settings.timeoutMs);
      this.#settle(attempt, { outcome: timedOut ? 'timeout' : 'cancelled', mayHaveRun: true }, now);
    }
    if (!this.#isOver) this.#end(ending);
    this.#control.waiting.serve(now);
  }

  #settle(attempt: Attempt, report: Report, now: number): void {
    this.#attempt = undefined;
    this.#latencyMs = attempt.isTimed ? this.#elapsedMs(now) : undefined;
    this.#control.settle(this, attempt, report, now);
  }

  #end(outcome: Outcome | undefined, refusal?: RefusalReason): void {
    this.#isOver = true;
    this.#leaveQueue();
    this.#clearTimer();
    if (outcome !== undefined && outcome !== 'cancelled' && this.#latencyMs !== undefined)
      this.#control.timings.latency.add(this.#latencyMs);
    this.#control.noteEnd(this, outcome, refusal);
  }

  #leaveQueue(): void {
    if (this.place === undefined) return;
    this.#control.waiting.remove(this.place);
    this.place = undefined;
    this.#clearTimer();
  }

  #clearTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }
}
