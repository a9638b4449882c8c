/** Holds a route at a lower load for one round, to see what that does to its latency. */
import { ALIKE, type Round } from './rounds.js';

/** Latency within this multiple of the lowest baseline has come back. */
const BACK = 2;

export interface Verdict {
  /** Less load brought lower latency. */
  readonly hasRelief: boolean;
  /** Half the load and the same latency: that is the route's own. */
  readonly isOwn: boolean;
  readonly ownMs: number;
  /** Set if less load brought more throughput. It is the highest load known to be short of the cliff. */
  readonly safeLoad: number | undefined;
  readonly isBack: boolean;
}

export class Probe {
  /** The size to hold. */
  readonly size: number;
  /** Room for the best throughput so far, if latency turns out to be the route's own. */
  readonly roomForBest: number;
  readonly #before: Round;
  readonly #bestRate: number;
  readonly #safeLoad: number | undefined;

  /** With `mayBeCliff` it goes back behind the best round, however far that is. */
  constructor(before: Round, best: Round, mayBeCliff: boolean) {
    this.#before = before;
    this.#bestRate = best.rate;
    this.#safeLoad = mayBeCliff ? Math.min(best.load, before.load) : undefined;
    this.size = Math.max(1, Math.min(before.load / 2, mayBeCliff ? best.load / ALIKE : Infinity));
    this.roomForBest = Math.max(before.load, best.rate * before.latencyMs);
  }

  verdict({ latencyMs, rate }: Round, lowestMs: number, targetMs: number, knowsCliff: boolean): Verdict {
    const before = this.#before;
    const hasRelief = before.latencyMs > ALIKE * latencyMs;
    const isBack = latencyMs < BACK * lowestMs;
    const isCliff = isBack && (knowsCliff || rate > ALIKE * before.rate);
    // Two rounds can differ by chance. But if half of the throughput has not bought the target, nothing will.
    const isFutile = latencyMs > targetMs && 2 * rate < this.#bestRate;
    const isOwn = isFutile || (!hasRelief && latencyMs < ALIKE * before.latencyMs);
    // Too low a guess would start the descent again.
    const ownMs = isOwn ? Math.max(latencyMs, (latencyMs + before.latencyMs) / 2) : latencyMs;
    return { hasRelief: hasRelief && !isFutile, isOwn, ownMs, isBack, safeLoad: isCliff ? this.#safeLoad : undefined };
  }
}
