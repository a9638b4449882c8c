/**
 * Timers that share one of Node's. Nearly every call sets a timer and cancels it, and with Node's own that was a third
 * of a call's cost. Calls with the same timeout fall due in the order in which they start, so they can stand in a line.
 */
import type { Timer } from '../policy/clock.js';
import { detached } from './context.js';
import { nextTurn, type realTimers } from './timers.js';

class Entry implements Timer {
  readonly dueAt: number;
  readonly fire: () => void;
  line: TimerLine | undefined;
  earlier: Entry | undefined;
  later: Entry | undefined;

  constructor(line: TimerLine, dueAt: number, fire: () => void) {
    this.line = line;
    this.dueAt = dueAt;
    this.fire = fire;
  }

  cancel(): void {
    this.line?.remove(this);
  }
}

export class TimerLine {
  readonly #now: () => number;
  readonly #timers: typeof realTimers;
  #first: Entry | undefined;
  #last: Entry | undefined;
  #timeout: NodeJS.Timeout | undefined;
  #wakesAt = Infinity;
  #isLettingGo = false;

  constructor(now: () => number, timers: typeof realTimers) {
    this.#now = now;
    this.#timers = timers;
  }

  /** Gives nothing for a timer that would be due before the last in line. */
  add(dueAt: number, fire: () => void): Timer | undefined {
    const last = this.#last;
    if (last !== undefined && dueAt < last.dueAt) return undefined;
    const entry = (this.#last = new Entry(this, dueAt, fire));
    entry.earlier = last;
    if (last !== undefined) last.later = entry;
    else {
      this.#first = entry;
      if (dueAt < this.#wakesAt) this.#wakeAt(dueAt);
      else this.#timeout!.ref();
    }
    return entry;
  }

  remove(entry: Entry): void {
    const { earlier, later } = entry;
    entry.line = entry.earlier = entry.later = undefined;
    if (earlier === undefined) this.#first = later;
    else earlier.later = later;
    if (later === undefined) this.#last = earlier;
    else later.earlier = earlier;
    if (this.#first !== undefined || this.#isLettingGo) return;
    this.#isLettingGo = true;
    nextTurn(this.#letGo);
  }

  /** Node's timer stays set for the next call, and keeps no process alive meanwhile. Once a turn, since it is dear. */
  readonly #letGo = (): void => {
    this.#isLettingGo = false;
    if (this.#first === undefined) this.#timeout?.unref();
  };

  #wakeAt(at: number): void {
    const { setTimeout, clearTimeout } = this.#timers;
    clearTimeout(this.#timeout);
    this.#wakesAt = at;
    const delayMs = Math.max(1, Math.ceil(at - this.#now()));
    this.#timeout = detached(() => setTimeout(this.#wake, delayMs));
  }

  readonly #wake = (): void => {
    const now = Math.max(this.#now(), this.#wakesAt);
    this.#timeout = undefined;
    this.#wakesAt = Infinity;
    try {
      for (let entry = this.#first; entry !== undefined && entry.dueAt <= now; entry = this.#first) {
        this.remove(entry);
        entry.fire();
      }
    } finally {
      if (this.#first !== undefined) this.#wakeAt(this.#first.dueAt);
    }
  };
}
