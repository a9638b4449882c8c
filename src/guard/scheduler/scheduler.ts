/**
 * Starts queued work in short slices of the event loop. On a server whose handlers use the CPU, the backlog otherwise
 * sits in the kernel's buffers, where nothing can count it, order it or refuse it.
 */
import type { Pacer } from './pacer.js';
import type { EventLoop, Startable } from './work.js';

const SLICE_MS = 2;
/**
 * Each refusal earns the next slice this much, which is more than it costs to read a request and refuse it. With fixed
 * slices, callers that ask again as soon as they are refused would leave the handlers almost no time.
 */
const EARNED_BY_REFUSAL_MS = 0.2;
const MAX_SLICE_MS = 100;
/** Node accepts one connection in each turn of the loop. So while connections come, turns go to them, up to this long. */
const MAX_ACCEPTING_MS = 10;
/** Within that, they get this many times what the last slice took. */
const ACCEPTING_PER_SLICE = 2;

/**
 * They get this long while callers are leaving, since those come back on new connections, and one that waits to be accepted
 * for longer than its caller does is wasted. Turns that went to handlers that had started earlier are free up to it too.
 */
const MAX_YIELD_MS = 100;

/** The shortest timer. It sees each longer turn, and unlike an immediate it lets the loop go idle. */
const LOOK_AGAIN_MS = 1;

export class Scheduler {
  readonly #take: (now: number) => Startable | undefined;
  readonly #pacer: Pacer;
  readonly #loop: EventLoop;
  #justStarted: Startable | undefined;
  #sliceMs = SLICE_MS;
  #slicedMs = 0;
  #refusals = 0;
  /** What long turns have earned the next slice. */
  #longTurnsMs = 0;
  #isAwake = false;
  #willLookAgain = false;
  #hasAccepted = false;
  #leftAt = -Infinity;
  #sliceStartedAt = 0;
  #acceptsUntil = 0;

  constructor(take: (now: number) => Startable | undefined, pacer: Pacer) {
    this.#take = take;
    this.#pacer = pacer;
    this.#loop = pacer.loop;
  }

  noteConnection(): void {
    this.#hasAccepted = true;
  }

  noteRefusal(): void {
    this.#refusals++;
  }

  /** A caller has gone without its answer. */
  noteLeft(): void {
    this.#leftAt = this.#loop.now();
  }

  wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    this.#loop.nextTurn(this.#turn);
  }

  readonly #turn = (): void => {
    const now = this.#loop.now();
    const turnMs = this.#pacer.noteTurn(now, this.#slicedMs);
    this.#slicedMs = 0;
    if (this.#pacer.isSaturated && turnMs > SLICE_MS) {
      this.#acceptsUntil = Math.min(now + MAX_ACCEPTING_MS, this.#sliceStartedAt + MAX_YIELD_MS);
      this.#longTurnsMs += this.#pacer.earnedBy(turnMs);
    }
    const isLosing = now < Math.min(this.#leftAt, this.#sliceStartedAt) + MAX_YIELD_MS;
    const yields = this.#hasAccepted && (now < this.#acceptsUntil || isLosing);
    this.#hasAccepted = false;
    if (yields) return this.#loop.nextTurn(this.#turn);
    if (this.#pacer.holdsBack(now)) return this.#rest(true);
    this.#sliceStartedAt = now;
    const earnedMs = Math.max(this.#refusals * EARNED_BY_REFUSAL_MS, this.#longTurnsMs);
    this.#sliceMs = Math.min(MAX_SLICE_MS, Math.max(SLICE_MS, earnedMs));
    this.#refusals = this.#longTurnsMs = 0;
    // With the clock not read again, a pause of the process cannot use up the slice before its first start.
    this.#step(now);
  };

  #step(now: number): void {
    for (let next = this.#next(now), inARow = 1; next !== undefined; next = this.#next(this.#loop.now()), inARow++) {
      let waits = true;
      try {
        next.start();
        waits = this.#pacer.awaitsPromises(next, inARow);
      } finally {
        // Also when the handler has thrown.
        if (waits) this.#loop.afterPromises(this.#stepOn);
      }
      if (waits) return;
    }
  }

  /** Nothing, once the slice is over or the queue is empty. */
  #next(now: number): Startable | undefined {
    // Work that was done within its slice owes nothing, however full of other things the loop is.
    if (this.#justStarted?.isAtWork === true) this.#pacer.noteStart(this.#justStarted.usualMs, now);
    this.#justStarted = undefined;
    const usedMs = (this.#slicedMs = now - this.#sliceStartedAt);
    this.#acceptsUntil = now + Math.min(MAX_ACCEPTING_MS, ACCEPTING_PER_SLICE * usedMs);
    if (usedMs >= this.#sliceMs || this.#pacer.holdsBack(now)) {
      this.#loop.nextTurn(this.#turn);
      return undefined;
    }
    const next = this.#take(now);
    if (next === undefined) {
      this.#pacer.noteEmptyQueue();
      this.#rest(this.#pacer.isWatching(now));
    } else this.#justStarted = next;
    return next;
  }

  #rest(looksAgain: boolean): void {
    this.#isAwake = false;
    if (!looksAgain || this.#willLookAgain) return;
    this.#willLookAgain = true;
    this.#loop.after(LOOK_AGAIN_MS, this.#lookAgain);
  }

  readonly #lookAgain = (): void => {
    this.#willLookAgain = false;
    this.wake();
  };

  readonly #stepOn = (): void => this.#step(this.#loop.now());
}
