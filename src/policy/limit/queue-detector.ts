/**
 * The one test for a queue: does latency follow load? Behind a queue, more load brings more latency and no more
 * throughput. On a route that has only become slower, it brings more throughput and the same latency.
 */
import { ALIKE, CLEARLY, type Round, Rounds } from './rounds.js';
import type { Sample } from './silence.js';

export class QueueDetector {
  /** The slow round that later ones are compared with. */
  #anchor: Round | undefined;
  /** The round that completed the proof, and the last call that had been sent by then. */
  #proof: { readonly round: Round; readonly sent: number } | undefined;
  #lastRate = 0;
  readonly #underWay = new Rounds();

  /** Returns whether this round proves a queue. One under `minMs` is not worth a limit. */
  isProvenBy(round: Round, baselineMs: number, minMs: number, sent: number): boolean {
    const anchor = this.#anchor;
    const { latencyMs, load, rate } = round;
    const isRecovering = rate > ALIKE * Math.min(this.#lastRate, anchor?.rate ?? 0);
    this.#lastRate = rate;
    if (latencyMs < CLEARLY * baselineMs) this.#anchor = undefined;
    else if (anchor === undefined || isRecovering || latencyMs < anchor.latencyMs) this.#anchor = round;
    else if (latencyMs >= Math.max(minMs, CLEARLY * anchor.latencyMs) && load >= CLEARLY * anchor.load) {
      this.#anchor = undefined;
      this.#proof = { round, sent };
      this.#underWay.restart();
      return true;
    }
    return false;
  }

  /**
   * A slowdown looks like a queue at first, since its quickest answers come first. The calls that were under way at the
   * proof were sent into a higher load, so they tell which it was. Returns their round if it was a slowdown.
   */
  refutation(sample: Sample, latencyMs: number, now: number): Round | undefined {
    const proof = this.#proof;
    if (proof === undefined || sample.number > proof.sent) return undefined;
    const round = this.#underWay.add(sample.load, latencyMs, Infinity, now);
    if (round === undefined || round.load < CLEARLY * proof.round.load) return undefined;
    this.#proof = undefined;
    return round.latencyMs < ALIKE * proof.round.latencyMs ? round : undefined;
  }

  forget(): void {
    this.#anchor = this.#proof = undefined;
  }
}
