/** A quantile of the last few hundred values. It is worked out anew only now and then, so that a value costs little. */

const KEPT = 512;
const REFRESH_EVERY = 64;

export class Quantile {
  /** Nothing until there have been enough values. */
  value: number | undefined;
  readonly #share: number;
  readonly #values = new Float64Array(KEPT);
  #count = 0;

  constructor(share: number) {
    this.#share = share;
  }

  add(value: number): void {
    this.#values[this.#count++ % KEPT] = value;
    if (this.#count % REFRESH_EVERY !== 0) return;
    const sorted = this.#values.slice(0, this.#count).sort();
    this.value = sorted[Math.floor(this.#share * sorted.length)];
  }
}
