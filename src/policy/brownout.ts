/**
 * Puts the features that follow one signal in order of value. While the signal is pressed they go off, lowest first,
 * spread evenly over `DESCENT_MS`, so that the descent can stop as soon as enough has been given up. They return in
 * reverse, each after its quiet spell: min(12, 2^relapses) * quietMs.
 */
import { Backoff } from './breaker/backoff.js';
import { type Criticality, rankOf } from './criticality.js';

export interface Switchable {
  readonly criticality: Criticality;
  readonly quietMs: number;
  /** Whether switching it off would shed any load. It would not if it is held, or off already. */
  readonly canGoOff: boolean;
}

interface Rung<Item> {
  readonly item: Item;
  readonly backoff: Backoff;
  /** Set while this brownout has it off. */
  spellMs: number | undefined;
}

const DESCENT_MS = 450;
/** Long enough for a return that brings the pressure back to show, before the next is risked. */
const BETWEEN_RETURNS_MS = 2000;
const MAX_SPELL_FACTOR = 12;

export class Brownout<Item extends Switchable> {
  /** From the lowest value to the highest. */
  readonly #rungs: Rung<Item>[] = [];
  readonly #onChange: (item: Item, isOff: boolean) => void;
  #nextStepAt: number | undefined;
  #pressedAt = -Infinity;
  #returnedAt = -Infinity;

  constructor(onChange: (item: Item, isOff: boolean) => void) {
    this.#onChange = onChange;
  }

  /** Among equals, the first to be added is the first to go. */
  add(item: Item): void {
    const backoff = new Backoff({ openMs: item.quietMs, maxOpenMs: MAX_SPELL_FACTOR * item.quietMs, growth: 2 });
    this.#rungs.push({ item, backoff, spellMs: undefined });
    this.#rungs.sort((a, b) => rankOf(b.item.criticality) - rankOf(a.item.criticality));
  }

  observe(isPressed: boolean, now: number): void {
    if (isPressed) this.#descend(now);
    else this.#climb(now);
  }

  #descend(now: number): void {
    this.#pressedAt = now;
    this.#nextStepAt ??= now;
    for (const rung of this.#rungs) {
      if (rung.spellMs !== undefined) continue;
      if (rung.item.canGoOff) {
        if (now < this.#nextStepAt) return;
        this.#nextStepAt += DESCENT_MS / Math.max(1, this.#rungs.length - 1);
      }
      // A held feature is passed at no cost in time, and is in its place when the hold ends.
      rung.spellMs = rung.backoff.goOut(now);
      this.#onChange(rung.item, true);
    }
    this.#nextStepAt = undefined;
  }

  #climb(now: number): void {
    this.#nextStepAt = undefined;
    const rung = this.#rungs.findLast(({ spellMs }) => spellMs !== undefined);
    if (rung?.spellMs === undefined || now - this.#pressedAt < rung.spellMs) return;
    if (now - this.#returnedAt < Math.min(BETWEEN_RETURNS_MS, rung.item.quietMs)) return;
    this.#returnedAt = now;
    rung.spellMs = undefined;
    rung.backoff.noteServing(now);
    this.#onChange(rung.item, false);
  }
}
