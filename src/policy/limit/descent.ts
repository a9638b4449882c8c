/**
 * A limit must go on earning its place. Behind a queue, less load brings lower latency. This follows the limit down for as
 * long as it does not.
 */
import { ALIKE, type Round } from './rounds.js';

/** How far the load may fall in vain. A caller that gives way to other callers sees no relief either, so it goes further. */
const MAX_FALL = 1.7;
const MAX_SHARED_FALL = 5;
const MAX_SHORTFALL = 4;
/** A pause of a node may raise one round's latency this much, and must not make the next look like relief. */
const PAUSED = 2;

export class Descent {
  /** The round with the highest load since latency last changed. */
  top: Round | undefined;
  readonly #maxFall: number;

  constructor(seesAllLoad: boolean) {
    this.#maxFall = seesAllLoad ? MAX_FALL : MAX_SHARED_FALL;
  }

  /** The limit goes no lower until a round has shown what came of it. */
  get minLoad(): number {
    return (this.top?.load ?? 0) / (ALIKE * this.#maxFall);
  }

  /**
   * `shortfall` is the route's usual rate over its present one, where it has only become slower. Any fall of the load is
   * then too much. Rounds can differ widely by chance, so past some shortfall nothing more is asked.
   */
  isFutileBy(round: Round, isHeld: boolean, shortfall: number, timeoutMs: number): boolean {
    const { top } = this;
    const { load, latencyMs } = round;
    const goesOn =
      isHeld && top !== undefined && ALIKE * latencyMs >= top.latencyMs && latencyMs <= PAUSED * top.latencyMs;
    if (!goesOn || load > top.load) this.top = round;
    if (!isHeld || latencyMs >= timeoutMs) return false;
    if (shortfall > MAX_SHORTFALL) return true;
    if (!goesOn || latencyMs >= ALIKE * top.latencyMs) return false;
    // A limit that has come to rest falls no more. With time to spare, to try a higher one costs nothing.
    return shortfall > ALIKE ? load < top.load || 2 * latencyMs < timeoutMs : this.#maxFall * load < top.load;
  }

  forget(): void {
    this.top = undefined;
  }
}
