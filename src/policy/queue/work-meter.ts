/**
 * Tells a call's work from its wait for a pool. Behind a queue every call takes long, and a cheap one would seem nearly as
 * dear as any other. But a pool starts calls in turn. So a call must be at work once all before it have been served, and
 * has been for a while once a later one has.
 */
import { Line, type Place } from './line.js';

/** One call that is running. */
export interface Run {
  readonly startedAt: number;
  /** When it began to work, at the latest, or `Infinity` while nothing has shown that. */
  workingSince: number;
}

export class WorkMeter {
  readonly #running = new Line<Run>();

  noteStart(now: number): Place<Run> {
    return this.#running.add({ startedAt: now, workingSince: this.#running.oldest === undefined ? now : Infinity });
  }

  /** `lowestMs` is the least that any call of the route takes. */
  noteEnd(place: Place<Run>, isServed: boolean, lowestMs: number, now: number): void {
    if (isServed && place.older === undefined && place.newer !== undefined) {
      const next = place.newer.item;
      next.workingSince = Math.min(next.workingSince, now);
    }
    for (let earlier = place.older; isServed && earlier?.item.workingSince === Infinity; earlier = earlier.older)
      earlier.item.workingSince = now - lowestMs;
    this.#running.remove(place);
  }
}
