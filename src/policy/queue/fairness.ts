/** All that one route knows of its tenants: whose turn it is, what their calls cost, and who is the cause of a queue. */
import { type Criticality, rankOf } from '../criticality.js';
import type { AdaptiveLimit } from '../limit/adaptive-limit.js';
import { DearLimit } from './dear-limit.js';
import type { Place } from './line.js';
import { type Flow, Shares } from './shares.js';
import type { Bill } from './tenants.js';
import { type Run, WorkMeter } from './work-meter.js';

export interface Billed {
  readonly criticality: Criticality;
  /** When it began to wait. */
  readonly arrivedAt: number;
  /** Where there are tenants. */
  readonly bill: Bill | undefined;
  /** Set here, once it has a bill. */
  inFlow?: { readonly flow: Flow<unknown>; place: Place<unknown> | undefined };
}

/** A call that nothing overtook shows only that it was no dearer than those after it. It counts as this much of the usual. */
const UNPROVEN_SHARE = 0.9;
/** A guard's queue changes the order of calls, so that a wait can look like work. There, work is at most this many quickest calls. */
const MAX_BEHIND_GUARD = 2;

export class Fairness<T extends Billed> {
  readonly #limit: AdaptiveLimit;
  /** By rank of criticality. */
  readonly #shares: Shares<unknown>[] = [];
  readonly #meter = new WorkMeter();
  readonly #dear = new DearLimit();
  #heavyAt = -Infinity;

  constructor(limit: AdaptiveLimit) {
    this.#limit = limit;
  }

  add(item: T): void {
    const inFlow = this.#inFlowOf(item);
    if (inFlow.flow.waiting > 0) item.bill!.payer.heldAt = item.arrivedAt;
    inFlow.place = this.#sharesOf(item).add(inFlow.flow, item.bill!.turn, item);
  }

  remove(item: T): void {
    const { flow, place } = item.inFlow!;
    this.#sharesOf(item).remove(flow, item.bill!.turn, place!);
  }

  hasRoom(item: T, now: number): boolean {
    return this.#dear.hasRoom(this.#inFlowOf(item).flow, now);
  }

  /** Whose turn it is, among the tenants that wait at this criticality and have room. */
  next(criticality: Criticality, ignoresLimits: boolean, now: number): Flow<T> | undefined {
    const flow = this.#shares[rankOf(criticality)]?.next((each) => ignoresLimits || this.#dear.hasRoom(each, now));
    return flow as Flow<T> | undefined;
  }

  /** The oldest call of the tenant that has the most waiting beside `item`. */
  firstToGo(item: T): T {
    const { longest } = this.#sharesOf(item);
    const isLonger = longest !== undefined && longest.waiting > (item.inFlow?.flow.waiting ?? 0);
    return isLonger ? (longest.line.oldest!.item as T) : item;
  }

  noteStart(item: T, now: number): Place<Run> {
    this.#sharesOf(item).noteStart(this.#inFlowOf(item).flow);
    return this.#meter.noteStart(now);
  }

  noteEnd(item: T, run: Place<Run>, isServed: boolean, now: number): void {
    const { bill, inFlow } = item;
    const { flow } = inFlow!;
    const { latency, target, traffic, isLimiting } = this.#limit;
    const tookMs = now - run.item.startedAt;
    this.#meter.noteEnd(run, isServed, Math.min(tookMs, latency.lowestMs), now);
    if (isServed) flow.quickestMs = Math.min(flow.quickestMs, tookMs);
    const workMs = Math.min(tookMs, this.#workOf(flow, now - run.item.workingSince, isServed));
    this.#dear.noteEnd(flow, tookMs, isLimiting && !target.leavesQueueToGuards, now);
    this.#sharesOf(item).noteEnd(flow, workMs);
    bill!.noteWork(workMs, now);
    if (!flow.payer.isLight) this.#heavyAt = now;
    const isInnocent = now - this.#heavyAt > target.timeoutMs && !traffic.isSurge && flow.payer.isHeaviestHeld(now);
    target.isBystander = this.#dear.isLimiting || isInnocent;
  }

  /** `seenMs` is how long it is known to have worked, if at all. */
  #workOf({ costMs, quickestMs }: Flow<unknown>, seenMs: number, isServed: boolean): number {
    const { latency, target } = this.#limit;
    const usualMs = isServed ? UNPROVEN_SHARE * costMs : costMs;
    const workMs = Math.max(latency.lowestMs, seenMs < 0 ? usualMs : seenMs);
    return target.leavesQueueToGuards ? Math.min(workMs, MAX_BEHIND_GUARD * quickestMs) : workMs;
  }

  #sharesOf({ criticality }: T): Shares<unknown> {
    return (this.#shares[rankOf(criticality)] ??= new Shares());
  }

  #inFlowOf(item: T): NonNullable<Billed['inFlow']> {
    const { latency, baseline } = this.#limit;
    return (item.inFlow ??= {
      flow: this.#sharesOf(item).flowOf(item.bill!.payer, Math.min(latency.lowestMs, baseline.ms) || 1),
      place: undefined,
    });
  }
}
