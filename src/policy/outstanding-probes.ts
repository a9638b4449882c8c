/**
 * The probes of one target that have not settled. One that ignores its signal cannot be stopped, and may hold a
 * connection, so only a few may be started on top of it.
 */

const MAX_OUTSTANDING = 3;
/** The last place is kept back for a while, so that a short outage does not use up all of them. */
const MIN_ROUNDS_BEFORE_LAST = 30;
/** What still hangs on a target that has long been well was lost, and rare losses must not add up to the limit. */
const MIN_SUCCESSES_TO_FORGET = 60;

export class OutstandingProbes {
  /** Each is the function that its probe calls on settling. Once that has been collected, the probe holds nothing. */
  readonly #probes = new Set<WeakRef<() => void>>();
  readonly #maxBlockedMs: number;
  #roundsSkipped = 0;
  #successesInARow = 0;
  #admittedAt = 0;

  /** Probes that never settle must not keep their target out for good. They do so for `maxBlockedMs` at most. */
  constructor(maxBlockedMs: number) {
    this.#maxBlockedMs = maxBlockedMs;
  }

  /** Returns the function to call when the probe settles, or `undefined` if this round must go without one. */
  admit(now: number): (() => void) | undefined {
    if (this.isGivenUp(now))
      for (const probe of this.#probes) if (probe.deref() === undefined) this.#probes.delete(probe);
    const free = MAX_OUTSTANDING - this.#probes.size;
    const isEarly = now - this.#admittedAt < this.#maxBlockedMs / 2;
    if (free === 0 || (free === 1 && this.#roundsSkipped++ < MIN_ROUNDS_BEFORE_LAST && isEarly)) return undefined;
    // While the last place is in use and its probes settle, they need not wait for it again.
    this.#roundsSkipped = free > 1 ? 0 : MIN_ROUNDS_BEFORE_LAST;
    this.#admittedAt = now;
    const release = (): void => void this.#probes.delete(probe);
    const probe: WeakRef<() => void> = new WeakRef(release);
    this.#probes.add(probe);
    return release;
  }

  /** For a round that goes without a probe: whether its target should now count as up, as it would with no probes. */
  isGivenUp(now: number): boolean {
    return this.#probes.size === MAX_OUTSTANDING && now - this.#admittedAt >= this.#maxBlockedMs;
  }

  noteResult(isUp: boolean): void {
    this.#successesInARow = isUp ? this.#successesInARow + 1 : 0;
    if (this.#successesInARow === MIN_SUCCESSES_TO_FORGET) this.#probes.clear();
  }
}
