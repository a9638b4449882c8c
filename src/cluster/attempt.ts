/** Books attempts on nodes, and applies the outcome table to what each one showed. */
import type { RefusalReason } from '../policy/errors.js';
import { TripRule } from '../policy/breaker/trip-rule.js';
import { type Effects, EFFECTS, type Outcome } from '../policy/outcomes.js';
import type { Sample } from '../policy/limit/samples.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Node } from './nodes/node.js';
import type { ControlSettings } from './settings.js';

/** One try of a call on one node. It holds a place in the node's window until it is settled. */
export interface Attempt {
  readonly node: Node;
  readonly generation: number;
  readonly sample: Sample;
  /** False while the attempt waits for its caller's upload. */
  holdsPlace: boolean;
  isTimed: boolean;
}

/** What an edge saw of an attempt. */
export interface Report {
  readonly outcome: Outcome;
  /** False only with proof that no handler ran. A user's mapping of outcomes is no such proof. */
  readonly mayHaveRun: boolean;
  /** Whether this answer would have carried a notice, had the node one to give. */
  readonly carriesNotices?: boolean;
  readonly notice?: 'draining' | 'tripped' | 'degraded' | undefined;
  readonly retryAfterMs?: number | undefined;
  /** Whether another attempt would end the same way. */
  readonly isFinal?: boolean;
  /** What to tell the caller if nothing ran, where the outcome does not say. */
  readonly refusal?: RefusalReason;
}

/** This process lacks the descriptors to connect. The node had no part in it, and no other node would help. */
export const OWN_SHORTAGE: Report = { outcome: 'cancelled', mayHaveRun: false, refusal: 'busy' };

/** A node in service must be without any success for this long before that alone takes it out. */
const NO_SUCCESS_MS = 2000;
const ROUND_WEIGHT = 0.05;

export class Attempts {
  readonly #nodeSet: NodeSet;
  readonly #settings: ControlSettings;
  /** `undefined` until the first node is listed. */
  #roundMs: number | undefined;

  constructor(nodeSet: NodeSet, settings: ControlSettings) {
    this.#nodeSet = nodeSet;
    this.#settings = settings;
    this.#roundMs = nodeSet.nodes[0]?.limit.queueingMs;
  }

  /** The longest that an answer should take, averaged over the nodes that answered lately. */
  get roundMs(): number {
    return (this.#roundMs ??= this.#nodeSet.nodes[0]?.limit.queueingMs) ?? 0;
  }

  begin(node: Node, now: number): Attempt {
    const sample = node.limit.noteSent(node.running + 1, now);
    const attempt = { node, generation: node.generation, sample, holdsPlace: false, isTimed: true };
    if (node.life.state === 'trial') node.trials++;
    if (node.owesAnswerSince === Infinity) node.owesAnswerSince = now;
    this.setHoldsPlace(attempt, true);
    return attempt;
  }

  setHoldsPlace(attempt: Attempt, holdsPlace: boolean): void {
    if (attempt.holdsPlace === holdsPlace) return;
    attempt.holdsPlace = holdsPlace;
    attempt.node.running += holdsPlace ? 1 : -1;
    this.#nodeSet.balancer.refresh(attempt.node);
  }

  /** Its silence is no stall of the node's. */
  untime(attempt: Attempt): void {
    attempt.isTimed = false;
    attempt.node.limit.noteEnded(attempt.sample);
  }

  /** Call once for each attempt. */
  settle(attempt: Attempt, report: Report, shortForMs: number, now: number): void {
    const { node } = attempt;
    const effects = EFFECTS[report.outcome];
    const latencyMs = now - attempt.sample.sentAt;
    node.limit.noteEnded(attempt.sample);
    node.outcomes[report.outcome]++;
    if (effects.answered) {
      node.lastAnswerAt = now;
      node.owesAnswerSince = node.running > 1 ? now : Infinity;
      if (report.carriesNotices === true) node.lastNewsAt = now;
    }
    // A result from before the node last went out says nothing about the node as it is now.
    const isCurrent = attempt.generation === node.generation && node.isUsable;
    const wasAtFloor = !this.#settings.windows || node.limit.isAtFloor;
    if (isCurrent && this.#settings.windows) this.#teachWindow(attempt, effects.window, shortForMs, now);
    this.setHoldsPlace(attempt, false);
    if (!isCurrent) return;
    this.#judgeHealth(node, effects.health, wasAtFloor, latencyMs, now);
    if (report.notice !== undefined && report.notice !== 'degraded') this.#nodeSet.takeOut(node, report.notice, now);
  }

  #teachWindow({ node, sample, isTimed }: Attempt, effect: Effects['window'], shortForMs: number, now: number): void {
    const { limit, running } = node;
    const latencyMs = now - sample.sentAt;
    if (effect === 'cut') limit.noteRefusal(sample, running, now);
    else if (!isTimed) return;
    else if (effect === 'cut-hard') limit.noteTimeout(sample, running, now);
    else if (effect === 'sample' || (effect === 'sample-if-slow' && latencyMs > limit.queueingMs)) {
      // Only a call that was given a longer timeout gets here so late, and that one was expected to be slow.
      if (latencyMs > this.#settings.timeoutMs) return;
      limit.noteAnswer(sample, running, shortForMs, now);
      this.#roundMs = this.roundMs + ROUND_WEIGHT * (Math.max(limit.queueingMs, limit.latencyMs) - this.roundMs);
    } else return;

    const pauseMs = limit.pauseMs(effect === 'cut' ? limit.latencyMs : latencyMs);
    if (pauseMs > 0) this.#nodeSet.pause(node, pauseMs);
  }

  #judgeHealth(node: Node, effect: Effects['health'], atFloor: boolean, latencyMs: number, now: number): void {
    if (effect === 'unchanged') return;
    if (effect !== 'good' && effect !== 'bad' && effect !== 'bad-at-floor')
      return this.#nodeSet.takeOut(node, effect, now);
    const { judge, life } = node;
    const failed = effect !== 'good';
    // An attempt that had little time, because its call had waited, is no evidence against the node.
    const excused = effect === 'bad-at-floor' && (!atFloor || latencyMs < this.#settings.timeoutMs / 2);
    let cause: 'failing' | 'no-success' | undefined;
    if (judge instanceof TripRule) {
      if (excused) return;
      const fails = life.state === 'trial' ? failed || judge.isSlow(latencyMs) : judge.record(failed, latencyMs, now);
      if (fails) cause = 'failing';
    } else if (!failed) judge?.noteSuccess(now);
    else if (excused) judge?.noteNoSuccess(now);
    else if (life.state !== 'out') {
      cause = judge?.noteFailure(life.state, Math.max(NO_SUCCESS_MS, 2 * node.limit.latencyMs), now);
    }
    if (cause !== undefined) this.#nodeSet.takeOut(node, cause, now);
    else if (!failed) this.#nodeSet.advance(node, now);
  }
}
