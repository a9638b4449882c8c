/** A node's answers per millisecond, over a horizon that fades. */
export class Throughput {
  #answers = 0;
  #spanMs = 0;
  #horizonMs = 1;
  #lastAt: number | undefined;

  get perMs(): number {
    return this.#spanMs === 0 ? 0 : this.#answers / this.#spanMs;
  }

  /** As if nothing had been answered before our first answer. A first burst is no proof of a lasting rate. */
  get provenPerMs(): number {
    return this.#answers / Math.max(this.#spanMs, this.#horizonMs);
  }

  noteAnswer(latencyMs: number, horizonMs: number, now: number): void {
    const gapMs = this.#lastAt === undefined ? latencyMs : now - this.#lastAt;
    const kept = horizonMs / (horizonMs + gapMs);
    this.#answers = (this.#answers + 1) * kept;
    this.#spanMs = (this.#spanMs + gapMs) * kept;
    this.#horizonMs = horizonMs;
    this.#lastAt = now;
  }

  /** The time that a node was away says nothing of what it can do. */
  skipGap(): void {
    this.#lastAt = undefined;
  }
}
