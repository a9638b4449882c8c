/** Finds each call a node with room, or keeps it waiting until there is one. */
import { rankOf } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import { ShortageDetector } from '../policy/queue/shortage-detector.js';
import { type QueueEntry, WaitQueue } from '../policy/queue/wait-queue.js';
import type { Attempts } from './attempt.js';
import type { Call } from './call.js';
import type { OutCause } from './events.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Heartbeats } from './nodes/heartbeats.js';
import type { Node } from './nodes/node.js';
import type { Membership } from './nodes/membership.js';
import type { ControlSettings } from './settings.js';

/** Even in observe-only mode. */
const NEVER_CALLED: ReadonlySet<OutCause> = new Set(['other-service', 'held']);

export class PendingQueue {
  readonly #queue = new WaitQueue<Call>();
  readonly #shortage = new ShortageDetector();
  readonly #membership: Membership;
  readonly #nodeSet: NodeSet;
  readonly #attempts: Attempts;
  readonly #heartbeats: Heartbeats;
  readonly #settings: ControlSettings;
  readonly #observe: (what: 'waiting' | RefusalReason) => void;
  #isServing = false;

  constructor(
    membership: Membership,
    nodeSet: NodeSet,
    attempts: Attempts,
    heartbeats: Heartbeats,
    settings: ControlSettings,
    observe: (what: 'waiting' | RefusalReason) => void,
  ) {
    this.#membership = membership;
    this.#nodeSet = nodeSet;
    this.#attempts = attempts;
    this.#heartbeats = heartbeats;
    this.#settings = settings;
    this.#observe = observe;
  }

  get length(): number {
    return this.#queue.length;
  }

  /** How long calls have been finding no room, or 0 if they find it. */
  shortForMs(now: number): number {
    return this.#shortage.forMs(this.#queue.length > 0, this.#attempts.roundMs, now);
  }

  /** Refuses a call for which there is no room. */
  turnAway(call: Call, reason: 'busy' | 'queue-full', now: number): void {
    this.#shortage.noteRefused(now);
    call.refuse(this.#nodeSet.usable === 0 ? 'unavailable' : reason);
  }

  /** Sends the call, queues it or refuses it. */
  place(call: Call, now: number): void {
    const node = this.#pick(call, now);
    if (node !== undefined) return call.sendTo(node, now);
    this.#heartbeats.noteShortage();
    if (this.#holdsNothingBack) return this.#sendRegardless(call, now);
    if (this.#nodeSet.usable === 0) this.#heartbeats.askAllNow(now);
    if (this.#isHopeless(call, now)) return call.refuse('unavailable');
    if (call.waitsUntil <= now) return this.turnAway(call, 'busy', now);
    if (this.#queue.length >= this.#settings.maxWaiting) {
      const last = this.#queue.last();
      const outranked = last === undefined || rankOf(last.criticality) < rankOf(call.criticality);
      if (outranked) return this.turnAway(call, 'queue-full', now);
      this.turnAway(last.item, 'queue-full', now);
    }
    this.#shortage.noteJoined(this.#queue.length === 0, now);
    call.wait(this.#queue.add(call, call.criticality), now);
  }

  remove(place: QueueEntry<Call>): void {
    this.#queue.remove(place);
  }

  /** Hands out whatever room there is, and refuses the calls that have nothing left to wait for. */
  serve(now: number): void {
    if (this.#queue.length === 0 || this.#isServing) return;
    this.#isServing = true;
    // When some must be refused, the newest has the most time left to succeed.
    const first = this.#shortage.canServeAll(this.#attempts.roundMs, now) ? 'oldest' : 'newest';
    try {
      for (let place = this.#queue.next(first); place !== undefined;) {
        const call = place.item;
        const node = this.#pick(call, now);
        if (node !== undefined) {
          this.#shortage.noteServed();
          call.sendTo(node, now);
        } else if (this.#holdsNothingBack) this.#sendRegardless(call, now);
        else if (this.#isHopeless(call, now)) call.refuse('unavailable');
        // Only a call that must avoid certain nodes can be stuck while there is room for the ones behind it.
        else if ((call.tried ?? call.boundTo) === undefined || !this.#nodeSet.balancer.hasRoom) break;
        // Sending or refusing runs the edge's code, which may have changed the queue.
        place = call.place === undefined ? this.#queue.next(first) : this.#queue.next(first, place);
      }
    } finally {
      this.#isServing = false;
    }
  }

  /** When a call that has been to some nodes could go to one again. `Infinity` if it has nowhere left to go. */
  earliestChance({ tried }: Call, now: number): number {
    const { usable, nodes } = this.#nodeSet;
    if (tried === undefined || this.#hasUntried(tried)) return now;
    if (usable === 0 && nodes.some((node) => !tried.has(node))) return now;
    let earliest = Infinity;
    for (const [node, notBefore] of tried) if (node.isUsable) earliest = Math.min(earliest, notBefore);
    return earliest;
  }

  /** Before the first list there is nowhere to send a call. */
  get #holdsNothingBack(): boolean {
    return this.#settings.observeOnly && !this.#membership.isAwaited;
  }

  #isHopeless(call: Call, now: number): boolean {
    if (this.#nodeSet.usable === 0) return !this.#heartbeats.isAwaited && !this.#membership.isAwaited;
    return this.earliestChance(call, now) > now;
  }

  /** A call goes back to a node only where there is no other. */
  #pick({ tried, boundTo }: Call, now: number): Node | undefined {
    const { balancer } = this.#nodeSet;
    if (tried === undefined && boundTo?.isUsable === true)
      return boundTo.hasRoom || this.#holdsNothingBack ? boundTo : undefined;
    if (tried === undefined) return balancer.pick(now);
    return balancer.pick(now, this.#hasUntried(tried) ? [...tried.keys()] : barred(tried, now));
  }

  #hasUntried(tried: ReadonlyMap<Node, number>): boolean {
    let untried = this.#nodeSet.usable;
    for (const node of tried.keys()) if (node.isUsable) untried--;
    return untried > 0;
  }

  #sendRegardless(call: Call, now: number): void {
    const { balancer, nodes, usable } = this.#nodeSet;
    const { tried } = call;
    const mayCall = ({ life, isLost }: Node): boolean =>
      life.state !== 'out' || (usable === 0 && !isLost && !NEVER_CALLED.has(life.cause));
    const node =
      balancer.drawWhere(nodes, (each) => mayCall(each) && tried?.has(each) !== true) ??
      balancer.drawWhere(nodes, (each) => mayCall(each) && tried!.get(each)! <= now);
    if (node === undefined) return call.refuse('unavailable');
    this.#shortage.noteRefused(now);
    this.#observe(usable === 0 ? 'unavailable' : 'waiting');
    call.sendTo(node, now);
  }
}

function barred(tried: ReadonlyMap<Node, number>, now: number): Node[] {
  return [...tried].filter(([, notBefore]) => notBefore > now).map(([node]) => node);
}
