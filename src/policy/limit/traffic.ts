/** How much is asked of a route and how much it serves, beside what it carried when it last had no queue. */
import { Rate } from './rate.js';
import { CLEARLY } from './rounds.js';

/** Demand is taken over a timeout, or over as long as this many calls usually need to arrive. */
const DEMAND_CALLS = 10;

export class Traffic {
  readonly throughput = new Rate();
  /** Those that are usable now. */
  nodes = 1;
  readonly #demand = new Rate();
  #usual = { nodes: 1, rate: 0, latencyMs: 0 };

  /** Answers per ms, for as many nodes as there are now. */
  get usualRate(): number {
    return (this.#usual.rate / this.#usual.nodes) * this.nodes;
  }

  /** Calls in flight, likewise. */
  get usualLoad(): number {
    return this.usualRate * this.#usual.latencyMs;
  }

  /** With more asked of the nodes than usual, higher latency is most likely a queue. Without, they may just be slower. */
  get isSurge(): boolean {
    return this.#demand.perMs > CLEARLY * this.usualRate;
  }

  /** Demand as a multiple of `rate`, less what missing nodes explain. */
  excessOver(rate: number): number {
    return (this.#demand.perMs / rate) * Math.min(1, this.nodes / this.#usual.nodes);
  }

  noteArrival(timeoutMs: number, now: number): void {
    const usualGapMs = 1 / (this.usualRate || 1);
    this.#demand.note(usualGapMs, Math.max(timeoutMs, DEMAND_CALLS * usualGapMs), now);
  }

  noteUsual(rate: number, latencyMs: number): void {
    this.#usual.nodes = this.nodes;
    this.#usual.rate = rate;
    this.#usual.latencyMs = latencyMs;
  }
}
