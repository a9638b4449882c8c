/** What became of every call to one fleet. Times are from the start of the story. */
export interface CallRecord {
  readonly startedAt: number;
  readonly endedAt: number;
  readonly wasServed: boolean;
  /** The share of the load that the live nodes had capacity for when the call started, at most 1. */
  readonly servableShare: number;
}

export interface Tally {
  readonly calls: number;
  readonly served: number;
  readonly failed: number;
  /** How many of the calls the live nodes had capacity for. */
  readonly servable: number;
}

export class Ledger {
  readonly #records: CallRecord[] = [];

  add(record: CallRecord): void {
    this.#records.push(record);
  }

  startedBetween(from: number, to: number): Tally {
    return tally(this.#records.filter(({ startedAt }) => startedAt >= from && startedAt < to));
  }

  endedBetween(from: number, to: number): Tally {
    return tally(this.#records.filter(({ endedAt }) => endedAt >= from && endedAt < to));
  }
}

function tally(records: readonly CallRecord[]): Tally {
  const served = records.filter(({ wasServed }) => wasServed).length;
  const servable = Math.round(records.reduce((sum, { servableShare }) => sum + servableShare, 0));
  return { calls: records.length, served, failed: records.length - served, servable };
}
