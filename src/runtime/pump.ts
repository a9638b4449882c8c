/**
 * Starts queued work in short slices of the event loop. On a server whose handlers use the CPU, the backlog otherwise
 * sits in the kernel's buffers, where nothing can count it, order it or refuse it.
 */

const SLICE_MS = 2;
/** Node accepts one connection in each turn of the loop. So while connections come, turns go to them, up to this long. */
const LONGEST_ACCEPTING_MS = 10;

export interface Startable {
  start(): void;
}

export class Pump {
  readonly #take: () => Startable | undefined;
  #isAwake = false;
  #hasAccepted = false;
  #sliceStartedAt = 0;
  #acceptsUntil = 0;

  constructor(take: () => Startable | undefined) {
    this.#take = take;
  }

  noteConnection(): void {
    this.#hasAccepted = true;
  }

  wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    setImmediate(this.#turn);
  }

  readonly #turn = (): void => {
    const now = performance.now();
    const yields = this.#hasAccepted && now < this.#acceptsUntil;
    this.#hasAccepted = false;
    if (yields) return void setImmediate(this.#turn);
    this.#sliceStartedAt = now;
    this.#step();
  };

  readonly #step = (): void => {
    const now = performance.now();
    const usedMs = now - this.#sliceStartedAt;
    this.#acceptsUntil = now + Math.min(LONGEST_ACCEPTING_MS, 2 * usedMs);
    if (usedMs >= SLICE_MS) return void setImmediate(this.#turn);
    const next = this.#take();
    if (next === undefined) {
      this.#isAwake = false;
      return;
    }
    // After the handler's own promises, where a framework does most of its work. Set first, since the handler may throw.
    queueMicrotask(this.#stepAfterPromises);
    next.start();
  };

  readonly #stepAfterPromises = (): void => process.nextTick(this.#step);
}
