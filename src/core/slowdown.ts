/**
 * Tells a node that has become slower from one that is full. A queue shrinks when less is sent; a slow dependency
 * behind the node does not, and to keep cutting would throw away nearly all of its goodput.
 */
import { logOf } from './latency.js';

const CALM_SAMPLES = 20;
const CALM_ROUNDS = 20;
const CALM_MS = 2000;
const CALM_DRIFT = 1.3;

/** Latency that holds steady while every call finds room is the node's own, whatever it used to be. */
export class CalmSpell {
  #since = 0;
  #levelMs = 0;
  #samples = 0;

  /** Returns whether this answer completes a calm spell. */
  note(steadyMs: number, isShort: boolean, now: number): boolean {
    const isCalm = !isShort && steadyMs < this.#levelMs * CALM_DRIFT && steadyMs > this.#levelMs / CALM_DRIFT;
    const isComplete =
      isCalm && ++this.#samples >= CALM_SAMPLES && now - this.#since > Math.max(CALM_MS, CALM_ROUNDS * steadyMs);
    if (isComplete || !isCalm) {
      this.#since = now;
      this.#levelMs = steadyMs;
      this.#samples = 0;
    }
    return isComplete;
  }
}

/** The means over about one round of answers. */
export interface Round {
  readonly latencyMs: number;
  readonly load: number;
  /** The highest load at which latency was the same as now, if it has not just changed. */
  readonly sameAtLoad: number | undefined;
}

const ROUND_SAMPLES = 4;

/** Groups answers into rounds, to show whether latency follows load. */
export class Rounds {
  #since = 0;
  #samples = 0;
  #logLatencies = 0;
  #loads = 0;
  #anchor: { readonly latencyMs: number; readonly load: number } | undefined;

  restart(now: number): void {
    this.#anchor = undefined;
    this.#begin(now);
  }

  /** Returns the round that this answer completes, if it does. */
  note(latencyMs: number, load: number, levelMs: number, now: number): Round | undefined {
    const samples = ++this.#samples;
    this.#logLatencies += logOf(latencyMs);
    this.#loads += load;
    if (samples < ROUND_SAMPLES || now - this.#since < levelMs) return undefined;

    const means = { latencyMs: Math.exp(this.#logLatencies / samples), load: this.#loads / samples };
    const anchor = this.#anchor;
    // A tenth, plus the noise of a mean of this many samples.
    const tolerance = 0.1 + 0.4 / Math.sqrt(samples);
    const isSame = anchor !== undefined && Math.abs(Math.log(means.latencyMs / anchor.latencyMs)) < tolerance;
    if (!isSame || means.load > anchor.load) this.#anchor = means;
    this.#begin(now);
    return { ...means, sameAtLoad: isSame ? anchor.load : undefined };
  }

  #begin(now: number): void {
    this.#since = now;
    this.#samples = this.#logLatencies = this.#loads = 0;
  }
}
