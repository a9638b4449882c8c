/** A route's answers per millisecond, over a horizon that fades. A silence leaves it as it was. */
export class Throughput {
  #answers = 0;
  #spanMs = 0;
  #lastAt: number | undefined;

  get perMs(): number {
    return this.#spanMs === 0 ? 0 : this.#answers / this.#spanMs;
  }

  noteAnswer(latencyMs: number, horizonMs: number, now: number): void {
    const gapMs = this.#lastAt === undefined ? latencyMs : now - this.#lastAt;
    const kept = horizonMs / (horizonMs + gapMs);
    this.#answers = (this.#answers + 1) * kept;
    this.#spanMs = (this.#spanMs + gapMs) * kept;
    this.#lastAt = now;
  }

  /** The time in which no node could answer says nothing of what they can do. */
  skipGap(): void {
    this.#lastAt = undefined;
  }
}
