/**
 * Some nodes do not queue: past some concurrency they thrash, and every call is many times slower. Latency gives no
 * warning of that, and each step over the edge costs several rounds of goodput. So once latency has leapt with hardly
 * more load, the window is held just short of there, and twice as long each time that it happens again.
 */
import type { Sample } from './samples.js';

const QUICK = 3;
const LATE = 5;
const LATE_IN_A_ROW = 3;
/**
 * A pause of either process also makes latency leap, whatever the load, and each would push the window lower. But its
 * late answers come in a bunch. Past a cliff they are still coming after this many times the baseline.
 */
const MIN_SPAN = 1.5;
/**
 * Where costs vary widely, such a run comes by chance. Then late answers also come singly, which short of a cliff they
 * do not.
 */
const MAX_STRAYS = 0.1;
const STRAY_WEIGHT = 0.01;
const MARGIN = 0.85;
const MAX_HOLD_ROUNDS = 32;
const FORGOTTEN_AT = 2.5;

export class Cliff {
  /** The load of the last-sent attempt that was quick. */
  #safeLoad = 0;
  #safeSentAt = -Infinity;
  #lateInARow = 0;
  #strayShare = 0;
  #leaptFromQuick = false;
  /** When latency leapt, until that is known to be a cliff or a pause. */
  #leaptAt: number | undefined;
  #edge: { readonly size: number; readonly at: number; readonly holdMs: number } | undefined;

  /** Returns whether the answer to this sample shows a cliff. */
  isShownBy({ sentAt, load }: Sample, lowestMs: number, smoothedBeforeMs: number, now: number): boolean {
    const latency = (now - sentAt) / lowestMs;
    // One that was sent after the leap is back, so that was a pause.
    if (sentAt > (this.#leaptAt ?? Infinity)) this.#leaptAt = undefined;
    if (latency <= QUICK) {
      this.#strayShare += STRAY_WEIGHT * (Number(this.#lateInARow === 1) - this.#strayShare);
      if (this.#strayShare > MAX_STRAYS) this.forget();
      this.#lateInARow = 0;
      if (sentAt <= this.#safeSentAt) return false;
      this.#safeSentAt = sentAt;
      this.#safeLoad = load;
    }
    if (latency < LATE) return false;
    if (this.#lateInARow++ === 0) this.#leaptFromQuick = smoothedBeforeMs < QUICK * lowestMs;
    if (this.#strayShare > MAX_STRAYS) return false;
    // A queue would need twice the load to do the same.
    const hasLeapt = this.#lateInARow === LATE_IN_A_ROW && this.#leaptFromQuick && load <= 1.5 * this.#safeLoad + 1;
    if (hasLeapt) this.#leaptAt ??= now;
    if (this.#leaptAt === undefined || now - this.#leaptAt < MIN_SPAN * lowestMs) return false;
    this.#leaptAt = undefined;
    return true;
  }

  mark(size: number, latencyMs: number, now: number): void {
    const holdMs = Math.min(MAX_HOLD_ROUNDS * latencyMs, 2 * (this.#edge?.holdMs ?? latencyMs));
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
