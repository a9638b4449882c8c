/** A returning node's share of the calls. It advances on results: time alone proves nothing about a node. */
import { type RampSettings, Steps } from './steps.js';

const SUCCESSES_PER_STEP = 2;

export class SlowStart {
  readonly #steps: Steps;
  readonly #stepMs: number;
  #successes = 0;

  constructor({ steps, stepMs }: Required<RampSettings>, now: number) {
    this.#steps = new Steps(steps, now);
    this.#stepMs = stepMs;
  }

  get share(): number {
    return this.#steps.share;
  }

  get isDone(): boolean {
    return this.#steps.left <= 0;
  }

  /** Under light traffic a small share is next to no calls, and the ramp would never end. */
  isStarved(lastSentAt: number, now: number): boolean {
    return now - lastSentAt >= this.#stepMs;
  }

  /** Returns whether the success completed a step. */
  noteSuccess(now: number): boolean {
    if (++this.#successes < SUCCESSES_PER_STEP || this.#steps.heldForMs(now) < this.#stepMs) return false;
    this.#steps.move(1, now);
    this.#successes = 0;
    return true;
  }
}
