/** The nodes of all priorities but the best. RFC 2782 has a caller use the best priority that it can reach. */
import type { Random } from '../../policy/clock.js';
import type { Entry } from './registry-list.js';
import { Subset } from './subset.js';

export const priorityOf = ({ priority = 0 }: Entry): number => priority;

export class Backups {
  readonly #random: Random;
  /** By priority, the best first. */
  #tiers = new Map<number, Subset>();
  /** The worst priority in use. */
  #reach = -Infinity;

  constructor(random: Random) {
    this.#random = random;
  }

  get members(): Entry[] {
    return [...this.#tiers].flatMap(([priority, tier]) => (priority <= this.#reach ? tier.members : []));
  }

  get areInUse(): boolean {
    return this.#reach > -Infinity;
  }

  get hasMore(): boolean {
    return this.#nextPriority !== undefined;
  }

  /** Returns the entries of the best priority, which are no backups. */
  takeFrom(entries: readonly Entry[], subsetSize: number): readonly Entry[] {
    const groups = new Map<number, Entry[]>();
    for (const entry of entries) {
      const priority = priorityOf(entry);
      if (!groups.has(priority)) groups.set(priority, []);
      groups.get(priority)!.push(entry);
    }
    const [best, ...others] = [...groups].sort(([a], [b]) => a - b);
    this.#tiers = new Map(others.map(([each]) => [each, this.#tiers.get(each) ?? new Subset(this.#random)]));
    for (const [priority, group] of others) this.#tiers.get(priority)!.setListed(group, subsetSize);
    return best?.[1] ?? [];
  }

  /** Takes the next priority into use. Returns whether there was one. */
  engage(): boolean {
    const priority = this.#nextPriority;
    this.#reach = priority ?? this.#reach;
    return priority !== undefined;
  }

  /** A node of this priority serves, so none that is worse is needed. Returns whether the members may have changed. */
  releaseAfter(priority: number): boolean {
    const before = this.#reach;
    this.#reach = this.#tiers.has(priority) ? priority : -Infinity;
    return this.#reach !== before;
  }

  get #nextPriority(): number | undefined {
    return [...this.#tiers.keys()].find((priority) => priority > this.#reach);
  }
}
