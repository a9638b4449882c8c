/** Whether a latency percentile is over a threshold. That is so when too many answers are slow, so it needs no histogram. */
import { isOver } from './breach.js';
import { RollingCounts } from '../stats/rolling-counts.js';

const ALL = 0;
const SLOW = 1;
/** On a quiet server one slow answer is any percentile. */
const MIN_SLOW = 3;

export interface SlowShareSettings {
  readonly latencyMs: number;
  readonly percentile: number;
  readonly windowMs: number;
}

export class SlowShare {
  readonly #settings: SlowShareSettings;
  readonly #counts: RollingCounts;

  constructor(settings: SlowShareSettings) {
    this.#settings = settings;
    this.#counts = new RollingCounts(settings.windowMs, 2);
  }

  note(latencyMs: number, now: number): void {
    this.#counts.add(ALL, now);
    if (latencyMs > this.#settings.latencyMs) this.#counts.add(SLOW, now);
  }

  tally(now: number): { readonly requests: number; readonly slow: number } {
    return { requests: this.#counts.total(ALL, now), slow: this.#counts.total(SLOW, now) };
  }

  isOver(now: number): boolean {
    const slow = this.#counts.total(SLOW, now);
    return slow >= MIN_SLOW && isOver(slow, this.#counts.total(ALL, now), 1 - this.#settings.percentile / 100);
  }
}
