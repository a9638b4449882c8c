/**
 * A cap on one route's calls in flight, learned from how they fare. Clusters and guards both use it.
 *
 * Silence or a proven queue begins it. Each answer steers it towards a target. Each round of answers asks whether it
 * still earns its place, and a probe at a lower load settles a doubt. Once nobody reaches it, it is lifted.
 */
import { Baseline } from './baseline.js';
import { Cliff } from './cliff.js';
import { FallDetector } from './fall-detector.js';
import { Latency } from './latency.js';
import { Polls } from './polls.js';
import { Probe } from './probe.js';
import { QueueDetector } from './queue-detector.js';
import { ALIKE, CLEARLY, type Round, Rounds } from './rounds.js';
import { type Sample, Silence } from './silence.js';
import { Target } from './target.js';
import { Throughput } from './throughput.js';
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
/** A limit goes when it has not been reached for both this long and this many latencies. */
const UNUSED_MS = 5000;
const UNUSED_LATENCIES = 20;
/** A fall must last this many rounds. While calls have the time to wait, it must last twice as many. */
const FALLEN_ROUNDS = 2;
/** With latency under this share of the timeout, calls have the time to wait out a mistake. */
const AFFORDABLE_SHARE = 0.1;
const SMALL_SIZE = 2;

export class AdaptiveLimit {
  readonly latency = new Latency();
  readonly throughput = new Throughput();
  readonly baseline = new Baseline();
  readonly target = new Target(this.baseline);
  readonly window: Window;
  /** Its owner counts these. A call is among them as it is answered or lost, but not yet as it is sent. */
  running = 0;
  nodes = 1;
  readonly #owner: LimitOwner;
  readonly #rounds = new Rounds();
  readonly #silence = new Silence();
  readonly #polls = new Polls();
  readonly #queue = new QueueDetector();
  readonly #falls = new FallDetector();
  readonly #cliff = new Cliff();
  #probe: Probe | undefined;
  /** The answers to calls up to this number show the queue from before the last cut. */
  #cutAfter = 0;
  #fullAt = 0;
  #heldAt = -Infinity;
  #roundEndedAt = 0;
  #hasDeadlines = false;

  constructor(owner: LimitOwner) {
    this.#owner = owner;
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
    const calmMs = this.baseline.ms || lowestMs;
    // A route with few calls has no round to go by. One answer is enough if it has used up much of the timeout.
    const isVeryLate = !this.#isAffordable(lastMs - calmMs);
    const latencyMs = Math.max(isVeryLate ? lastMs : 0, this.baseline.ms > 0 ? meanMs : 0);
    return latencyMs > CLEARLY * calmMs ? latencyMs - calmMs : 0;
  }

  get #usualMs(): number {
    return this.baseline.ms || this.latency.meanMs;
  }

  get #usualLoad(): number {
    return this.baseline.usualLoad * this.nodes;
  }

  /** Room for all that can be answered in time, at the present throughput. */
  get #roomInTime(): number {
    return roomFor(this.throughput.perMs * Math.max(this.target.lateMs, this.queueingMs));
  }

  hasRoom(now: number): boolean {
    return this.running + 1 <= this.size || (this.running === 0 && now >= this.window.readyAt);
  }

  /** The size follows the number of usable nodes, which must be at least 1. */
  setNodes(nodes: number): void {
    if (nodes === this.nodes) return;
    const ratio = nodes / this.nodes;
    this.nodes = nodes;
    this.#falls.forget();
    this.#cliff.maxSize *= ratio;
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
    const { usualRate } = this.baseline;
    if (usualRate > 0) this.#cut(usualRate * this.nodes * this.target.lowestMs(this.#usualMs), now);
  }

  /** `timeoutMs` is how long its caller waits, and `isStated` whether the caller has said so. */
  noteSent(timeoutMs: number, isStated: boolean, now: number): Sample {
    this.target.noteTimeout(timeoutMs);
    this.#hasDeadlines = isStated;
    // The route may only have become slower, so nothing that is under way is too much.
    if (isStated && !this.isLimiting && this.#isStalled(now))
      this.#begin(Math.max(this.running + 1, this.#roomInTime), now);
    return this.#silence.send(this.size < 1 ? this.size : this.running + 1, now);
  }

  /** `hasWaiters` says whether calls of its route are in the queue. */
  noteAnswer(sample: Sample, hasWaiters: boolean, now: number): void {
    const latencyMs = Math.max(Number.EPSILON, now - sample.sentAt);
    const isCurrent = sample.number > this.#cutAfter;
    if (isCurrent && this.#silence.isTotal) {
      // The backlog is gone. However slow the nodes now are, they have run this many side by side before.
      this.latency.forget();
      this.#growTo(this.#usualLoad);
    }
    this.#measure(sample, latencyMs, now);
    const refutation = this.#queue.refutation(sample, now);
    if (refutation !== undefined) {
      this.target.dropProof();
      this.#probe = undefined;
      this.#growTo(roomFor(CLEARLY * refutation.load));
    }
    if (!isCurrent) return;

    const isFull = this.running + 1 > this.size && (hasWaiters || this.size >= 1);
    if (isFull) this.#fullAt = now;
    if (isFull && hasWaiters) this.#heldAt = now;
    const round = this.#rounds.add(sample, this.target.timeoutMs, now);
    if (round !== undefined) this.#review(round, now);
    if (this.isLimiting && this.#probe === undefined) this.#steer(sample, latencyMs, isFull, hasWaiters, now);
  }

  /** A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle. */
  noteRefusal(sample: Sample, now: number): void {
    this.#silence.noteAnswer(sample, false);
    this.#begin(this.isLimiting ? this.size : this.running + 1, now);
    // One that met a far higher load than the limit now allows has been acted on already.
    const size = this.window.steered(-Math.min(1, this.size / sample.load), sample.load);
    this.window.resize(Math.max(Math.min(1, this.size), size));
  }

  /** Its time ran out. */
  noteTimeout(sample: Sample, now: number): void {
    const { target, latency } = this;
    const afterMs = now - sample.sentAt;
    // A call that had waited has little time left, and may lose it to an ordinary slow answer.
    if (afterMs <= Math.min(Math.max(this.queueingMs, 2 * latency.tailMs), target.timeoutMs / 2)) return;
    if (this.isLimiting) target.noteEnd(true);
    const isSilent = this.#silence.noteLost(sample) && this.#silence.isTotal;
    if (sample.number <= this.#cutAfter) return;
    if (!isSilent) {
      const showsQueue = this.isLimiting && this.#probe === undefined && latency.meanMs > CLEARLY * this.baseline.ms;
      return showsQueue ? this.#step(sample.load, afterMs, now) : undefined;
    }
    const size = Math.min(SILENCE_CUT * Math.min(this.size, this.running), this.#usualLoad || Infinity);
    // A route that has never been answered may be cold, and must be quick to see that it no longer is.
    this.#cut(Math.max(latency.meanMs === 0 ? 1 : 0, size), now);
    this.window.pause(afterMs, this.#usualMs, target.timeoutMs, now);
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
    if (isUnknown || this.#polls.explain(afterMs, now) || !this.#silence.noteLost(sample))
      return isUnknown || !this.isLimiting ? this.#takeForPoll(afterMs, now) : undefined;
    if (!this.#silence.isTotal || sample.number <= this.#cutAfter) return;
    const usualLoad = Math.max(1, this.#usualLoad);
    if (Math.max(sample.load, this.size) <= usualLoad && !this.target.isProven) this.#takeForPoll(afterMs, now);
    else if (this.isLimiting || this.running / afterMs > CLEARLY * this.throughput.perMs) this.#cut(usualLoad, now);
  }

  lift(): void {
    if (!this.isLimiting) return;
    this.#probe = undefined;
    for (const part of [this.target, this.#queue, this.#falls, this.#cliff, this.#silence]) part.forget();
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

  #takeForPoll(afterMs: number, now: number): void {
    this.#polls.note(afterMs, now);
    this.lift();
  }

  #measure(sample: Sample, latencyMs: number, now: number): void {
    const { latency, throughput, baseline } = this;
    this.#silence.noteAnswer(sample, latencyMs <= this.queueingMs);
    throughput.noteAnswer(latencyMs, 2 * this.target.shortHorizonMs(this.#usualMs), now);
    latency.add(latencyMs);
    // A caller with few calls may meet trouble before its first round is over.
    if (baseline.ms === 0 && !this.isLimiting) baseline.noteUsual(throughput.perMs / this.nodes, latency.meanMs);
  }

  /** A limit that holds nobody back shrinks only while answers come too late, and grows only while it is full. */
  #steer({ load }: Sample, latencyMs: number, isFull: boolean, hasWaiters: boolean, now: number): void {
    const { target, window, latency } = this;
    const isLate = latency.meanMs > Math.max(this.targetMs, target.lateMs);
    if (isLate) window.resize(Math.min(this.size, this.#roomInTime));
    target.hasBeenLate ||= isLate;
    target.noteEnd(latencyMs > target.timeoutMs);
    const { targetMs } = this;
    if (this.size < 1 || isLate || (isFull && (hasWaiters || latencyMs < targetMs))) {
      this.#step(load, latencyMs, now);
    } else if (now - this.#fullAt > Math.max(UNUSED_MS, UNUSED_LATENCIES * latency.meanMs)) this.lift();
  }

  /** The error runs from 1 with no queue to 0 at the target, and on below. */
  #step(load: number, latencyMs: number, now: number): void {
    // With so few in flight, what queue is left is other callers', and to send less would only starve this one.
    if (this.size < SMALL_SIZE && this.target.isShort && latencyMs > this.targetMs) this.target.stretch(latencyMs);
    const { window, targetMs } = this;
    // Answers lag. One that met a higher load than the limit now allows has been acted on already.
    const expectedMs = latencyMs * Math.min(1, this.size / load);
    const error = (targetMs - expectedMs) / Math.max(targetMs / 2, targetMs - this.baseline.ms);
    window.resize(Math.min(this.#cliff.maxSize, window.steered(error, load)));
    window.pause(latencyMs, this.#usualMs, this.target.timeoutMs, now);
  }

  #review(round: Round, now: number): void {
    if (this.#probe !== undefined) return this.#endProbe(this.#probe, round);
    const { baseline, target } = this;
    const { latencyMs } = round;
    const heldSince = Math.min(this.#roundEndedAt, now - 2 * latencyMs);
    const isHeld = this.isLimiting && (this.size < 1 || this.#heldAt >= heldSince);
    this.#roundEndedAt = now;
    baseline.noteRound(round, isHeld, this.throughput.perMs / this.nodes);
    if (!this.window.isEnabled || target.leavesQueueToGuards) return;
    const isSlow = latencyMs > CLEARLY * baseline.ms;
    if (isHeld && this.#hasActedOnFall(round, now)) return;
    // Each call counts itself in its load. So where few are in flight, a round's rate is more than was ever asked for.
    if (!isHeld) this.#falls.noteFree({ ...round, rate: Math.min(round.rate, this.throughput.perMs) }, isSlow);
    target.expireProof(now);
    if (target.isProven && latencyMs > CLEARLY * this.targetMs && !this.#delaysAll(round)) target.dropProof();
    // A queue that grows very slowly passes for the route's own latency, until its answers come too late.
    const hasCrept = !this.isLimiting && latencyMs > Math.max(target.timeoutMs, CLEARLY * baseline.lowestMs);
    if (hasCrept) this.#startProbe(round, false, now);
    else if (!target.isProven) this.#lookForQueue(round, now);
  }

  #hasActedOnFall(round: Round, now: number): boolean {
    const { target, targetMs } = this;
    const { latencyMs } = round;
    const falls = this.#falls;
    const isShrinking = latencyMs > ALIKE * targetMs;
    // A short horizon is only for latency's sake, so it must cost nothing of the usual throughput. But at its target, a
    // caller's share dips below that while the callers even out.
    const keepsUsualRate = target.isShort && (isShrinking || this.#owner.seesAllLoad);
    falls.noteHeld(round, isShrinking, keepsUsualRate ? this.baseline.usualRate * this.nodes : 0);
    this.#cliff.noteRound();
    // To go far back is dear, so it waits until callers are lost anyway.
    if (this.#mayBeCliff(round) && this.#owner.isLosing(now)) {
      if (this.#cliff.isFarOff) for (const part of [this.#cliff, falls]) part.forget();
      else this.#startProbe(round, true, now);
    } else if (falls.rounds < FALLEN_ROUNDS * (target.isShort && this.#isAffordable(latencyMs) ? 2 : 1)) return false;
    else if (target.isShort) {
      target.stretch(latencyMs);
      this.#growTo(falls.best!.rate * Math.min(latencyMs, this.targetMs));
      falls.forget();
    } else if (ALIKE * latencyMs > targetMs) this.#startProbe(round, false, now);
    else return false;
    return true;
  }

  #mayBeCliff(round: Round): boolean {
    return this.#falls.mayBeCliff(round, this.baseline.lowestMs, this.#owner.seesAllLoad);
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
    const delaysAll = this.#delaysAll(round);
    if (delaysAll) target.noteProof(now);
    else if (this.isLimiting) return;
    if (!this.#mayBeCliff(round)) this.#falls.best = round;
    // With no deadlines, the next evidence is a caller that leaves, which is too late. So the backlog is stopped at once.
    const load = delaysAll && !this.#hasDeadlines ? round.load : Math.max(round.load, this.running);
    this.#begin(Math.min(this.size, roomFor(load)), now);
  }

  #startProbe(before: Round, mayBeCliff: boolean, now: number): void {
    const probe = new Probe(before, this.#falls.best!, mayBeCliff);
    this.#cut(Math.min(this.size, probe.size), now);
    this.#probe = probe;
  }

  #endProbe(probe: Probe, round: Round): void {
    const { baseline, target } = this;
    const cliff = this.#cliff;
    const { hasRelief, isOwn, ownMs, isBack, safeLoad } = probe.verdict(
      round,
      baseline.lowestMs,
      this.targetMs,
      cliff.isKnown,
    );
    if (safeLoad !== undefined) cliff.noteFall(safeLoad);
    else if (!isBack) cliff.forget();
    const hasSlowed = isOwn && ownMs > CLEARLY * baseline.ms;
    // What a caller measures may hold the others' queue.
    if (this.#owner.seesAllLoad ? safeLoad === undefined : isOwn) baseline.set(ownMs);
    if (!hasRelief && target.isShort) target.stretch(round.latencyMs);
    this.#probe = undefined;
    // What made calls late was the slowdown, so that no longer counts against the route.
    if (hasSlowed) target.forgetEvidence();
    this.#falls.forget();
    this.#cutAfter = this.#silence.sent;
    const size = Math.max((this.size * this.targetMs) / round.latencyMs, isOwn ? probe.roomForBest : 0);
    this.window.resize(Math.min(cliff.maxSize, size));
  }

  #growTo(size: number): void {
    this.window.resize(Math.max(this.size, size));
  }

  #cut(size: number, now: number): void {
    this.#probe = undefined;
    this.target.hasBeenLate = true;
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
