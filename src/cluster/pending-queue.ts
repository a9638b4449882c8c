/** Finds each call a node with room, or keeps it waiting until there is one. */
import { rankOf } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import { ShortageDetector } from '../policy/queue/shortage-detector.js';
import { type QueueEntry, WaitQueue } from '../policy/queue/wait-queue.js';
import { type PickedCall, requiredNode } from './balancer/picker.js';
import type { CallQueue, QueuedCall } from './call-queue.js';
import type { Slots } from './slots.js';
import type { OutCause } from './events.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Heartbeats } from './nodes/heartbeats.js';
import type { Node } from './nodes/node.js';
import type { Membership } from './nodes/membership.js';
import type { ControlSettings } from './settings.js';

/** Even in observe-only mode. */
const NEVER_CALLED: ReadonlySet<OutCause> = new Set(['other-service', 'held']);

export class PendingQueue implements CallQueue {
  readonly #queue = new WaitQueue<QueuedCall>();
  readonly #shortage = new ShortageDetector();
  readonly #membership: Membership;
  readonly #nodeSet: NodeSet;
  readonly #slots: Slots;
  readonly #heartbeats: Heartbeats;
  readonly #settings: ControlSettings;
  readonly #observe: (what: 'waiting' | RefusalReason) => void;
  #isServing = false;

  constructor(
    membership: Membership,
    nodeSet: NodeSet,
    slots: Slots,
    heartbeats: Heartbeats,
    settings: ControlSettings,
    observe: (what: 'waiting' | RefusalReason) => void,
  ) {
    this.#membership = membership;
    this.#nodeSet = nodeSet;
    this.#slots = slots;
    this.#heartbeats = heartbeats;
    this.#settings = settings;
    this.#observe = observe;
  }

  get length(): number {
    return this.#queue.length;
  }

  get roundMs(): number {
    return this.#slots.roundMs;
  }

  shortForMs(now: number): number {
    return this.#shortage.forMs(this.#queue.length > 0, this.roundMs, now);
  }

  acquire(call: QueuedCall, now: number): Node | QueueEntry<QueuedCall> | RefusalReason {
    const node = this.#pick(call, now);
    if (node !== undefined) return node;
    this.#heartbeats.noteShortage();
    if (this.#holdsNothingBack) return this.#pickRegardless(call, now) ?? 'unavailable';
    if (this.#nodeSet.usable === 0) this.#heartbeats.askAllNow(now);
    if (this.#isHopeless(call, now)) return 'unavailable';
    if (call.waitsUntil <= now) return this.#noteNoRoom('busy', now);
    if (this.#queue.length >= this.#settings.maxWaiting) {
      const last = this.#queue.last();
      const refusal = this.#noteNoRoom('queue-full', now);
      if (last === undefined || rankOf(last.criticality) < rankOf(call.criticality)) return refusal;
      last.item.turnAway(refusal);
    }
    this.#shortage.noteJoined(this.#queue.length === 0, now);
    return this.#queue.add(call, call.criticality);
  }

  spare(call: PickedCall, except: Node, now: number): Node | undefined {
    if (this.#queue.length > 0) return undefined;
    return this.#nodeSet.picker.pick(call, now, [except, ...(call.tried?.keys() ?? [])]);
  }

  remove(entry: QueueEntry<QueuedCall>): void {
    this.#queue.remove(entry);
  }

  expire(call: QueuedCall, now: number): void {
    call.turnAway(this.#noteNoRoom('busy', now));
  }

  serve(now: number): void {
    if (this.#queue.length === 0 || this.#isServing) return;
    this.#isServing = true;
    // When some must be refused, the newest has the most time left to succeed.
    const first = this.#shortage.canServeAll(this.#slots.roundMs, now) ? 'oldest' : 'newest';
    try {
      for (let entry = this.#queue.next(first); entry !== undefined;) {
        const call = entry.item;
        let node = this.#pick(call, now);
        if (node !== undefined) this.#shortage.noteServed();
        else if (this.#holdsNothingBack) node = this.#pickRegardless(call, now);
        if (node !== undefined) call.sendTo(node, now);
        else if (this.#holdsNothingBack || this.#isHopeless(call, now)) call.turnAway('unavailable');
        // Only a call that must avoid certain nodes can be stuck while there is room for the ones behind it.
        else if ((call.tried ?? call.boundTo) === undefined || !this.#nodeSet.picker.hasRoom) break;
        // Sending or refusing runs the transport's code, which may have changed the queue.
        entry = call.isWaiting ? this.#queue.next(first, entry) : this.#queue.next(first);
      }
    } finally {
      this.#isServing = false;
    }
  }

  earliestChance({ tried }: PickedCall, now: number): number {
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

  #isHopeless(call: QueuedCall, now: number): boolean {
    if (this.#nodeSet.usable === 0) return !this.#heartbeats.isAwaited && !this.#membership.isAwaited;
    return this.earliestChance(call, now) > now;
  }

  #noteNoRoom(reason: 'busy' | 'queue-full', now: number): RefusalReason {
    this.#shortage.noteRefused(now);
    return this.#nodeSet.usable === 0 ? 'unavailable' : reason;
  }

  /** A call goes back to a node only where there is no other. */
  #pick(call: PickedCall, now: number): Node | undefined {
    const { tried } = call;
    const avoid = tried && (this.#hasUntried(tried) ? [...tried.keys()] : barred(tried, now));
    return this.#nodeSet.picker.pick(call, now, avoid) ?? (this.#holdsNothingBack ? requiredNode(call) : undefined);
  }

  #hasUntried(tried: ReadonlyMap<Node, number>): boolean {
    let untried = this.#nodeSet.usable;
    for (const node of tried.keys()) if (node.isUsable) untried--;
    return untried > 0;
  }

  #pickRegardless({ tried }: PickedCall, now: number): Node | undefined {
    const { picker, nodes, usable } = this.#nodeSet;
    const mayCall = ({ life, isLost }: Node): boolean =>
      life.state !== 'out' || (usable === 0 && !isLost && !NEVER_CALLED.has(life.cause));
    const node =
      picker.pickAny(nodes, (each) => mayCall(each) && tried?.has(each) !== true) ??
      picker.pickAny(nodes, (each) => mayCall(each) && tried!.get(each)! <= now);
    if (node === undefined) return undefined;
    this.#shortage.noteRefused(now);
    this.#observe(usable === 0 ? 'unavailable' : 'waiting');
    return node;
  }
}

function barred(tried: ReadonlyMap<Node, number>, now: number): Node[] {
  return [...tried].filter(([, notBefore]) => notBefore > now).map(([node]) => node);
}
