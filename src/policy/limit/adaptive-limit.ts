/**
 * A cap on one route's calls in flight, learned from how they fare. Clusters and guards both use it.
 *
 * Silence or a proven queue begins it. Each call that ends steers it towards a target. Each round of them asks whether
 * it still earns its place. Once nobody reaches it, it is lifted.
 */
import { Baseline } from './baseline.js';
import { Cliff } from './cliff.js';
import { Descent } from './descent.js';
import { Latency } from './latency.js';
import { Polls } from './polls.js';
import { QueueDetector } from './queue-detector.js';
import { Rate } from './rate.js';
import { CLEARLY, type Round, Rounds } from './rounds.js';
import { type Sample, Silence } from './silence.js';
import { Strain } from './strain.js';
import { Target } from './target.js';
import { roomFor, Window } from './window.js';

export interface LimitOwner {
  /** A server does. A caller is one of many, and may need less than one call in flight. */
  readonly seesAllLoad: boolean;
  /** Whether this route's queue is losing callers. */
  isLosing(now: number): boolean;
  /** The limit has begun, or has been lifted. */
  onChange?(): void;
}

/** Once nothing is answered, the nodes' backlog is longer than any timeout, and whatever is sent only adds to it. */
const SILENCE_CUT = 0.25;
/** A call that ran out of time would have taken longer still. It counts as this multiple of the time that it had. */
const LOST_LATENCY = 1.5;
/** A limit goes when it has not been reached for both this long and this many latencies. */
const UNUSED_MS = 5000;
const UNUSED_LATENCIES = 20;
/** With latency under this share of the timeout, calls have the time to wait out a mistake. */
const AFFORDABLE_SHARE = 0.1;
/** A queue that keeps its order delays even the quickest call by this share of the mean. */
const MIN_QUICKEST_SHARE = 0.25;
/** Fewer answers than this may fail to come by chance. */
const MISSED_ANSWERS = 10;
/** Demand of more than this multiple of the throughput is more likely the limit's doing than a surge's. */
const MAX_EXCESS = 20;
/** With fewer in flight, what queue is left is other callers', and to send less would only starve this one. */
const SMALL_SIZE = 2;
/** Demand is taken over a timeout, or over as long as this many calls usually need to arrive. */
const DEMAND_CALLS = 10;

export class AdaptiveLimit {
  readonly latency = new Latency();
  readonly throughput = new Rate();
  readonly baseline = new Baseline();
  readonly target = new Target(this.baseline);
  readonly window: Window;
  /** Its owner counts these. A call is among them as it is answered or lost, but not yet as it is sent. */
  running = 0;
  nodes = 1;
  readonly #owner: LimitOwner;
  readonly #demand = new Rate();
  readonly #rounds = new Rounds();
  readonly #silence = new Silence();
  readonly #polls = new Polls();
  readonly #queue = new QueueDetector();
  readonly #strain = new Strain();
  readonly #descent: Descent;
  readonly #cliff: Cliff;
  /** The answers to calls up to this number show the queue from before the last cut. */
  #cutAfter = 0;
  #fullAt = 0;
  #heldAt = -Infinity;
  #roundEndedAt = 0;
  #hasDeadlines = false;

  constructor(owner: LimitOwner) {
    this.#owner = owner;
    this.#descent = new Descent(owner.seesAllLoad);
    this.#cliff = new Cliff(owner.seesAllLoad);
    this.window = new Window(!owner.seesAllLoad, () => owner.onChange?.());
  }

  get size(): number {
    return this.window.size;
  }

  get isLimiting(): boolean {
    return this.size !== Infinity;
  }

  get targetMs(): number {
    return this.target.ms(this.size / this.nodes, this.latency.spread);
  }

  /** An answer that takes longer than this has most likely queued. */
  get queueingMs(): number {
    return Math.max(2 * this.#usualMs, this.target.lowestMs(this.#usualMs));
  }

  /** How long its calls have been queueing of late, or 0 if that is not clear. */
  get queuedMs(): number {
    if (this.#silence.hasLost) return this.target.timeoutMs;
    const { meanMs, lastMs, lowestMs } = this.latency;
    const calmMs = this.baseline.freeMs || lowestMs;
    // A route with few calls has no round to go by. One answer is enough if it has used up much of the timeout.
    const isVeryLate = !this.#isAffordable(lastMs - calmMs);
    const latencyMs = Math.max(isVeryLate ? lastMs : 0, this.baseline.ms > 0 ? meanMs : 0);
    return latencyMs > CLEARLY * calmMs ? latencyMs - calmMs : 0;
  }

  get #usualMs(): number {
    return this.baseline.ms || this.latency.meanMs;
  }

  get #usualRate(): number {
    return this.baseline.usualRate * this.nodes;
  }

  get #usualLoad(): number {
    return this.baseline.usualLoad * this.nodes;
  }

  /** With more asked of the nodes than usual, higher latency is most likely a queue. Without, they may just be slower. */
  get #isSurge(): boolean {
    return this.#demand.perMs > CLEARLY * this.#usualRate;
  }

  hasRoom(now: number): boolean {
    return this.running + 1 <= this.size || (this.running === 0 && now >= this.window.readyAt);
  }

  /** The size follows the number of usable nodes, which must be at least 1. */
  setNodes(nodes: number): void {
    if (nodes === this.nodes) return;
    const ratio = nodes / this.nodes;
    this.nodes = nodes;
    this.#descent.forget();
    this.#cliff.scale(ratio);
    this.window.resize(this.size * ratio);
  }

  /**
   * After an outage, the first node back gets what a node used to carry, or it would be buried. But where the nodes went
   * out for their silence and never left, their backlog is still there.
   */
  restart(wereGone: boolean, now: number): void {
    if (!wereGone && this.#silence.hasLost) return;
    this.throughput.skipGap();
    this.#silence.forget();
    this.window.readyAt = -Infinity;
    if (this.#usualRate > 0) this.#cut(this.#usualRate * this.target.lowestMs(this.#usualMs), now);
  }

  /** For every call, also one that will wait or be refused. */
  noteArrival(now: number): void {
    const usualGapMs = 1 / (this.#usualRate || 1);
    this.#demand.note(usualGapMs, Math.max(this.target.timeoutMs, DEMAND_CALLS * usualGapMs), now);
  }

  /** `timeoutMs` is how long its caller waits, and `isStated` whether the caller has said so. */
  noteSent(timeoutMs: number, isStated: boolean, now: number): Sample {
    this.target.noteTimeout(timeoutMs, isStated);
    this.#hasDeadlines = isStated;
    if (isStated && !this.isLimiting && this.#isStalled(now)) {
      // The route may only have become slower, so there is room for all that is under way or can be answered in time.
      const allowedMs = Math.max(this.queueingMs, this.target.lateMs);
      this.#begin(Math.max(this.running + 1, roomFor(this.throughput.perMs * allowedMs)), now);
    }
    return this.#silence.send(this.size < 1 ? this.size : this.running + 1, this.size, now);
  }

  /** `hasWaiters` says whether calls of its route are in the queue. */
  noteAnswer(sample: Sample, hasWaiters: boolean, now: number): void {
    const latencyMs = Math.max(Number.EPSILON, now - sample.sentAt);
    const isCurrent = sample.number > this.#cutAfter;
    if (isCurrent && this.#silence.hasLostSeveral) {
      // The backlog is gone. However slow the nodes now are, they have run this many side by side before.
      this.latency.forget();
      this.#strain.forget();
      this.#growTo(latencyMs < CLEARLY * this.baseline.ms ? roomFor(this.#usualLoad) : this.#usualLoad);
    }
    this.#measure(sample, latencyMs, now);
    const refutation = this.#queue.refutation(sample, latencyMs, now);
    if (refutation !== undefined) {
      this.target.dropProof();
      this.#growTo(roomFor(CLEARLY * refutation.load));
    }
    if (isCurrent) this.#learn(sample, latencyMs, hasWaiters, now);
  }

  /** A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle. */
  noteRefusal(sample: Sample, now: number): void {
    this.#silence.noteAnswer(sample, false, true, now);
    this.#begin(this.isLimiting ? this.size : this.running + 1, now);
    // One that met a far higher load than the limit now allows has been acted on already.
    const size = this.window.steered(-Math.min(1, this.size / sample.load), sample.load);
    this.window.resize(Math.max(Math.min(1, this.size), size));
  }

  /** Its time ran out. */
  noteTimeout(sample: Sample, hasWaiters: boolean, now: number): void {
    const { target, latency } = this;
    const silence = this.#silence;
    const afterMs = now - sample.sentAt;
    // A call that had waited has little time left, and may lose it to an ordinary slow answer.
    if (afterMs <= Math.min(Math.max(this.queueingMs, 2 * latency.tailMs), target.timeoutMs / 2)) return;
    const isSilent = silence.noteLost(sample) && silence.isTotal(afterMs, now);
    if (sample.number <= this.#cutAfter) return;
    // Beside answers that are as quick as ever, it has hung, and met no queue.
    const showsQueue = this.isLimiting && latency.meanMs > CLEARLY * (this.baseline.freeMs || this.baseline.ms);
    if (!isSilent) return showsQueue ? this.#learn(sample, LOST_LATENCY * afterMs, hasWaiters, now) : undefined;
    const size = Math.min(SILENCE_CUT * Math.min(this.size, this.running), this.#usualLoad || Infinity);
    // A route that has never been answered may be cold, and must be quick to see that it no longer is.
    this.#cut(Math.max(latency.meanMs === 0 ? 1 : 0, size), now);
    this.window.pause(afterMs, this.baseline.freeMs || this.#usualMs, target.timeoutMs, now, silence.lastedMs(now));
  }

  /**
   * Its caller left. That says only that it took at least this long, unless all callers leave while more come than were
   * being served. Even then they may be polls, which are no better off at a load that used to be fine.
   */
  noteGivenUp(sample: Sample, now: number): void {
    const afterMs = now - sample.sentAt;
    const isUnknown = this.baseline.ms === 0;
    if (afterMs <= this.queueingMs) return;
    // A slow tail explains it, unless a queue has made that tail, and so let nothing overtake this call.
    const mayBeQueue = !isUnknown && !this.isLimiting && !this.#silence.wasOvertaken(sample);
    if (afterMs <= this.latency.tailMs && !mayBeQueue) return;
    // Polls do not explain why the other calls get no answer either.
    const missed = this.throughput.perMs * Math.min(afterMs, this.#silence.lastedMs(now));
    const isPoll = this.#polls.explain(afterMs, now) && missed < MISSED_ANSWERS;
    if (isUnknown || isPoll || !this.#silence.noteLost(sample))
      return isUnknown || !this.isLimiting ? this.#takeForPoll(sample, now) : undefined;
    if (!this.#silence.isTotal(afterMs, now) || sample.number <= this.#cutAfter) return;
    const usualLoad = Math.max(1, this.#usualLoad);
    if (Math.max(sample.load, this.size) <= usualLoad && !this.target.isProven) {
      this.throughput.forget();
      this.#takeForPoll(sample, now);
    } else if (this.isLimiting || this.running / afterMs > CLEARLY * this.throughput.perMs) this.#cut(usualLoad, now);
  }

  lift(): void {
    if (!this.isLimiting) return;
    for (const part of [this.target, this.#strain, this.#queue, this.#descent, this.#cliff, this.#silence])
      part.forget();
    this.window.resize(Infinity);
  }

  /** The first answers are the quickest. They can stand for the rest only if the timeout is far off. */
  #isStalled(now: number): boolean {
    const slowForMs = this.#silence.slowForMs(now);
    if (slowForMs === 0 || slowForMs <= this.queueingMs || this.#polls.explain(slowForMs, now)) return false;
    return this.baseline.ms > 0 || (this.latency.meanMs > 0 && this.#isAffordable(this.latency.meanMs));
  }

  #isAffordable(latencyMs: number): boolean {
    return latencyMs < AFFORDABLE_SHARE * this.target.timeoutMs;
  }

  #takeForPoll(sample: Sample, now: number): void {
    this.#polls.note(now - sample.sentAt, now);
    this.#silence.excuse(sample);
    this.lift();
  }

  #measure(sample: Sample, latencyMs: number, now: number): void {
    const { latency, throughput, baseline, target } = this;
    this.#silence.noteAnswer(sample, latencyMs <= this.queueingMs, latencyMs < target.timeoutMs, now);
    throughput.note(latencyMs, 2 * target.shortHorizonMs(this.#usualMs), now);
    latency.add(latencyMs);
    // A caller with few calls may meet trouble before its first round is over.
    if (baseline.ms === 0 && !this.isLimiting) baseline.noteUsual(throughput.perMs / this.nodes, latency.meanMs);
  }

  /** For a call that was sent after the last cut, and has been answered or lost. */
  #learn(sample: Sample, latencyMs: number, hasWaiters: boolean, now: number): void {
    const isFull = this.running + 1 > this.size && (hasWaiters || this.size >= 1);
    const isHeld = this.size < 1 || (isFull && hasWaiters);
    if (isFull) this.#fullAt = now;
    if (isHeld) this.#heldAt = now;
    if (this.isLimiting) this.#weighStrain(latencyMs, isHeld, now);
    const round = this.#rounds.add(sample.load, latencyMs, this.target.timeoutMs, now);
    if (round !== undefined) this.#review(round, now);
    if (!this.isLimiting) return;
    // A limit that holds nobody back shrinks only while answers come too late, and grows only while it is full.
    const { targetMs } = this;
    const isLate = this.#strain.latencyMs > Math.max(targetMs, this.target.lateMs);
    if (isHeld || isLate || (isFull && latencyMs < targetMs)) this.#steer(sample, latencyMs, now);
    else if (now - this.#fullAt > Math.max(UNUSED_MS, UNUSED_LATENCIES * this.latency.meanMs)) this.lift();
  }

  #weighStrain(latencyMs: number, isHeld: boolean, now: number): void {
    const { target, targetMs } = this;
    const strain = this.#strain;
    strain.note(latencyMs, isHeld, target.timeoutMs, now);
    if (!strain.isHeldAt(targetMs, isHeld && this.#isSurge)) return;
    // With no deadlines, only its caller's leaving shows that a call has waited too long to be in time.
    target.hasBeenLate ||= strain.isLate || (!this.#hasDeadlines && this.#owner.isLosing(now));
    if (strain.isLate && target.lowerFloor(targetMs, this.#owner.seesAllLoad)) strain.forget();
  }

  /** The error runs from 1 with no queue to 0 at the target, and on below. */
  #steer({ load, size: sizeThen }: Sample, latencyMs: number, now: number): void {
    if (this.size < SMALL_SIZE && this.target.isShort && latencyMs > this.targetMs) this.target.stretch(latencyMs);
    const { window, size, targetMs } = this;
    // Answers lag. Behind a queue, latency has since moved in step with the limit.
    const expectedMs = latencyMs * (size < load ? size / load : Math.max(1, size / Math.max(load, sizeThen)));
    const error = (targetMs - expectedMs) / Math.max(targetMs / 2, targetMs - this.baseline.ms);
    const minSize = Math.min(size, this.#descent.minLoad);
    // A server sees answers that come after their callers have left. More of those are of no use.
    const inTime = this.latency.meanMs > this.target.timeoutMs ? this.throughput.perMs * this.target.lateMs : Infinity;
    window.resize(Math.min(this.#cliff.maxSize, inTime, Math.max(minSize, window.steered(error, load))));
    window.pause(latencyMs, this.#usualMs, this.target.timeoutMs, now);
  }

  #review(round: Round, now: number): void {
    const { baseline, target } = this;
    const { latencyMs } = round;
    const isHeld = this.isLimiting && this.#heldAt >= Math.min(this.#roundEndedAt, now - 2 * latencyMs);
    this.#roundEndedAt = now;
    baseline.noteRound(round, isHeld, this.throughput.perMs / this.nodes);
    if (!this.window.isEnabled || target.leavesQueueToGuards || this.#hasTurnedBack(round, isHeld, now)) return;
    target.expireProof(now);
    if (target.isProven && latencyMs > CLEARLY * this.targetMs && !this.#delaysAll(round)) target.stretch(latencyMs);
    if (!this.isLimiting && latencyMs > Math.max(target.lateMs, CLEARLY * baseline.lowestMs)) {
      // A queue that grows very slowly passes for the route's own latency, until its answers are nearly too late.
      baseline.set(baseline.lowestMs);
      this.#begin(roomFor(round.load), now);
    } else if (!target.isProven) this.#lookForQueue(round, now);
  }

  /** Asks whether the limit still earns its place. If not, there may be a cliff, or else the latency is the route's own. */
  #hasTurnedBack(round: Round, isHeld: boolean, now: number): boolean {
    const { target } = this;
    const [descent, cliff] = [this.#descent, this.#cliff];
    const { latencyMs } = round;
    const wasTesting = cliff.isTesting;
    // Each call counts itself in its load. So where few are in flight, a round's rate is more than was ever asked for.
    const rate = isHeld ? round.rate : Math.min(round.rate, this.throughput.perMs);
    cliff.noteRound({ ...round, rate }, isHeld);
    const isFutile = descent.isFutileBy(round, isHeld, this.#shortfall(rate, latencyMs), target.timeoutMs);
    const mayBeCliff = isHeld && !wasTesting && cliff.hasFallen(round);
    if (mayBeCliff && this.#owner.isLosing(now) && cliff.goBack(round))
      this.#cut(Math.min(this.size, cliff.maxSize), now, descent.top);
    else if (isFutile) this.#takeAsOwn(round, descent.top!);
    else return false;
    return true;
  }

  /** How many times more than `rate` the route should be serving, as far as that can be told. */
  #shortfall(rate: number, latencyMs: number): number {
    // In a surge, some calls must be turned down. But not nearly all of them, while those that are sent come in time.
    if (this.#isSurge) return !this.#strain.isLate && this.#demand.perMs > MAX_EXCESS * rate ? Infinity : 1;
    return latencyMs > CLEARLY * this.baseline.floorMs ? this.#usualRate / rate : 1;
  }

  #takeAsOwn(round: Round, top: Round): void {
    const { baseline, target } = this;
    const ownMs = (round.latencyMs + top.latencyMs) / 2;
    // Room for the usual rate, as far as that would not make calls late if the nodes are full after all.
    this.#growTo(Math.max(top.load, Math.min(this.#usualRate * ownMs, round.rate * target.lateMs)));
    // The usual rate has to be shown anew, or each rise in latency on full nodes would pass for their own.
    baseline.noteUsual(Math.min(baseline.usualRate, round.rate / this.nodes), ownMs);
    baseline.set(ownMs);
    target.hasBeenLate &&= this.#strain.isLate;
    target.dropProof();
    for (const part of [this.#strain, this.#descent, this.#cliff]) part.forget();
    this.#cutAfter = this.#silence.sent;
  }

  /** Where some calls go round the queue, a change in their mix looks the same. Then the target stays high. */
  #delaysAll({ quickestMs }: Round): boolean {
    const { ms } = this.baseline;
    return quickestMs > Math.max(CLEARLY * ms, this.target.lowestMs(ms) / 2);
  }

  #lookForQueue(round: Round, now: number): void {
    const { baseline, target } = this;
    const minMs = target.lowestMs(baseline.ms);
    if (!this.#queue.isProvenBy(round, baseline.ms, minMs, this.#silence.sent)) return;
    const delaysAll = this.#delaysAll(round) && round.quickestMs > MIN_QUICKEST_SHARE * round.latencyMs;
    if (delaysAll) target.noteProof(now);
    else if (this.isLimiting) return;
    // With no deadlines, the next evidence is a caller that leaves, which is too late. So the backlog is stopped at once.
    const load = delaysAll && !this.#hasDeadlines ? round.load : Math.max(round.load, this.running);
    this.#begin(Math.min(this.size, roomFor(load)), now);
  }

  #growTo(size: number): void {
    this.window.resize(Math.max(this.size, size));
  }

  /** The descent goes on from `top`, if that is given. */
  #cut(size: number, now: number, top?: Round): void {
    this.target.hasBeenLate = true;
    this.#descent.top = top;
    this.#cutAfter = this.#silence.sent;
    this.#rounds.restart();
    this.#begin(size, now);
  }

  #begin(size: number, now: number): void {
    // From here on, latency will hold the queue.
    if (this.baseline.ms === 0) this.baseline.set(this.latency.meanMs);
    this.#fullAt = now;
    this.window.resize(size);
  }
}
