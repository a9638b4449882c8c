/**
 * How long something stays out of service: min(maxOpenMs, openMs * growth^relapses * (1 + jitter * chance)).
 * Serving for longer than `maxOpenMs` forgives the relapses, as in brpc's breaker. All three breakers use it.
 */
import { milliseconds, number, type OptionPath, requireOrder, type Rules } from '../../config/options.js';

export interface BackoffSettings {
  /** The first time out of service. At least 1 ms. Default 1000 for a breaker, 250 for a node. */
  openMs?: number;
  /** The longest time out of service. At least `openMs`. Default 30,000 for a breaker, 5000 for a node, or `openMs` if that is more. */
  maxOpenMs?: number;
  /** What each relapse multiplies the time by. From 1 to 100. Default 2. */
  growth?: number;
}

export const BACKOFF_RULES: Rules<BackoffSettings> = {
  openMs: milliseconds(1),
  maxOpenMs: milliseconds(1),
  growth: number(1, 100),
};

/** Fills in defaults so that setting one end alone never contradicts the other. */
export function resolveBackoff(
  given: BackoffSettings,
  defaults: { openMs: number; maxOpenMs: number },
  path: OptionPath,
): Required<BackoffSettings> {
  const openMs = given.openMs ?? Math.min(defaults.openMs, given.maxOpenMs ?? Infinity);
  const maxOpenMs = given.maxOpenMs ?? Math.max(defaults.maxOpenMs, openMs);
  requireOrder(path, ['openMs', openMs], ['maxOpenMs', maxOpenMs]);
  return { openMs, maxOpenMs, growth: given.growth ?? 2 };
}

/** Those that went out together should not return together. */
const JITTER = 0.25;

export class Backoff {
  readonly #settings: Required<BackoffSettings>;
  #inARow = 0;
  #servingSince: number | undefined;

  constructor(settings: Required<BackoffSettings>) {
    this.#settings = settings;
  }

  /** How often it has gone out since it was last forgiven. */
  get inARow(): number {
    return this.#inARow;
  }

  /** Returns the time to stay out. `chance` is from 0 to 1. */
  goOut(now: number, chance: number = 0): number {
    const { openMs, maxOpenMs, growth } = this.#settings;
    if (this.#servingSince !== undefined && now - this.#servingSince > maxOpenMs) this.#inARow = 0;
    this.#servingSince = undefined;
    return Math.min(maxOpenMs, openMs * growth ** this.#inARow++ * (1 + JITTER * chance));
  }

  /** Good service counts from the first success, not from the end of the wait. */
  noteServing(now: number): void {
    this.#servingSince ??= now;
  }
}
