/**
 * Some nodes do not queue: past some load they thrash, and throughput falls. Latency gives no warning of that, and each
 * step over the edge costs many rounds of goodput. So the limit stays short of a known edge and nears it slowly, and
 * each fall makes it slower.
 */

const MARGIN = 0.85;
/** The share by which the edge moves out in a round, after the first fall and at the least. */
const FIRST_STEP = 0.02;
const MIN_STEP = 0.001;
/** An edge that has been passed by this much was none. */
const FORGOTTEN_AT = 1.5;

export class Cliff {
  maxSize = Infinity;
  #safeLoad = Infinity;
  #step = FIRST_STEP;

  /** `safeLoad` is the load of the best round before the fall. */
  noteFall(safeLoad: number): void {
    this.#step = this.maxSize === Infinity ? FIRST_STEP : Math.max(MIN_STEP, this.#step / 4);
    this.#safeLoad = safeLoad;
    this.maxSize = Math.max(1, MARGIN * safeLoad);
  }

  noteRound(): void {
    this.maxSize *= 1 + this.#step;
    if (this.maxSize > FORGOTTEN_AT * this.#safeLoad) this.forget();
  }

  forget(): void {
    this.maxSize = Infinity;
  }
}
