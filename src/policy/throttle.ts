/**
 * The adaptive throttle of Google's SRE book, chapter 21. Turning a call down still costs a backend something, so once
 * it accepts less than 1/k of the calls, the caller refuses the excess itself, with probability
 *
 *   max(0, (requests - k * accepts) / (requests + 1))
 *
 * where `requests` includes the local refusals. As published it lets about one call per window reach a backend that
 * has healed. The cap and the forced trials are there to let go sooner.
 */
import type { Random } from './clock.js';
import { type Criticality, perCriticality } from './criticality.js';
import { fraction, integer, milliseconds, number, orFalse, type Rules } from '../config/options.js';
import { RollingCounts } from './stats/rolling-counts.js';

export interface ThrottleSettings {
  /** How many calls may be sent for each one that is accepted. From 1 to 1000. Default 2. */
  k?: number;
  /** How far back calls are counted. From 100 ms to an hour. Default 2000. */
  windowMs?: number;
  /** The highest probability of a refusal. Above 0, up to 1, which is no cap. Default 0.9. */
  maxRefusalRate?: number;
  /** A call always passes if none has for this long. At least 1 ms, or `false` for no forced trials. Default 500. */
  trialEveryMs?: number | false;
  /** Nothing is refused while the window holds fewer calls than this. From 0 to 1,000,000. Default 10. */
  minCalls?: number;
}

export const THROTTLE_RULES: Rules<ThrottleSettings> = {
  k: number(1, 1000),
  windowMs: milliseconds(100, 3_600_000),
  maxRefusalRate: fraction,
  trialEveryMs: orFalse(milliseconds(1)),
  minCalls: integer(0, 1_000_000),
};

const DEFAULTS: Required<ThrottleSettings> = {
  k: 2,
  windowMs: 2000,
  maxRefusalRate: 0.9,
  trialEveryMs: 500,
  minCalls: 10,
};

/** A criticality's calls began, or ceased, to be refused. */
export interface ThrottleEvent {
  readonly criticality: Criticality;
  readonly active: boolean;
  /** The calls in the window, those of them that were accepted, and the probability of a refusal that follows. */
  readonly evidence: { readonly calls: number; readonly accepted: number; readonly refusalRate: number };
}

const REQUESTS = 0;
const ACCEPTS = 1;

interface Level {
  readonly counts: RollingCounts;
  lastPassedAt: number;
  active: boolean;
}

export class AdaptiveThrottle {
  readonly #settings: Required<ThrottleSettings>;
  readonly #levels: Record<Criticality, Level>;
  readonly #onChange: (event: ThrottleEvent) => void;

  constructor(settings: ThrottleSettings, onChange: (event: ThrottleEvent) => void) {
    this.#settings = { ...DEFAULTS, ...settings };
    this.#onChange = onChange;
    this.#levels = perCriticality(() => ({
      counts: new RollingCounts(this.#settings.windowMs, 2),
      lastPassedAt: -Infinity,
      active: false,
    }));
  }

  /** Whether it has seen enough calls to judge by. */
  hasEnough(criticality: Criticality, now: number): boolean {
    return this.#levels[criticality].counts.total(REQUESTS, now) >= this.#settings.minCalls;
  }

  refusalRate(criticality: Criticality, now: number): number {
    const { counts } = this.#levels[criticality];
    const { k, minCalls, maxRefusalRate } = this.#settings;
    const requests = counts.total(REQUESTS, now);
    if (requests < minCalls) return 0;
    return Math.min(maxRefusalRate, Math.max(0, (requests - k * counts.total(ACCEPTS, now)) / (requests + 1)));
  }

  /** Decides without counting. Follow it with `record`, for a refusal too. */
  admits(criticality: Criticality, now: number, random: Random): boolean {
    const level = this.#levels[criticality];
    const rate = this.refusalRate(criticality, now);
    const { trialEveryMs } = this.#settings;
    const trialDue = trialEveryMs !== false && now - level.lastPassedAt >= trialEveryMs;
    const admitted = rate === 0 || trialDue || random() >= rate;
    if (admitted) level.lastPassedAt = now;
    if (level.active ? rate === 0 : !admitted) {
      level.active = !level.active;
      const [calls, accepted] = [level.counts.total(REQUESTS, now), level.counts.total(ACCEPTS, now)];
      this.#onChange({ criticality, active: level.active, evidence: { calls, accepted, refusalRate: rate } });
    }
    return admitted;
  }

  /** A call counts when its result is known. Counted at its start, a burst would look like a run of rejections. */
  record(criticality: Criticality, accepted: boolean, now: number): void {
    const { counts } = this.#levels[criticality];
    counts.add(REQUESTS, now);
    if (accepted) counts.add(ACCEPTS, now);
  }
}
