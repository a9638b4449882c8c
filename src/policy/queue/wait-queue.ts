/** Calls that wait for room. They leave by criticality, and within one by age. Adding and removing cost O(1). */
import { CRITICALITIES, type Criticality, perCriticality, rankOf } from '../criticality.js';

export interface QueueEntry<T> {
  readonly item: T;
  readonly criticality: Criticality;
  older: QueueEntry<T> | undefined;
  newer: QueueEntry<T> | undefined;
}

interface Line<T> {
  oldest: QueueEntry<T> | undefined;
  newest: QueueEntry<T> | undefined;
}

export class WaitQueue<T> {
  readonly #lines = perCriticality((): Line<T> => ({ oldest: undefined, newest: undefined }));
  #length = 0;

  get length(): number {
    return this.#length;
  }

  add(item: T, criticality: Criticality): QueueEntry<T> {
    const line = this.#lines[criticality];
    const place: QueueEntry<T> = { item, criticality, older: line.newest, newer: undefined };
    if (line.newest === undefined) line.oldest = place;
    else line.newest.newer = place;
    line.newest = place;
    this.#length++;
    return place;
  }

  /** Call once for each place. */
  remove(place: QueueEntry<T>): void {
    const { criticality, older, newer } = place;
    // Or one place that has outlived a collection would keep all that came after it, until the next full one.
    place.older = place.newer = undefined;
    const line = this.#lines[criticality];
    if (older === undefined) line.oldest = newer;
    else older.newer = newer;
    if (newer === undefined) line.newest = older;
    else newer.older = older;
    this.#length--;
  }

  /** The place that leaves next, or the one that leaves after `place`. */
  next(first: 'newest' | 'oldest', place?: QueueEntry<T>): QueueEntry<T> | undefined {
    const neighbour = first === 'newest' ? place?.older : place?.newer;
    if (neighbour !== undefined) return neighbour;
    const from = place === undefined ? 0 : rankOf(place.criticality) + 1;
    for (let i = from; i < CRITICALITIES.length; i++) {
      const head = this.#lines[CRITICALITIES[i]!][first];
      if (head !== undefined) return head;
    }
    return undefined;
  }

  oldestOf(criticality: Criticality): QueueEntry<T> | undefined {
    return this.#lines[criticality].oldest;
  }

  /** The oldest of the least critical. */
  last(): QueueEntry<T> | undefined {
    const lowest = CRITICALITIES.findLast((criticality) => this.#lines[criticality].oldest !== undefined);
    return lowest === undefined ? undefined : this.#lines[lowest].oldest;
  }
}
