/**
 * A cap on one route's calls in flight, learned from how they fare. Clusters and guards both use it, and
 * docs/how-it-works/control.md names its rules.
 */
import { Baseline } from './baseline.js';
import { Cliff } from './cliff.js';
import { FallDetector } from './fall-detector.js';
import { Latency } from './latency.js';
import { QueueDetector } from './queue-detector.js';
import { ALIKE, CLEARLY, type Round, Rounds } from './rounds.js';
import { type Sample, Silence } from './silence.js';
import { LATE_SHARE, Target } from './target.js';
import { Throughput } from './throughput.js';

export interface LimitOwner {
  /** Many callers may need less than one call in flight each. A server sees them all, and never does. */
  readonly paces: boolean;
  /** Whether any route's calls are being held back. */
  isHolding(now: number): boolean;
  /** Whether this route's queue is losing callers. */
  isLosing(now: number): boolean;
  /** The limit has begun, or has been lifted. */
  onChange?(): void;
}

/** A round of answers multiplies the size by e^(GAIN * error), which with no queue at all doubles it. */
const GAIN = Math.LN2;
const MAX_ERROR = 2;
/** Once nothing is answered, the node's backlog is longer than any timeout, and whatever is sent only adds to it. */
const SILENCE_CUT = 0.25;
const MIN_SIZE = 0.05;
const MAX_PAUSE_TIMEOUTS = 4;
/** A limit goes when it has not been reached for both this long and this many latencies. */
const UNUSED_MS = 5000;
const UNUSED_LATENCIES = 20;
/** A fall must last this many rounds. While that is a small part of the timeout, it must last twice as many. */
const FALLEN_ROUNDS = 2;
const SMALL_SHARE = 1 / 16;
/** Past a cliff, latency comes back only once all callers have stepped back. Each waits this long for the others. */
const CLIFF_PROBE_ROUNDS = 4;
/** How long a route is remembered to have polls, which their callers mean to end. */
const POLL_MEMORY_MS = 60_000;

/** Room for a Poisson load with this mean in flight: two standard deviations above it. */
const roomFor = (mean: number): number => mean + 2 * Math.sqrt(mean);

export class AdaptiveLimit {
  readonly latency = new Latency();
  readonly throughput = new Throughput();
  readonly baseline = new Baseline();
  readonly target = new Target(this.baseline);
  /** `Infinity` while nothing is held back. Below 1 it paces: one call, then a pause. */
  size = Infinity;
  /** Its owner counts these. A call is among them as it is answered or lost, but not yet as it is sent. */
  running = 0;
  nodes = 1;
  /** Without this it measures, and never limits. */
  isEnabled = true;
  readonly #owner: LimitOwner;
  readonly #rounds = new Rounds();
  readonly #silence = new Silence();
  readonly #queue = new QueueDetector();
  readonly #falls = new FallDetector();
  readonly #cliff = new Cliff();
  #probe:
    | { readonly before: Round; readonly size: number; readonly safeLoad: number | undefined; rounds: number }
    | undefined;
  #sizeBeforeProof = Infinity;
  /** The answers to calls up to this number show the queue from before the last cut. */
  #cutAfter = 0;
  #readyAt = -Infinity;
  #fullAt = 0;
  #heldAt = -Infinity;
  #poll = { ms: 0, seenAt: -Infinity };

  constructor(owner: LimitOwner) {
    this.#owner = owner;
  }

  get isLimiting(): boolean {
    return this.size !== Infinity;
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
    // A route with few calls has only its last answer to go by, which must then be very late.
    const isVeryLate = lastMs - calmMs > 2 * SMALL_SHARE * this.target.timeoutMs;
    const latencyMs = Math.max(isVeryLate ? lastMs : 0, this.baseline.ms > 0 ? meanMs : 0);
    return latencyMs > CLEARLY * calmMs ? latencyMs - calmMs : 0;
  }

  get #usualMs(): number {
    return this.baseline.ms || this.latency.meanMs;
  }

  /** The first answers are the quickest. They can stand for the rest only if the timeout is far off. */
  get #knowsUsual(): boolean {
    const { meanMs } = this.latency;
    return this.baseline.ms > 0 || (meanMs > 0 && meanMs < 2 * SMALL_SHARE * this.target.timeoutMs);
  }

  get #usualLoad(): number {
    return this.baseline.usualRate * this.nodes * this.#usualMs;
  }

  get #targetMs(): number {
    return this.target.ms(this.size / this.nodes, this.latency.spread);
  }

  hasRoom(now: number): boolean {
    return this.running + 1 <= this.size || (this.running === 0 && now >= this.#readyAt);
  }

  /** The size follows the number of usable nodes, which must be at least 1. */
  setNodes(nodes: number): void {
    if (nodes === this.nodes) return;
    const ratio = nodes / this.nodes;
    this.nodes = nodes;
    this.#falls.forget();
    this.#cliff.maxSize *= ratio;
    this.#resize(this.size * ratio);
  }

  /**
   * After an outage, the first node back gets what a node used to carry, or it would be buried. But where the nodes went
   * out for their silence and never left, their backlog is still there.
   */
  restart(wereGone: boolean, now: number): void {
    if (!wereGone && this.#silence.hasLost) return;
    this.throughput.skipGap();
    this.#silence.forget();
    this.#readyAt = -Infinity;
    const { usualRate } = this.baseline;
    if (usualRate > 0) this.#cut(usualRate * this.nodes * this.target.lowestMs(this.#usualMs), now);
  }

  /** `timeoutMs` is how long its caller waits, and `isStated` whether the caller has said so. */
  noteSent(timeoutMs: number, isStated: boolean, now: number): Sample {
    const { target } = this;
    target.noteTimeout(timeoutMs);
    const slowForMs = this.isLimiting || !isStated || !this.#knowsUsual ? 0 : this.#silence.slowForMs(now);
    if (slowForMs > 0 && slowForMs > this.queueingMs && !this.#mayBePoll(slowForMs, now)) {
      // It may only have become slower. So there is room for all that can be answered in time.
      const inTimeMs = Math.max(LATE_SHARE * target.timeoutMs, this.queueingMs);
      this.#begin(Math.max(this.running + 1, roomFor(this.throughput.perMs * inTimeMs)), now);
    }
    return this.#silence.send(this.size < 1 ? this.size : this.running + 1, now);
  }

  /** `hasWaiters` says whether calls of its route are in the queue. */
  noteAnswer(sample: Sample, hasWaiters: boolean, now: number): void {
    const { latency, target } = this;
    const latencyMs = Math.max(Number.EPSILON, now - sample.sentAt);
    const isCurrent = sample.number > this.#cutAfter;
    if (this.#silence.isTotal && isCurrent) {
      // The backlog is gone. However slow the nodes now are, they have run this many side by side before.
      latency.forget();
      this.#resize(Math.max(this.size, this.#usualLoad));
    }
    this.#silence.noteAnswer(sample, latencyMs <= this.queueingMs);
    this.throughput.noteAnswer(latencyMs, 2 * target.shortHorizonMs(this.#usualMs), now);
    latency.add(latencyMs);
    if (this.baseline.ms === 0 && !this.isLimiting) this.baseline.usualRate = this.throughput.perMs / this.nodes;
    if (this.#queue.isRefutedBy(sample, now)) {
      target.dropProof();
      this.#probe = undefined;
      this.#resize(this.#sizeBeforeProof);
    }
    if (!isCurrent) return;

    const isFull = this.running + 1 > this.size && (hasWaiters || this.size >= 1);
    if (isFull) this.#fullAt = now;
    if (isFull && hasWaiters) this.#heldAt = now;
    const round = this.#rounds.add(sample, target.timeoutMs, now);
    if (round !== undefined) this.#noteRound(round, now);
    if (!this.isLimiting || this.#probe !== undefined) return;

    // Latency that is not dangerous is no reason to cut a limit that holds nobody back, unless it is a proven queue.
    const targetMs = this.#targetMs;
    const isLate = latency.meanMs > Math.max(targetMs, target.isProven ? 0 : LATE_SHARE * target.timeoutMs);
    if (this.size < 1 || isLate || (isFull && (hasWaiters || latencyMs < targetMs)))
      this.#steer(sample, latencyMs, now);
    else if (now - this.#fullAt > Math.max(UNUSED_MS, UNUSED_LATENCIES * latency.meanMs)) this.lift();
  }

  /** A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle. */
  noteRefusal(sample: Sample, now: number): void {
    const size = this.isLimiting ? this.size : this.running + 1;
    const step = (GAIN * Math.min(1, size / sample.load)) / Math.max(1, sample.load);
    this.#silence.noteAnswer(sample, false);
    this.#begin(Math.max(Math.min(1, size), size * Math.exp(-step)), now);
  }

  /** Its time ran out. */
  noteTimeout(sample: Sample, now: number): void {
    const afterMs = now - sample.sentAt;
    if (
      afterMs <= Math.max(this.target.lowestMs(this.#usualMs), Math.min(this.latency.tailMs, this.target.timeoutMs / 2))
    )
      return;
    const isSilent = this.#silence.noteLost(sample) && this.#silence.isTotal;
    if (sample.number <= this.#cutAfter) return;
    if (isSilent) {
      // A route that has never been answered may be cold, and must be quick to see that it no longer is.
      const minSize = this.latency.meanMs === 0 ? 1 : 0;
      const size = Math.min(SILENCE_CUT * Math.min(this.size, this.running), this.#usualLoad || Infinity);
      this.#cut(Math.max(minSize, size), now);
      this.#pause(afterMs, now);
    } else if (this.isLimiting && this.#probe === undefined && this.latency.meanMs > CLEARLY * this.baseline.ms) {
      this.#steer(sample, afterMs, now);
    }
  }

  /**
   * Its caller left. That says only that it took at least this long, unless all callers leave while more come than were
   * ever served. Even then they may be polls: those are no better off at a load that used to be fine.
   */
  noteGivenUp(sample: Sample, now: number): void {
    const afterMs = now - sample.sentAt;
    if (afterMs <= Math.max(this.queueingMs, this.latency.tailMs)) return;
    const usualLoad = Math.max(1, this.#usualLoad);
    const isAtUsualLoad = sample.load <= usualLoad && this.size <= usualLoad && !this.target.isProven;
    if (this.#mayBePoll(afterMs, now) || this.baseline.ms === 0 || !this.#silence.noteLost(sample)) {
      if (!this.isLimiting || this.baseline.ms === 0) this.#poll = { ms: afterMs, seenAt: now };
    } else if (!this.#silence.isTotal || sample.number <= this.#cutAfter) return;
    else if (isAtUsualLoad) this.#poll = { ms: afterMs, seenAt: now };
    else if (this.isLimiting || this.running / afterMs > CLEARLY * this.throughput.perMs) this.#cut(usualLoad, now);
    if (this.#poll.seenAt === now) this.lift();
  }

  lift(): void {
    if (!this.isLimiting) return;
    this.#probe = undefined;
    for (const part of [this.target, this.#queue, this.#falls, this.#cliff, this.#silence]) part.forget();
    this.#resize(Infinity);
  }

  #mayBePoll(afterMs: number, now: number): boolean {
    return afterMs < CLEARLY * this.#poll.ms && now - this.#poll.seenAt < POLL_MEMORY_MS;
  }

  #noteRound(round: Round, now: number): void {
    const { baseline, target } = this;
    const { latencyMs } = round;
    if (this.#probe !== undefined) return this.#endProbe(round);
    const isHeld = this.isLimiting && (this.size < 1 || now - this.#heldAt < 2 * latencyMs);
    const isCalm = !isHeld && !target.isProven && !this.#owner.isHolding(now);
    baseline.noteRound(round, isCalm, this.throughput.perMs / this.nodes);
    if (!this.isEnabled || target.leavesQueueToGuards) return;

    const targetMs = this.#targetMs;
    const minRate = target.isShort ? baseline.usualRate * this.nodes : 0;
    // Each call counts itself in its load. So where few are in flight, a round's rate is more than was ever asked for.
    const asked = isHeld ? round : { ...round, rate: Math.min(round.rate, this.throughput.perMs) };
    this.#falls.noteRound(
      asked,
      !isHeld && latencyMs < CLEARLY * baseline.ms,
      isHeld,
      latencyMs > ALIKE * targetMs,
      minRate,
    );
    const safeLoad = this.#falls.safeLoadBefore(round);
    const isAffordable = latencyMs < SMALL_SHARE * target.timeoutMs;
    const hasFallen = this.#falls.rounds >= FALLEN_ROUNDS * (target.isShort && isAffordable ? 2 : 1);
    if (isHeld) this.#cliff.noteRound();
    target.expireProof(now);
    if (isHeld && safeLoad !== undefined && round.load > safeLoad * 0.9 && this.#owner.isLosing(now))
      this.#startProbe(round, safeLoad, now);
    else if (hasFallen && target.isShort) this.#stretch(latencyMs);
    else if (hasFallen && ALIKE * latencyMs > targetMs) this.#startProbe(round, undefined, now);
    else if (!target.isProven) this.#lookForQueue(round, now);
  }

  #lookForQueue(round: Round, now: number): void {
    const { baseline, target } = this;
    if (!this.#queue.isProvenBy(round, baseline.ms, target.lowestMs(baseline.ms), this.#silence.sent)) return;
    target.noteProof(round.quickestMs > CLEARLY * baseline.ms, now);
    baseline.floorMs = 0;
    if (this.#falls.safeLoadBefore(round) === undefined) this.#falls.best = round;
    this.#sizeBeforeProof = this.size;
    // A proof can be wrong. So it holds back what is under way only where calls have the time to wait for the verdict.
    const isAffordable = round.latencyMs < 2 * SMALL_SHARE * target.timeoutMs;
    this.#begin(Math.min(this.size, roomFor(isAffordable ? round.load : Math.max(round.load, this.running))), now);
  }

  #stretch(latencyMs: number): void {
    const bestRate = this.#falls.best?.rate ?? 0;
    this.target.stretch(latencyMs);
    this.#falls.forget();
    this.#resize(Math.max(this.size, bestRate * Math.min(latencyMs, this.#targetMs)));
  }

  /** Holds the route at half its load, or short of a cliff, for one round. */
  #startProbe(before: Round, safeLoad: number | undefined, now: number): void {
    const size = Math.max(before.load, this.#falls.best!.rate * before.latencyMs);
    this.#cut(Math.min(this.size, Math.max(1, Math.min(before.load / 2, (safeLoad ?? Infinity) / ALIKE))), now);
    this.#probe = { before, size, safeLoad, rounds: 0 };
  }

  #endProbe({ latencyMs, rate }: Round): void {
    const { before, size, safeLoad } = this.#probe!;
    const hasRelief = before.latencyMs > ALIKE * latencyMs;
    const isBack = latencyMs < 2 * this.baseline.ms;
    if (safeLoad !== undefined && !isBack && ++this.#probe!.rounds < CLIFF_PROBE_ROUNDS) return;
    if (safeLoad !== undefined && isBack && rate > ALIKE * before.rate) this.#cliff.noteFall(safeLoad);
    else this.#cliff.forget();
    // Half the load and the same latency: that is the route's own.
    const isOwn = !hasRelief && latencyMs < ALIKE * before.latencyMs;
    if (isOwn) this.baseline.set(latencyMs);
    if (!hasRelief && this.target.isShort) this.target.stretch(latencyMs);
    this.#probe = undefined;
    this.#falls.forget();
    this.#cutAfter = this.#silence.sent;
    this.#resize(Math.min(this.#cliff.maxSize, Math.max((this.size * this.#targetMs) / latencyMs, isOwn ? size : 0)));
  }

  /** One answer's part of its round's change. The error runs from 1 with no queue to 0 at the target, and on below. */
  #steer({ load }: Sample, latencyMs: number, now: number): void {
    if (this.size < 2 && this.target.isShort && latencyMs > this.#targetMs) this.#stretch(latencyMs);
    const { size } = this;
    const targetMs = this.#targetMs;
    // Answers lag. One that met a higher load than the limit now allows has been acted on already.
    const expectedMs = latencyMs * Math.min(1, size / load);
    const rangeMs = Math.max(targetMs / 2, targetMs - this.baseline.ms);
    const error = Math.min(1, Math.max(-MAX_ERROR, (targetMs - expectedMs) / rangeMs));
    const answersPerRound = Math.max(1, load, error > 0 ? size : 0);
    this.#resize(Math.min(this.#cliff.maxSize, size * Math.exp((GAIN * error) / answersPerRound)));
    this.#pause(latencyMs, now);
  }

  #pause(latencyMs: number, now: number): void {
    this.#readyAt = now + Math.min(MAX_PAUSE_TIMEOUTS * this.target.timeoutMs, latencyMs * (1 / this.size - 1));
  }

  #cut(size: number, now: number): void {
    this.#probe = undefined;
    this.#cutAfter = this.#silence.sent;
    this.#rounds.restart();
    this.#begin(size, now);
  }

  #begin(size: number, now: number): void {
    // From here on, latency will hold the queue.
    if (this.baseline.ms === 0) this.baseline.set(this.latency.meanMs);
    this.#fullAt = now;
    this.#resize(size);
  }

  #resize(size: number): void {
    const wasLimiting = this.isLimiting;
    this.size = this.isEnabled ? Math.max(this.#owner.paces ? MIN_SIZE : 1, size) : Infinity;
    if (wasLimiting !== this.isLimiting) this.#owner.onChange?.();
  }
}
