/** Books attempts on nodes, and applies the outcome table to what each one showed. */
import { TripRule } from '../core/trip-rule.js';
import { type Effects, EFFECTS, type Outcome } from '../core/outcomes.js';
import type { Emit } from './events.js';
import type { Fleet } from './fleet.js';
import type { Node } from './node.js';
import type { ControlSettings } from './settings.js';

/** One try of a call on one node. It holds a place in the node's window until it is settled. */
export interface Attempt {
  readonly node: Node;
  readonly generation: number;
  sentAt: number;
  /** False while the attempt waits for its caller's upload. */
  holdsPlace: boolean;
}

/** What an edge saw of an attempt. */
export interface Report {
  readonly outcome: Outcome;
  /** False only with proof that no handler ran. A user's mapping of outcomes is no such proof. */
  readonly mayHaveRun: boolean;
  /** Whether this answer would have carried a notice, had the node one to give. */
  readonly carriesNotices?: boolean;
  readonly notice?: 'draining' | 'tripped' | undefined;
  readonly retryAfterMs?: number | undefined;
}

/** A node in service must be without any success for this long before that alone takes it out. */
const NO_SUCCESS_MS = 2000;
const TYPICAL_WEIGHT = 0.05;

export class Attempts {
  readonly #fleet: Fleet;
  readonly #settings: ControlSettings;
  readonly #emit: Emit;
  #typicalTargetMs: number;

  constructor(fleet: Fleet, settings: ControlSettings, emit: Emit) {
    this.#fleet = fleet;
    this.#settings = settings;
    this.#emit = emit;
    this.#typicalTargetMs = fleet.nodes[0]?.window.targetMs ?? 0;
  }

  /** The latency that the windows aim to stay under, averaged over the nodes that answered lately. */
  get typicalTargetMs(): number {
    return this.#typicalTargetMs;
  }

  begin(node: Node, now: number): Attempt {
    const attempt = { node, generation: node.generation, sentAt: now, holdsPlace: false };
    if (node.life.state === 'trial') node.trials++;
    node.lastSentAt = now;
    if (node.owesAnswerSince === Infinity) node.owesAnswerSince = now;
    this.setHoldsPlace(attempt, true);
    return attempt;
  }

  setHoldsPlace(attempt: Attempt, holdsPlace: boolean): void {
    if (attempt.holdsPlace === holdsPlace) return;
    attempt.holdsPlace = holdsPlace;
    attempt.node.inFlight += holdsPlace ? 1 : -1;
    this.#fleet.balancer.refresh(attempt.node);
  }

  /** Call once for each attempt. */
  settle(attempt: Attempt, report: Report, now: number): void {
    const { node } = attempt;
    const effects = EFFECTS[report.outcome];
    const latencyMs = now - attempt.sentAt;
    node.outcomes[report.outcome]++;
    if (effects.answered) {
      node.lastAnswerAt = now;
      node.owesAnswerSince = node.inFlight > 1 ? now : Infinity;
      if (report.carriesNotices === true) node.lastNewsAt = now;
    }
    // A result from before the node last went out says nothing about the node as it is now.
    const isCurrent = attempt.generation === node.generation && node.isUsable;
    const wasAtFloor = !this.#settings.windows || node.window.isAtFloor;
    if (isCurrent && this.#settings.windows) this.#teachWindow(node, effects.window, latencyMs, now);
    this.setHoldsPlace(attempt, false);
    if (!isCurrent) return;
    this.#judgeHealth(node, effects.health, wasAtFloor, latencyMs, now);
    if (report.notice !== undefined) this.#fleet.takeOut(node, report.notice, now);
  }

  #teachWindow(node: Node, effect: Effects['window'], latencyMs: number, now: number): void {
    const { window, inFlight } = node;
    const wasUnlimited = window.size === Infinity;
    if (effect === 'cut') window.noteRefusal(latencyMs, inFlight, now);
    else if (effect === 'cut-hard') window.noteTimeout(latencyMs, inFlight, now);
    else if (effect === 'sample' || (effect === 'sample-if-slow' && latencyMs > window.targetMs)) {
      // Only a call that was given a longer timeout gets here so late, and that one was expected to be slow.
      if (latencyMs > this.#settings.timeoutMs) return;
      window.noteLatency(latencyMs, inFlight, now);
      this.#typicalTargetMs += TYPICAL_WEIGHT * (window.targetMs - this.#typicalTargetMs);
    } else return;

    const pauseMs = window.pauseMs(effect === 'cut' ? window.latencyMs : latencyMs);
    if (pauseMs > 0) this.#fleet.pause(node, pauseMs);
    if (wasUnlimited !== (window.size === Infinity)) {
      this.#emit('window', { address: node.address.id, window: wasUnlimited ? window.size : null });
    }
  }

  #judgeHealth(node: Node, effect: Effects['health'], atFloor: boolean, latencyMs: number, now: number): void {
    if (effect === 'unchanged') return;
    if (effect !== 'good' && effect !== 'bad' && effect !== 'bad-at-floor')
      return this.#fleet.takeOut(node, effect, now);
    const { judge, life } = node;
    const failed = effect !== 'good';
    // An attempt that had little time, because its call had waited, is no evidence against the node.
    const excused = effect === 'bad-at-floor' && (!atFloor || latencyMs < this.#settings.timeoutMs / 2);
    let cause: 'failing' | 'no-success' | undefined;
    if (judge instanceof TripRule) {
      if (excused) return;
      const fails = life.state === 'trial' ? failed || judge.isSlow(latencyMs) : judge.record(failed, latencyMs, now);
      if (fails) cause = 'failing';
    } else if (!failed) judge?.noteSuccess();
    else if (excused) judge?.noteNoSuccess(now);
    else if (life.state !== 'out') {
      cause = judge?.noteFailure(life.state, Math.max(NO_SUCCESS_MS, 2 * node.window.latencyMs), now);
    }
    if (cause !== undefined) this.#fleet.takeOut(node, cause, now);
    else if (!failed) this.#fleet.advance(node, now);
  }
}
