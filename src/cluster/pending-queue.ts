/** Finds each call a node once its route has room, and keeps it in the queue until then. */
import type { Clock } from '../policy/clock.js';
import type { RefusalReason } from '../policy/errors.js';
import { Queue } from '../policy/queue/queue.js';
import { type PickedCall, requiredNode } from './balancer/picker.js';
import type { OutCause } from './events.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Heartbeats } from './nodes/heartbeats.js';
import type { Node } from './nodes/node.js';
import type { Membership } from './nodes/membership.js';
import type { QueuedCall } from './route.js';
import type { ControlSettings } from './settings.js';

/** Even in observe-only mode. */
const NEVER_CALLED: ReadonlySet<OutCause> = new Set(['other-service', 'held']);

export class PendingQueue {
  readonly #queue: Queue<QueuedCall>;
  readonly #membership: Membership;
  readonly #nodeSet: NodeSet;
  readonly #heartbeats: Heartbeats;
  readonly #settings: ControlSettings;
  readonly #observe: (what: 'waiting' | RefusalReason) => void;
  #isServing = false;

  constructor(
    membership: Membership,
    nodeSet: NodeSet,
    heartbeats: Heartbeats,
    settings: ControlSettings,
    clock: Clock,
    observe: (what: 'waiting' | RefusalReason) => void,
  ) {
    this.#membership = membership;
    this.#nodeSet = nodeSet;
    this.#heartbeats = heartbeats;
    this.#settings = settings;
    this.#observe = observe;
    this.#queue = new Queue(settings, clock, {
      refuse: (call, why) => call.turnAway(this.#reasonFor(why === 'full' ? 'queue-full' : 'busy')),
      onSweep: (now) => this.serve(now),
    });
  }

  get length(): number {
    return this.#queue.length;
  }

  isPressed(now: number): boolean {
    return this.#queue.isPressed(now);
  }

  /** A node for the call, or why it gets none. With neither, the queue has taken it and will send or refuse it. */
  acquire(call: QueuedCall, now: number): Node | RefusalReason | undefined {
    const node = this.#hasRoomFor(call, now) ? this.#pick(call, now) : undefined;
    if (node !== undefined) {
      call.route.noteArrival(now);
      call.route.overload.noteStart();
      return node;
    }
    this.#heartbeats.noteShortage();
    if (this.#holdsNothingBack) return this.#pickRegardless(call, now) ?? 'unavailable';
    if (this.#nodeSet.usable === 0) this.#heartbeats.askAllNow(now);
    if (this.#isHopeless(call, now)) return 'unavailable';
    this.#queue.add(call, now);
    // Those that wait already may be held by something that does not hold this one.
    if (call.route.waiting > 1 && call.route.hasRoom(call.criticality, now)) this.serve(now);
    return undefined;
  }

  /** A node apart from `except`, if there is room that no waiting call wants. */
  spare(call: QueuedCall, except: Node, now: number): Node | undefined {
    if (this.#queue.length > 0 || !this.#hasRoomFor(call, now)) return undefined;
    const failing = call.route.health.avoided(now) ?? [];
    return this.#nodeSet.picker.pick(call, now, [except, ...failing, ...(call.tried?.keys() ?? [])]);
  }

  remove(call: QueuedCall): void {
    this.#queue.remove(call);
  }

  noteLeft(call: QueuedCall, now: number): void {
    this.#queue.noteLeft(call, now);
  }

  /** Its deadline has come before a sweep has reached it. */
  expire(call: QueuedCall): void {
    call.turnAway(this.#reasonFor('busy'));
  }

  /** Hands out whatever room there is, and turns away the calls that have nothing left to wait for. */
  serve(now: number): void {
    if (this.#queue.length === 0 || this.#isServing) return;
    this.#isServing = true;
    try {
      // Sending or refusing runs the transport's code, which may change anything.
      while (this.#serveNext(now));
    } finally {
      this.#isServing = false;
    }
  }

  /** When a call that has been to some nodes could go to one again. `Infinity` if it has nowhere left to go. */
  earliestChance({ tried }: PickedCall, now: number): number {
    const { usable, nodes } = this.#nodeSet;
    if (tried === undefined || this.#hasUntried(tried)) return now;
    if (usable === 0 && nodes.some((node) => !tried.has(node))) return now;
    let earliest = Infinity;
    for (const [node, notBefore] of tried) if (node.isUsable) earliest = Math.min(earliest, notBefore);
    return earliest;
  }

  /** How long a call may pause before it is sent again. */
  lastChanceAt(call: QueuedCall, now: number): number {
    return Math.min(now + this.#settings.maxWaitMs, call.route.lastChanceAt(call, now));
  }

  stop(): void {
    this.#queue.stop();
  }

  /** Before the first list there is nowhere to send a call. */
  get #holdsNothingBack(): boolean {
    return this.#settings.observeOnly && !this.#membership.isAwaited;
  }

  #hasRoomFor(call: QueuedCall, now: number): boolean {
    const { route } = call;
    return (
      route.waiting === 0 &&
      route.hasRoom(call.criticality, now) &&
      route.hasRoomInShare(call, now) &&
      !this.#queue.mustYield(call, now)
    );
  }

  /** Returns whether a call has left the queue. */
  #serveNext(now: number): boolean {
    const holdsNothingBack = this.#holdsNothingBack;
    const call = this.#queue.next(now, holdsNothingBack || this.#nodeSet.usable === 0);
    if (call === undefined) return false;
    const node = holdsNothingBack ? this.#pickRegardless(call, now) : this.#pick(call, now);
    if (node === undefined) {
      if (!holdsNothingBack && !this.#isHopeless(call, now)) return false;
      call.turnAway('unavailable');
    } else if (this.#queue.start(call, now)) call.sendTo(node, now);
    return true;
  }

  #isHopeless(call: QueuedCall, now: number): boolean {
    if (this.#nodeSet.usable === 0) return !this.#heartbeats.isAwaited && !this.#membership.isAwaited;
    return this.earliestChance(call, now) > now;
  }

  #reasonFor(reason: 'busy' | 'queue-full'): RefusalReason {
    return this.#nodeSet.usable === 0 ? 'unavailable' : reason;
  }

  /** A call goes back to a node only where there is no other, and to one where its route fails only then too. */
  #pick(call: QueuedCall, now: number): Node | undefined {
    const { tried } = call;
    const { picker, nodes } = this.#nodeSet;
    const avoid = tried && (this.#hasUntried(tried) ? [...tried.keys()] : barred(tried, now));
    const failing = call.route.health.avoided(now);
    const node = (failing && picker.pick(call, now, failing.concat(avoid ?? []))) ?? picker.pick(call, now, avoid);
    if (node !== undefined || avoid === undefined || !picker.hasRoom) return node;
    // Only full trials are left for it. Rather than hold up the calls behind it, it joins one.
    return picker.pickAny(nodes, (each) => each.isUsable && !avoid.includes(each));
  }

  #hasUntried(tried: ReadonlyMap<Node, number>): boolean {
    let untried = this.#nodeSet.usable;
    for (const node of tried.keys()) if (node.isUsable) untried--;
    return untried > 0;
  }

  #pickRegardless(call: QueuedCall, now: number): Node | undefined {
    const { tried } = call;
    const { picker, nodes, usable } = this.#nodeSet;
    const mayCall = ({ life, isLost }: Node): boolean =>
      life.state !== 'out' || (usable === 0 && !isLost && !NEVER_CALLED.has(life.cause));
    const node =
      requiredNode(call) ??
      this.#pick(call, now) ??
      picker.pickAny(nodes, (each) => mayCall(each) && tried?.has(each) !== true) ??
      picker.pickAny(nodes, (each) => mayCall(each) && tried!.get(each)! <= now);
    if (node !== undefined) this.#observe(usable === 0 ? 'unavailable' : 'waiting');
    return node;
  }
}

function barred(tried: ReadonlyMap<Node, number>, now: number): Node[] {
  return [...tried].filter(([, notBefore]) => notBefore > now).map(([node]) => node);
}
