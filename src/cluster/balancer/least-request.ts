/**
 * Picks the least busy node, among all of a small fleet or a few of a large one. So a pick costs the same however large
 * the fleet is.
 */
import type { Random } from '../../policy/clock.js';
import { type Node, TRIALS_AT_ONCE } from '../nodes/node.js';
import { type PickedCall, type PickedRoute, type Picker, requiredNode } from './picker.js';

/** So a node that stays broken costs at most one call in a hundred, however light the traffic. */
const MAX_CALLS_BETWEEN_TRIALS = 100;

const CHOICES = 8;
const LOTS = 8;
/** Weights count as equal while the mean of their squares is within this factor of the square of their mean. */
const ALIKE_SQUARES = 1.0001;

interface Position {
  /** The list that holds the node, and its index there. */
  list: Node[] | undefined;
  index: number;
  /** What it adds to the total weight. */
  weight: number;
  /** The pick at which its next trial is due. */
  trialAtPick: number;
}

export class LeastRequestPicker implements Picker {
  readonly #positions = new WeakMap<Node, Position>();
  readonly #random: Random;
  readonly #inService: Node[] = [];
  /** On trial or ramping. */
  readonly #returning: Node[] = [];
  readonly #includes: (node: Node) => boolean;
  #picks = 0;
  #totalWeight = 0;
  #totalSquares = 0;
  #meanWeight = 1;
  #hasWeights = false;

  /** It picks only among the nodes that it `includes`. */
  constructor(random: Random, includes: (node: Node) => boolean = () => true) {
    this.#random = random;
    this.#includes = includes;
  }

  get hasRoom(): boolean {
    return this.#inService.length + this.#returning.length > 0;
  }

  refresh(node: Node): void {
    const hasRoom = node.hasRoom && this.#includes(node);
    const position = this.#positionOf(node);
    this.#move(
      node,
      position,
      hasRoom ? (node.life.state === 'in-service' ? this.#inService : this.#returning) : undefined,
    );
    const weight = hasRoom ? node.weight : 0;
    this.#totalWeight += weight - position.weight;
    this.#totalSquares += weight ** 2 - position.weight ** 2;
    position.weight = weight;
    const count = this.#inService.length + this.#returning.length;
    if (count === 0) return;
    this.#meanWeight = this.#totalWeight / count;
    this.#hasWeights = this.#totalSquares / count > ALIKE_SQUARES * this.#meanWeight ** 2;
  }

  /** The attempts that it counts as having, as on a node of the mean weight. */
  loadOf(node: Node, { streams }: PickedRoute, now: number): number {
    const { load } = node;
    const own = streams.size === 0 ? 0 : (streams.get(node) ?? 0);
    // The streams of other routes count as one call. A thousand idle sockets must not send every call to a new node.
    const open = own + Math.min(1, load.streams - own);
    const attempts = node.running + open + load.quickErrors(now);
    return this.#hasWeights ? (attempts * this.#meanWeight) / node.weight : attempts;
  }

  /** Whether a call that is meant for this very node may go there, which for one that is returning is only some. */
  mayTakeOwn(node: Node): boolean {
    const { life } = node;
    if (life.state === 'ramping') return this.#random() < life.ramp.share;
    return node.hasRoom && this.#isDue(node);
  }

  /** While other nodes have room, each relapse doubles the calls that they take first. */
  deferTrial(node: Node, relapses: number): void {
    this.#positionOf(node).trialAtPick = this.#picks + Math.min(MAX_CALLS_BETWEEN_TRIALS, 2 ** relapses - 1);
  }

  pick(call: PickedCall, now: number, avoid?: readonly Node[]): Node | undefined {
    const required = requiredNode(call);
    if (required !== undefined) return required;
    const { route } = call;
    // A ramp holds calls back only while the others have room for them.
    let node = route.isShort ? undefined : this.#returningNodeDue(route, now, avoid);
    if (node === undefined) {
      node = this.#leastBusy(this.#inService, route, avoid, now);
      if (node === undefined || route.isShort) node = this.#leastBusy(this.#returning, route, avoid, now, node);
    }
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

  #move(node: Node, position: Position, list: Node[] | undefined): void {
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

  #isDue(node: Node): boolean {
    return node.life.state !== 'trial' || this.#picks >= this.#positionOf(node).trialAtPick;
  }

  #positionOf(node: Node): Position {
    let position = this.#positions.get(node);
    if (position === undefined)
      this.#positions.set(node, (position = { list: undefined, index: 0, weight: 0, trialAtPick: 0 }));
    return position;
  }

  #draw(nodes: readonly Node[], avoid: readonly Node[] | undefined): Node | undefined {
    const { length } = nodes;
    const first = Math.floor(this.#random() * length);
    for (let step = 0; step < length; step++) {
      const node = nodes[(first + step) % length]!;
      if (avoid?.includes(node) !== true) return node;
    }
    return undefined;
  }

  #returningNodeDue(route: PickedRoute, now: number, avoid: readonly Node[] | undefined): Node | undefined {
    const returning = this.#returning.length;
    if (returning === 0) return undefined;
    const node = this.#draw(this.#returning, avoid);
    if (node === undefined) return undefined;
    const fairShare = (returning * node.weight) / this.#totalWeight;
    if (node.life.state !== 'ramping') {
      if (!this.#isDue(node)) return undefined;
      // Where the route has a limit, many callers' trials at once could bury the node.
      return (node.running < TRIALS_AT_ONCE && !route.isLimited) || this.#random() < fairShare ? node : undefined;
    }
    const { ramp } = node.life;
    const share = ramp.isStarved(node.lastSentAt, now) ? 1 : ramp.share;
    return this.#random() < (share * fairShare) / node.load.slowness ? node : undefined;
  }

  #leastBusy(
    nodes: readonly Node[],
    route: PickedRoute,
    avoid: readonly Node[] | undefined,
    now: number,
    rival?: Node,
  ): Node | undefined {
    const { length } = nodes;
    const first = length > CHOICES ? Math.floor(this.#random() * length) : 0;
    let best = rival;
    let drawn = rival;
    let weights = rival?.weight ?? 0;
    let lowest = rival === undefined ? Infinity : this.#costOf(rival, route, now);
    for (let step = 0, seen = 0; step < length && seen < CHOICES; step++) {
      const node = nodes[(first + step) % length]!;
      if (avoid?.includes(node) === true || (rival !== undefined && !this.#isDue(node))) continue;
      const cost = this.#costOf(node, route, now);
      seen++;
      if (cost < lowest) [best, lowest] = [node, cost];
      if (this.#hasWeights && this.#random() * (weights += node.weight) <= node.weight) drawn = node;
    }
    if (!this.#hasWeights || best === undefined) return best;
    // With few calls in flight, load says little. So a node drawn by weight gets the call, unless moving it would even the load.
    const chance = (this.#random() * this.#meanWeight) / best.weight;
    return (this.loadOf(drawn!, route, now) + chance) * drawn!.load.slowness <= lowest ? drawn : best;
  }

  /**
   * With weights, its load with this call. Without, chance breaks ties, and gives an idle node that has been slow a call now
   * and then, to show that it has recovered.
   */
  #costOf(node: Node, route: PickedRoute, now: number): number {
    const more = this.#hasWeights ? this.#meanWeight / node.weight : this.#random();
    return (this.loadOf(node, route, now) + more) * node.load.slowness;
  }
}
