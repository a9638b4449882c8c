/**
 * Tells a node that has become slower from one that is full. A queue shrinks when less is sent; a slow dependency
 * behind the node does not, and to keep cutting would throw away nearly all of its goodput. So the usual traffic keeps
 * its room while that may be all there is to it, and latency that does not follow load becomes the new baseline.
 */
import { SteadyLatency } from './steady-latency.js';
import type { Latency } from './latency.js';
import { type Round, Rounds } from './rounds.js';
import { Throughput } from './throughput.js';

/** Room for a Poisson load with this mean in flight: three standard deviations above it. */
const roomFor = (mean: number): number => mean + 3 * Math.sqrt(mean);

/** Up to this share of the timeout, latency costs no calls, so to mistake a queue for a slowdown is the lesser error. */
const HARMLESS_SHARE = 0.35;
/** A caller with less in flight cannot tell a trend from noise. */
const MIN_TELLING_LOAD = 4;

/** The window as an answer finds it. */
export interface LimitState {
  readonly size: number;
  readonly isAtMinimum: boolean;
  readonly targetMs: number;
  readonly queueingMs: number;
  readonly isShort: boolean;
}

export class BaselineEstimator {
  /** Answers per ms, and the mean number in flight, when there last was no queue. */
  usualRate = 0;
  usualLoad = 0;
  timeoutMs: number;
  /** On a server, which has no timeout: how long a caller was last seen to wait at most, since limiting began. */
  patienceMs = Infinity;
  readonly #latency: Latency;
  readonly #throughput = new Throughput();
  readonly #steady = new SteadyLatency();
  readonly #rounds = new Rounds();
  /** The highest rate since limiting began, or since the last rebase. */
  #peakRate = 0;
  /** The rate that the window keeps room for, and the latency up to which it does. */
  #keptRate = 0;
  #keptUpToMs = Infinity;
  #rebasedAt = -Infinity;

  constructor(latency: Latency, timeoutMs: number) {
    this.#latency = latency;
    this.timeoutMs = timeoutMs;
  }

  get harmlessMs(): number {
    return HARMLESS_SHARE * Math.min(this.timeoutMs, this.patienceMs);
  }

  /** Returns a first size for the window: room for the present rate at a much higher latency. */
  beginLimiting(now: number): number {
    this.#keptRate = this.#peakRate = this.usualRate;
    this.#keptUpToMs = this.patienceMs = Infinity;
    this.#rounds.restart(now);
    return roomFor(this.#throughput.perMs * this.#latency.toleratedMs);
  }

  noteCut(now: number): void {
    this.#keptRate = 0;
    this.#rounds.restart(now);
  }

  noteReturn(): void {
    this.#throughput.skipGap();
    this.#peakRate = 0;
  }

  countAnswer(latencyMs: number, now: number): void {
    this.#throughput.noteAnswer(latencyMs, this.#horizonMs, now);
  }

  learnWhileSteady({ isShort, queueingMs }: LimitState, now: number): void {
    const latency = this.#latency;
    if (this.#steady.note(latency.steadyMs, isShort, now)) {
      latency.rebase(latency.steadyMs > 0.8 * queueingMs ? latency.steadyMs : latency.baselineRttMs, 'confirmed');
    }
    if (isShort || latency.smoothedRttMs >= queueingMs / 2) return;
    this.usualRate = latency.trust === 'confirmed' ? this.#throughput.perMs : this.#throughput.provenPerMs;
    this.usualLoad = this.usualRate * latency.baselineRttMs;
  }

  /** For a limited window. If this answer shows the node to be slow and not full, returns the size to go back to. */
  learnFromPressure(latencyMs: number, load: number, state: LimitState, now: number): number | undefined {
    if (now - this.#rebasedAt > 2 * this.#horizonMs)
      this.#peakRate = Math.max(this.#peakRate, this.#throughput.provenPerMs);
    const round = this.#rounds.note(latencyMs, load, this.#latency.smoothedRttMs, now);
    if (round === undefined) return undefined;
    if (round.latencyMs > state.queueingMs) this.#keptUpToMs = Math.min(this.#keptUpToMs, 2 * round.latencyMs);
    if (!state.isShort || round.latencyMs < this.#latency.slowMs) return undefined;
    const wasCutInVain = this.#wasCutInVain(round);
    if (!wasCutInVain && !this.#isSlowNotFull(round, state)) return undefined;

    const size = Math.max(state.size, round.sameAtLoad ?? 0);
    this.#latency.rebase(round.latencyMs, 'rebased');
    this.#peakRate = size / round.latencyMs;
    this.#rebasedAt = now;
    this.#rounds.restart(now);
    // This room is a guess, so it is kept out of the peak rate. To fall short of it must not raise the baseline again.
    return wasCutInVain ? Math.max(size, round.fullest.load, roomFor(this.usualRate * round.latencyMs)) : size;
  }

  /** The room that the usual traffic needs now. It is a queue after all if latency keeps rising, or calls keep waiting. */
  keptSize(shortForMs: number): number {
    const { smoothedRttMs, dangerMs } = this.#latency;
    if (smoothedRttMs > Math.min(dangerMs, this.#keptUpToMs) || shortForMs > 3 * smoothedRttMs) this.#keptRate = 0;
    return roomFor(1.3 * this.#keptRate * smoothedRttMs);
  }

  get #horizonMs(): number {
    return Math.max(3000, 20 * this.#latency.baselineRttMs);
  }

  /**
   * Latency that is still rising, or varies widely, is never the same for two rounds. Then it is enough that half the
   * load has brought no relief, and has cost two thirds of the usual throughput.
   */
  #wasCutInVain({ latencyMs, load, fullest }: Round): boolean {
    if (latencyMs > this.harmlessMs || fullest.load < MIN_TELLING_LOAD) return false;
    return load <= fullest.load / 2 && latencyMs >= 0.9 * fullest.latencyMs && load / latencyMs <= this.usualRate / 3;
  }

  #isSlowNotFull({ latencyMs, load, sameAtLoad }: Round, { size, isAtMinimum, targetMs }: LimitState): boolean {
    if (sameAtLoad === undefined || latencyMs > 0.85 * this.timeoutMs) return false;
    // The window is still shrinking, and latency has not followed.
    if (latencyMs > 1.15 * targetMs) return load <= sameAtLoad / 2.5 || isAtMinimum;
    // Or it has come to rest at a third of its old throughput. A caller with a tiny share cannot tell that from noise.
    return (
      latencyMs > 0.6 * targetMs &&
      size / latencyMs < this.#peakRate / 3 &&
      this.#peakRate * latencyMs >= MIN_TELLING_LOAD
    );
  }
}
