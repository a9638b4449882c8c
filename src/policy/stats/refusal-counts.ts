import { CRITICALITIES, type Criticality, perCriticality } from '../criticality.js';

export class RefusalCounts<Reason extends string> {
  readonly #counts = perCriticality((): Partial<Record<Reason, number>> => ({}));

  add(reason: Reason, criticality: Criticality): void {
    this.#counts[criticality][reason] = this.of(reason, criticality) + 1;
  }

  of(reason: Reason, criticality: Criticality): number {
    return this.#counts[criticality][reason] ?? 0;
  }

  /** Only the reasons that have been given. */
  byReason(): Partial<Record<Reason, number>> {
    const sums: Partial<Record<Reason, number>> = {};
    for (const criticality of CRITICALITIES) {
      for (const reason of Object.keys(this.#counts[criticality]) as Reason[])
        sums[reason] = (sums[reason] ?? 0) + this.of(reason, criticality);
    }
    return sums;
  }
}
