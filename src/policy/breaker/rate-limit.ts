/**
 * How many requests a returning server may take in one step's time, once a step has shown that it can be too many. It
 * is a rate and not a share, because callers send more when the server has stopped saying `tripped`.
 *
 * A server that falls behind answers at its capacity, so the answers of a bad step measure that. After n good steps
 * the limit is 0.75 * answers * e^((n / 30)^3). As in TCP's CUBIC, it stays long near the load that was carried
 * (back at it after 20 steps), and then leaves quickly in case the trouble has passed (ten times that after 41).
 */

const MARGIN = 0.75;
const PACE = 30;
/** Keeps enough requests coming to judge by. */
const MIN_REQUESTS = 2;

export class RateLimit {
  #plateau = Infinity;
  #goodSteps = 0;
  #size = Infinity;

  get size(): number {
    return this.#size;
  }

  /** A step went bad after a good one. The answers of a server that stalled say little, hence the floor. */
  cut(answers: number, admitted: number): void {
    this.#size = this.#plateau = Math.max(MIN_REQUESTS, MARGIN * Math.max(Math.min(answers, admitted), admitted / 4));
    this.#goodSteps = 0;
  }

  /** Still bad, most likely from the queue that was left behind. So the plateau stays. */
  halve(): void {
    this.#size = Math.max(MIN_REQUESTS, this.#plateau / 4, this.#size / 2);
  }

  grow(): void {
    this.#size = Math.min(2 * this.#size, this.#plateau * Math.exp((++this.#goodSteps / PACE) ** 3));
  }
}
