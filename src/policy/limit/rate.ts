/** Events per millisecond, over a horizon that fades. A silence leaves it as it was. */
export class Rate {
  #events = 0;
  #spanMs = 0;
  #lastAt: number | undefined;

  get perMs(): number {
    return this.#spanMs === 0 ? 0 : this.#events / this.#spanMs;
  }

  /** The first event has no gap before it, and stands for `firstGapMs`. */
  note(firstGapMs: number, horizonMs: number, now: number): void {
    const gapMs = this.#lastAt === undefined ? firstGapMs : now - this.#lastAt;
    const kept = horizonMs / (horizonMs + gapMs);
    this.#events = (this.#events + 1) * kept;
    this.#spanMs = (this.#spanMs + gapMs) * kept;
    this.#lastAt = now;
  }

  forget(): void {
    this.#events = 0;
  }

  /** The time in which no node could answer says nothing of what they can do. */
  skipGap(): void {
    this.#lastAt = undefined;
  }
}
