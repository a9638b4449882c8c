/** The call's end of an `Attempt`. It lets each be settled once, and holds its slot on the node until then. */
import type { Tenant } from '../config/tenants.js';
import type { Bill } from '../policy/queue/tenants.js';
import type { Attempt, Report } from './attempt.js';
import type { Node } from './nodes/node.js';
import type { AttemptObserver } from './observer.js';
import type { Slot } from './slot.js';

export interface AttemptOwner<Result> {
  readonly bill: Bill | undefined;
  onSettled(attempt: OpenAttempt<Result>, report: Report, result: Result | undefined): void;
  onPaused(slot: Slot): void;
  onResumed(slot: Slot, since: number): void;
}

export class OpenAttempt<Result> implements Attempt<Result> {
  readonly slot: Slot;
  readonly timeLeftMs: number;
  readonly needsNewConnection: boolean;
  readonly tenant: Tenant | undefined;
  isHedge = false;
  observer: AttemptObserver | undefined;
  #owner: AttemptOwner<Result> | undefined;
  #stop: (() => void) | undefined;

  constructor(owner: AttemptOwner<Result>, slot: Slot, timeLeftMs: number, needsNewConnection: boolean) {
    this.#owner = owner;
    this.slot = slot;
    this.tenant = owner.bill?.tenant;
    this.timeLeftMs = timeLeftMs;
    this.needsNewConnection = needsNewConnection;
  }

  get node(): Node {
    return this.slot.node;
  }

  get isOpen(): boolean {
    return this.#owner !== undefined;
  }

  settle(report: Report, result?: Result): void {
    const owner = this.#owner;
    this.close();
    owner?.onSettled(this, report, result);
  }

  end(isBroken: boolean): void {
    this.slot.end(isBroken);
  }

  whenStopped(stop: () => void): void {
    this.#stop = stop;
  }

  pause(): void {
    if (this.slot.isHeld) this.#owner?.onPaused(this.slot);
  }

  resume(since: number = -Infinity): void {
    this.#owner?.onResumed(this.slot, since);
  }

  detach(): void {
    if (this.isOpen) this.slot.untime();
    this.pause();
  }

  /** From here on, the call hears nothing more of it. */
  close(): void {
    this.#owner = undefined;
  }

  stop(): void {
    this.#stop?.();
  }
}
