/**
 * The classic three-state breaker.
 *
 *   closed --trip--> open --time passes--> half-open --trials pass--> closed
 *                      ^------------trials fail----------'
 *
 * A permit names the state that issued it. A result from an earlier state is ignored, so a late success cannot close a
 * breaker that has opened since.
 */
import { Backoff, type BackoffSettings } from './backoff.js';
import type { BreakerHold } from '../hold.js';
import { type Tally, type TripCause, TripRule, type TripSettings } from './trip-rule.js';

export const BREAKER_STATES = ['closed', 'open', 'half-open'] as const;

export type BreakerState = (typeof BREAKER_STATES)[number];

export interface BreakerEvent {
  readonly from: BreakerState;
  readonly to: BreakerState;
  readonly cause: TripCause | 'open-time-over' | 'trials-failed' | 'trials-passed' | 'held' | 'released';
  /** When it opens by itself, the time until its trials. */
  readonly openMs?: number;
  /** The calls or the trials by which it was judged. */
  readonly evidence?: Tally;
}

interface HalfOpen {
  readonly name: 'half-open';
  readonly running: Set<CircuitPermit>;
  lastIssuedAt: number;
  readonly results: { calls: number; failures: number; slow: number };
}

export interface CircuitPermit {
  readonly state: State;
  readonly issuedAt: number;
}

type State =
  | { readonly name: 'closed'; readonly isHeld: boolean }
  | { readonly name: 'open'; readonly isHeld: boolean; readonly until: number }
  | HalfOpen;

export interface CircuitSettings {
  readonly trip: Required<TripSettings>;
  readonly backoff: Required<BackoffSettings>;
  readonly trials: number;
  /** Trials that have not settled after this long give their places to new ones. */
  readonly trialPatienceMs: number;
}

export class Circuit {
  readonly #settings: CircuitSettings;
  readonly #rule: TripRule;
  readonly #backoff: Backoff;
  readonly #onChange: (event: BreakerEvent) => void;
  #state: State = { name: 'closed', isHeld: false };

  constructor(settings: CircuitSettings, onChange: (event: BreakerEvent) => void) {
    this.#settings = settings;
    this.#rule = new TripRule(settings.trip);
    this.#backoff = new Backoff(settings.backoff);
    this.#onChange = onChange;
  }

  get heldAs(): BreakerHold {
    return this.#state.name !== 'half-open' && this.#state.isHeld ? this.#state.name : 'auto';
  }

  /** Then neither a permit nor its result depends on when it was issued, which spares a reading of the clock. */
  get ignoresStart(): boolean {
    return this.#state.name === 'closed' && this.#settings.trip.slowMs === Infinity;
  }

  state(now: number): BreakerState {
    return this.#current(now).name;
  }

  tally(now: number): Tally {
    const state = this.#current(now);
    return state.name === 'half-open' ? { ...state.results } : this.#rule.tally(now);
  }

  acquire(now: number): CircuitPermit | undefined {
    const state = this.#current(now);
    if (state.name !== 'half-open') return state.name === 'closed' ? { state, issuedAt: now } : undefined;
    if (now - state.lastIssuedAt >= this.#settings.trialPatienceMs) state.running.clear();
    if (state.running.size + state.results.calls >= this.#settings.trials) return undefined;
    const permit = { state, issuedAt: now };
    state.running.add(permit);
    state.lastIssuedAt = now;
    return permit;
  }

  /** Call once for each permit. An `ignored` result hands a trial's place back. */
  settle(permit: CircuitPermit, result: 'success' | 'failure' | 'ignored', latencyMs: number, now: number): void {
    const { state } = permit;
    if (state !== this.#state) return;
    if (state.name === 'half-open') state.running.delete(permit);
    if (result === 'ignored') return;
    if (state.name === 'half-open') return this.#judgeTrial(state, result === 'failure', latencyMs, now);
    const cause = this.#rule.record(result === 'failure', latencyMs, now);
    if (cause !== undefined && !state.isHeld) this.#open(cause, this.#rule.evidence(now), now);
  }

  hold(name: BreakerHold): void {
    if (name === this.heldAs) return;
    if (name === 'auto') this.#enter({ name: 'closed', isHeld: false }, 'released');
    else this.#enter(name === 'open' ? { name, isHeld: true, until: Infinity } : { name, isHeld: true }, 'held');
  }

  #current(now: number): State {
    if (this.#state.name === 'open' && now >= this.#state.until) {
      const results = { calls: 0, failures: 0, slow: 0 };
      this.#enter({ name: 'half-open', running: new Set(), lastIssuedAt: now, results }, 'open-time-over');
    }
    return this.#state;
  }

  #judgeTrial({ results }: HalfOpen, failed: boolean, latencyMs: number, now: number): void {
    results.calls++;
    if (failed) results.failures++;
    if (this.#rule.isSlow(latencyMs)) results.slow++;
    if (results.calls < this.#settings.trials) return;
    if (this.#rule.failsTrials(results)) return this.#open('trials-failed', results, now);
    this.#backoff.noteServing(now);
    this.#enter({ name: 'closed', isHeld: false }, 'trials-passed', { evidence: results });
  }

  #open(cause: BreakerEvent['cause'], evidence: Tally, now: number): void {
    const openMs = this.#backoff.goOut(now);
    this.#enter({ name: 'open', isHeld: false, until: now + openMs }, cause, { openMs, evidence });
  }

  #enter(state: State, cause: BreakerEvent['cause'], numbers?: Pick<BreakerEvent, 'openMs' | 'evidence'>): void {
    const from = this.#state.name;
    this.#state = state;
    if (state.name === 'closed') this.#rule.clear();
    this.#onChange({ from, to: state.name, cause, ...numbers });
  }
}
