/**
 * Spaces out starts while the event loop is saturated. A handler that computes after an `await` is cheap to start, so
 * slices alone would start every request, and the backlog would sit among the loop's callbacks where none can be refused.
 */
import type { EventLoop, Startable } from './work.js';

const SATURATED = 0.9;
const MEMORY_MS = 250;
/** One pause, however long, counts for this much, which is too little to look like saturation. */
const MAX_SPAN_MS = 200;
/** Starts come a little faster than their cost allows, so that the loop stays full and a stale cost is corrected. */
const EAGERNESS = 0.8;
/** How much work may have been started and not yet done. */
const MAX_OWED_MS = 20;
/** A handler that has answered at once is not waited for. It may still have left work in promises, hence the limit. */
const MAX_IN_A_ROW = 4;

export class Pacer {
  readonly loop: EventLoop;
  #seenAt: number;
  #idleSeenMs: number;
  #utilisation = 0;
  /** Fading sums: the loop's busy time outside the slices, and the starts that caused it. */
  #laterMs = 0;
  #starts = 0;
  #paidAt = 0;

  constructor(loop: EventLoop) {
    this.loop = loop;
    this.#seenAt = loop.now();
    this.#idleSeenMs = loop.idleMs();
  }

  get isSaturated(): boolean {
    return this.#utilisation > SATURATED;
  }

  /** Returns how long the loop has been busy since it was last asked. */
  noteTurn(now: number, slicedMs: number): number {
    const idleTime = this.loop.idleMs();
    const idleMs = idleTime - this.#idleSeenMs;
    const busyMs = Math.min(MAX_SPAN_MS, Math.max(0, now - this.#seenAt - idleMs));
    const kept = Math.exp(-(busyMs + idleMs) / MEMORY_MS);
    this.#seenAt = now;
    this.#idleSeenMs = idleTime;
    if (busyMs > 0) this.#utilisation = kept * this.#utilisation + ((1 - kept) * busyMs) / (busyMs + idleMs);
    const laterMs = Math.max(0, busyMs - slicedMs);
    this.#laterMs = kept * this.#laterMs + laterMs;
    this.#starts *= kept;
    return laterMs;
  }

  /** What a long turn adds to the next slice. It gets as much, or such turns could starve it. */
  earnedBy(longTurnMs: number): number {
    return longTurnMs;
  }

  /** Whether the next start waits for this one's promises, where a framework does most of its work. */
  awaitsPromises({ isAtWork }: Startable, inARow: number): boolean {
    return isAtWork || inARow === MAX_IN_A_ROW;
  }

  /** The loop may be full of background work. A handler cannot have used more of it than it usually takes in all. */
  noteStart(usualMs: number, now: number): void {
    const costMs = Math.min(usualMs, this.#laterMs / ++this.#starts);
    this.#paidAt = this.isSaturated ? Math.max(this.#paidAt, now) + EAGERNESS * costMs : 0;
  }

  delayMs(now: number): number {
    return this.#paidAt - now - MAX_OWED_MS;
  }
}
