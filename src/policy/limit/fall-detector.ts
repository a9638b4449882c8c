/** A limit must go on earning its place. This notices when throughput under it has fallen well below its best. */
import { ALIKE, type Round } from './rounds.js';

/** The share of its best that is a fall: while the limit is still shrinking, and once it has come to rest. */
const FALLEN = 0.65;
const FALLEN_AT_REST = 0.45;
/** Latency that has grown this much while throughput fell may be a cliff. */
const LEAP = 3;
/** With less in flight, a round takes too long to be worth going back to. */
const MIN_SAFE_LOAD = 2;

export class FallDetector {
  best: Round | undefined;
  /** The rounds in a row that have shown a fall. */
  rounds = 0;

  /** For a round in which calls were held back. Under `minRate` it is a fall, whatever the best has been. */
  noteHeld(round: Round, isShrinking: boolean, minRate: number): void {
    const fallenRate = (isShrinking ? FALLEN : FALLEN_AT_REST) * (this.best?.rate ?? 0);
    this.rounds = round.rate < Math.max(minRate, fallenRate) ? this.rounds + 1 : 0;
    this.#keepIfBest(round);
  }

  /** A round with no queue shows the route as it now is, so better days no longer count. */
  noteFree(round: Round, hasQueue: boolean): void {
    this.rounds = 0;
    if (hasQueue) this.#keepIfBest(round);
    else this.best = round;
  }

  /** A caller's share of the throughput comes and goes with the others', so it needs a deeper fall than a server. */
  mayBeCliff({ latencyMs, rate }: Round, baselineMs: number, seesAllLoad: boolean): boolean {
    const { best } = this;
    if (best === undefined || best.load < MIN_SAFE_LOAD || latencyMs < LEAP * baselineMs) return false;
    return rate < (seesAllLoad ? 1 / ALIKE : FALLEN_AT_REST) * best.rate;
  }

  forget(): void {
    this.best = undefined;
    this.rounds = 0;
  }

  /** Half way, since the best of many rounds is partly luck. */
  #keepIfBest(round: Round): void {
    const { rate } = this.best ?? round;
    if (round.rate >= rate) this.best = { ...round, rate: (round.rate + rate) / 2 };
  }
}
