/** A returning node's share of the calls. It advances on results: time alone proves nothing about a node. */
import { fraction, list, milliseconds, OptionError, type OptionPath, type Rules } from '../../config/options.js';

export interface RampSettings {
  /**
   * The 1 to 100 rising shares that a node passes through. Each is above 0 and up to 1, which is the share of a node in
   * service. Default `[0.1, 0.2, 0.4, 0.8]`.
   */
  steps?: readonly number[];
  /** The least time on each step, which also needs two successes. At least 0 ms. Default 250. */
  stepMs?: number;
}

export const RAMP_RULES: Rules<RampSettings> = { steps: list(fraction, 1, 100), stepMs: milliseconds(0) };

export function resolveRamp(given: RampSettings, path: OptionPath): Required<RampSettings> {
  const { steps = [0.1, 0.2, 0.4, 0.8], stepMs = 250 } = given;
  if (steps.some((share, i) => i > 0 && share <= steps[i - 1]!)) {
    throw new OptionError([...path, 'steps'], `must rise from each share to the next, but is ${steps.join(', ')}`);
  }
  return { steps, stepMs };
}

const SUCCESSES_PER_STEP = 2;

export class SlowStart {
  readonly #settings: Required<RampSettings>;
  #step = 0;
  #stepSince: number;
  #successes = 0;

  constructor(settings: Required<RampSettings>, now: number) {
    this.#settings = settings;
    this.#stepSince = now;
  }

  get share(): number {
    return this.#settings.steps[this.#step] ?? 1;
  }

  get isDone(): boolean {
    return this.#step >= this.#settings.steps.length;
  }

  /** Under light traffic a small share is next to no calls, and the ramp would never end. */
  isStarved(lastSentAt: number, now: number): boolean {
    return now - lastSentAt >= this.#settings.stepMs;
  }

  /** Returns whether the success completed a step. */
  noteSuccess(now: number): boolean {
    if (++this.#successes < SUCCESSES_PER_STEP || now - this.#stepSince < this.#settings.stepMs) return false;
    this.#step++;
    this.#stepSince = now;
    this.#successes = 0;
    return true;
  }
}
