/**
 * Some nodes do not queue: past some load they thrash, and throughput falls. Latency gives no warning of that, and each
 * step over the edge costs many rounds of goodput. So the limit stays short of a known edge and nears it slowly, and
 * each fall makes it slower.
 */
import { ALIKE, type Round } from './rounds.js';

/** As multiples of a calm round's: latency under the first is short of the edge, and over the second may be past it. */
const CALM = 2;
const LEAP = 3;
/** A caller's share of the throughput comes and goes with the others', so it needs a deep fall. */
const SHARED_FALL = 0.45;
/** With less in flight, a round takes too long to be worth going back to. */
const MIN_SAFE_LOAD = 2;
/** Shares of the safe load: where the limit is put, from where a fall is the edge's doing, and past which there was none. */
const MARGIN = 0.85;
const NEAR = 0.9;
const PASSED = 1.5;
/** The share by which the limit nears the edge in a round: after the first fall, and what each later one divides it by. */
const FIRST_STEP = 0.08;
const CAUTION = 16;
const MIN_STEP = 0.001;

export class Cliff {
  maxSize = Infinity;
  /** The calm round with the most throughput. */
  #calm: Round | undefined;
  /** The round after which it went back, until the next has shown whether that helped. */
  #fall: Round | undefined;
  #safeLoad = Infinity;
  #step = FIRST_STEP;
  #falls = 0;
  readonly #fallenShare: number;

  constructor(seesAllLoad: boolean) {
    this.#fallenShare = seesAllLoad ? 1 / ALIKE : SHARED_FALL;
  }

  get isTesting(): boolean {
    return this.#fall !== undefined;
  }

  noteRound(round: Round, isHeld: boolean): void {
    const isCalm = round.latencyMs < CALM * (this.#calm ?? round).latencyMs;
    const fall = this.#fall;
    this.#fall = undefined;
    if (fall !== undefined && !isCalm) this.forget();
    if (fall !== undefined && this.#falls === 1 && round.rate < ALIKE * fall.rate) this.#release();
    if (isHeld) this.maxSize *= 1 + this.#step;
    if (this.maxSize > PASSED * this.#safeLoad) this.#release();
    if (!isCalm && this.#calm !== undefined) return;
    // Half way, since the best of many rounds is partly luck.
    const { rate } = (isHeld && this.#calm) || round;
    if (round.rate >= rate) this.#calm = { ...round, rate: (round.rate + rate) / 2 };
  }

  hasFallen({ rate }: Round): boolean {
    return rate < this.#fallenShare * (this.#calm?.rate ?? 0);
  }

  /** For a change in the number of nodes. */
  scale(ratio: number): void {
    this.maxSize *= ratio;
    this.#safeLoad *= ratio;
    this.#calm = this.#fall = undefined;
  }

  /** If this round may be past an edge, puts `maxSize` behind the last calm one and returns true. */
  goBack(round: Round): boolean {
    const calm = this.#calm;
    if (calm === undefined || calm.load < MIN_SAFE_LOAD || round.latencyMs < LEAP * calm.latencyMs) return false;
    // A pause of the node also makes latency leap, whatever the load.
    if (this.maxSize < NEAR * this.#safeLoad && this.#falls > 0) return (this.forget(), false);
    this.#step = Math.max(MIN_STEP, FIRST_STEP / CAUTION ** this.#falls++);
    this.#safeLoad = Math.min(calm.load, round.load);
    this.maxSize = MARGIN * this.#safeLoad;
    this.#fall = round;
    return true;
  }

  forget(): void {
    this.#release();
    this.#calm = this.#fall = undefined;
  }

  #release(): void {
    this.maxSize = this.#safeLoad = Infinity;
    this.#falls = 0;
  }
}
