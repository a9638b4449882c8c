/**
 * Metered recovery, as proposed in brpc's issue 709. After every node broke, the first one back would get all the
 * traffic and break again. So with q nodes revived a call passes with probability q / (k * n), where n nodes can just
 * carry the load and k is the redundancy. It ends when q reaches k * n, or when q is above 0 and has stood still for
 * the hold time.
 */
import type { Random } from './clock.js';
import { integer, milliseconds, number, type Rule, section } from '../config/options.js';

export interface RecoverySettings {
  /** How many nodes can just carry the full load. From 1 to 100,000. */
  minNodes: number;
  /** Metering aims at this multiple of `minNodes`. From 1 to 100. Default 1. */
  redundancy?: number;
  /** Metering ends once the number of revived nodes has stood still for this long. At least 1 ms. */
  holdMs: number;
}

export const RECOVERY_RULE: Rule<RecoverySettings> = section<RecoverySettings>(
  { minNodes: integer(1, 100_000), redundancy: number(1, 100), holdMs: milliseconds(1) },
  ['minNodes', 'holdMs'],
);

/** Metered recovery began or ended. */
export interface RecoveryEvent {
  readonly active: boolean;
  /** The nodes that are on trial or better, and how many end the metering. */
  readonly evidence: { readonly usable: number; readonly enough: number };
}

/** `unannounced` lasts until one call has been told that no node is left. Later ones hear of the recovery. */
type Phase = 'idle' | 'unannounced' | 'metering';

export class MeteredRecovery {
  readonly #enoughNodes: number;
  readonly #holdMs: number;
  readonly #onChange: (event: RecoveryEvent) => void;
  #phase: Phase = 'idle';
  #usable = 0;
  #changedAt = 0;

  constructor({ minNodes, redundancy = 1, holdMs }: RecoverySettings, onChange: (event: RecoveryEvent) => void) {
    this.#enoughNodes = minNodes * redundancy;
    this.#holdMs = holdMs;
    this.#onChange = onChange;
  }

  /** To be told of each change in the number of usable nodes. */
  setUsable(usable: number, now: number): void {
    this.#endIfDone(now);
    if (usable !== this.#usable) this.#changedAt = now;
    this.#usable = usable;
    if (usable === 0 && this.#phase === 'idle') {
      this.#phase = 'unannounced';
      this.#tell(true);
    }
    this.#endIfDone(now);
  }

  passRate(now: number): number {
    this.#endIfDone(now);
    return this.#phase === 'idle' ? 1 : this.#usable / this.#enoughNodes;
  }

  /** The reason to refuse this call, if there is one. */
  refusal(now: number, random: Random): 'unavailable' | 'recovering' | undefined {
    const passRate = this.passRate(now);
    if (passRate === 1) return undefined;
    const isFirst = this.#phase === 'unannounced';
    this.#phase = 'metering';
    if (isFirst && this.#usable === 0) return 'unavailable';
    return random() < passRate ? undefined : 'recovering';
  }

  #endIfDone(now: number): void {
    if (this.#phase === 'idle' || this.#usable === 0) return;
    if (this.#usable < this.#enoughNodes && now - this.#changedAt < this.#holdMs) return;
    this.#phase = 'idle';
    this.#tell(false);
  }

  #tell(active: boolean): void {
    this.#onChange({ active, evidence: { usable: this.#usable, enough: this.#enoughNodes } });
  }
}
