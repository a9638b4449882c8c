/**
 * Tells overload from a burst. A long queue is no evidence, since its callers may wait for all of it. Lost callers are.
 *
 *   clear --the oldest in line is lost--> losing --for as long as they wait--> shedding
 *     ^--------------------no loss for three times that long-----------------'
 */

/** A caller that is gone sooner never meant to wait. */
export const MIN_PATIENCE_MS = 50;
/** Losses must last this long before anybody is refused early, however impatient the lost callers were. */
const MIN_LOSING_MS = 500;
/** The trend is taken over about the last 64 arrivals and starts. */
const TREND_WEIGHT = 1 / 64;
/** A loss is remembered for this many times as long as its caller waited. A caller with few calls has few losses. */
const MEMORY = 3;
const MANY_LOST = 16;

export class OverloadDetector {
  #lost = 0;
  #losingSince = 0;
  #lostAt = -Infinity;
  #waitedMs = 0;
  /** (arrivals - starts) / (arrivals + starts) */
  #trend = 0;
  #arrivalsSinceStart = 0;

  /** Whether more have been arriving than starting. */
  get isGrowing(): boolean {
    return this.#trend > 0;
  }

  /** How many callers it has lost, or 0 if none lately. */
  lost(now: number): number {
    return now - this.#lostAt < MEMORY * this.#waitedMs ? this.#lost : 0;
  }

  /** Whether many have been lost one after another, and not all at once as after a stall. */
  keepsLosing(now: number): boolean {
    return this.lost(now) >= MANY_LOST && this.#lostAt - this.#losingSince >= MIN_PATIENCE_MS;
  }

  isShedding(now: number): boolean {
    return this.lost(now) > 0 && this.#lostAt - this.#losingSince >= Math.max(MIN_LOSING_MS, this.#waitedMs);
  }

  /** Whether one more start would give it a larger share of its arrivals than `other` gets. */
  faresBetterThan(other: OverloadDetector): boolean {
    const share = (1 - other.#trend) / (1 + other.#trend);
    return this.#trend < other.#trend && this.#arrivalsSinceStart * share < 1;
  }

  noteArrival(): void {
    this.#arrivalsSinceStart++;
    this.#trend += TREND_WEIGHT * (1 - this.#trend);
  }

  noteStart(): void {
    this.#arrivalsSinceStart = 0;
    this.#trend += TREND_WEIGHT * (-1 - this.#trend);
  }

  noteLost(patienceMs: number, now: number): void {
    this.#lost = this.lost(now) + 1;
    if (this.#lost === 1) this.#losingSince = now;
    this.#lostAt = now;
    this.#waitedMs = patienceMs;
  }
}
