/**
 * A cap on one route's calls in flight, learned from how they fare. Clusters and guards both use it.
 *
 * Silence or a proven queue begins it. Each call that ends steers it towards a target. Each round of them asks whether
 * it still earns its place. Once nobody reaches it, it is lifted.
 */
import { Baseline } from './baseline.js';
import { Latency } from './latency.js';
import type { LimitOwner } from './owner.js';
import { Polls } from './polls.js';
import { Review, type Reviewed } from './review.js';
import { CLEARLY } from './rounds.js';
import { type Sample, Silence } from './silence.js';
import { Strain } from './strain.js';
import { Target } from './target.js';
import { Traffic } from './traffic.js';
import { roomFor, Window } from './window.js';

/** Once nothing is answered, the nodes' backlog is longer than any timeout, and whatever is sent only adds to it. */
const SILENCE_CUT = 0.25;
/** A call that ran out of time would have taken longer still. It counts as this multiple of the time that it had. */
const LOST_LATENCY = 1.5;
/** A limit goes when it has not been reached for both this long and this many latencies. */
const UNUSED_MS = 5000;
const UNUSED_LATENCIES = 20;
/** With latency under this share of the timeout, calls have the time to wait out a mistake. */
const AFFORDABLE_SHARE = 0.1;
/** Fewer answers than this may fail to come by chance. */
const MISSED_ANSWERS = 10;
/** With fewer in flight, what queue is left is other callers', and to send less would only starve this one. */
const SMALL_SIZE = 2;

export class AdaptiveLimit implements Reviewed {
  readonly latency = new Latency();
  readonly traffic = new Traffic();
  readonly baseline = new Baseline();
  readonly target = new Target(this.baseline);
  readonly silence = new Silence();
  readonly strain = new Strain();
  readonly window: Window;
  /** Its owner counts these. A call is among them as it is answered or lost, but not yet as it is sent. */
  running = 0;
  /** Whether the last caller said how long it waits. */
  hasDeadlines = false;
  readonly #owner: LimitOwner;
  readonly #polls = new Polls();
  readonly #review: Review;
  #fullAt = 0;
  /** Whether a stall is all that speaks for the limit. */
  #isPrecaution = false;

  constructor(owner: LimitOwner) {
    this.#owner = owner;
    this.#review = new Review(this, owner);
    this.window = new Window(!owner.seesAllLoad, () => owner.onChange?.());
  }

  get size(): number {
    return this.window.size;
  }

  get isLimiting(): boolean {
    return this.window.isLimiting;
  }

  get targetMs(): number {
    return this.target.ms(this.size / this.traffic.nodes, this.latency.spread);
  }

  /** An answer that takes longer than this has most likely queued. */
  get queueingMs(): number {
    return Math.max(2 * this.#usualMs, this.target.lowestMs(this.#usualMs));
  }

  /** What its calls take with no queue, as far as that is known. */
  get calmMs(): number {
    return this.baseline.freeMs || this.latency.lowestMs;
  }

  /** How long its calls have been queueing of late, or 0 if that is not clear. */
  get queuedMs(): number {
    if (this.silence.hasLost) return this.target.timeoutMs;
    const { meanMs, lastMs } = this.latency;
    const { calmMs } = this;
    // A route with few calls has no round to go by. One answer is enough if it has used up much of the timeout.
    const isVeryLate = !this.#isAffordable(lastMs - calmMs);
    const latencyMs = Math.max(isVeryLate ? lastMs : 0, this.baseline.ms > 0 ? meanMs : 0);
    return latencyMs > CLEARLY * calmMs ? latencyMs - calmMs : 0;
  }

  get #usualMs(): number {
    return this.baseline.ms || this.latency.meanMs;
  }

  hasRoom(now: number): boolean {
    return this.running + 1 <= this.size || (this.running === 0 && now >= this.window.readyAt);
  }

  /** The size follows the number of usable nodes, which must be at least 1. */
  setNodes(nodes: number): void {
    const ratio = nodes / this.traffic.nodes;
    if (ratio === 1) return;
    this.traffic.nodes = nodes;
    this.#review.scale(ratio);
    this.window.resize(this.size * ratio);
  }

  /**
   * After an outage, the first node back gets what a node used to carry, or it would be buried. But where the nodes went
   * out for their silence and never left, their backlog is still there.
   */
  restart(wereGone: boolean, now: number): void {
    if (!wereGone && this.silence.hasLost) return;
    this.traffic.throughput.skipGap();
    this.silence.forget();
    this.window.readyAt = -Infinity;
    if (this.traffic.usualRate > 0) this.#review.cut(this.traffic.usualRate * this.target.lowestMs(this.#usualMs), now);
  }

  /** For every call, also one that will wait or be refused. */
  noteArrival(now: number): void {
    this.traffic.noteArrival(this.target.timeoutMs, now);
  }

  /** `timeoutMs` is how long its caller waits, and `isStated` whether the caller has said so. */
  noteSent(timeoutMs: number, isStated: boolean, now: number): Sample {
    this.target.noteTimeout(timeoutMs, isStated);
    this.hasDeadlines = isStated;
    if (isStated && !this.isLimiting && this.#isStalled(now)) {
      // The route may only have become slower, so there is room for all that is under way or can be answered in time.
      const allowedMs = Math.max(this.queueingMs, this.target.lateMs);
      this.begin(Math.max(this.running + 1, roomFor(this.traffic.throughput.perMs * allowedMs)), now);
      this.#isPrecaution = true;
    }
    return this.silence.send(this.size < 1 ? this.size : this.running + 1, this.size, now);
  }

  /** `hasWaiters` says whether calls of its route are in the queue. */
  noteAnswer(sample: Sample, hasWaiters: boolean, now: number): void {
    const latencyMs = Math.max(Number.EPSILON, now - sample.sentAt);
    const isCurrent = this.#review.isCurrent(sample);
    if (isCurrent && this.silence.hasLostSeveral) {
      // The backlog is gone. However slow the nodes now are, they have run this many side by side before.
      this.latency.forget();
      this.strain.forget();
      this.window.growTo(
        latencyMs < CLEARLY * this.baseline.ms ? roomFor(this.traffic.usualLoad) : this.traffic.usualLoad,
      );
    }
    // While every answer is quick, the calls that stalled have hung, and their load meets no queue.
    this.#isPrecaution &&= latencyMs <= this.queueingMs;
    if (this.#isPrecaution) this.window.growTo(roomFor(sample.load));
    this.#measure(sample, latencyMs, now);
    this.#review.checkProof(sample, latencyMs, now);
    if (isCurrent) this.#learn(sample, latencyMs, hasWaiters, now);
  }

  /** A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle. */
  noteRefusal(sample: Sample, now: number): void {
    this.silence.noteAnswer(sample, false, true, now);
    this.begin(this.isLimiting ? this.size : this.running + 1, now);
    // One that met a far higher load than the limit now allows has been acted on already.
    const size = this.window.steered(-Math.min(1, this.size / sample.load), sample.load);
    this.window.resize(Math.max(Math.min(1, this.size), size));
  }

  /** Its time ran out. */
  noteTimeout(sample: Sample, hasWaiters: boolean, now: number): void {
    const { target, latency, silence } = this;
    const afterMs = now - sample.sentAt;
    // A call that had waited has little time left, and may lose it to an ordinary slow answer.
    if (afterMs <= Math.min(Math.max(this.queueingMs, 2 * latency.tailMs), target.timeoutMs / 2)) return;
    const isSilent = silence.noteLost(sample) && silence.isTotal(afterMs, now);
    if (!this.#review.isCurrent(sample)) return;
    // After an answer that was as quick as ever, it has hung, and met no queue.
    const showsQueue = this.isLimiting && latency.lastMs > CLEARLY * (this.baseline.freeMs || this.baseline.ms);
    if (!isSilent) return showsQueue ? this.#learn(sample, LOST_LATENCY * afterMs, hasWaiters, now) : undefined;
    const size = Math.min(SILENCE_CUT * Math.min(this.size, this.running), this.traffic.usualLoad || Infinity);
    // A route that has never been answered may be cold, and must be quick to see that it no longer is.
    this.#review.cut(Math.max(latency.meanMs === 0 ? 1 : 0, size), now);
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
    const mayBeQueue = !isUnknown && !this.isLimiting && !this.silence.wasOvertaken(sample);
    if (afterMs <= this.latency.tailMs && !mayBeQueue) return;
    // Polls do not explain why the other calls get no answer either.
    const missed = this.traffic.throughput.perMs * Math.min(afterMs, this.silence.lastedMs(now));
    const isPoll = this.#polls.explain(afterMs, now) && missed < MISSED_ANSWERS;
    if (isUnknown || isPoll || !this.silence.noteLost(sample))
      return isUnknown || !this.isLimiting ? this.#takeForPoll(sample, now) : undefined;
    if (!this.silence.isTotal(afterMs, now) || !this.#review.isCurrent(sample)) return;
    const usualLoad = Math.max(1, this.traffic.usualLoad);
    if (Math.max(sample.load, this.size) <= usualLoad && !this.target.isProven) {
      this.traffic.throughput.forget();
      this.#takeForPoll(sample, now);
    } else if (this.isLimiting || this.running / afterMs > CLEARLY * this.traffic.throughput.perMs)
      this.#review.cut(usualLoad, now);
  }

  begin(size: number, now: number): void {
    // From here on, latency will hold the queue.
    if (this.baseline.ms === 0) this.baseline.set(this.latency.meanMs);
    this.#fullAt = now;
    this.#isPrecaution = false;
    this.window.resize(size);
  }

  lift(): void {
    if (!this.isLimiting) return;
    for (const part of [this.target, this.strain, this.silence, this.#review]) part.forget();
    this.window.resize(Infinity);
  }

  /** Without this it never holds anything back. */
  setEnabled(isEnabled: boolean): void {
    if (!isEnabled) this.lift();
    this.window.isEnabled = isEnabled;
  }

  /** The first answers are the quickest. They can stand for the rest only if the timeout is far off. */
  #isStalled(now: number): boolean {
    const slowForMs = this.silence.slowForMs(now);
    if (slowForMs === 0 || slowForMs <= this.queueingMs || this.#polls.explain(slowForMs, now)) return false;
    return this.baseline.ms > 0 || (this.latency.meanMs > 0 && this.#isAffordable(this.latency.meanMs));
  }

  #isAffordable(latencyMs: number): boolean {
    return latencyMs < AFFORDABLE_SHARE * this.target.timeoutMs;
  }

  #takeForPoll(sample: Sample, now: number): void {
    this.#polls.note(now - sample.sentAt, now);
    this.silence.excuse(sample);
    this.lift();
  }

  #measure(sample: Sample, latencyMs: number, now: number): void {
    const { latency, traffic, baseline, target } = this;
    this.silence.noteAnswer(sample, latencyMs <= this.queueingMs, latencyMs < target.timeoutMs, now);
    traffic.throughput.note(latencyMs, 2 * target.shortHorizonMs(this.#usualMs), now);
    latency.add(latencyMs);
    // A caller with few calls may meet trouble before its first round is over.
    if (baseline.ms === 0 && !this.isLimiting) traffic.noteUsual(traffic.throughput.perMs, latency.meanMs);
  }

  /** For a call that was sent after the last cut, and has been answered or lost. */
  #learn(sample: Sample, latencyMs: number, hasWaiters: boolean, now: number): void {
    const isFull = this.running + 1 > this.size && (hasWaiters || this.size >= 1);
    const isHeld = this.size < 1 || (isFull && hasWaiters);
    if (isFull) this.#fullAt = now;
    if (isHeld) this.#review.heldAt = now;
    if (this.isLimiting) this.#weighStrain(latencyMs, isHeld, now);
    this.#review.add(sample, latencyMs, now);
    if (!this.isLimiting) return;
    // A limit that holds nobody back shrinks only while answers come too late, and grows only while it is full.
    const { targetMs } = this;
    const isLate = this.strain.latencyMs > Math.max(targetMs, this.target.lateMs);
    if (isHeld || isLate || (isFull && latencyMs < targetMs)) this.#steer(sample, latencyMs, now);
    else if (now - this.#fullAt > Math.max(UNUSED_MS, UNUSED_LATENCIES * this.latency.meanMs)) this.lift();
  }

  #weighStrain(latencyMs: number, isHeld: boolean, now: number): void {
    const { strain, target, targetMs } = this;
    strain.note(latencyMs, isHeld, target.timeoutMs, now);
    if (!strain.isHeldAt(targetMs, isHeld && this.traffic.isSurge)) return;
    // With no deadlines, only its caller's leaving shows that a call has waited too long to be in time.
    target.hasBeenLate ||= strain.isLate || (!this.hasDeadlines && this.#owner.isLosing(now));
    if (strain.isLate && target.lowerFloor(targetMs, this.#owner.seesAllLoad)) strain.forget();
  }

  /** The error runs from 1 with no queue to 0 at the target, and on below. */
  #steer({ load, size: sizeThen }: Sample, latencyMs: number, now: number): void {
    if (this.size < SMALL_SIZE && this.target.isShort && latencyMs > this.targetMs) this.target.stretch(latencyMs);
    const { window, size, targetMs } = this;
    // Answers lag. Behind a queue, latency has since moved in step with the limit.
    const expectedMs = latencyMs * (size < load ? size / load : Math.max(1, size / Math.max(load, sizeThen)));
    const error = (targetMs - expectedMs) / Math.max(targetMs / 2, targetMs - this.baseline.ms);
    const minSize = Math.min(size, this.#review.minSize);
    // A server sees answers that come after their callers have left. More of those are of no use.
    const isTooLate = Math.min(latencyMs, this.latency.meanMs) > this.target.timeoutMs;
    const inTime = isTooLate ? this.traffic.throughput.perMs * this.target.lateMs : Infinity;
    window.resize(Math.min(this.#review.maxSize, inTime, Math.max(minSize, window.steered(error, load))));
    window.pause(latencyMs, this.#usualMs, this.target.timeoutMs, now);
  }
}
