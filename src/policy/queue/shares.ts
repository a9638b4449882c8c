/**
 * Start-time fair queueing among the tenants that wait for one route at one criticality. Each is charged the work that its
 * calls turn out to need, over its weight, and the one charged least goes next. An idle tenant saves up nothing.
 */
import { RecentMap } from '../recent-map.js';
import type { Account } from './accounts.js';
import { Line, type Place } from './line.js';

/** One that has been forgotten only loses its debt. */
const REMEMBERED = 500;
/** With more tenants waiting, each start goes to the least charged of the next so many. */
const COMPARED = 32;
const COST_WEIGHT = 0.2;

/** One tenant's calls. */
export class Flow<T> {
  /** By the `turn` of their bills. */
  readonly lines: (Line<T> | undefined)[] = [];
  quickestMs = Infinity;
  waiting = 0;
  running = 0;
  /** Among the flows that wait. */
  index = 0;
  #settledMs = 0;
  /** What a call is taken to cost until it has ended. */
  costMs: number;
  readonly payer: Account;

  constructor(payer: Account, costMs: number) {
    this.payer = payer;
    this.costMs = costMs;
  }

  /** Where its next call is. Some must wait. */
  get line(): Line<T> {
    return this.lines.find((line) => line?.oldest !== undefined)!;
  }

  get chargedMs(): number {
    return this.#settledMs + (this.running * this.costMs) / this.payer.weight;
  }

  catchUp(virtualMs: number): void {
    this.#settledMs += Math.max(0, virtualMs - this.chargedMs);
  }

  noteEnd(workMs: number): void {
    this.running--;
    this.#settledMs += workMs / this.payer.weight;
    this.costMs += COST_WEIGHT * (workMs - this.costMs);
  }
}

export class Shares<T> {
  readonly #flows = new RecentMap<Account, Flow<T>>(REMEMBERED);
  readonly #waiting: Flow<T>[] = [];
  #cursor = 0;
  /** What the last tenant to start had been charged. */
  #virtualMs = 0;

  /** Whose turn it is, among those that wait and have room. */
  next(hasRoom: (flow: Flow<T>) => boolean): Flow<T> | undefined {
    const flows = this.#waiting;
    let best: Flow<T> | undefined;
    for (let step = 0; step < flows.length && (step < COMPARED || best === undefined); step++) {
      const flow = flows[(this.#cursor + step) % flows.length]!;
      if ((best === undefined || flow.chargedMs < best.chargedMs) && hasRoom(flow)) best = flow;
    }
    return best;
  }

  /** The one that has the most waiting, or with very many, of some. */
  get longest(): Flow<T> | undefined {
    return this.#waiting
      .slice(0, COMPARED)
      .reduce<Flow<T> | undefined>((a, b) => (a !== undefined && a.waiting >= b.waiting ? a : b), undefined);
  }

  flowOf(payer: Account, usualMs: number): Flow<T> {
    const flow = this.#flows.get(payer) ?? this.#flows.set(payer, new Flow(payer, usualMs));
    if (flow.waiting === 0) flow.catchUp(this.#virtualMs);
    return flow;
  }

  add(flow: Flow<T>, turn: number, item: T): Place<T> {
    if (flow.waiting++ === 0) flow.index = this.#waiting.push(flow) - 1;
    return (flow.lines[turn] ??= new Line()).add(item);
  }

  remove(flow: Flow<T>, turn: number, place: Place<T>): void {
    flow.lines[turn]!.remove(place);
    if (--flow.waiting > 0) return;
    const last = this.#waiting.pop()!;
    if (last !== flow) this.#waiting[(last.index = flow.index)] = last;
  }

  noteStart(flow: Flow<T>): void {
    this.#virtualMs = Math.max(this.#virtualMs, flow.chargedMs);
    this.#cursor = (this.#cursor + COMPARED) % (this.#waiting.length || 1);
    flow.running++;
  }

  /** Calls that turn out cheaper than was thought earn no credit, since the others have caught up with the higher figure. */
  noteEnd(flow: Flow<T>, workMs: number): void {
    flow.noteEnd(workMs);
    flow.catchUp(this.#virtualMs);
  }
}
