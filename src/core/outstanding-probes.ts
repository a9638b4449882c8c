/**
 * The probes of one target that have not settled. One that ignores its signal cannot be stopped, and may hold a
 * connection, so only a few may be started on top of it.
 */

const MAX_OUTSTANDING = 3;
/** The last place is kept back for a while, so that a short outage does not use up all of them. */
const MIN_ROUNDS_BEFORE_LAST = 30;
/** What still hangs on a target that has long been well was lost, and rare losses must not add up to the limit. */
const MIN_SUCCESSES_TO_FORGET = 60;
/** Probes that never settle must not keep their target out for good. After this long, real calls are the only test left. */
const MAX_BLOCKED_MS = 300_000;

export class OutstandingProbes {
  readonly #probes = new Set<object>();
  #roundsSkipped = 0;
  #successesInARow = 0;
  #admittedAt = 0;

  /** Returns the function to call when the probe settles, or `undefined` if this round must go without one. */
  admit(now: number): (() => void) | undefined {
    const free = MAX_OUTSTANDING - this.#probes.size;
    if (free === 0 || (free === 1 && this.#roundsSkipped++ < MIN_ROUNDS_BEFORE_LAST)) return undefined;
    // While the last place is in use and its probes settle, they need not wait for it again.
    if (free > 1) this.#roundsSkipped = 0;
    this.#admittedAt = now;
    const probe = {};
    this.#probes.add(probe);
    return () => void this.#probes.delete(probe);
  }

  /** For a round that goes without a probe: whether its target should now count as up, as it would with no probes. */
  isGivenUp(now: number): boolean {
    return this.#probes.size === MAX_OUTSTANDING && now - this.#admittedAt >= MAX_BLOCKED_MS;
  }

  noteResult(isUp: boolean): void {
    this.#successesInARow = isUp ? this.#successesInARow + 1 : 0;
    if (this.#successesInARow === MIN_SUCCESSES_TO_FORGET) this.#probes.clear();
  }
}
