/**
 * The place that an attempt takes in its route's limit and on its node, and what its outcome teaches them.
 *
 *   sent --its answer's head--> released --the end of its body or stream--> ended
 */
import type { Clock } from '../policy/clock.js';
import type { Sample } from '../policy/limit/silence.js';
import { type Effects, EFFECTS, NEARLY_TIMED_OUT } from '../policy/outcomes.js';
import type { Place } from '../policy/queue/line.js';
import type { Run } from '../policy/queue/work-meter.js';
import type { Report } from './attempt.js';
import type { PlacementPicker, Wish } from './balancer/placement.js';
import type { Health } from './nodes/health.js';
import type { NodeSet } from './nodes/node-set.js';
import type { Node } from './nodes/node.js';
import type { ClusterRoute, QueuedCall } from './route.js';
import type { ControlSettings } from './settings.js';
import type { StallWatch } from './stall-watch.js';
import type { Unproven, UnprovenStreams } from './unproven-streams.js';

export interface SlotHost {
  readonly clock: Clock;
  readonly settings: ControlSettings;
  readonly membership: { readonly isSubset: boolean };
  readonly nodeSet: NodeSet;
  readonly picker: PlacementPicker;
  readonly health: Health;
  readonly stalls: StallWatch;
  readonly unproven: UnprovenStreams;
  readonly queue: { serve(now: number): void };
}

/** Under a limit this small, overload no longer explains a timeout. */
const FLOOR_SIZE = 0.3;
/** An answer that takes this share of the timeout leaves no time to spare for a preferred place. */
const CLOSE_CALL = 0.5;

export class Slot implements Unproven {
  readonly node: Node;
  readonly sample: Sample;
  readonly #host: SlotHost;
  readonly #route: ClusterRoute;
  readonly #generation: number;
  readonly #call: QueuedCall;
  readonly #timeLeftMs: number;
  readonly #wish: Wish | undefined;
  #run: Place<Run> | undefined;
  #isHeld = false;
  #isTimed = true;
  #isStreaming = false;
  #hasEnded = false;
  #headMs = 0;
  /** While its success awaits the end of its stream. */
  #unproven: Place<Unproven> | undefined;

  constructor(host: SlotHost, call: QueuedCall, node: Node, now: number) {
    const { route } = call;
    this.node = node;
    this.#host = host;
    this.#call = call;
    this.#route = route;
    this.#generation = node.generation;
    this.#timeLeftMs = call.deadline - now;
    this.#wish = host.picker.noteSent(call, node);
    route.lastAddress = node.address.id;
    route.limit.target.leavesQueueToGuards = node.isGuarded;
    this.sample = route.limit.noteSent(call.timeoutMs, true, now);
    node.lastSentAt = now;
    if (node.life.state === 'trial') node.trials++;
    if (node.owesAnswerSince === Infinity) node.owesAnswerSince = now;
    route.health.noteSent(node, now);
    this.setHeld(true);
  }

  /** Whether it counts against the limit. It does not while its attempt waits for the caller's upload. */
  get isHeld(): boolean {
    return this.#isHeld;
  }

  get isTimed(): boolean {
    return this.#isTimed;
  }

  /** A result from before the node last went out says nothing about the node as it is now. */
  get #isCurrent(): boolean {
    return this.#generation === this.node.generation && this.node.isUsable;
  }

  setHeld(isHeld: boolean, isServed: boolean = false): void {
    if (this.#isHeld === isHeld) return;
    this.#isHeld = isHeld;
    this.node.running += isHeld ? 1 : -1;
    if (isHeld) this.#run = this.#route.enter(this.#call, this.sample.sentAt);
    else this.#route.leave(this.#call, this.#run, isServed, this.#host.clock);
    if (this.node.life.state === 'trial') this.#host.nodeSet.picker.refresh(this.node);
  }

  /** Measures its latency from now. Returns the time that this leaves out. */
  restart(now: number): number {
    const skippedMs = now - this.sample.sentAt;
    this.sample.sentAt = now;
    this.setHeld(true);
    return skippedMs;
  }

  /** It is a stream from its start. */
  untime(): void {
    this.#isTimed = false;
    this.#setStreaming(true);
  }

  /** Call once. */
  release(report: Report, now: number): void {
    const { node } = this;
    const { stalls, nodeSet } = this.#host;
    const effects = EFFECTS[report.outcome];
    node.outcomes[report.outcome]++;
    if (effects.answered) {
      node.lastAnswerAt = now;
      node.owesAnswerSince = node.running > 1 ? now : Infinity;
      if (report.carriesNotices === true) node.lastNewsAt = now;
    }
    const isOurDelay = stalls.explains(this.sample.sentAt, now);
    const wasFull = this.#route.limit.isLimiting && this.#route.limit.size >= FLOOR_SIZE;
    this.#headMs = now - this.sample.sentAt;
    const isServed = report.outcome === 'success' && report.isRejection !== true;
    if (this.#isCurrent && this.#isTimed && !isOurDelay) this.#teachLimit(report, effects.window, isServed, now);
    this.setHeld(false, isServed);
    this.#setStreaming(report.staysOpen === true && !this.#hasEnded);
    if (!this.#isCurrent) return;
    if (effects.health === 'good' && this.#isStreaming) this.#unproven = this.#host.unproven.add(this);
    else if (effects.health !== 'bad-unless-full') this.#judge(effects.health, now);
    else if (!isOurDelay) {
      // An attempt that had little time, because its call had waited, is no evidence against the node.
      const isExcused = wasFull || this.#headMs < this.#host.settings.timeoutMs / 2;
      this.#host.health.record(node, this.#route, isExcused ? 'excused' : 'failure', this.#headMs, now);
    }
    if (report.notice !== undefined && report.notice !== 'degraded') nodeSet.takeOut(node, report.notice, now);
  }

  end(isBroken: boolean): void {
    this.#hasEnded = true;
    if (!this.#isStreaming) return;
    this.#setStreaming(false);
    if (isBroken) this.node.outcomes.failure++;
    this.#conclude(isBroken);
  }

  get openedAt(): number {
    return this.sample.sentAt + this.#headMs;
  }

  prove(): void {
    this.#conclude(false);
  }

  #conclude(isBroken: boolean): void {
    const isNews = isBroken || this.#unproven !== undefined;
    if (this.#unproven !== undefined) this.#host.unproven.remove(this.#unproven);
    this.#unproven = undefined;
    if (!isNews || !this.#isCurrent) return;
    const now = this.#host.clock.now();
    this.#judge(isBroken ? 'bad' : 'good', now);
    this.#host.queue.serve(now);
  }

  #setStreaming(isStreaming: boolean): void {
    if (this.#isStreaming !== isStreaming) this.#route.countStream(this.node, isStreaming ? 1 : -1);
    this.#isStreaming = isStreaming;
  }

  #teachLimit({ isOvertaken }: Report, effect: Effects['window'], isServed: boolean, now: number): void {
    const { node, sample } = this;
    const route = this.#route;
    const { limit } = route;
    const latencyMs = this.#headMs;
    const usualMs = route.successes.meanMs;
    if (effect === 'unchanged') return;
    // An error that took as long as a real answer shows the queue as well as one.
    const isWork = isServed || latencyMs >= usualMs;
    if (isServed) route.successes.add(latencyMs);
    if (isWork && route.successes.meanMs > 0) this.#teachPicker(route.compare(latencyMs));
    else if (!isWork && effect !== 'abandoned') node.load.noteQuickError(usualMs, now);
    if (isOvertaken === true) return;
    if (effect === 'refusal' && this.#wish?.isMet === true) this.#wish.preference.noteLoss();
    if (effect === 'refusal') limit.noteRefusal(sample, now);
    else if (effect === 'abandoned') {
      route.noteTooLate(this.#call, sample.sentAt, now);
      if (latencyMs >= NEARLY_TIMED_OUT * this.#timeLeftMs) limit.noteTimeout(sample, route.waiting > 0, now);
      else limit.noteGivenUp(sample, now);
    } else if (isWork) {
      node.latency.add(latencyMs);
      limit.noteAnswer(sample, route.waiting > 0, now);
    }
  }

  #teachPicker(logRatio: number): void {
    this.node.load.noteLatency(logRatio, this.#host.membership.isSubset);
    const wish = this.#wish;
    if (wish?.isMet !== true) return wish?.preference.noteElsewhere(logRatio);
    if (this.#headMs > CLOSE_CALL * this.#call.timeoutMs) return wish.preference.noteLoss();
    const { latency, calmMs } = this.#route.limit;
    // Both, since one slow call shows nothing, and the mean remembers a queue that is gone.
    const lateMs = Math.min(this.#headMs, latency.meanMs) - calmMs;
    wish.preference.noteOwn(logRatio, lateMs / this.#call.timeoutMs);
  }

  #judge(effect: Exclude<Effects['health'], 'bad-unless-full'>, now: number): void {
    const { health, nodeSet } = this.#host;
    if (effect === 'good' || effect === 'bad')
      health.record(this.node, this.#route, effect === 'good' ? 'success' : 'failure', this.#headMs, now);
    else if (effect !== 'unchanged') nodeSet.takeOut(this.node, effect, now);
  }
}
