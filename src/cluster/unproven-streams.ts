/** Answers whose success is not known until their body has ended. Most end at once, so all share one timer. */
import type { Clock, Timer } from '../policy/clock.js';
import { Line, type Place } from '../policy/queue/line.js';

/** A stream that has lasted this long is a success, whatever becomes of it. */
const PROVEN_AFTER_MS = 1000;

export interface Unproven {
  readonly openedAt: number;
  /** It must `remove` its place. */
  prove(): void;
}

export class UnprovenStreams {
  readonly #clock: Clock;
  readonly #line = new Line<Unproven>();
  #timer: Timer | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(stream: Unproven): Place<Unproven> {
    this.#timer ??= this.#clock.setBackgroundTimer(PROVEN_AFTER_MS, this.#review);
    return this.#line.add(stream);
  }

  remove(place: Place<Unproven>): void {
    this.#line.remove(place);
  }

  stop(): void {
    this.#timer?.cancel();
  }

  readonly #review = (): void => {
    const line = this.#line;
    const openedBy = this.#clock.now() - PROVEN_AFTER_MS;
    while (line.oldest !== undefined && line.oldest.item.openedAt <= openedBy) line.oldest.item.prove();
    this.#timer = line.oldest && this.#clock.setBackgroundTimer(line.oldest.item.openedAt - openedBy + 1, this.#review);
  };
}
