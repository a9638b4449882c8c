/** A doubly linked list. Adding and removing cost O(1). */

export interface Place<T> {
  readonly item: T;
  older: Place<T> | undefined;
  newer: Place<T> | undefined;
}

export class Line<T> {
  oldest: Place<T> | undefined;
  newest: Place<T> | undefined;

  add(item: T): Place<T> {
    const place: Place<T> = { item, older: this.newest, newer: undefined };
    if (this.newest === undefined) this.oldest = place;
    else this.newest.newer = place;
    return (this.newest = place);
  }

  /** Call once for each place. */
  remove(place: Place<T>): void {
    const { older, newer } = place;
    // Or one place that has outlived a collection would keep all that came after it, until the next full one.
    place.older = place.newer = undefined;
    if (older === undefined) this.oldest = newer;
    else older.newer = newer;
    if (newer === undefined) this.newest = older;
    else newer.older = older;
  }
}
