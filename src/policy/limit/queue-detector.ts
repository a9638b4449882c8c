/**
 * Whether a server's slow answers come from a queue. Behind a queue, latency is proportional to the load that a request
 * found when it started. For a long poll or a steadily slow dependency it is not, however many requests are open. So
 * this wants a clear slope over one spell of slow answers.
 *
 * That is too slow for a sudden rise in load, and misses a queue that some requests go round. So an unbroken run of
 * slow answers is fitted too, each to the requests that were really ahead of it.
 *
 * Where all requests share the workers, hardly any answer comes. The proof then is that callers keep giving up, each
 * after the same time, while more arrive.
 */
import type { Sample } from './samples.js';
import type { Latency } from './latency.js';
import { Slope } from './slope.js';

/** Runs are short and many, and some have a slope by chance. So one counts only while requests pile up. */
const MIN_PILE = 16;
const MIN_RISE = 2;

const GIVEN_UP_IN_A_ROW = 10;
/** A caller that waits longer than this is polling, and means to give up. */
const MAX_TIMEOUT_MS = 11_000;

export class QueueDetector {
  readonly #latency: Latency;
  readonly #spell = new Slope();
  readonly #run = new Slope();
  #givenUp = 0;
  #givenUpAfterMs = 0;

  constructor(latency: Latency) {
    this.#latency = latency;
  }

  /** Returns whether this answer completes the proof. The latency must have been told of it. */
  noteAnswer({ load, lineLength }: Sample, latencyMs: number, running: number, queueingMs: number): boolean {
    const { smoothedRttMs, slowMs } = this.#latency;
    const run = this.#run;
    if (smoothedRttMs < slowMs) this.#endSpell();
    else this.#spell.add(load, latencyMs);
    if (latencyMs < slowMs) run.clear();
    else run.add(lineLength, latencyMs);
    if (Math.min(smoothedRttMs, latencyMs) > queueingMs / 2 && this.#spell.isRising) return true;
    return latencyMs > queueingMs && run.isRising && running >= Math.max(MIN_PILE, MIN_RISE * run.meanLoad);
  }

  /** Returns whether this caller's leaving completes the proof. */
  noteGivenUp(afterMs: number, sinceLastStartMs: number): boolean {
    const isAlike = Math.abs(afterMs - this.#givenUpAfterMs) < 0.2 * afterMs;
    const looksLikeTimeout = afterMs < MAX_TIMEOUT_MS && sinceLastStartMs < 0.1 * afterMs;
    this.#givenUp = isAlike && looksLikeTimeout ? this.#givenUp + 1 : 0;
    this.#givenUpAfterMs = afterMs;
    return this.#givenUp >= GIVEN_UP_IN_A_ROW;
  }

  clear(): void {
    this.#endSpell();
    this.#run.clear();
  }

  #endSpell(): void {
    this.#spell.clear();
    this.#givenUp = 0;
  }
}
