/**
 * How many attempts one caller lets one node have at once, learned from latency. It is unlimited until there is
 * evidence of queueing, so a healthy node is never held back. Below 1 it paces: one attempt, then a pause.
 */

const FAST_WEIGHT = 0.15;
const BASE_SAMPLES = 20;
const RESTART_SIZE = 2;
const MIN_SIZE = 0.1;
const MAX_PAUSE_MS = 2000;
/** A window that has held nothing back for this long has no evidence left to stand on. */
const LIFT_AFTER_MS = 10_000;

export class Window {
  readonly #timeoutMs: number;
  #size = Infinity;
  #slowStart = false;
  #samples = 0;
  #fastMs = 0;
  #meanMs = 0;
  #baseMs = Infinity;
  #cutAt = -Infinity;
  #fullAt = -Infinity;
  #timedOutAt = -Infinity;
  #run: { load: number; latencyMs: number } | undefined;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  get size(): number {
    return this.#size;
  }

  get isAtFloor(): boolean {
    return this.#size <= 1;
  }

  get latencyMs(): number {
    return this.#fastMs;
  }

  /** The latency above which the node is taken to be queueing. */
  get targetMs(): number {
    const timeoutMs = this.#timeoutMs;
    const baseMs = Math.min(this.#baseMs, this.#samples > 0 ? this.#meanMs : 0.175 * timeoutMs);
    return Math.min(0.8 * timeoutMs, Math.max(2 * baseMs, Math.min(0.35 * timeoutMs, Math.max(50, 4.5 * baseMs))));
  }

  hasRoom(inFlight: number): boolean {
    return inFlight === 0 || inFlight + 1 <= this.#size;
  }

  /** How long to wait after an attempt that took `latencyMs`. */
  pauseMs(latencyMs: number): number {
    return this.#size >= 1 ? 0 : Math.min(MAX_PAUSE_MS, latencyMs * (1 / this.#size - 1));
  }

  /** For a node that has come back and whose capacity is unknown again. */
  restart(now: number): void {
    this.#size = RESTART_SIZE;
    this.#slowStart = true;
    this.#fastMs = Math.min(this.#fastMs, this.#baseMs);
    this.#fullAt = now;
    this.#run = undefined;
  }

  /** In all three, `inFlight` includes the attempt that has just ended. */
  noteLatency(latencyMs: number, inFlight: number, now: number): void {
    this.#samples++;
    this.#fastMs += (latencyMs - this.#fastMs) * Math.max(FAST_WEIGHT, 1 / this.#samples);
    this.#meanMs += (latencyMs - this.#meanMs) / Math.min(this.#samples, BASE_SAMPLES);
    if (this.#samples >= 5) this.#baseMs = Math.min(this.#baseMs * 1.0005, this.#meanMs);

    const targetMs = this.targetMs;
    const isFull = !this.hasRoom(inFlight);
    if (isFull) this.#fullAt = now;
    if (latencyMs > targetMs / 2) this.#slowStart = false;
    if (this.#fastMs > targetMs && latencyMs > targetMs) {
      if (now - latencyMs < this.#cutAt) return;
      if (this.#isSlowNotFull(inFlight, now)) return this.#rebase();
      this.#run ??= { load: inFlight, latencyMs: this.#fastMs };
      this.#cut(Math.max(0.5, targetMs / this.#fastMs - 0.1), inFlight, now);
    } else if (this.#size !== Infinity && this.#fastMs <= targetMs) {
      this.#run = undefined;
      if (now - this.#fullAt > LIFT_AFTER_MS) this.#size = Infinity;
      else if (this.#slowStart && inFlight >= this.#size / 2) this.#size += 1;
      else if (isFull) this.#size += Math.min(0.5 / this.#size, this.#size / 2);
    }
  }

  noteRefusal(latencyMs: number, inFlight: number, now: number): void {
    if (now - latencyMs >= this.#cutAt) this.#cut(0.8, inFlight, now);
  }

  noteTimeout(latencyMs: number, inFlight: number, now: number): void {
    if (latencyMs <= this.targetMs) return;
    this.#timedOutAt = now;
    if (now - latencyMs >= this.#cutAt) this.#cut(0.4, inFlight, now);
  }

  #cut(factor: number, inFlight: number, now: number): void {
    this.#size = Math.max(MIN_SIZE, Math.min(this.#size, inFlight) * factor);
    this.#slowStart = false;
    this.#cutAt = now;
    this.#fullAt = now;
  }

  /** Load has fallen to a third and latency has not followed, so the latency does not come from a queue of ours. */
  #isSlowNotFull(inFlight: number, now: number): boolean {
    const run = this.#run;
    if (run === undefined || now - this.#timedOutAt < 4 * this.#timeoutMs) return false;
    return Math.min(inFlight, this.#size) <= run.load / 3 && this.#fastMs > 0.8 * run.latencyMs;
  }

  #rebase(): void {
    this.#baseMs = this.#meanMs = this.#fastMs;
    this.#size = Infinity;
    this.#run = undefined;
  }
}
