/**
 * How many attempts one caller lets one node have at once. docs/control.md gives the reasons for each rule.
 *
 * It is unlimited until there is evidence of queueing, and then starts with room for the usual traffic. From there
 * each round of answers multiplies it by a power of target / latency. Below 1 it paces: one attempt, then a pause.
 */
import { Cliff } from './cliff.js';
import { Latency } from './latency.js';
import { QueueProof } from './queue-proof.js';
import { CalmSpell, type Round, Rounds } from './slowdown.js';
import { Throughput } from './throughput.js';

/** The powers of target / latency for one round. Past 0.5, the lag of the answers makes the window swing. */
const GROWTH = 0.35;
const SHRINKAGE = 0.5;
const TIMEOUT_CUT = 0.4;
const REFUSAL_CUT = 0.8;
const MIN_SIZE = 0.03;
/** At this size, overload no longer explains a timeout. */
const FLOOR_SIZE = 0.3;
const RESTART_SIZE = 2;
/** This many attempts with no answer to any of them are evidence of queueing, before any timeout. */
const STALL_ATTEMPTS = 4;
const LIFT_AFTER_MS = 5000;
const LONGEST_PAUSE_MS = 5000;

/** What the window notes about an attempt when it is sent. */
export interface Flight {
  sentAt: number;
  readonly number: number;
  /** The attempts in flight then, this one included. For a window that paces, its size. */
  readonly load: number;
}

/** Room for a Poisson load with this mean in flight: three standard deviations above it. */
const roomFor = (mean: number): number => mean + 3 * Math.sqrt(mean);

export class Window {
  readonly #timeoutMs: number;
  readonly #onLimit: (size: number) => void;
  readonly #latency: Latency;
  readonly #throughput = new Throughput();
  readonly #calm = new CalmSpell();
  readonly #rounds = new Rounds();
  readonly #cliff = new Cliff();
  /** A server's window wants more proof than slow answers, because its callers may be content with them. */
  readonly #proof: QueueProof | undefined;
  #size = Infinity;
  #cutAt = -Infinity;
  #fullAt = -Infinity;
  #timeoutsInARow = 0;
  #awaitsFirstAnswer = false;

  #sent = 0;
  #lastSentAt = 0;
  /** The highest number of an attempt that has ended, and about when the one after it was sent. */
  #lastEnded = 0;
  #unansweredSince = 0;
  /** When the last attempt that came back quickly was sent. One sent before it was overtaken, so it met no queue. */
  #quickSentAt = -Infinity;

  /** Answers per ms: when there last was no queue, the most since limiting began, and what the window makes room for. */
  #usualRate = 0;
  #peakRate = 0;
  #keptRate = 0;
  /** The latency up to which `#keptRate` holds. */
  #keptUpToMs = Infinity;
  /** The mean number in flight when there last was no queue. */
  #usualLoad = 0;
  #rebasedAt = -Infinity;

  /** On a server there is no `timeoutMs`. `onLimit` hears when the window begins to limit, and when it is lifted. */
  constructor(timeoutMs: number | undefined, onLimit: (size: number) => void) {
    this.#timeoutMs = timeoutMs ?? Infinity;
    this.#proof = timeoutMs === undefined ? new QueueProof() : undefined;
    this.#onLimit = onLimit;
    this.#latency = new Latency(timeoutMs);
  }

  get size(): number {
    return this.#size;
  }

  get isAtFloor(): boolean {
    return this.#size <= FLOOR_SIZE;
  }

  get latencyMs(): number {
    return this.#latency.levelMs;
  }

  /** Latency above this is evidence of queueing. */
  get queueingMs(): number {
    return this.#latency.queueingMs;
  }

  hasRoom(inFlight: number): boolean {
    return inFlight === 0 || inFlight + 1 <= this.#size;
  }

  /** How long to wait after an attempt that took `latencyMs`. */
  pauseMs(latencyMs: number): number {
    if (this.#size >= 1) return 0;
    return Math.min(Math.max(LONGEST_PAUSE_MS, 20 * this.latencyMs), latencyMs * (1 / this.#size - 1));
  }

  /** For a node that has come back. A caller starts from its own old share, or many would bury the node together. */
  restart(now: number): void {
    const usualSize = this.#latency.trust === 'confirmed' ? this.#usualRate * this.queueingMs : Infinity;
    this.#cut(Math.min(RESTART_SIZE, usualSize), now);
    this.#awaitsFirstAnswer = true;
    this.#throughput.skipGap();
    this.#latency.forgetLevel();
    this.#peakRate = this.#timeoutsInARow = 0;
    this.#lastEnded = this.#sent;
  }

  /** Here and below, `inFlight` includes the attempt in question. */
  noteSent(inFlight: number, now: number): Flight {
    const unanswered = this.#sent - this.#lastEnded;
    this.#lastSentAt = now;
    if (unanswered === 0) this.#unansweredSince = now;
    else if (this.#size === Infinity && unanswered >= STALL_ATTEMPTS && this.#proof === undefined) {
      if (this.#latency.hasBase && now - this.#unansweredSince > this.queueingMs) this.#beginLimiting(inFlight, now);
    }
    return { sentAt: now, number: ++this.#sent, load: this.#size < 1 ? this.#size : inFlight };
  }

  /** For every attempt, however it ended. */
  noteEnded({ number, sentAt }: Flight): void {
    if (number <= this.#lastEnded) return;
    this.#lastEnded = number;
    this.#unansweredSince = sentAt;
  }

  /** `shortForMs` is how long this caller's calls have been finding no room on any node, or 0. */
  noteAnswer({ sentAt, load }: Flight, inFlight: number, shortForMs: number, now: number): void {
    const latency = this.#latency;
    const latencyMs = now - sentAt;
    const { queueingMs, levelMs: levelBeforeMs } = latency;
    const isShort = shortForMs > 0;
    const isFull = !this.hasRoom(inFlight);
    const targetMs =
      this.#size === Infinity ? queueingMs : Math.max(latency.targetMs(this.#size), isShort ? 0 : queueingMs);
    this.#throughput.noteAnswer(latencyMs, this.#horizonMs, now);
    // The backlog is gone. However slow the node now is, it has run this many of our attempts side by side before.
    if (this.#timeoutsInARow > 1) this.#resize(Math.max(this.#size, this.#usualLoad));
    this.#timeoutsInARow = 0;
    if (isFull && (this.#size >= 1 || isShort)) this.#fullAt = now;
    if (latencyMs <= Math.max(queueingMs, targetMs)) this.#quickSentAt = Math.max(this.#quickSentAt, sentAt);
    // It shows the queue from before the last cut.
    if (sentAt < this.#cutAt) return;

    // There was no queue, so the node that came back is not crowded after all.
    if (this.#awaitsFirstAnswer && latencyMs < 2 * latency.baseMs) this.#resize(Math.max(this.#size, RESTART_SIZE));
    this.#awaitsFirstAnswer = false;

    const isExcused = this.#size === Infinity && sentAt < this.#quickSentAt;
    latency.add(latencyMs, isExcused ? Math.min(latencyMs, queueingMs) : latencyMs, this.#size);
    this.#learnFromCalm(isShort, queueingMs, now);
    if (this.#size === Infinity) {
      if (this.#showsQueue(latencyMs, load, queueingMs))
        this.#beginLimiting(((load - 1) * latency.toleratedMs) / latencyMs, now);
      return;
    }

    const { lowestMs, levelMs } = latency;
    if (
      this.#cliff.isShownBy(latencyMs / lowestMs, levelBeforeMs / lowestMs, load, sentAt) &&
      isShort &&
      this.#size >= 1
    ) {
      this.#cliff.mark(this.#size, latencyMs, now);
      this.#cut(this.#cliff.limit(now), now);
      return latency.forgetLevel();
    }
    if (now - this.#rebasedAt > 2 * this.#horizonMs)
      this.#peakRate = Math.max(this.#peakRate, this.#throughput.provenPerMs);
    const round = this.#rounds.note(latencyMs, load, levelMs, now);
    if (round !== undefined && round.latencyMs > queueingMs)
      this.#keptUpToMs = Math.min(this.#keptUpToMs, 2 * round.latencyMs);
    if (round !== undefined && isShort && this.#isSlowNotFull(round, targetMs)) return this.#rebase(round, now);
    if (!isShort && levelMs <= queueingMs && now - this.#fullAt > Math.max(LIFT_AFTER_MS, 20 * levelMs))
      return this.#lift();
    // Answers lag. One that met a much higher load than the window now allows has been acted on already.
    const isActedOn = levelMs > targetMs && this.#size < (0.8 * load * targetMs) / levelMs;
    this.#steer(isActedOn ? levelMs : targetMs, inFlight, shortForMs, now);
  }

  noteRefusal({ sentAt }: Flight, inFlight: number, now: number): void {
    // A refusal is cheap for the node, so it is no reason to pace. Holding back further is for the throttle.
    const size = Math.max(Math.min(this.#size, 1), REFUSAL_CUT * Math.min(this.#size, inFlight));
    if (sentAt >= this.#cutAt) this.#cut(size, now);
  }

  noteTimeout({ sentAt }: Flight, inFlight: number, now: number): void {
    if (now - sentAt <= this.queueingMs || sentAt < this.#quickSentAt) return;
    if (this.#size === Infinity && this.#proof !== undefined) {
      if (this.#latency.samples === 0 || !this.#proof.noteGivenUp(now - sentAt, now - this.#lastSentAt)) return;
    }
    this.#timeoutsInARow++;
    if (this.#size === Infinity) return this.#beginLimiting(0, now);
    if (sentAt < this.#cutAt) return;
    // One timeout among answers may be the tail of a healthy node, so it weighs only as much as a slow answer.
    if (this.#timeoutsInARow === 1) this.#resize(this.#size * Math.exp(-SHRINKAGE / Math.max(1, this.#size)));
    else this.#cut(TIMEOUT_CUT * Math.min(this.#size, inFlight), now);
  }

  get #horizonMs(): number {
    return Math.max(3000, 20 * this.#latency.baseMs);
  }

  #showsQueue(latencyMs: number, load: number, queueingMs: number): boolean {
    const { levelMs, baseMs } = this.#latency;
    const proof = this.#proof;
    if (proof === undefined) return levelMs > queueingMs && latencyMs > queueingMs;
    if (levelMs < 1.5 * baseMs) proof.clear();
    else proof.add(load, latencyMs);
    return levelMs > queueingMs / 2 && latencyMs > queueingMs / 2 && proof.holds;
  }

  #steer(targetMs: number, inFlight: number, shortForMs: number, now: number): void {
    const { levelMs, dangerMs } = this.#latency;
    const size = this.#size;
    // If the node has only become slower, the usual traffic needs a larger window and must not be cut. It is a queue
    // after all if latency keeps rising, or if that much room is still not enough.
    if (levelMs > Math.min(dangerMs, this.#keptUpToMs) || shortForMs > 3 * levelMs) this.#keptRate = 0;
    const keptSize = roomFor(1.3 * this.#keptRate * levelMs);
    const error = Math.log(targetMs / levelMs);
    const answersPerRound = Math.max(1, size);
    if (error < 0 || size < keptSize) {
      this.#resize(
        Math.max(keptSize, size * Math.exp((SHRINKAGE * Math.max(-2, Math.min(0, error))) / answersPerRound)),
      );
    } else if (!this.hasRoom(inFlight) || (shortForMs === 0 && inFlight > 0.7 * size)) {
      const growth = Math.min(Math.LN2, GROWTH * error * (error > Math.LN2 ? 1.3 : 1));
      this.#resize(Math.min(size * Math.exp(growth / answersPerRound), this.#cliff.limit(now)));
    }
  }

  #learnFromCalm(isShort: boolean, queueingMs: number, now: number): void {
    const latency = this.#latency;
    if (this.#calm.note(latency.steadyMs, isShort, now)) {
      latency.rebase(latency.steadyMs > 0.8 * queueingMs ? latency.steadyMs : latency.baseMs, 'confirmed');
    }
    if (isShort || latency.levelMs >= queueingMs / 2) return;
    this.#usualRate = latency.trust === 'confirmed' ? this.#throughput.perMs : this.#throughput.provenPerMs;
    this.#usualLoad = this.#usualRate * latency.baseMs;
  }

  #isSlowNotFull({ latencyMs, load, sameAtLoad }: Round, targetMs: number): boolean {
    if (sameAtLoad === undefined || latencyMs < 1.5 * this.#latency.baseMs || latencyMs > 0.85 * this.#timeoutMs)
      return false;
    // The window is still shrinking, and latency has not followed.
    if (latencyMs > 1.15 * targetMs) return load <= sameAtLoad / 2.5 || this.#size <= 2 * MIN_SIZE;
    // Or it has come to rest at a third of its old throughput. A caller with a tiny share cannot tell that from noise.
    const peakRate = this.#peakRate;
    return latencyMs > 0.6 * targetMs && this.#size / latencyMs < peakRate / 3 && peakRate * latencyMs >= 4;
  }

  #rebase({ latencyMs, sameAtLoad = 0 }: Round, now: number): void {
    this.#latency.rebase(latencyMs, 'rebased');
    this.#resize(Math.max(this.#size, sameAtLoad));
    this.#peakRate = this.#size / latencyMs;
    this.#rebasedAt = now;
    this.#rounds.restart(now);
    this.#cliff.forget();
  }

  #beginLimiting(atLeast: number, now: number): void {
    this.#resize(Math.max(atLeast, roomFor(this.#throughput.perMs * this.#latency.toleratedMs)));
    this.#keptRate = this.#peakRate = this.#usualRate;
    this.#keptUpToMs = Infinity;
    this.#fullAt = now;
    this.#rounds.restart(now);
  }

  #cut(size: number, now: number): void {
    this.#resize(size);
    this.#keptRate = 0;
    this.#cutAt = this.#fullAt = now;
    this.#rounds.restart(now);
  }

  #lift(): void {
    this.#resize(Infinity);
    this.#cliff.forget();
    this.#proof?.clear();
  }

  #resize(size: number): void {
    const wasUnlimited = this.#size === Infinity;
    this.#size = Math.max(MIN_SIZE, size);
    if (wasUnlimited !== (size === Infinity)) this.#onLimit(this.#size);
  }
}
