/**
 * How far to believe a registry. A node that it drops from a list is gone. But a registry that lists nothing, or that
 * has just come back, has more likely lost its data than the service all of its nodes. So the nodes that it no longer
 * lists are then kept for as long as they answer, or until they have had time to register again.
 */
import type { Address } from '../../config/address.js';

export interface Entry extends Address {
  /** As in an SRV record, the lowest comes first. */
  readonly priority?: number | undefined;
  /** Listed on the registry's earlier word, which it has neither repeated nor taken back. */
  readonly isStale?: boolean | undefined;
}

/** What this caller knows of a node. It is `gone` once it has left or died, and another service may have its address. */
export type Sighting = (entry: Entry) => 'in-use' | 'unused' | 'gone';

/** A guard registers again within a few seconds, and the leases that lapse together do so within one lease's life. */
const DOUBT_MS = 15_000;

export class RegistryList {
  #listed: readonly Entry[] = [];
  /** Not listed, and used all the same. */
  readonly #kept = new Map<string, Entry>();
  /** Dropped within the time of doubt, oldest first. */
  readonly #dropped = new Map<string, { readonly entry: Entry; readonly at: number }>();
  #keptUntil = Infinity;
  #doubtsNext = false;

  get entries(): readonly Entry[] {
    return this.#kept.size === 0 ? this.#listed : [...this.#listed, ...this.#kept.values()];
  }

  get counts(): { readonly listed: number; readonly kept: number } {
    return { listed: this.#listed.length, kept: this.#kept.size };
  }

  /** Those that are kept, and those that an empty list would bring back. */
  get unlisted(): Entry[] {
    return [...this.#kept.values(), ...Array.from(this.#dropped.values(), ({ entry }) => entry)];
  }

  get hasUnlisted(): boolean {
    return this.#kept.size + this.#dropped.size > 0;
  }

  isKept(id: string): boolean {
    return this.#kept.has(id);
  }

  noteUnreachable(): void {
    this.#doubtsNext = true;
  }

  markAllStale(): void {
    this.#listed = this.#listed.map((entry) => ({ ...entry, isStale: true }));
  }

  update(entries: readonly Entry[], sight: Sighting, now: number): void {
    const ids = new Set(entries.map(({ id }) => id));
    const isDoubted = this.#doubtsNext || entries.length === 0;
    this.forget((entry) => ids.has(entry.id) || sight(entry) === 'gone');
    this.#expireDropped(now);
    for (const entry of this.#listed) {
      if (ids.has(entry.id) || sight(entry) === 'gone') continue;
      // From here on it is watched, so it needs the registry's word no longer.
      const watched = { ...entry, isStale: false };
      if (isDoubted) this.#kept.set(entry.id, watched);
      else if (sight(entry) === 'in-use') this.#dropped.set(entry.id, { entry: watched, at: now });
    }
    if (entries.length === 0) {
      // Leases lapse one after another, and the last node alone could not carry the load of all.
      for (const [id, { entry }] of this.#dropped) this.#kept.set(id, entry);
      this.#dropped.clear();
    }
    if (isDoubted) this.#keptUntil = entries.length === 0 ? Infinity : now + DOUBT_MS;
    this.#doubtsNext = entries.length === 0;
    this.#listed = entries;
  }

  review(now: number): void {
    this.#expireDropped(now);
    // While the registry cannot be heard, nobody could have registered again.
    if (now >= this.#keptUntil && !this.#doubtsNext) this.#kept.clear();
  }

  /** Only the registry can bring back an unlisted node that has been forgotten. */
  forget(isOver: (entry: Entry) => boolean): void {
    for (const entry of this.unlisted) {
      if (!isOver(entry)) continue;
      this.#kept.delete(entry.id);
      this.#dropped.delete(entry.id);
    }
  }

  #expireDropped(now: number): void {
    for (const [id, { at }] of this.#dropped) if (now - at > DOUBT_MS) this.#dropped.delete(id);
  }
}
