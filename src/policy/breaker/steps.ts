/** The rising shares by which something that was out gets its traffic back. `SlowStart` and `SteppedRecovery` move on them. */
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

export class Steps {
  readonly #shares: readonly number[];
  #index = 0;
  #since: number;

  constructor(shares: readonly number[], now: number) {
    this.#shares = shares;
    this.#since = now;
  }

  get share(): number {
    return this.shareAhead(0);
  }

  get isFirst(): boolean {
    return this.#index === 0;
  }

  /** How many moves are left to full service. */
  get left(): number {
    return this.#shares.length - this.#index;
  }

  shareAhead(by: number): number {
    return this.#shares[this.#index + by] ?? 1;
  }

  heldForMs(now: number): number {
    return now - this.#since;
  }

  /** A move by 0 begins the same step again. */
  move(by: number, now: number): void {
    this.#index += by;
    this.#since = now;
  }
}
