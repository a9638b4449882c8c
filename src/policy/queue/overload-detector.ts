/**
 * Tells overload from a burst, by the server's queue. A queue that drains is a burst or the wake of a pause, and all of
 * it will be served. Only one that stands, and does not shrink, means that some requests must be refused.
 *
 *   clear --a request has waited--> standing --two checks with no shrinking--> shedding --few refusals--> clear
 */

const SHORT_WAIT_MS = 50;
const CHECK_EVERY_MS = 300;
const CHECKS = 2;
/** Random arrivals make queues too. At 85% load, one in a hundred is this long. */
const LONG_QUEUE = 30;
const LONG_WAIT_MS = 200;
const VERY_LONG_WAIT_MS = 2000;
const SEVERAL_LOST = 3;
/** Shedding ends when it refuses less than this share over a second. */
const FEW_REFUSALS = 0.1;
const REVIEW_EVERY_MS = 1000;
const REVIEW_ARRIVALS = 20;

type State =
  | { readonly name: 'clear' }
  | {
      readonly name: 'standing';
      checkedAt: number;
      length: number;
      started: number;
      lost: number;
      failedChecks: number;
      isGrowing: boolean;
    }
  | { readonly name: 'shedding'; reviewedAt: number; arrivals: number; refusals: number; refusedAt: number };

const CLEAR: State = { name: 'clear' };

export class OverloadDetector {
  readonly #onShedding: (active: boolean) => void;
  #state = CLEAR;
  /** The time between starts while requests were waiting: the inverse of the server's capacity. */
  #gapMs = 0;
  #lastStartAt: number | undefined;

  constructor(onShedding: (active: boolean) => void) {
    this.#onShedding = onShedding;
  }

  get isShedding(): boolean {
    return this.#state.name === 'shedding';
  }

  /** When not all can be served, the newest request is the one whose caller is most likely to be still there. */
  get first(): 'newest' | 'oldest' {
    const state = this.#state;
    return state.name === 'shedding' || (state.name === 'standing' && state.isGrowing) ? 'newest' : 'oldest';
  }

  get gapMs(): number {
    return this.#gapMs;
  }

  /** How long a request may wait while shedding. A few must be in line, or a slow server would stand idle. */
  get waitMs(): number {
    return Math.min(VERY_LONG_WAIT_MS, Math.max(SHORT_WAIT_MS, 3 * this.#gapMs));
  }

  isPressed(now: number): boolean {
    const state = this.#state;
    if (state.name === 'shedding') return now - state.refusedAt < CHECK_EVERY_MS;
    return state.name === 'standing' && (state.isGrowing || state.failedChecks > 0);
  }

  noteArrival(now: number): void {
    const state = this.#state;
    if (state.name !== 'shedding') return;
    if (now - state.reviewedAt >= REVIEW_EVERY_MS && state.arrivals >= REVIEW_ARRIVALS) {
      if (state.refusals <= FEW_REFUSALS * state.arrivals) return this.#shed(false, now);
      state.reviewedAt = now;
      state.arrivals = state.refusals = 0;
    }
    state.arrivals++;
  }

  noteStart(othersWait: boolean, now: number): void {
    if (this.#state.name === 'standing') this.#state.started++;
    // One long pause is no measure of capacity.
    const gapMs = Math.min(now - (this.#lastStartAt ?? now), 4 * this.#gapMs + SHORT_WAIT_MS);
    if (this.#lastStartAt !== undefined) this.#gapMs += (gapMs - this.#gapMs) / 8;
    this.#lastStartAt = othersWait ? now : undefined;
  }

  /** A request was refused, or its caller gave up on it after it had waited. */
  noteLost(now: number): void {
    const state = this.#state;
    if (state.name === 'standing') state.lost++;
    if (state.name !== 'shedding') return;
    state.refusals++;
    state.refusedAt = now;
  }

  /** To be called every few milliseconds while requests wait or are shed, and once after. `extraChecks` puts shedding off. */
  observe(length: number, oldestWaitMs: number, extraChecks: number, now: number): void {
    const state = this.#state;
    if (length === 0) this.#lastStartAt = undefined;
    if (state.name === 'shedding') {
      if (now - state.refusedAt >= REVIEW_EVERY_MS) this.#shed(false, now);
    } else if (oldestWaitMs <= this.waitMs) this.#state = CLEAR;
    else if (state.name === 'clear') {
      this.#state = {
        name: 'standing',
        checkedAt: now,
        length,
        started: 0,
        lost: 0,
        failedChecks: 0,
        isGrowing: false,
      };
    } else {
      state.isGrowing ||= length >= LONG_QUEUE && length > 1.2 * state.length;
      if (now - state.checkedAt < CHECK_EVERY_MS) return;
      const isLosing = state.lost >= SEVERAL_LOST;
      const isLong = oldestWaitMs >= (length >= LONG_QUEUE ? LONG_WAIT_MS : VERY_LONG_WAIT_MS);
      // By more than a jitter: a twentieth of its length, or for a long one a tenth of what was served.
      const isShrinking = state.length - (length + state.lost) > Math.min(0.05 * state.length, 0.1 * state.started);
      state.failedChecks = !isShrinking && (isLong || isLosing) ? state.failedChecks + 1 : 0;
      state.isGrowing = state.failedChecks > 0 && (isLosing || length > 1.05 * state.length);
      state.checkedAt = now;
      state.started = 0;
      state.length = length + state.lost;
      if (state.failedChecks >= CHECKS + extraChecks) this.#shed(true, now);
    }
  }

  #shed(active: boolean, now: number): void {
    this.#state = active ? { name: 'shedding', reviewedAt: now, arrivals: 0, refusals: 0, refusedAt: now } : CLEAR;
    this.#onShedding(active);
  }
}
