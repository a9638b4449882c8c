/**
 * The nodes of a cluster, and the life of each:
 *
 *   in service --> out --back-off, then a heartbeat--> trial --a success--> ramping --successes--> in service
 *                   ^--------------------relapse---------'--------------------'
 */
import type { Address } from '../../config/address.js';
import type { Clock, Random } from '../../policy/clock.js';
import { PeerRecord } from '../../policy/breaker/outlier-detector.js';
import type { NodeHold } from '../../policy/hold.js';
import { SlowStart } from '../../policy/breaker/slow-start.js';
import type { Picker } from '../balancer/picker.js';
import type { Emit, NodeEvent, OutCause } from '../events.js';
import { type Life, Node } from './node.js';
import type { ControlSettings, HasChanged } from '../settings.js';

export interface NodeSetWatcher {
  /** Whether a heartbeat can vouch for the node. Without one, back-off alone earns it a trial. */
  hasHeartbeat(node: Node): boolean;
  /** A fixed list counts as heard. */
  isRegistryHeard(): boolean;
  /** The node has sat out its back-off and now needs a heartbeat. */
  onRested(node: Node): void;
  onOut(node: Node): void;
  /** A node has been added to the list. Returns whether it must pass a heartbeat before its first call. */
  onListed(node: Node, isDoubted: boolean): boolean;
  onUsableChange(now: number): void;
  /** Nodes that join the set only when none of it is usable. `engageBackup` returns whether there were any. */
  readonly reserve: { readonly hasBackup: boolean; engageBackup(): boolean };
}

type Why = Omit<NodeEvent, 'address' | 'from' | 'to' | 'share'>;

export const BLAMED: ReadonlySet<OutCause> = new Set(['failing', 'no-success', 'tripped']);
/** These come with every deploy. */
export const ORDERLY: ReadonlySet<NodeEvent['cause']> = new Set(['draining', 'unlisted', 'starting', 'unverified']);
/** One address may hide many processes, and the others may be fine. So these never remove the last usable address. */
const SPEAKS_FOR_ONE_PROCESS: ReadonlySet<OutCause> = new Set(['starting', 'draining', 'tripped']);
/** A guard stops listening after a second with no request, and until then it repeats its notice in every answer. */
const MAX_NOTICE_GAP_MS = 2000;

export class NodeSet {
  readonly picker: Picker;
  readonly #record = new PeerRecord();
  readonly #settings: ControlSettings;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #emit: Emit;
  readonly #watcher: NodeSetWatcher;
  #nodes: readonly Node[];
  #usable: number;
  #available = true;

  constructor(
    addresses: readonly Address[],
    settings: ControlSettings,
    world: { readonly clock: Clock; readonly random: Random; readonly emit: Emit },
    picker: Picker,
    watcher: NodeSetWatcher,
  ) {
    this.#nodes = addresses.map((address) => new Node(address, settings, this.#record));
    this.picker = picker;
    this.#settings = settings;
    this.#clock = world.clock;
    this.#random = world.random;
    this.#emit = world.emit;
    this.#watcher = watcher;
    this.#usable = this.nodes.length;
    for (const node of this.nodes) this.picker.refresh(node);
  }

  get nodes(): readonly Node[] {
    return this.#nodes;
  }

  /** How many nodes are on trial or better. */
  get usable(): number {
    return this.#usable;
  }

  get available(): boolean {
    return this.#available;
  }

  get hasBackup(): boolean {
    return this.#watcher.reserve.hasBackup;
  }

  hasHeartbeat(node: Node): boolean {
    return this.#watcher.hasHeartbeat(node);
  }

  /** Whether the registry would tell us if the node's address had passed to another service. */
  isVouchedFor(node: Node): boolean {
    return !node.isKept && this.#watcher.isRegistryHeard();
  }

  /** Says which nodes are in use without the registry's latest word. */
  markKept(isKept: (id: string) => boolean): void {
    const lost = this.#nodes.filter((node) => node.isLost);
    for (const node of this.#nodes) node.isKept = isKept(node.address.id);
    for (const node of lost) {
      const { life, isLost, isUnlisted } = node;
      if (!isLost && !isUnlisted && life.state === 'out' && life.rest === undefined) this.#afterRest(node);
    }
  }

  /**
   * A node that stays listed keeps what was learned about it. One that does not finishes the attempts that it has. A
   * newcomer that `isDoubted` must show that it is there before it counts as serving.
   */
  setAddresses(addresses: readonly Address[], now: number, isDoubted: (id: string) => boolean = () => false): void {
    const leaving = new Map(this.#nodes.map((node) => [node.address.id, node]));
    const staying: Node[] = [];
    const joining: Node[] = [];
    this.#nodes = addresses.map((address) => {
      const node = leaving.get(address.id) ?? new Node(address, this.#settings, this.#record);
      (leaving.delete(address.id) ? staying : joining).push(node);
      node.address = address;
      return node;
    });
    // Their weights and zones may have changed.
    for (const node of staying) this.picker.refresh(node);
    // An empty list may be the first, for which calls have waited.
    if (joining.length + leaving.size === 0 && addresses.length > 0) return;
    const peers = staying.filter((node) => node.isUsable);
    const mayRamp = canCoverRamps(peers, [...leaving.values()]);
    for (const node of leaving.values()) this.#unlist(node);
    for (const node of joining) {
      node.life = { state: 'out', cause: 'unverified', rest: undefined };
      node.joinsPeers = mayRamp;
      const mustShow = isDoubted(node.address.id);
      if (this.#watcher.onListed(node, mustShow)) continue;
      if (mustShow && node.detector !== undefined) this.#enter(node, { state: 'trial' }, { cause: 'listed' });
      else this.#serve(node, node.joinsPeers ? this.#afterTrial(now) : { state: 'in-service' }, 'listed');
    }
    this.#changeUsable(this.#nodes.filter((node) => node.isUsable).length - this.#usable, now);
  }

  /** For after the settings or the heartbeats have changed. */
  reconfigure(hasChanged: HasChanged, now: number): void {
    for (const node of this.#nodes) {
      node.configure(this.#settings, this.#record, hasChanged);
      this.picker.refresh(node);
      // It may be waiting for a heartbeat that will no longer come.
      if (!this.#watcher.hasHeartbeat(node)) this.bringBack(node, 'open-time-over', now);
    }
  }

  /** Before the first call: keeps a node out until a heartbeat has shown that it is the right service. */
  holdUntilVerified(node: Node): void {
    node.life = { state: 'out', cause: 'unverified', rest: undefined };
    this.#usable--;
    this.picker.refresh(node);
  }

  takeOut(node: Node, cause: OutCause, now: number): void {
    const { life } = node;
    const isLast = node.isUsable && !node.isGone && this.#usable === 1 && !this.hasBackup;
    if (isLast && SPEAKS_FOR_ONE_PROCESS.has(cause)) return cause === 'draining' ? this.#followNotice(node) : undefined;
    // A node whose calls fail still answers.
    if (!BLAMED.has(cause)) node.isGone = true;
    if (life.state === 'out') return this.#changeCause(node, life, cause);

    const openMs = this.#restMs(node, cause, now);
    const out: Life = { state: 'out', cause, rest: undefined };
    if (openMs > 0) {
      out.rest = this.#clock.setBackgroundTimer(openMs, () => {
        out.rest = undefined;
        this.#afterRest(node);
      });
    }
    if (life.state !== 'trial' && !ORDERLY.has(cause)) node.removals++;
    this.#putOut(node, out, { cause, openMs, ...node.groundsFor(cause, now) }, now);
  }

  /** An operator's word. `auto` also ends the back-off of a node that went out by itself. It must still pass a heartbeat. */
  hold(node: Node, hold: NodeHold, now: number): void {
    const { life } = node;
    if (hold === 'out' ? node.isHeld : life.state !== 'out') return;
    if (life.state === 'out') life.rest?.cancel();
    if (hold === 'out')
      return this.#putOut(node, { state: 'out', cause: 'held', rest: undefined }, { cause: 'held' }, now);
    const cause = life.state === 'out' && !node.isHeld ? life.cause : 'unverified';
    this.picker.deferTrial(node, 0);
    node.joinsPeers = this.#usable > 0;
    this.#enter(node, { state: 'out', cause, rest: undefined }, { cause: 'released' });
    this.#afterRest(node);
  }

  /** A heartbeat or the passing of time earns a trial and no more. */
  bringBack(node: Node, cause: 'heartbeat' | 'open-time-over', now: number): void {
    const { life } = node;
    if (life.state !== 'out' || life.rest !== undefined || node.isHeld || node.isLost) return;
    if (node.isGone) node.load.forget();
    node.isGone = false;
    if (life.cause === 'unverified') {
      this.#serve(node, node.joinsPeers ? this.#afterTrial(now) : { state: 'in-service' }, cause);
    } else {
      if (node.detector === undefined) this.#serve(node, this.#afterTrial(now), cause);
      else this.#enter(node, { state: 'trial' }, { cause });
    }
    this.#changeUsable(1, now);
  }

  /** Moves a node on trial or on its ramp one success further. */
  advance(node: Node, now: number): void {
    const { life } = node;
    node.backoff.noteServing(now);
    if (life.state === 'trial') this.#serve(node, this.#afterTrial(now), 'successes');
    else if (life.state === 'ramping' && life.ramp.noteSuccess(now)) {
      this.#enter(node, life.ramp.isDone ? { state: 'in-service' } : life, { cause: 'successes' });
    }
  }

  /** The node went out for the failures of other routes than one that now needs it. */
  acquit(node: Node, now: number): void {
    const { life } = node;
    if (life.state !== 'out' || node.isGone) return;
    life.rest?.cancel();
    this.#serve(node, { state: 'in-service' }, 'other-route');
    this.#changeUsable(1, now);
  }

  /** Turns to the backups, or else says that no node is left, once for each outage. */
  noteNoneLeft(): void {
    if (this.#watcher.reserve.engageBackup() || !this.#available) return;
    this.#available = false;
    this.#emit('unavailable', { nodes: this.nodes.length });
  }

  /** A node that has yet to pass its first heartbeat may still serve. */
  checkNoneLeft(): void {
    if (this.#usable > 0 || !(this.#available || this.hasBackup)) return;
    if (!this.nodes.some(({ life }) => life.state === 'out' && life.cause === 'unverified')) this.noteNoneLeft();
  }

  stop(): void {
    for (const node of this.nodes) cancelTimers(node);
  }

  /** It serves on, since its successor may not be listed yet. But what answers after its notice may be anybody. */
  #followNotice(node: Node): void {
    node.notice?.cancel();
    node.notice = this.#clock.setBackgroundTimer(MAX_NOTICE_GAP_MS, () => {
      node.notice = undefined;
      if (!node.isKept) return;
      node.isGone = true;
      this.takeOut(node, 'draining', this.#clock.now());
    });
  }

  #putOut(node: Node, out: Life, why: Why, now: number): void {
    const wasUsable = node.isUsable;
    node.generation++;
    node.detector?.clear();
    this.#enter(node, out, why);
    this.#watcher.onOut(node);
    this.#changeUsable(wasUsable ? -1 : 0, now);
  }

  #afterRest(node: Node): void {
    if (this.#watcher.hasHeartbeat(node)) this.#watcher.onRested(node);
    else this.bringBack(node, 'open-time-over', this.#clock.now());
  }

  #unlist(node: Node): void {
    cancelTimers(node);
    node.generation++;
    this.#enter(node, { state: 'out', cause: 'unlisted', rest: undefined }, { cause: 'unlisted' });
    this.#watcher.onOut(node);
  }

  #restMs(node: Node, cause: OutCause, now: number): number {
    const hasHeartbeat = this.#watcher.hasHeartbeat(node);
    if (cause === 'draining') return hasHeartbeat ? 0 : this.#settings.backoff.openMs;
    // A heartbeat tells when a dead node is back. If one has just misled us, it is not believed again at once.
    const heartbeatMisled = cause === 'unreachable' && node.life.state === 'trial';
    if (hasHeartbeat && !BLAMED.has(cause) && !heartbeatMisled) return 0;
    const restMs = node.backoff.goOut(now, this.#random());
    this.picker.deferTrial(node, node.backoff.inARow - 1);
    return restMs;
  }

  #changeCause(node: Node, life: Life & { state: 'out' }, cause: OutCause): void {
    const isNews = life.cause === 'unverified' || (cause === 'other-service' && life.cause !== cause);
    if (!isNews || life.rest !== undefined || node.isHeld) return;
    this.#enter(node, { state: 'out', cause, rest: undefined }, { cause, openMs: 0 });
    this.checkNoneLeft();
  }

  #afterTrial(now: number): Life {
    const { ramp } = this.#settings;
    return ramp === false ? { state: 'in-service' } : { state: 'ramping', ramp: new SlowStart(ramp, now) };
  }

  #serve(node: Node, life: Life, cause: NodeEvent['cause']): void {
    this.#enter(node, life, { cause });
    if (this.#available) return;
    this.#available = true;
    this.#emit('available', { address: node.address.id });
  }

  #enter(node: Node, life: Life, why: Why): void {
    const from = node.life.state;
    node.life = life;
    this.picker.refresh(node);
    const share = life.state === 'ramping' ? { share: life.ramp.share } : {};
    this.#emit('node', { address: node.address.id, from, to: life.state, ...why, ...share });
  }

  #changeUsable(by: number, now: number): void {
    this.#usable += by;
    this.checkNoneLeft();
    this.#watcher.onUsableChange(now);
  }
}

/** What a ramp holds back goes to the nodes in service. When others leave, that may at most double their load. */
function canCoverRamps(peers: readonly Node[], leaving: readonly Node[]): boolean {
  const lost = leaving.filter((node) => node.isUsable).length;
  if (lost === 0) return peers.length > 0;
  const inService = peers.filter(({ life }) => life.state === 'in-service').length;
  return 2 * inService >= peers.length + lost;
}

function cancelTimers({ life, notice }: Node): void {
  notice?.cancel();
  if (life.state === 'out') life.rest?.cancel();
}
