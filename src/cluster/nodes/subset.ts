/**
 * The part of a large fleet that one caller uses, so that connections and heartbeats do not grow as callers times
 * nodes. Each address draws a lot once, and the subset is the lowest lots. So a node that joins or leaves changes at
 * most one member, and callers need not know of each other.
 */
import type { Random } from '../../policy/clock.js';
import { integer, type Rules } from '../../config/options.js';
import type { Entry } from './registry-list.js';

export interface SubsetSettings {
  /** How many nodes to use when more are listed. From 3 to 100,000. Default 100. */
  size?: number;
}

export const SUBSET_RULES: Rules<SubsetSettings> = { size: integer(3, 100_000) };

/**
 * How much of one worker a caller may keep busy on each node. A heavier caller would fill its subset while other nodes
 * stand idle. Time in a queue does not count, or an overloaded fleet would make every caller widen.
 */
const MAX_WORK_PER_NODE = 0.3;
const HEADROOM = 1.25;
const MIN_SCOUTS = 10;

export class Subset {
  readonly #random: Random;
  #size = Infinity;
  #width = Infinity;
  #listed: readonly Entry[] = [];
  #lots = new Map<string, number>();
  /** Members from past the width, for a subset that has failed. */
  #scouts = new Set<string>();
  #scouted = 0;
  #mostWork = 0;

  constructor(random: Random) {
    this.#random = random;
  }

  /** Whether there are more nodes than its size, even if it has widened to all of them. */
  get applies(): boolean {
    return this.#listed.length > this.#size;
  }

  get hasScouts(): boolean {
    return this.#scouts.size > 0;
  }

  get members(): readonly Entry[] {
    const width = this.#width;
    if (!this.hasScouts) return this.#listed.slice(0, width);
    return this.#listed.filter(({ id }, place) => place < width || this.#scouts.has(id));
  }

  setListed(addresses: readonly Entry[], size: number): void {
    if (size !== this.#size) this.#width = this.#size = size;
    this.#listed = addresses;
    if (!this.applies) return this.#scouts.clear();
    const lots = new Map(addresses.map(({ id }) => [id, this.#lots.get(id) ?? this.#random()]));
    this.#lots = lots;
    this.#listed = addresses.toSorted((a, b) => lots.get(a.id)! - lots.get(b.id)!);
  }

  // Each of the rest returns whether the members may have changed.

  /** `work` is how many workers this caller has lately kept busy. */
  widenFor(work: number): boolean {
    this.#mostWork = Math.max(this.#mostWork, work);
    if (work <= MAX_WORK_PER_NODE * this.#width || this.#width >= this.#listed.length) return false;
    this.#width = this.#widthFor(work);
    return true;
  }

  /** To the most that it has needed since it was last asked. */
  narrow(): boolean {
    const before = this.#width;
    this.#width = Math.min(before, this.#widthFor(this.#mostWork));
    this.#mostWork = 0;
    return this.#width < before;
  }

  /** Adds the next few of the other nodes, going round. */
  scout(): boolean {
    const others = this.#listed.length - this.#width;
    const count = Math.min(others, Math.max(MIN_SCOUTS, this.#size));
    for (let i = 0; i < count; i++) this.#scouts.add(this.#listed[this.#width + (this.#scouted++ % others)]!.id);
    return count > 0;
  }

  dismissScouts(isKept: (id: string) => boolean): boolean {
    const before = this.#scouts.size;
    this.#scouts = new Set([...this.#scouts].filter(isKept));
    return this.#scouts.size < before;
  }

  isScout(id: string): boolean {
    return this.#scouts.has(id);
  }

  /** How many listed nodes a member stands for. A scout was searched for, so it is no sample. */
  weightOf(id: string): number {
    return this.isScout(id) ? 1 : Math.max(1, this.#listed.length / this.#width);
  }

  #widthFor(work: number): number {
    return Math.max(this.#size, Math.ceil((HEADROOM * work) / MAX_WORK_PER_NODE));
  }
}
