/** The place that each attempt takes on its node, and what its outcome teaches that node's limit and health. */
import type { Sample } from '../policy/limit/samples.js';
import { type Effects, EFFECTS } from '../policy/outcomes.js';
import type { Report } from './attempt.js';
import type { Picker } from './balancer/picker.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Node } from './nodes/node.js';
import type { ControlSettings } from './settings.js';

export class Slot {
  readonly node: Node;
  readonly generation: number;
  readonly sample: Sample;
  readonly #picker: Picker;
  #isHeld = false;
  #isTimed = true;

  constructor(node: Node, picker: Picker, now: number) {
    this.node = node;
    this.generation = node.generation;
    this.sample = node.limit.noteSent(node.running + 1, now);
    this.#picker = picker;
  }

  /** Whether it counts against the node's limit. It does not while its attempt waits for the caller's upload. */
  get isHeld(): boolean {
    return this.#isHeld;
  }

  get isTimed(): boolean {
    return this.#isTimed;
  }

  setHeld(isHeld: boolean): void {
    if (this.#isHeld === isHeld) return;
    this.#isHeld = isHeld;
    this.node.running += isHeld ? 1 : -1;
    this.#picker.refresh(this.node);
  }

  /** Measures its latency from now. Returns the time that this leaves out. */
  restart(now: number): number {
    const skippedMs = now - this.sample.sentAt;
    this.sample.sentAt = now;
    this.setHeld(true);
    return skippedMs;
  }

  /** Its silence is no stall of the node's. */
  untime(): void {
    this.#isTimed = false;
    this.node.limit.noteEnded(this.sample);
  }
}

const ROUND_WEIGHT = 0.05;

export class Slots {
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

  take(node: Node, now: number): Slot {
    const slot = new Slot(node, this.#nodeSet.picker, now);
    if (node.life.state === 'trial') node.trials++;
    if (node.owesAnswerSince === Infinity) node.owesAnswerSince = now;
    slot.setHeld(true);
    return slot;
  }

  /** Call once for each slot. */
  release(slot: Slot, report: Report, shortForMs: number, now: number): void {
    const { node } = slot;
    const effects = EFFECTS[report.outcome];
    const latencyMs = now - slot.sample.sentAt;
    node.limit.noteEnded(slot.sample);
    node.outcomes[report.outcome]++;
    if (effects.answered) {
      node.lastAnswerAt = now;
      node.owesAnswerSince = node.running > 1 ? now : Infinity;
      if (report.carriesNotices === true) node.lastNewsAt = now;
    }
    // A result from before the node last went out says nothing about the node as it is now.
    const isCurrent = slot.generation === node.generation && node.isUsable;
    const wasAtFloor = !this.#settings.windows || node.limit.isAtFloor;
    if (isCurrent && this.#settings.windows) this.#teachLimit(slot, effects.window, shortForMs, now);
    slot.setHeld(false);
    if (!isCurrent) return;
    this.#judgeHealth(node, effects.health, wasAtFloor, latencyMs, now);
    if (report.notice !== undefined && report.notice !== 'degraded') this.#nodeSet.takeOut(node, report.notice, now);
  }

  #teachLimit({ node, sample, isTimed }: Slot, effect: Effects['window'], shortForMs: number, now: number): void {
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
    // An attempt that had little time, because its call had waited, is no evidence against the node.
    const isExcused = effect === 'bad-at-floor' && (!atFloor || latencyMs < this.#settings.timeoutMs / 2);
    const result = effect === 'good' ? 'success' : isExcused ? 'excused' : 'failure';
    const cause = node.detector?.record(result, node.standing, latencyMs, node.limit.latencyMs, now);
    if (cause !== undefined) this.#nodeSet.takeOut(node, cause, now);
    else if (result === 'success') this.#nodeSet.advance(node, now);
  }
}
