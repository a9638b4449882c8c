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
