import { logOf } from './latency.js';

/** The means over about one round of answers. */
interface Means {
  readonly latencyMs: number;
  readonly load: number;
}

export interface Round extends Means {
  /** The round with the highest load since the last restart. */
  readonly fullest: Means;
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
  #anchor: Means | undefined;
  #fullest: Means | undefined;

  restart(now: number): void {
    this.#anchor = this.#fullest = undefined;
    this.#begin(now);
  }

  /** Returns the round that this answer completes, if it does. */
  note(latencyMs: number, load: number, smoothedRttMs: number, now: number): Round | undefined {
    const samples = ++this.#samples;
    this.#logLatencies += logOf(latencyMs);
    this.#loads += load;
    if (samples < ROUND_SAMPLES || now - this.#since < smoothedRttMs) return undefined;

    const means = { latencyMs: Math.exp(this.#logLatencies / samples), load: this.#loads / samples };
    const anchor = this.#anchor;
    // A tenth, plus the noise of a mean of this many samples.
    const tolerance = 0.1 + 0.4 / Math.sqrt(samples);
    const isSame = anchor !== undefined && Math.abs(Math.log(means.latencyMs / anchor.latencyMs)) < tolerance;
    if (!isSame || means.load > anchor.load) this.#anchor = means;
    if (this.#fullest === undefined || means.load > this.#fullest.load) this.#fullest = means;
    this.#begin(now);
    return { ...means, fullest: this.#fullest, sameAtLoad: isSame ? anchor.load : undefined };
  }

  #begin(now: number): void {
    this.#since = now;
    this.#samples = this.#logLatencies = this.#loads = 0;
  }
}
