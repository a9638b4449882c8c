/**
 * Watches the queue of waiting calls, to tell a moment's wait from a real shortage of room. Spans are in multiples of
 * `roundMs`, the longest that an answer should take.
 */
export class ShortageDetector {
  #waitingSince = 0;
  #refusedAt = -Infinity;
  #shortSince: number | undefined;
  #periodSince = 0;
  #joined = 0;
  #served = 0;
  #keepsUp = false;

  noteJoined(wasEmpty: boolean, now: number): void {
    this.#joined++;
    if (wasEmpty) this.#waitingSince = now;
  }

  noteServed(): void {
    this.#served++;
  }

  noteRefused(now: number): void {
    this.#refusedAt = now;
  }

  /** How long calls have been finding no room, or 0 if they find it. */
  forMs(isWaiting: boolean, roundMs: number, now: number): number {
    const isShort = (isWaiting && now - this.#waitingSince > roundMs / 2) || this.#refusedLately(roundMs, now);
    this.#shortSince = isShort ? (this.#shortSince ?? now) : undefined;
    return this.#shortSince === undefined ? 0 : Math.max(Number.MIN_VALUE, now - this.#shortSince);
  }

  /**
   * Whether every waiting call can be served, since calls leave the queue about as fast as they join it. That is so
   * after a burst, and for a fixed pool of workers, whose oldest calls would starve if the newest always went first.
   */
  canServeAll(roundMs: number, now: number): boolean {
    if (now - this.#periodSince >= 4 * roundMs) {
      this.#keepsUp = this.#served > 0 && this.#joined <= 1.1 * this.#served;
      this.#periodSince = now;
      this.#joined = this.#served = 0;
    }
    return this.#keepsUp && !this.#refusedLately(roundMs, now);
  }

  #refusedLately(roundMs: number, now: number): boolean {
    return now - this.#refusedAt < 4 * roundMs;
  }
}
