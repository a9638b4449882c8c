/**
 * The records of one name, added up over answers. Some servers give a few at random with no sign that there are more,
 * as Consul gives three. Only asking again tells such a sample from a whole set that has changed.
 */

/** Even a sample of one record in two is this often the same only once in 30,000 times. */
const MAX_ANSWERS_PER_REFRESH = 16;
const MAX_REFRESH_MS = 2000;
/** A pass has as many records as the set. Chance hides a record for this many passes once in nine million times. */
const MAX_MISSED_PASSES = 16;
/** A server that never repeats a record would otherwise grow the set for ever. */
const MAX_MISSED_ANSWERS = 4096;
const MAX_FAILURES = 16;

export interface Known<Found> {
  readonly record: Found;
  /** The last refresh did not show it. */
  readonly isStale: boolean;
}

export class RecordSet<Found> {
  readonly #keyOf: (record: Found) => string;
  /** With the number of the last answer that had each. */
  readonly #records = new Map<string, { readonly record: Found; readonly answer: number }>();
  #answers = 0;
  #staleUpTo = 0;
  #failures = 0;
  #isSampled = false;

  constructor(keyOf: (record: Found) => string) {
    this.#keyOf = keyOf;
  }

  get known(): Known<Found>[] {
    return Array.from(this.#records.values(), ({ record, answer }) => ({ record, isStale: answer <= this.#staleUpTo }));
  }

  /** Whether the answers of the last refresh differed. */
  get isSampled(): boolean {
    return this.#isSampled;
  }

  /** Rejects if the first question does. */
  async refresh(ask: () => Promise<readonly Found[]>): Promise<void> {
    const endsAt = performance.now() + MAX_REFRESH_MS;
    // Not before, since the records may be read while the question is open.
    const first = await ask().finally(() => (this.#staleUpTo = this.#answers));
    const [wasSampled, sizeBefore] = [this.#isSampled, this.#records.size];
    const keys = new Set(first.map(this.#keyOf));
    this.#failures = 0;
    this.#isSampled = false;
    if (keys.size === 0) return this.#records.clear();
    this.#add(first);
    // One after another, since a forwarder gives questions that overlap the same answer.
    for (let asked = 1; asked < this.#answersNeeded(keys.size, sizeBefore); asked++) {
      const next = performance.now() < endsAt ? await ask().catch(() => []) : [];
      if (next.length === 0) {
        // A server that is slow, or limits our questions, is taken to be of the kind that it was.
        this.#isSampled ||= wasSampled;
        break;
      }
      this.#add(next);
      const nextKeys = new Set(next.map(this.#keyOf));
      this.#isSampled ||= nextKeys.size !== keys.size || [...keys].some((key) => !nextKeys.has(key));
    }
    const patience = Math.min(MAX_MISSED_ANSWERS, (MAX_MISSED_PASSES * this.#records.size) / keys.size);
    const removedUpTo = this.#isSampled ? this.#answers - patience : this.#staleUpTo;
    for (const [key, { answer }] of this.#records) if (answer <= removedUpTo) this.#records.delete(key);
  }

  /** For after a refresh has failed though the server answers for other names. The records outlast a few of those. */
  noteFailure(): void {
    if (++this.#failures >= MAX_FAILURES) this.#records.clear();
  }

  #add(records: readonly Found[]): void {
    const answer = ++this.#answers;
    for (const record of records) this.#records.set(this.#keyOf(record), { record, answer });
  }

  #answersNeeded(answerSize: number, sizeBefore: number): number {
    const { size } = this.#records;
    if (this.#isSampled) return Math.min(MAX_ANSWERS_PER_REFRESH, size / answerSize);
    // A removal needs the most proof. New records need one more look, and the same ones none.
    if (size > answerSize) return MAX_ANSWERS_PER_REFRESH;
    return size > sizeBefore ? 2 : 1;
  }
}
