/**
 * What each round of answers decides. With no limit: is there a queue? With one: does it still earn its place? If it does
 * not, there may be a cliff, or else the latency is the route's own.
 */
import type { Baseline } from './baseline.js';
import { Cliff } from './cliff.js';
import { Descent } from './descent.js';
import type { LimitOwner } from './owner.js';
import { QueueDetector } from './queue-detector.js';
import { CLEARLY, type Round, Rounds } from './rounds.js';
import type { Sample, Silence } from './silence.js';
import type { Strain } from './strain.js';
import type { Target } from './target.js';
import type { Traffic } from './traffic.js';
import { roomFor, type Window } from './window.js';

export interface Reviewed {
  readonly baseline: Baseline;
  readonly silence: Silence;
  readonly strain: Strain;
  readonly target: Target;
  readonly traffic: Traffic;
  readonly window: Window;
  readonly running: number;
  readonly targetMs: number;
  readonly hasDeadlines: boolean;
  begin(size: number, now: number): void;
}

/** A queue that keeps its order delays even the quickest call by this share of the mean. */
const MIN_QUICKEST_SHARE = 0.25;
/** Demand of more than this multiple of the throughput is more likely the limit's doing than a surge's. */
const MAX_EXCESS = 20;

export class Review {
  /** When the limit last held a call back. */
  heldAt = -Infinity;
  readonly #limit: Reviewed;
  readonly #owner: LimitOwner;
  readonly #rounds = new Rounds();
  readonly #queue = new QueueDetector();
  readonly #descent: Descent;
  readonly #cliff: Cliff;
  /** The answers to calls up to this number show the queue from before the last cut. */
  #cutAfter = 0;
  #roundEndedAt = 0;

  constructor(limit: Reviewed, owner: LimitOwner) {
    this.#limit = limit;
    this.#owner = owner;
    this.#descent = new Descent(owner.seesAllLoad);
    this.#cliff = new Cliff(owner.seesAllLoad);
  }

  /** Between rounds, the limit is steered no further than these. */
  get minSize(): number {
    return this.#descent.minLoad;
  }

  get maxSize(): number {
    return this.#cliff.maxSize;
  }

  isCurrent(sample: Sample): boolean {
    return sample.number > this.#cutAfter;
  }

  /** For every answer. Those that were under way when a queue was proven may yet show that it was a slowdown. */
  checkProof(sample: Sample, latencyMs: number, now: number): void {
    const refutation = this.#queue.refutation(sample, latencyMs, now);
    if (refutation === undefined) return;
    this.#limit.target.dropProof();
    this.#limit.window.growTo(roomFor(CLEARLY * refutation.load));
  }

  /** For a current call that has been answered or lost. */
  add(sample: Sample, latencyMs: number, now: number): void {
    const round = this.#rounds.add(sample.load, latencyMs, this.#limit.target.timeoutMs, now);
    if (round !== undefined) this.#decide(round, now);
  }

  /** The descent goes on from `top`, if that is given. */
  cut(size: number, now: number, top?: Round): void {
    this.#limit.target.hasBeenLate = true;
    this.#descent.top = top;
    this.#cutAfter = this.#limit.silence.sent;
    this.#rounds.restart();
    this.#limit.begin(size, now);
  }

  /** For a change in the number of nodes. */
  scale(ratio: number): void {
    this.#descent.forget();
    this.#cliff.scale(ratio);
  }

  forget(): void {
    for (const part of [this.#queue, this.#descent, this.#cliff]) part.forget();
  }

  #decide(round: Round, now: number): void {
    const limit = this.#limit;
    const { baseline, target, traffic, window } = limit;
    const { latencyMs } = round;
    const isHeld = window.isLimiting && this.heldAt >= Math.min(this.#roundEndedAt, now - 2 * latencyMs);
    this.#roundEndedAt = now;
    baseline.noteRound(round, isHeld);
    if (!isHeld && baseline.explains(latencyMs)) traffic.noteUsual(traffic.throughput.perMs, baseline.lowestMs);
    if (!window.isEnabled || target.leavesQueueToGuards || target.isBystander) return this.forget();
    if (this.#hasTurnedBack(round, isHeld, now)) return;
    target.expireProof(now);
    if (target.isProven && latencyMs > CLEARLY * limit.targetMs && !this.#delaysAll(round)) target.stretch(latencyMs);
    if (!window.isLimiting && latencyMs > Math.max(target.lateMs, CLEARLY * baseline.lowestMs)) {
      // A queue that grows very slowly passes for the route's own latency, until its answers are nearly too late.
      baseline.set(baseline.lowestMs);
      limit.begin(roomFor(round.load), now);
    } else if (!target.isProven) this.#lookForQueue(round, now);
  }

  #hasTurnedBack(round: Round, isHeld: boolean, now: number): boolean {
    const { target, traffic, window } = this.#limit;
    const [descent, cliff] = [this.#descent, this.#cliff];
    const wasTesting = cliff.isTesting;
    // Each call counts itself in its load. So where few are in flight, a round's rate is more than was ever asked for.
    const rate = isHeld ? round.rate : Math.min(round.rate, traffic.throughput.perMs);
    cliff.noteRound({ ...round, rate }, isHeld);
    const isFutile = descent.isFutileBy(round, isHeld, this.#shortfall(rate, round.latencyMs), target.timeoutMs);
    const mayBeCliff = isHeld && !wasTesting && cliff.hasFallen(round);
    if (mayBeCliff && this.#owner.isLosing(now) && cliff.goBack(round))
      this.cut(Math.min(window.size, cliff.maxSize), now, descent.top);
    else if (isFutile) this.#takeAsOwn(round, descent.top!);
    else return false;
    return true;
  }

  /** How many times more than `rate` the route should be serving, as far as that can be told. */
  #shortfall(rate: number, latencyMs: number): number {
    const { baseline, strain, traffic } = this.#limit;
    // In a surge, some calls must be turned down. But not nearly all of them, while those that are sent come in time.
    if (traffic.isSurge) return !strain.isLate && traffic.excessOver(rate) > MAX_EXCESS ? Infinity : 1;
    return latencyMs > CLEARLY * baseline.floorMs ? traffic.usualRate / rate : 1;
  }

  #takeAsOwn(round: Round, top: Round): void {
    const { baseline, silence, strain, target, traffic, window } = this.#limit;
    const ownMs = (round.latencyMs + top.latencyMs) / 2;
    // Room for the usual rate, as far as that would not make calls late if the nodes are full after all.
    window.growTo(Math.max(top.load, Math.min(traffic.usualRate * ownMs, round.rate * target.lateMs)));
    // The usual rate has to be shown anew, or each rise in latency on full nodes would pass for their own.
    traffic.noteUsual(Math.min(traffic.usualRate, round.rate), ownMs);
    baseline.set(ownMs);
    target.hasBeenLate &&= strain.isLate;
    target.dropProof();
    for (const part of [strain, this.#descent, this.#cliff]) part.forget();
    this.#cutAfter = silence.sent;
  }

  /** Where some calls go round the queue, a change in their mix looks the same. Then the target stays high. */
  #delaysAll({ quickestMs }: Round): boolean {
    const { baseline, target } = this.#limit;
    return quickestMs > Math.max(CLEARLY * baseline.ms, target.lowestMs(baseline.ms) / 2);
  }

  #lookForQueue(round: Round, now: number): void {
    const limit = this.#limit;
    const { baseline, silence, target, window } = limit;
    if (!this.#queue.isProvenBy(round, baseline.ms, target.lowestMs(baseline.ms), silence.sent)) return;
    const delaysAll = this.#delaysAll(round) && round.quickestMs > MIN_QUICKEST_SHARE * round.latencyMs;
    if (delaysAll) target.noteProof(now);
    else if (window.isLimiting) return;
    // With no deadlines, the next evidence is a caller that leaves, which is too late. So the backlog is stopped at once.
    const load = delaysAll && !limit.hasDeadlines ? round.load : Math.max(round.load, limit.running);
    limit.begin(Math.min(window.size, roomFor(load)), now);
  }
}
