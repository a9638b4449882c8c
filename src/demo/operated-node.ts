/** One node of a fleet, under orders that may come in any order and before the last is done. */
import { messageOf } from '../text/printable.js';
import type { Fleet } from './fleet.js';
import { callsPerSecondAt } from './service.js';
import { GRACE_MS } from './story.js';

type Fault = 'slow' | 'broken';

/** Long calls make a small capacity, so that overloading it takes little CPU. */
export const HEALTHY_MS = 160;
const SLOW_MS = 4 * HEALTHY_MS;

export class OperatedNode {
  readonly address: string;
  /** Why it did not start, until the next try. */
  failure: string | undefined;
  readonly #fleet: Fleet;
  readonly #index: number;
  readonly #faults = new Set<Fault>();
  /** A later order replaces this object, which is how the earlier one knows to give up. */
  #transition: { readonly state: 'starting' | 'draining' } | undefined;

  constructor(fleet: Fleet, index: number) {
    this.#fleet = fleet;
    this.#index = index;
    this.address = fleet.addresses[index]!;
  }

  get state(): 'up' | 'down' | 'starting' | 'draining' {
    return this.#transition?.state ?? (this.#fleet.isLive(this.#index) ? 'up' : 'down');
  }

  get capacityPerSecond(): number {
    return this.state !== 'up' || this.has('broken') ? 0 : callsPerSecondAt(this.#serviceMs);
  }

  get #serviceMs(): number {
    return this.has('slow') ? SLOW_MS : HEALTHY_MS;
  }

  has(fault: Fault): boolean {
    return this.state === 'up' && this.#faults.has(fault);
  }

  toggle(fault: Fault): void {
    if (!this.#faults.delete(fault)) this.#faults.add(fault);
    this.#fleet.setCondition(this.#index, { serviceMs: this.#serviceMs, isBroken: this.has('broken') });
  }

  kill(): Promise<void> {
    this.#transition = undefined;
    return this.#fleet.kill(this.#index);
  }

  async start(): Promise<void> {
    if (this.state === 'down') await this.#replaceAfter('starting', this.#fleet.kill(this.#index));
  }

  async redeploy(): Promise<void> {
    if (this.state === 'up') await this.#replaceAfter('draining', this.#fleet.stop(this.#index, GRACE_MS));
  }

  async #replaceAfter(state: 'starting' | 'draining', exit: Promise<unknown>): Promise<void> {
    const waiting = (this.#transition = { state });
    await exit;
    if (this.#transition !== waiting) return;
    const starting = (this.#transition = { state: 'starting' } as const);
    this.#faults.clear();
    this.failure = undefined;
    const failure = await this.#fleet.start(this.#index).then(() => undefined, messageOf);
    if (this.#transition !== starting) return;
    this.#transition = undefined;
    this.failure = failure;
  }
}
