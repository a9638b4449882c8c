const STEADY_SAMPLES = 20;
const STEADY_ROUNDS = 20;
const STEADY_MS = 2000;
const STEADY_DRIFT = 1.3;

/** Latency that holds steady while every call finds room is the node's own, whatever it used to be. */
export class SteadyLatency {
  #since = 0;
  #referenceMs = 0;
  #samples = 0;

  /** Returns whether this answer completes a steady period. */
  note(steadyMs: number, isShort: boolean, now: number): boolean {
    const isSteady =
      !isShort && steadyMs < this.#referenceMs * STEADY_DRIFT && steadyMs > this.#referenceMs / STEADY_DRIFT;
    const isComplete =
      isSteady &&
      ++this.#samples >= STEADY_SAMPLES &&
      now - this.#since > Math.max(STEADY_MS, STEADY_ROUNDS * steadyMs);
    if (isComplete || !isSteady) {
      this.#since = now;
      this.#referenceMs = steadyMs;
      this.#samples = 0;
    }
    return isComplete;
  }
}
