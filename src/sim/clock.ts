/** A clock that jumps from one timer to the next. Timers due at the same moment fire in the order they were set. */
import type { Clock, Timer } from '../policy/clock.js';

class SimulatedTimer implements Timer {
  readonly at: number;
  readonly order: number;
  readonly fire: () => void;
  /** Its place in the heap, or -1 once it has fired or been cancelled. */
  index = -1;
  readonly #clock: SimulatedClock;

  constructor(clock: SimulatedClock, at: number, order: number, fire: () => void) {
    this.#clock = clock;
    this.at = at;
    this.order = order;
    this.fire = fire;
  }

  cancel(): void {
    this.#clock.remove(this);
  }
}

const isBefore = (a: SimulatedTimer, b: SimulatedTimer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

export class SimulatedClock implements Clock {
  readonly #heap: SimulatedTimer[] = [];
  #now = 0;
  #timersSet = 0;

  get pendingTimers(): number {
    return this.#heap.length;
  }

  /** When the next timer is due. */
  get nextAt(): number {
    return this.#heap[0]?.at ?? Infinity;
  }

  now(): number {
    return this.#now;
  }

  setTimer(delayMs: number, fire: () => void): Timer {
    // It would sit at the top of the heap, and silently stop every other timer.
    if (Number.isNaN(delayMs)) throw new RangeError('A timer was set for NaN ms');
    const timer = new SimulatedTimer(this, this.#now + Math.max(0, delayMs), this.#timersSet++, fire);
    this.#siftUp(timer, this.#heap.length);
    return timer;
  }

  setBackgroundTimer(delayMs: number, fire: () => void): Timer {
    return this.setTimer(delayMs, fire);
  }

  advance(byMs: number): void {
    this.advanceTo(this.#now + byMs);
  }

  advanceTo(until: number): void {
    for (let next = this.#heap[0]; next !== undefined && next.at <= until; next = this.#heap[0]) {
      this.remove(next);
      this.#now = next.at;
      next.fire();
    }
    this.#now = until;
  }

  remove(timer: SimulatedTimer): void {
    const { index } = timer;
    if (index < 0) return;
    timer.index = -1;
    const last = this.#heap.pop()!;
    if (last === timer) return;
    if (index > 0 && isBefore(last, this.#heap[(index - 1) >> 1]!)) this.#siftUp(last, index);
    else this.#siftDown(last, index);
  }

  #siftUp(timer: SimulatedTimer, from: number): void {
    let index = from;
    while (index > 0) {
      const parentIndex = (index - 1) >> 1;
      const parent = this.#heap[parentIndex]!;
      if (!isBefore(timer, parent)) break;
      this.#put(parent, index);
      index = parentIndex;
    }
    this.#put(timer, index);
  }

  #siftDown(timer: SimulatedTimer, from: number): void {
    const heap = this.#heap;
    let index = from;
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, timer)) break;
      this.#put(heap[child]!, index);
      index = child;
    }
    this.#put(timer, index);
  }

  #put(timer: SimulatedTimer, index: number): void {
    this.#heap[index] = timer;
    timer.index = index;
  }
}
