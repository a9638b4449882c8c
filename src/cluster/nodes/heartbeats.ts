/**
 * Finds dead and frozen nodes, and notices when they are back. One timer ticks four times a period. Silence is counted
 * in ticks and not in time, so a stall of our own event loop does not look like a frozen fleet.
 */
import type { Clock, Timer } from '../../policy/clock.js';
import type { NodeSet } from './node-set.js';
import type { Node } from './node.js';

/**
 * `unguarded` is an answer from a node that does not know the heartbeat's path. `lost` is a broken connection.
 * `unasked` is our own lack of descriptors or ports, which says nothing about the node.
 */
export type Pulse =
  'ready' | 'unguarded' | 'starting' | 'draining' | 'unready' | 'lost' | 'unreachable' | 'other-service' | 'unasked';

/** `guard` is the name that the node's guard gave, or `null` if it has none. Not every heartbeat can tell. */
export type OnPulse = (pulse: Pulse, guard?: string | null) => void;

/** A protocol's way to send heartbeats. */
export interface Prober {
  readonly intervalMs: number;
  /** Whether the heartbeat tells something that answers to calls do not, so that they cannot stand in for it. */
  readonly isAlwaysDue: boolean;
  /** Whether a node must pass a heartbeat before it gets its first call. */
  readonly verifiesFirst: boolean;
  canAsk(node: Node): boolean;
  /** Calls `done` at most once, and never before it returns. The function it returns gives up on the heartbeat. */
  ask(node: Node, done: OnPulse): () => void;
}

const TICKS_PER_PERIOD = 4;
const MISSES = 2;
/** A heartbeat that hangs keeps the next one from being sent, and so keeps a healed node out. */
const MAX_WAIT_MS = 10_000;
const SILENT_TICKS = MISSES * TICKS_PER_PERIOD - 1;

interface Watch {
  giveUp: (() => void) | undefined;
  silentTicks: number;
  misses: number;
  /** The node's `lastAnswerAt` when we last looked. */
  seenAnswerAt: number;
  isUnguarded: boolean;
  hasAnswered: boolean;
  /** Who is known to belong at the node's address. */
  guard?: string | null;
}

export class Heartbeats {
  readonly #nodeSet: NodeSet;
  readonly #clock: Clock;
  readonly #onNothingAwaited: () => void;
  readonly #watches = new Map<Node, Watch>();
  /** Nodes whose heartbeat calls are waiting for. */
  readonly #awaited = new Set<Node>();
  #prober: Prober | undefined;
  #timeoutMs = 0;
  #tickMs = 0;
  #ticksPerSweep = 0;
  #ticks = 0;
  #timer: Timer | undefined;
  #isShort = false;
  #askedAllAt = -Infinity;

  constructor(nodeSet: NodeSet, clock: Clock, onNothingAwaited: () => void) {
    this.#nodeSet = nodeSet;
    this.#clock = clock;
    this.#onNothingAwaited = onNothingAwaited;
  }

  /** With no prober there are no heartbeats. */
  start(prober: Prober | undefined, timeoutMs: number): void {
    this.stop();
    this.#prober = prober;
    if (prober === undefined) return this.#awaited.clear();
    this.#timeoutMs = timeoutMs;
    this.#ticks = 0;
    this.#tickMs = prober.intervalMs / TICKS_PER_PERIOD;
    this.#ticksPerSweep =
      TICKS_PER_PERIOD * Math.max(MISSES, Math.ceil(Math.min(timeoutMs, MAX_WAIT_MS) / prober.intervalMs));
    this.#timer = this.#clock.setBackgroundTimer(0, this.#tick);
  }

  /** Returns whether the node must pass a heartbeat before it gets a call. */
  watch(node: Node, isDoubted: boolean): boolean {
    this.#watches.set(node, {
      giveUp: undefined,
      silentTicks: 0,
      misses: 0,
      seenAnswerAt: 0,
      isUnguarded: false,
      hasAnswered: false,
    });
    const mustPass = (isDoubted || this.#prober?.verifiesFirst === true) && this.covers(node);
    // In an outage there are always fresh scouts, and calls would wait for them until their time ran out.
    if (mustPass && (!isDoubted || this.#nodeSet.available)) this.#awaited.add(node);
    return mustPass;
  }

  forget(node: Node): void {
    abandon(this.#watches.get(node)!);
    this.#watches.delete(node);
    this.#awaited.delete(node);
  }

  /** Whether a heartbeat is under way that may bring a node back at once. */
  get isAwaited(): boolean {
    return this.#awaited.size > 0;
  }

  covers(node: Node): boolean {
    return this.#prober?.canAsk(node) === true;
  }

  /** Calls are waiting or being refused, so nodes that are out get asked on every tick. */
  noteShortage(): void {
    this.#isShort = true;
  }

  /** No node is usable, and a call wants one. Rather than refuse it on old news, ask again now. */
  askAllNow(now: number): void {
    if (this.#prober === undefined || now - this.#askedAllAt < this.#prober.intervalMs / 20) return;
    this.#askedAllAt = now;
    for (const node of this.#nodeSet.nodes) if (isRested(node) && this.ask(node)) this.#awaited.add(node);
  }

  /** Returns whether a heartbeat was sent. A node has one at a time. */
  ask(node: Node): boolean {
    const watch = this.#watches.get(node)!;
    if (watch.giveUp !== undefined || !this.covers(node)) return false;
    const { generation } = node;
    node.askedAt = this.#clock.now();
    watch.giveUp = this.#prober!.ask(node, (pulse, guard) => {
      watch.giveUp = undefined;
      // It was sent before the node went out, and the node may have answered it before then too.
      if (generation === node.generation)
        this.#hear(node, watch, this.#isStranger(node, watch, guard) ? 'other-service' : pulse, this.#clock.now());
      else if (pulse === 'ready' || pulse === 'unguarded') this.#askIfRested(node);
      this.#stopAwaiting(node);
    });
    return true;
  }

  stop(): void {
    this.#timer?.cancel();
    for (const watch of this.#watches.values()) abandon(watch);
  }

  readonly #tick = (): void => {
    const now = this.#clock.now();
    const tick = this.#ticks++;
    const isRound = tick % TICKS_PER_PERIOD === 0;
    // Unanswered heartbeats are all given up on the same tick. A connection that is still being made keeps a process
    // alive, so a finished script needs a moment with none.
    const isSweep = (tick + 1) % this.#ticksPerSweep === 0;
    const isShort = this.#isShort;
    this.#isShort = false;
    this.#timer = this.#clock.setBackgroundTimer(this.#tickMs, this.#tick);
    for (const [node, watch] of this.#watches) {
      if (node.lastAnswerAt !== watch.seenAnswerAt) this.#noteAnswer(node, watch);
      if (watch.giveUp !== undefined) {
        this.#countSilence(node, watch, now);
        if (isSweep) abandon(watch);
        if (node.life.state !== 'out' || node.life.cause !== 'unverified') this.#stopAwaiting(node);
      } else if (!isSweep && this.#isDue(node, watch, isRound, isShort, now)) this.ask(node);
    }
  };

  #isDue(node: Node, watch: Watch, isRound: boolean, isShort: boolean, now: number): boolean {
    // Idle, resting or held, it must not die unseen.
    if ((node.isKept || node.isLeaving) && !node.isGone && isRound) return true;
    if (!node.isUsable) return isRested(node) && (isRound || isShort);
    const { intervalMs, isAlwaysDue } = this.#prober!;
    if (now - node.owesAnswerSince >= intervalMs) return true;
    if (!isRound) return false;
    // Answers to calls do not name the guard, so they cannot stand in for the first.
    return isAlwaysDue || !watch.hasAnswered || (!watch.isUnguarded && now - node.lastNewsAt >= intervalMs);
  }

  #noteAnswer(node: Node, watch: Watch): void {
    watch.seenAnswerAt = node.lastAnswerAt;
    watch.silentTicks = 0;
    if (!this.#prober!.isAlwaysDue) watch.misses = 0;
  }

  #countSilence(node: Node, watch: Watch, now: number): void {
    if (++watch.silentTicks < SILENT_TICKS) return;
    // A server with one thread cannot answer while it works. So a node gets a few times its latency, and the last
    // node gets the whole timeout: until that has passed, calls to it could still succeed. That is too long for a kept
    // node, whose address may pass to another service meanwhile.
    const isLast = this.#nodeSet.usable === (node.isUsable ? 1 : 0) && !node.isKept && !this.#nodeSet.hasBackup;
    const patienceMs = Math.min(this.#timeoutMs, isLast ? Infinity : 4 * node.latency.meanMs);
    if ((watch.silentTicks + 1) * this.#tickMs >= patienceMs) this.#nodeSet.takeOut(node, 'silent', now);
  }

  /** Without the registry's word, only its guard's name tells a node that has restarted from the heir to its address. */
  #isStranger(node: Node, watch: Watch, guard: string | null | undefined): boolean {
    if (guard === undefined) return false;
    node.isGuarded = guard !== null;
    if (watch.guard !== undefined && !this.#nodeSet.isVouchedFor(node))
      return (node.isGone || node.isLeaving) && guard !== watch.guard;
    // A balancer answers with no name while the node behind it is down.
    watch.guard = guard ?? watch.guard ?? null;
    return false;
  }

  #hear(node: Node, watch: Watch, pulse: Pulse, now: number): void {
    // Ticks that passed while it was failing were no silence either.
    if (pulse === 'unasked') return void (watch.silentTicks = 0);
    if (node.lastAnswerAt !== watch.seenAnswerAt) this.#noteAnswer(node, watch);
    watch.silentTicks = 0;
    watch.isUnguarded = pulse === 'unguarded';
    watch.hasAnswered ||= pulse !== 'lost' && pulse !== 'unreachable';
    if (pulse !== 'lost') node.owesAnswerSince = node.running > 0 ? now : Infinity;
    if (pulse === 'ready' || pulse === 'unguarded') {
      watch.misses = 0;
      this.#nodeSet.bringBack(node, 'heartbeat', now);
    } else if (pulse !== 'lost' && pulse !== 'unready') this.#nodeSet.takeOut(node, pulse, now);
    else if (++watch.misses >= MISSES) this.#nodeSet.takeOut(node, pulse === 'lost' ? 'silent' : pulse, now);
  }

  #askIfRested(node: Node): void {
    if (isRested(node)) this.ask(node);
  }

  #stopAwaiting(node: Node): void {
    if (this.#awaited.delete(node) && this.#awaited.size === 0) this.#onNothingAwaited();
  }
}

function isRested({ life, isLost }: Node): boolean {
  return life.state === 'out' && life.rest === undefined && life.cause !== 'held' && !isLost;
}

function abandon(watch: Watch): void {
  watch.giveUp?.();
  watch.giveUp = undefined;
}
