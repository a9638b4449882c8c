/**
 * A tripped server's way back. The load that tripped it may still be there, so unlike a cluster's `SlowStart` it also goes
 * down, and it needs no traffic to go up. Once every `stepMs`:
 *
 * - A good step leads to the next. A bad one leads back, and only a bad first step trips again.
 * - After a bad step a `RateLimit` keeps the load near what the server carried, and the steps wait for it.
 * - Full service is one more step, which lasts `2 * forMs`: a load just past capacity takes long to build a queue.
 */
import { RateLimit } from './rate-limit.js';
import type { Broken, Threshold } from './threshold.js';
import type { Random } from '../clock.js';
import type { Criticality } from '../criticality.js';
import { type RampSettings, Steps } from './steps.js';
import { PrioritySampler } from './priority-sampler.js';
import { StepBreach } from './step-breach.js';

export interface SteppedRecoverySettings extends Required<RampSettings> {
  readonly thresholds: readonly Threshold[];
  readonly forMs: number;
}

export class SteppedRecovery {
  readonly #settings: SteppedRecoverySettings;
  readonly #sampler: PrioritySampler;
  readonly #breach: StepBreach;
  readonly #rateLimit = new RateLimit();
  readonly #steps: Steps;
  /** A request that arrived earlier met a load that has since been taken off. */
  #countsFrom: number;
  #unansweredSince: number | undefined;
  #last: 'none' | 'good' | 'bad' = 'none';
  #sinceReview = { admitted: 0, answers: 0 };

  constructor(settings: SteppedRecoverySettings, random: Random, now: number) {
    this.#settings = settings;
    this.#sampler = new PrioritySampler(settings.stepMs, random);
    this.#breach = new StepBreach(settings.thresholds);
    this.#steps = new Steps(settings.steps, now);
    this.#countsFrom = now;
  }

  /** The most that it lets through. */
  get share(): number {
    return this.#steps.share;
  }

  get isFull(): boolean {
    return this.#steps.left === 0;
  }

  admits(criticality: Criticality, now: number): boolean {
    const share = Math.min(this.share, this.#rateLimit.size / this.#sampler.offered(now));
    if (!this.#sampler.passes(criticality, share, now) && !this.isFull) return false;
    this.#sinceReview.admitted++;
    this.#unansweredSince ??= now;
    return true;
  }

  record(failed: boolean, latencyMs: number, now: number): void {
    this.#sinceReview.answers++;
    if (now - latencyMs >= this.#countsFrom) this.#breach.record(failed, latencyMs);
  }

  /** Call it every `stepMs`. Gives the threshold to trip on, or `done` once full service has lasted. */
  review(now: number): Broken | 'done' | undefined {
    const { admitted, answers } = this.#sinceReview;
    this.#sinceReview = { admitted: 0, answers: 0 };
    if (this.#awaitsAnswers(now)) return undefined;
    this.#unansweredSince = undefined;
    const verdict = this.#breach.verdict();
    if (verdict === 'unsure') return undefined;
    if (verdict === 'good') return this.#afterGood(now);
    if (this.#last === 'good') this.#rateLimit.cut(answers, admitted);
    else this.#rateLimit.halve();
    return this.#afterBad(verdict, now);
  }

  /** Handlers that hang look like no traffic. The wait has an end, as a later check may have refused what we let in. */
  #awaitsAnswers(now: number): boolean {
    if (!this.#breach.lacksResults || this.#unansweredSince === undefined) return false;
    return now - this.#unansweredSince < this.#settings.forMs;
  }

  #afterGood(now: number): 'done' | undefined {
    this.#last = 'good';
    if (this.isFull) return this.#steps.heldForMs(now) >= 2 * this.#settings.forMs ? 'done' : undefined;
    this.#rateLimit.grow();
    // The rate limit does not bind at full service, so it must cover all of the load first.
    const isLast = this.#steps.left === 1;
    if (this.#rateLimit.size >= this.#loadAhead(isLast ? 1 : 0, now)) this.#steps.move(1, now);
    return undefined;
  }

  #afterBad(broken: Broken, now: number): Broken | undefined {
    if (this.#steps.isFirst) {
      // Where it has served well before, the queue that a higher step left behind gets time to empty.
      if (this.#last === 'good') this.#steps.move(0, now);
      if (this.#last === 'none' || this.#steps.heldForMs(now) >= this.#settings.forMs) return broken;
    } else {
      do this.#steps.move(-1, now);
      while (!this.#steps.isFirst && this.#loadAhead(-1, now) >= this.#rateLimit.size);
      this.#countsFrom = now;
    }
    this.#last = 'bad';
    return undefined;
  }

  #loadAhead(by: number, now: number): number {
    return this.#steps.shareAhead(by) * this.#sampler.offered(now);
  }
}
