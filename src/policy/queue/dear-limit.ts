/**
 * A route's limit counts calls, and cheap ones make it grow. Dear ones would then fill it, and with it the pool for seconds.
 * So a tenant whose calls are far dearer than another's has a limit of its own, which is steered by how long the other's wait.
 */
import { Window } from '../limit/window.js';
import type { Flow } from './shares.js';

/** Calls are dear at this multiple of what the cheapest tenant's cost, if that tenant has had a call within this long. */
const DEAR = 3;
const MEMORY_MS = 5000;
/** The cheap calls' wait is held at this share of a dear call. Less would leave workers idle. */
const WAIT_SHARE = 0.25;
const WAIT_WEIGHT = 0.2;
/** With more doubt than this, the costs were misjudged. */
const MAX_DOUBT = 0.25;
const DOUBT_WEIGHT = 0.04;
/** The wait shows late, so the limit moves more slowly than a route's. */
const GAIN = 0.5;

export class DearLimit {
  readonly #window = new Window(false, () => {});
  #cheapest: Flow<unknown> | undefined;
  #cheapestAt = -Infinity;
  #waitMs = 0;
  #wantedAt = 0;
  /** The share of dear calls that took no longer than the cheap ones do. Among like calls, that is over half. */
  #doubt = 0.5;

  get isLimiting(): boolean {
    return this.#window.isLimiting;
  }

  hasRoom(flow: Flow<unknown>, now: number): boolean {
    return flow.running + 1 <= this.#window.size || !this.#isDear(flow, now);
  }

  /** For a call that still counts as running. `mayBegin` says that the route has shown a queue. */
  noteEnd(flow: Flow<unknown>, tookMs: number, mayBegin: boolean, now: number): void {
    if (this.#isDear(flow, now)) return this.#steer(flow, tookMs, mayBegin, now);
    if (now - this.#wantedAt > MEMORY_MS) this.#window.resize(Infinity);
    if (now - this.#cheapestAt <= MEMORY_MS && flow.costMs > this.#cheapest!.costMs) return;
    this.#cheapest = flow;
    this.#cheapestAt = now;
    this.#waitMs += WAIT_WEIGHT * (tookMs - flow.costMs - this.#waitMs);
  }

  #isDear({ costMs }: Flow<unknown>, now: number): boolean {
    return now - this.#cheapestAt <= MEMORY_MS && costMs > DEAR * this.#cheapest!.costMs;
  }

  #steer({ running, waiting, costMs, payer }: Flow<unknown>, tookMs: number, mayBegin: boolean, now: number): void {
    const window = this.#window;
    // Where the cheap calls are the flood, it is they that must give way.
    if (payer.burden < this.#cheapest!.payer.burden) return;
    const isNoSlower = tookMs < this.#waitMs + this.#cheapest!.costMs;
    this.#doubt += DOUBT_WEIGHT * (Number(isNoSlower) - this.#doubt);
    if (this.#doubt > MAX_DOUBT) return window.resize(Infinity);
    const error = 1 - this.#waitMs / (WAIT_SHARE * costMs);
    if (waiting > 0 || error < 0) this.#wantedAt = now;
    // By Little's law, this many of its calls are at work.
    if (!window.isLimiting && mayBegin && error < 0) window.resize((running * costMs) / (costMs + this.#waitMs));
    else if (Math.abs(running - window.size) <= 1) window.resize(window.steered(GAIN * Math.max(-1, error), running));
  }
}
