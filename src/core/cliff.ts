/**
 * Some nodes do not queue: past some concurrency they thrash, and every call is many times slower. Latency gives no
 * warning of that, and each step over the edge costs several rounds of goodput. So once latency has leapt with hardly
 * more load, the window is held just short of there, and twice as long each time that it happens again.
 */

const QUICK = 3;
const LATE = 5;
const LATE_IN_A_ROW = 3;
/**
 * Where costs vary widely, such a run comes by chance. Then late answers also come singly, which short of a cliff they
 * do not.
 */
const MOST_STRAYS = 0.1;
const STRAY_WEIGHT = 0.01;
const MARGIN = 0.85;
const LONGEST_HOLD_ROUNDS = 32;
const FORGOTTEN_AT = 2.5;

export class Cliff {
  /** The load of the last-sent attempt that was quick. */
  #safeLoad = 0;
  #safeSentAt = -Infinity;
  #lateInARow = 0;
  #strayShare = 0;
  #leaptFromQuick = false;
  #edge: { readonly size: number; readonly at: number; readonly holdMs: number } | undefined;

  /** Takes an answer's latency, and the level before it, as multiples of the base. Returns whether it shows a cliff. */
  isShownBy(latency: number, levelBefore: number, load: number, sentAt: number): boolean {
    if (latency <= QUICK) {
      this.#strayShare += STRAY_WEIGHT * (Number(this.#lateInARow === 1) - this.#strayShare);
      if (this.#strayShare > MOST_STRAYS) this.forget();
      this.#lateInARow = 0;
      if (sentAt <= this.#safeSentAt) return false;
      this.#safeSentAt = sentAt;
      this.#safeLoad = load;
    }
    if (latency < LATE) return false;
    if (this.#lateInARow++ === 0) this.#leaptFromQuick = levelBefore < QUICK;
    if (this.#strayShare > MOST_STRAYS) return false;
    // A queue would need twice the load to do the same.
    return this.#lateInARow === LATE_IN_A_ROW && this.#leaptFromQuick && load <= 1.5 * this.#safeLoad + 1;
  }

  mark(size: number, latencyMs: number, now: number): void {
    const holdMs = Math.min(LONGEST_HOLD_ROUNDS * latencyMs, 2 * (this.#edge?.holdMs ?? latencyMs));
    this.#edge = { size: Math.min(size, MARGIN * Math.max(1, this.#safeLoad)), at: now, holdMs };
  }

  /** The largest window for now. It reaches the old edge again after about one hold, and then rises ever faster. */
  limit(now: number): number {
    const edge = this.#edge;
    if (edge === undefined) return Infinity;
    const factor = 1 + 0.2 * ((now - edge.at) / edge.holdMs) ** 2;
    if (factor > FORGOTTEN_AT) this.forget();
    return edge.size * factor;
  }

  forget(): void {
    this.#edge = undefined;
  }
}
