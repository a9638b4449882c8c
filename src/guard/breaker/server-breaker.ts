/**
 * The server's own breaker:
 *
 *   serving --a lasting breach, or a dependency down--> tripped --back-off, or its return--> recovering --> serving
 *                                                          ^-----------a bad first step----------'
 */
import { Backoff } from '../../policy/breaker/backoff.js';
import { SustainedBreach } from '../../policy/breaker/sustained-breach.js';
import type { BreachEvidence, Broken } from '../../policy/breaker/threshold.js';
import type { Timer } from '../../policy/clock.js';
import { SteppedRecovery } from '../../policy/breaker/stepped-recovery.js';
import type { BreakerHold } from '../../policy/hold.js';
import type { Gate, GuardRequest, GuardWorld, Refusal } from '../gate.js';
import type { ResolvedServerBreaker } from './settings.js';

export const OWN_BREAKER_STATES = ['serving', 'tripped', 'recovering'] as const;

export interface OwnBreakerStatus {
  readonly state: (typeof OWN_BREAKER_STATES)[number];
  /** What tripped it, or `null` while serving. Later releases may add causes. */
  readonly cause: 'latency' | 'failure-rate' | 'dependency' | 'held' | null;
  /** The largest share of requests that it lets through: 1 while serving, and 0 while tripped. */
  readonly share: number;
  /** How often it has tripped. */
  readonly trips: number;
  /** What an operator has said. */
  readonly hold: BreakerHold;
}

export interface OwnBreakerEvent extends OwnBreakerStatus {
  /** When latency or errors trip it, the time until it begins to return. */
  readonly openMs?: number;
  readonly evidence?: BreachEvidence;
}

type Life =
  | { readonly phase: 'closed' }
  | { readonly phase: 'open'; readonly until: number }
  | { readonly phase: 'waiting'; readonly refusal: Refusal }
  | { readonly phase: 'returning'; readonly recovery: SteppedRecovery };

const HELD_OPEN: Refusal = { reason: 'tripped', retryAfterMs: 1000 };

export class ServerBreaker implements Gate {
  readonly #settings: ResolvedServerBreaker;
  readonly #world: GuardWorld;
  readonly #onChange: (event: OwnBreakerEvent) => void;
  readonly #breaches: readonly SustainedBreach[];
  readonly #backoff: Backoff;
  readonly #excess: Refusal;
  #life: Life = { phase: 'closed' };
  #timer: Timer | undefined;
  #cause: OwnBreakerStatus['cause'] = null;
  #hold: BreakerHold = 'auto';
  /** Set while a dependency that the whole server needs is down. */
  #lack: Refusal | undefined;
  #trips = 0;
  #returnedAt = -Infinity;

  constructor(settings: ResolvedServerBreaker, world: GuardWorld, onChange: (event: OwnBreakerEvent) => void) {
    this.#settings = settings;
    this.#world = world;
    this.#onChange = onChange;
    this.#breaches = settings.thresholds.map((threshold) => new SustainedBreach(threshold, settings.forMs));
    this.#backoff = new Backoff(settings.backoff);
    this.#excess = { reason: 'overloaded', retryAfterMs: settings.stepMs };
  }

  get notice(): 'tripped' | undefined {
    return this.#life.phase === 'open' || this.#life.phase === 'waiting' ? 'tripped' : undefined;
  }

  get status(): OwnBreakerStatus {
    const life = this.#life;
    const rest = { trips: this.#trips, hold: this.#hold };
    if (this.notice === 'tripped') return { state: 'tripped', cause: this.#cause, share: 0, ...rest };
    if (life.phase !== 'returning' || life.recovery.isFull) return { state: 'serving', cause: null, share: 1, ...rest };
    return { state: 'recovering', cause: this.#cause, share: life.recovery.share, ...rest };
  }

  refusal(request: GuardRequest, now: number): Refusal | undefined {
    const life = this.#life;
    if (life.phase === 'closed') return undefined;
    if (life.phase === 'waiting') return life.refusal;
    if (life.phase === 'open') return { reason: 'tripped', retryAfterMs: Math.max(1, life.until - now) };
    return life.recovery.admits(request.criticality, now) ? undefined : this.#excess;
  }

  noteResult(_request: GuardRequest, failed: boolean, latencyMs: number, now: number): void {
    const life = this.#life;
    if (life.phase === 'returning') return life.recovery.record(failed, latencyMs, now);
    if (life.phase !== 'closed' || this.#hold === 'closed' || now - latencyMs < this.#returnedAt) return;
    for (const breach of this.#breaches) {
      const broken = breach.record(failed, latencyMs, now);
      if (broken !== undefined) return this.#open(broken, now);
    }
  }

  /** It stays tripped while a dependency that the whole server needs is down. `undefined` says that none is. */
  noteLack(retryAfterMs: number | undefined): void {
    const hasChanged = (retryAfterMs === undefined) !== (this.#lack === undefined);
    this.#lack = retryAfterMs === undefined ? undefined : { reason: 'tripped', retryAfterMs };
    if (hasChanged && this.#hold === 'auto') this.#decideAlone();
  }

  /** An operator's word outranks the thresholds and the dependencies. */
  hold(hold: BreakerHold): void {
    if (hold === this.#hold) return;
    this.#hold = hold;
    if (hold === 'auto') return this.#decideAlone();
    if (hold === 'open') return this.#trip({ phase: 'waiting', refusal: HELD_OPEN }, 'held');
    this.#timer?.cancel();
    for (const breach of this.#breaches) breach.clear();
    this.#life = { phase: 'closed' };
    this.#onChange(this.status);
  }

  /** Without its timer it could never return, so a server that listens again starts afresh. */
  stop(): void {
    this.#timer?.cancel();
    if (this.#life.phase !== 'waiting') this.#life = { phase: 'closed' };
  }

  #decideAlone(): void {
    if (this.#lack !== undefined) this.#trip({ phase: 'waiting', refusal: this.#lack }, 'dependency');
    else if (this.#life.phase === 'waiting') this.#startReturn();
    else this.#onChange(this.status);
  }

  #open({ cause, evidence }: Broken, now: number): void {
    const openMs = this.#backoff.goOut(now, this.#world.random());
    this.#trip({ phase: 'open', until: now + openMs }, cause, { openMs, evidence });
    this.#timer = this.#world.clock.setBackgroundTimer(openMs, () => this.#startReturn());
  }

  #trip(life: Life, cause: OwnBreakerStatus['cause'], numbers?: Pick<OwnBreakerEvent, 'openMs' | 'evidence'>): void {
    this.#timer?.cancel();
    if (this.notice !== 'tripped') this.#trips++;
    for (const breach of this.#breaches) breach.clear();
    this.#life = life;
    this.#cause = cause;
    this.#onChange({ ...this.status, ...numbers });
  }

  #startReturn(): void {
    this.#returnedAt = this.#world.clock.now();
    const recovery = new SteppedRecovery(this.#settings, this.#world.random, this.#returnedAt);
    this.#life = { phase: 'returning', recovery };
    this.#reviewLater(recovery);
    this.#onChange(this.status);
  }

  #reviewLater(recovery: SteppedRecovery): void {
    this.#timer = this.#world.clock.setBackgroundTimer(this.#settings.stepMs, () => this.#review(recovery));
  }

  #review(recovery: SteppedRecovery): void {
    const now = this.#world.clock.now();
    const { share, isFull } = recovery;
    const ending = recovery.review(now);
    if (ending === 'done') {
      this.#life = { phase: 'closed' };
    } else if (ending !== undefined) {
      this.#open(ending, now);
    } else {
      if (recovery.isFull) this.#backoff.noteServing(now);
      this.#reviewLater(recovery);
      if (recovery.share !== share || recovery.isFull !== isFull) this.#onChange(this.status);
    }
  }
}
