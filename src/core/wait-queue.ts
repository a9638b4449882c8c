/**
 * Calls that wait for room. They leave by criticality, and within one the newest first: under lasting overload some
 * must be refused, and the newest has the most time left to succeed. Adding and removing cost O(1).
 */
import { CRITICALITIES, type Criticality, perCriticality } from './criticality.js';

export interface Place<T> {
  readonly item: T;
  readonly criticality: Criticality;
  older: Place<T> | undefined;
  newer: Place<T> | undefined;
}

interface Line<T> {
  oldest: Place<T> | undefined;
  newest: Place<T> | undefined;
}

export class WaitQueue<T> {
  readonly #lines = perCriticality((): Line<T> => ({ oldest: undefined, newest: undefined }));
  #length = 0;

  get length(): number {
    return this.#length;
  }

  add(item: T, criticality: Criticality): Place<T> {
    const line = this.#lines[criticality];
    const place: Place<T> = { item, criticality, older: line.newest, newer: undefined };
    if (line.newest === undefined) line.oldest = place;
    else line.newest.newer = place;
    line.newest = place;
    this.#length++;
    return place;
  }

  /** Call once for each place. */
  remove({ criticality, older, newer }: Place<T>): void {
    const line = this.#lines[criticality];
    if (older === undefined) line.oldest = newer;
    else older.newer = newer;
    if (newer === undefined) line.newest = older;
    else newer.older = older;
    this.#length--;
  }

  /** The place that leaves next, or the one that leaves after `place`. */
  next(place?: Place<T>): Place<T> | undefined {
    if (place?.older !== undefined) return place.older;
    for (
      let i = place === undefined ? 0 : CRITICALITIES.indexOf(place.criticality) + 1;
      i < CRITICALITIES.length;
      i++
    ) {
      const { newest } = this.#lines[CRITICALITIES[i]!];
      if (newest !== undefined) return newest;
    }
    return undefined;
  }

  /** The place that would leave last. */
  last(): Place<T> | undefined {
    const lowest = CRITICALITIES.findLast((criticality) => this.#lines[criticality].oldest !== undefined);
    return lowest === undefined ? undefined : this.#lines[lowest].oldest;
  }
}
