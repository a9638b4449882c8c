/**
 * How far a node, or a zone, is preferred: by how many more attempts it may have under way than the least busy node.
 * Nobody knows how many it has room for. So the lead grows while calls that go elsewhere fare no better, and goes
 * when they do. With no lead, calls go as if there were no preference.
 */

/** A lead that is not needed shrinks back to this, so that a few calls go elsewhere and show how they fare there. */
const USUAL_LEAD = 2;
const MIN_LEAD = 0.02;
/** What a good answer adds to it, if a call has gone elsewhere since the last. A lead under 1 grows by this share. */
const STEP = 0.3;
/** Any other answer takes this much of a step off, so about this share of the calls go elsewhere. */
const SPILLED_SHARE = 0.01;
/** What an answer multiplies it by while calls fare better elsewhere, and what a refusal or a late answer does. */
const WHILE_WORSE = 0.8;
const AFTER_LOSS = 0.25;
/** The same for a route whose answers have grown late by this share of the timeout, in case none has gone elsewhere yet. */
const LATE_SHARE = 0.15;
/** In logs: calls fare better elsewhere if they take half as long there. */
const BETTER = Math.LN2;
/** Of each answer, in the mean of its kind. Those from elsewhere are few. */
const OWN_WEIGHT = 0.05;
const ELSEWHERE_WEIGHT = 0.1;

export class Preference {
  lead = USUAL_LEAD;
  #ownLog = 0;
  #elsewhereLog = 0;
  #hasSpilled = false;

  /** `logRatio` is that of its latency to its route's usual one. `lateShare` is the route's delay over its timeout. */
  noteOwn(logRatio: number, lateShare: number): void {
    this.#ownLog += OWN_WEIGHT * (logRatio - this.#ownLog);
    if (this.#ownLog - this.#elsewhereLog > BETTER || lateShare > LATE_SHARE) this.#scale(WHILE_WORSE);
    else if (this.#hasSpilled && logRatio - this.#elsewhereLog < BETTER) this.lead += STEP * Math.min(1, this.lead);
    else if (this.lead > USUAL_LEAD) this.lead -= SPILLED_SHARE * STEP;
    this.#hasSpilled = false;
  }

  noteElsewhere(logRatio: number): void {
    this.#elsewhereLog += ELSEWHERE_WEIGHT * (logRatio - this.#elsewhereLog);
    this.#hasSpilled = true;
  }

  /** It has refused a call, or kept one until it was nearly too late. */
  noteLoss(): void {
    this.#scale(AFTER_LOSS);
  }

  /** What is left of a zone has to show anew how much it can take. */
  drop(): void {
    this.lead = MIN_LEAD;
  }

  #scale(factor: number): void {
    this.lead = Math.max(MIN_LEAD, this.lead * factor);
  }
}
