/** The number that a limit enforces, and how it moves. Below 1 it paces: one call, then a pause. */

/** A round of answers multiplies the size by e^(GAIN * error), which with no queue at all doubles it. */
const GAIN = Math.LN2;
const MIN_PACED_SIZE = 0.05;
/** A pause is the only restriction that no answer can end, so it is bounded in timeouts, and in time or latencies. */
const MAX_PAUSE_TIMEOUTS = 4;
const MAX_PAUSE_MS = 10_000;
const MAX_PAUSE_LATENCIES = 20;

/** Room for a Poisson load with this mean in flight: two standard deviations above it. */
export const roomFor = (mean: number): number => mean + 2 * Math.sqrt(mean);

export class Window {
  /** `Infinity` while nothing is held back. */
  size = Infinity;
  readyAt = -Infinity;
  /** Without this it stays at `Infinity`. */
  isEnabled = true;
  readonly #minSize: number;
  readonly #onChange: () => void;

  constructor(paces: boolean, onChange: () => void) {
    this.#minSize = paces ? MIN_PACED_SIZE : 1;
    this.#onChange = onChange;
  }

  get isLimiting(): boolean {
    return this.size !== Infinity;
  }

  growTo(size: number): void {
    this.resize(Math.max(this.size, size));
  }

  resize(size: number): void {
    const { isLimiting } = this;
    this.size = this.isEnabled ? Math.max(this.#minSize, size) : Infinity;
    if (isLimiting !== this.isLimiting) this.#onChange();
  }

  /** The size after one answer's part of its round's change. `load` is what was in flight when it was sent. */
  steered(error: number, load: number): number {
    const { size } = this;
    const answersPerRound = Math.max(1, load, error > 0 ? size : 0);
    return size * Math.exp((GAIN * Math.min(1, Math.max(-1, error))) / answersPerRound);
  }

  /**
   * After a call that took `tookMs`, on a route that usually takes `usualMs`. Silent nodes may only have paused, so it
   * lasts no longer than their silence has.
   */
  pause(tookMs: number, usualMs: number, timeoutMs: number, now: number, silentMs: number = Infinity): void {
    const maxMs = Math.min(MAX_PAUSE_TIMEOUTS * timeoutMs, Math.max(MAX_PAUSE_MS, MAX_PAUSE_LATENCIES * usualMs));
    this.readyAt = now + Math.min(maxMs, silentMs, tookMs * (1 / this.size - 1));
  }
}
