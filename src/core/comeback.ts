/**
 * A tripped server's way back. The load that tripped it may still be there, so unlike a cluster's `Ramp` it also goes
 * down, and it needs no traffic to go up. Once every `stepMs`:
 *
 * - A good step leads to the next. A bad one leads to the one before, and only a bad first step trips again.
 * - After a step back it stays below the load that proved too much, for a time that doubles. That load is kept as a
 *   rate and not as a share, because callers send more once the server has stopped saying `tripped`.
 * - Full service is one more step, which lasts `2 * forMs`: a load just past capacity takes long to build a queue.
 */
import { Backoff } from './backoff.js';
import type { Threshold } from './breach.js';
import type { Random } from './clock.js';
import type { Criticality } from './criticality.js';
import type { RampSettings } from './ramp.js';
import { Ration } from './ration.js';
import { StepJudge } from './step-judge.js';

export interface ComebackSettings extends Required<RampSettings> {
  readonly thresholds: readonly Threshold[];
  readonly forMs: number;
}

/** Counts are noisy, so a load this close to the one that failed is taken as the same. */
const NEARLY = 0.85;

export class Comeback {
  readonly #settings: ComebackSettings;
  readonly #ration: Ration;
  readonly #judge: StepJudge;
  readonly #holds: Backoff;
  #step = 0;
  #stepSince: number;
  /** A request that arrived earlier met a load that has since been taken off. */
  #countsFrom: number;
  #unansweredSince: number | undefined;
  #last: 'none' | 'good' | 'bad' = 'none';
  #tooMuch = { load: Infinity, until: -Infinity };

  constructor(settings: ComebackSettings, random: Random, now: number) {
    this.#settings = settings;
    this.#ration = new Ration(settings.stepMs, random);
    this.#judge = new StepJudge(settings.thresholds);
    this.#holds = new Backoff({ openMs: settings.forMs / 2, maxOpenMs: 2 * settings.forMs, growth: 2 });
    this.#stepSince = this.#countsFrom = now;
  }

  get share(): number {
    return this.#shareAt(this.#step);
  }

  get isFull(): boolean {
    return this.#step === this.#settings.steps.length;
  }

  admits(criticality: Criticality, now: number): boolean {
    if (!this.#ration.passes(criticality, this.share, now) && !this.isFull) return false;
    this.#unansweredSince ??= now;
    return true;
  }

  record(failed: boolean, latencyMs: number, now: number): void {
    if (now - latencyMs >= this.#countsFrom) this.#judge.record(failed, latencyMs);
  }

  /** Call it every `stepMs`. Gives the threshold to trip on, or `done` once full service has lasted. */
  review(now: number): Threshold | 'done' | undefined {
    if (this.#awaitsAnswers(now)) return undefined;
    this.#unansweredSince = undefined;
    const verdict = this.#judge.verdict();
    if (verdict === 'unsure') return undefined;
    return verdict === 'good' ? this.#afterGood(now) : this.#afterBad(verdict, now);
  }

  /** Handlers that hang look like no traffic. The wait has an end, as a later check may have refused what we let in. */
  #awaitsAnswers(now: number): boolean {
    const { thresholds, forMs } = this.#settings;
    if (thresholds.length === 0 || this.#judge.results > 0 || this.#unansweredSince === undefined) return false;
    return now - this.#unansweredSince < forMs;
  }

  #afterGood(now: number): 'done' | undefined {
    this.#last = 'good';
    if (this.isFull) return now - this.#stepSince >= 2 * this.#settings.forMs ? 'done' : undefined;
    const isHeld = now < this.#tooMuch.until && this.#loadAt(this.#step + 1, now) >= NEARLY * this.#tooMuch.load;
    if (!isHeld) this.#move(1, now);
    return undefined;
  }

  #afterBad(broken: Threshold, now: number): Threshold | undefined {
    if (this.#step === 0) {
      // Where it has served well before, the queue that a higher step left behind gets time to empty.
      if (this.#last === 'good') this.#stepSince = now;
      if (this.#last === 'none' || now - this.#stepSince >= this.#settings.forMs) return broken;
    } else {
      // The later steps of one descent suffer from that queue too, and say nothing about their own load.
      if (this.#last === 'good')
        this.#tooMuch = { load: this.#loadAt(this.#step, now), until: now + this.#holds.goOut(now) };
      this.#move(-1, now);
      this.#countsFrom = now;
    }
    this.#last = 'bad';
    return undefined;
  }

  #move(by: number, now: number): void {
    this.#step += by;
    this.#stepSince = now;
  }

  #shareAt(step: number): number {
    return this.#settings.steps[step] ?? 1;
  }

  #loadAt(step: number, now: number): number {
    return this.#shareAt(step) * this.#ration.offered(now);
  }
}
