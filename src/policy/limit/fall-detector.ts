/** A limit must go on earning its place. This notices when throughput under it has fallen well below its best. */
import type { Round } from './rounds.js';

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

  /**
   * With `isCalm`, the round shows the route as it now is with no queue, so better days no longer count. Under `minRate`
   * it is a fall, whatever the best has been.
   */
  noteRound(round: Round, isCalm: boolean, isHeld: boolean, isShrinking: boolean, minRate: number): void {
    const { best } = this;
    const share = isShrinking ? FALLEN : FALLEN_AT_REST;
    const hasFallen = isHeld && round.rate < Math.max(minRate, share * (best?.rate ?? 0));
    this.rounds = hasFallen ? this.rounds + 1 : 0;
    if (best === undefined || isCalm) this.best = round;
    // Half way, since the best of many rounds is partly luck.
    else if (round.rate > best.rate) this.best = { ...round, rate: (round.rate + best.rate) / 2 };
  }

  /** The load of the best round, if this one looks like the far side of a cliff. */
  safeLoadBefore({ latencyMs, rate }: Round): number | undefined {
    const { best } = this;
    if (best === undefined || best.load < MIN_SAFE_LOAD) return undefined;
    return latencyMs > LEAP * best.latencyMs && rate < FALLEN * best.rate ? best.load : undefined;
  }

  forget(): void {
    this.best = undefined;
    this.rounds = 0;
  }
}
