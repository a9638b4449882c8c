/**
 * Some nodes do not queue: past some load they thrash, and throughput falls. Latency gives no warning of that, and each
 * step over the edge costs many rounds of goodput. So the limit stays short of a known edge and nears it slowly, and
 * each fall makes it slower.
 */

/** Shares of the safe load: where the limit is put, from where a fall is the edge's doing, and past which there was none. */
const MARGIN = 0.85;
const NEAR = 0.9;
const PASSED = 1.5;
/** The share by which the limit nears the edge in a round: after the first fall, and what each later one divides it by. */
const FIRST_STEP = 0.02;
const CAUTION = 4;
const MIN_STEP = 0.001;

export class Cliff {
  maxSize = Infinity;
  #safeLoad = Infinity;
  #step = FIRST_STEP;

  get isKnown(): boolean {
    return this.maxSize !== Infinity;
  }

  /** A pause of the node also makes latency leap, whatever the load. So a leap here means that there is no cliff. */
  get isFarOff(): boolean {
    return this.isKnown && this.maxSize < NEAR * this.#safeLoad;
  }

  noteFall(safeLoad: number): void {
    this.#step = this.isKnown ? Math.max(MIN_STEP, this.#step / CAUTION) : FIRST_STEP;
    this.#safeLoad = safeLoad;
    this.maxSize = Math.max(1, MARGIN * safeLoad);
  }

  noteRound(): void {
    this.maxSize *= 1 + this.#step;
    if (this.maxSize > PASSED * this.#safeLoad) this.forget();
  }

  forget(): void {
    this.maxSize = Infinity;
  }
}
