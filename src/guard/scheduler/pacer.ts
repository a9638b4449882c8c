/**
 * Spaces out starts while the event loop is saturated. A handler that computes after an `await` is cheap to start, so
 * slices alone would start every request, and the backlog would sit among the loop's callbacks where none can be refused.
 *
 * A full loop is no evidence of that, since background work fills whatever time is left. Such a backlog makes the loop's
 * turns longer, so a start costs: (time by which turns were longer than usual) / starts.
 */
import type { EventLoop, Startable } from './work.js';

const SATURATED = 0.9;
const MEMORY_MS = 250;
/** One pause, however long, counts for this much, which is too little to look like saturation. */
const MAX_SPAN_MS = 200;
/** How far the usual turn moves towards those seen, in each millisecond. Overload makes turns grow much faster. */
const USUAL_TURN_DRIFT = 0.03;
/** How long after a start the turns are still watched. */
const WATCH_MS = 2000;
/** How much work may have been started and not yet done. */
const MAX_OWED_MS = 40;
/** A handler that has answered at once is not waited for. It may still have left work in promises, hence the limit. */
const MAX_IN_A_ROW = 4;

export class Pacer {
  readonly loop: EventLoop;
  #seenAt: number;
  #idleSeenMs: number;
  #utilisation = 0;
  /** What a turn of the saturated loop takes, outside the slices, while no start is held back. */
  #usualTurnMs = 0;
  /** Fading sums: the time by which turns were longer than that, and the starts that caused it. */
  #excessMs = 0;
  #starts = 0;
  #startedAt = -Infinity;
  #paidAt = 0;
  /** Whether a start has been held back since the queue was last empty. */
  #isHolding = false;

  constructor(loop: EventLoop) {
    this.loop = loop;
    this.#seenAt = loop.now();
    this.#idleSeenMs = loop.idleMs();
  }

  get isSaturated(): boolean {
    return this.#utilisation > SATURATED;
  }

  /** Whether it must be shown the turns that start nothing. Unseen, many short ones would look like one long one. */
  isWatching(now: number): boolean {
    return this.isSaturated && now - this.#startedAt < WATCH_MS;
  }

  /** Returns how long the loop has been busy, outside the slices, since it was last asked. */
  noteTurn(now: number, slicedMs: number): number {
    const idleTime = this.loop.idleMs();
    const idleMs = idleTime - this.#idleSeenMs;
    const busyMs = Math.min(MAX_SPAN_MS, Math.max(0, now - this.#seenAt - idleMs));
    const kept = Math.exp(-(busyMs + idleMs) / MEMORY_MS);
    this.#seenAt = now;
    this.#idleSeenMs = idleTime;
    if (busyMs > 0) this.#utilisation = kept * this.#utilisation + ((1 - kept) * busyMs) / (busyMs + idleMs);
    const turnMs = Math.max(0, busyMs - slicedMs);
    this.#learnUsualTurn(turnMs, USUAL_TURN_DRIFT * busyMs);
    this.#excessMs = kept * this.#excessMs + Math.max(0, turnMs - this.#usualTurnMs);
    this.#starts *= kept;
    return turnMs;
  }

  /** What a long turn adds to the next slice. It gets as much, or such turns could starve it. */
  earnedBy(longTurnMs: number): number {
    return longTurnMs;
  }

  /** Whether the next start waits for this one's promises, where a framework does most of its work. */
  awaitsPromises({ isAtWork }: Startable, inARow: number): boolean {
    return isAtWork || inARow === MAX_IN_A_ROW;
  }

  /** Other work can make turns longer too. A handler cannot have used more of them than it usually takes in all. */
  noteStart(usualMs: number, now: number): void {
    const costMs = Math.min(usualMs, this.#excessMs / ++this.#starts);
    this.#startedAt = now;
    this.#paidAt = this.isSaturated ? Math.max(this.#paidAt, now) + costMs : 0;
  }

  /** Whether the next start must wait. */
  holdsBack(now: number): boolean {
    const owesTooMuch = this.#paidAt - now > MAX_OWED_MS;
    this.#isHolding ||= owesTooMuch;
    return owesTooMuch;
  }

  noteEmptyQueue(): void {
    this.#isHolding = false;
  }

  #learnUsualTurn(turnMs: number, maxStepMs: number): void {
    if (!this.isSaturated) this.#usualTurnMs = 0;
    // While starts are held back, turns are as long as the pacing makes them.
    else if (!this.#isHolding)
      this.#usualTurnMs += Math.max(-maxStepMs, Math.min(maxStepMs, turnMs - this.#usualTurnMs));
  }
}
