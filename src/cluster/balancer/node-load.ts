/** What makes a node busier than its count of attempts shows. */
import { Preference } from './preference.js';

const SLOWNESS_WEIGHT = 0.2;
/** In logs. A node is taken to be slow only past this, so that chance leaves equal nodes equal. */
const NOISE = 0.12;
/** Past that, its load counts as its latency to this power, up to a bound that still leaves it a call now and then. */
const POWER = 3.5;
const MAX_SLOWNESS = 30;
/** The mean stops where that bound is reached. Past it, the node's few calls would go on working off the excess. */
const MAX_LOG_RATIO = NOISE + Math.log(MAX_SLOWNESS) / POWER;
/**
 * Subsets give some nodes more callers than others, which one caller's few attempts cannot show. A short queue does. So
 * there any lateness counts, and steeply. What chance adds to that cancels out over a node's callers.
 */
const SUBSET_POWER = 8;
const MAX_SUBSET_SLOWNESS = 10;
/** Less than this is forgotten. */
const MIN_QUICK_ERRORS = 0.01;

const raised = (log: number, power: number, max: number): number =>
  log <= 0 ? 1 : Math.min(max, Math.exp(power * log));

export class NodeLoad {
  /** The bodies, streams and upgraded sockets that are open. */
  streams = 0;
  /** What its load is multiplied by, for answering later than its peers. */
  slowness = 1;
  /** For the keys that belong to it. */
  readonly preference = new Preference();
  #logRatio = 0;
  #quickErrors = 0;
  #erredAt = 0;
  #fadeMs = 1;

  /** Each counts as an attempt for as long as a real answer would take. Or a node that turns all down would look idle. */
  quickErrors(now: number): number {
    if (this.#quickErrors === 0) return 0;
    const left = this.#quickErrors * Math.exp((this.#erredAt - now) / this.#fadeMs);
    return left < MIN_QUICK_ERRORS ? (this.#quickErrors = 0) : left;
  }

  noteQuickError(usualMs: number, now: number): void {
    this.#quickErrors = this.quickErrors(now) + 1;
    this.#erredAt = now;
    this.#fadeMs = usualMs;
  }

  /** `logRatio` is that of an answer's latency to the usual one of its route. */
  noteLatency(logRatio: number, isInSubset: boolean): void {
    const mean = Math.min(MAX_LOG_RATIO, this.#logRatio + SLOWNESS_WEIGHT * (logRatio - this.#logRatio));
    this.#logRatio = mean;
    const slowness = raised(mean - NOISE, POWER, MAX_SLOWNESS);
    this.slowness = isInSubset ? Math.max(slowness, raised(mean, SUBSET_POWER, MAX_SUBSET_SLOWNESS)) : slowness;
  }

  /** For a node that has come back. */
  forget(): void {
    this.#logRatio = this.#quickErrors = 0;
    this.slowness = 1;
  }
}
