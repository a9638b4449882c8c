/** Remembers that a route has polls: calls that their callers mean to end. Their silence is no sign of a queue. */
import { CLEARLY } from './rounds.js';

const MEMORY_MS = 60_000;

export class Polls {
  #ms = 0;
  #seenAt = -Infinity;

  note(lastedMs: number, now: number): void {
    this.#ms = lastedMs;
    this.#seenAt = now;
  }

  explain(silentMs: number, now: number): boolean {
    return silentMs < CLEARLY * this.#ms && now - this.#seenAt < MEMORY_MS;
  }
}
