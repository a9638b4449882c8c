/**
 * Picks a node that has room: the less busy of two random choices. Only nodes with room are on the lists, so a pick
 * costs the same however large the fleet is.
 */
import type { Random } from '../../policy/clock.js';
import { type Node, TRIALS_AT_ONCE } from '../nodes/node.js';
import { type PickedCall, type Picker, requiredNode } from './picker.js';

/** So a node that stays broken costs at most one call in a hundred, however light the traffic. */
const MAX_CALLS_BETWEEN_TRIALS = 100;

const square = (value: number): number => value * value;
/** The odds between two nodes are the ratio of their latencies to the eighth power. */
const oddsOf = (ratio: number): number => square(square(square(ratio)));
/** Or a node that was slow once would never be asked again, and could not show that it has recovered. */
const MAX_RATIO = 1.4;

const LOTS = 8;

interface Position {
  /** The list that holds the node, and its index there. */
  list: Node[] | undefined;
  index: number;
  /** The pick at which its next trial is due. */
  trialAtPick: number;
}

export class LeastRequestPicker implements Picker {
  /**
   * For a subset. Chance gives some nodes more callers than others, and a caller's own few attempts cannot show that.
   * The queue on such a node does.
   */
  #weighsLatency = false;
  readonly #positions = new WeakMap<Node, Position>();
  readonly #random: Random;
  readonly #inService: Node[] = [];
  /** On trial or ramping. */
  readonly #returning: Node[] = [];
  #picks = 0;

  constructor(random: Random) {
    this.#random = random;
  }

  get hasRoom(): boolean {
    return this.#inService.length + this.#returning.length > 0;
  }

  noteSubset(isSubset: boolean): void {
    this.#weighsLatency = isSubset;
  }

  refresh(node: Node): void {
    const list = node.hasRoom ? (node.life.state === 'in-service' ? this.#inService : this.#returning) : undefined;
    const position = this.#positionOf(node);
    if (list === position.list) return;
    if (position.list !== undefined) {
      const last = position.list.pop()!;
      if (last !== node) {
        position.list[position.index] = last;
        this.#positionOf(last).index = position.index;
      }
    }
    position.list = list;
    if (list !== undefined) position.index = list.push(node) - 1;
  }

  /** While other nodes have room, each relapse doubles the calls that they take first. */
  deferTrial(node: Node, relapses: number): void {
    this.#positionOf(node).trialAtPick = this.#picks + Math.min(MAX_CALLS_BETWEEN_TRIALS, 2 ** relapses - 1);
  }

  pick(call: PickedCall, now: number, avoid?: readonly Node[]): Node | undefined {
    const required = requiredNode(call);
    if (required !== undefined) return required.hasRoom && avoid?.includes(required) !== true ? required : undefined;
    const node =
      this.#returningNodeDue(now, avoid) ??
      this.#lessBusyOfTwo(this.#inService, avoid) ??
      this.#lessBusyOfTwo(this.#returning, avoid);
    if (node !== undefined) this.#picks++;
    return node;
  }

  /** Most fit as a rule, so a few lots spare a look at all of them. */
  pickAny(nodes: readonly Node[], fits: (node: Node) => boolean): Node | undefined {
    for (let lot = 0; lot < LOTS; lot++) {
      const node = this.#draw(nodes, undefined);
      if (node === undefined || fits(node)) return node;
    }
    return this.#draw(nodes.filter(fits), undefined);
  }

  #positionOf(node: Node): Position {
    let position = this.#positions.get(node);
    if (position === undefined) this.#positions.set(node, (position = { list: undefined, index: 0, trialAtPick: 0 }));
    return position;
  }

  #draw(nodes: readonly Node[], avoid: readonly Node[] | undefined, except?: Node): Node | undefined {
    const { length } = nodes;
    let index = Math.floor(this.#random() * length);
    // Drawing among the others keeps the choice even. Stepping past `except` would favour its neighbour.
    if (except !== undefined) index = this.#positionOf(except).index + 1 + Math.floor(this.#random() * (length - 1));
    for (let step = 0; step < length; step++) {
      const node = nodes[(index + step) % length]!;
      if (node !== except && avoid?.includes(node) !== true) return node;
    }
    return undefined;
  }

  #returningNodeDue(now: number, avoid: readonly Node[] | undefined): Node | undefined {
    const returning = this.#returning.length;
    if (returning === 0) return undefined;
    const node = this.#draw(this.#returning, avoid);
    if (node === undefined) return undefined;
    if (node.life.state !== 'ramping') {
      if (this.#picks < this.#positionOf(node).trialAtPick) return undefined;
      const fairShare = returning / (returning + this.#inService.length);
      return node.running < TRIALS_AT_ONCE || this.#random() < fairShare ? node : undefined;
    }
    const { ramp } = node.life;
    const chance = (ramp.share * returning) / (returning + this.#inService.length);
    return this.#random() < chance || ramp.isStarved(node.limit.lastSentAt, now) ? node : undefined;
  }

  #lessBusyOfTwo(list: readonly Node[], avoid: readonly Node[] | undefined): Node | undefined {
    const first = this.#draw(list, avoid);
    if (first === undefined) return undefined;
    if (this.#weighsLatency) return this.#quicker(this.#quicker(first, list, avoid), list, avoid);
    if (first.running === 0) return first;
    const second = this.#draw(list, avoid, first);
    return second !== undefined && second.running < first.running ? second : first;
  }

  /** The less busy of this node and another, and between equals most likely the one that has been quicker. */
  #quicker(node: Node, list: readonly Node[], avoid: readonly Node[] | undefined): Node {
    const rival = this.#draw(list, avoid, node) ?? node;
    if (rival.running !== node.running) return rival.running < node.running ? rival : node;
    // A millisecond more on each side keeps noise among very quick nodes from counting.
    const ratio = Math.min(
      MAX_RATIO,
      Math.max(1 / MAX_RATIO, (node.limit.latencyMs + 1) / (rival.limit.latencyMs + 1)),
    );
    return this.#random() * (1 + oddsOf(ratio)) >= 1 ? rival : node;
  }
}
