/** Sends a call to its key's node, or else into the caller's zone, while that has room. Otherwise the least busy gets it. */
import type { Random } from '../../policy/clock.js';
import type { Node } from '../nodes/node.js';
import { KeyHomes } from './key-homes.js';
import { LeastRequestPicker } from './least-request.js';
import { type PickedCall, type Picker, requiredNode } from './picker.js';
import { Preference } from './preference.js';

/** Where an attempt was meant to go, and whether it did. */
export interface Wish {
  readonly preference: Preference;
  readonly isMet: boolean;
}

export class PlacementPicker implements Picker {
  /** The attempts that had a key, or were made by a caller with a zone, by where they went. */
  readonly counts = { home: 0, away: 0, local: 0, remote: 0 };
  readonly #settings: { readonly zone: string | undefined };
  readonly #random: Random;
  readonly #all: LeastRequestPicker;
  readonly #local: LeastRequestPicker;
  readonly #localNodes = new Set<Node>();
  readonly #forZone = new Preference();
  readonly #homes = new KeyHomes();
  /** Of the call that was last picked for. */
  #home: Node | undefined;

  constructor(settings: { readonly zone: string | undefined }, random: Random) {
    this.#settings = settings;
    this.#random = random;
    this.#all = new LeastRequestPicker(random);
    this.#local = new LeastRequestPicker(random, (node) => this.#localNodes.has(node));
  }

  get hasRoom(): boolean {
    return this.#all.hasRoom;
  }

  pick(call: PickedCall, now: number, avoid?: readonly Node[]): Node | undefined {
    const leastBusy = this.#all.pick(call, now, avoid);
    if (call.keyHash === undefined && this.#settings.zone === undefined) return leastBusy;
    const home = (this.#home = this.#homeOf(call, avoid));
    // Where calls wait for room, none can be left unused.
    if (leastBusy === undefined || leastBusy === home || call.route.isShort || requiredNode(call)) return leastBusy;
    if (home !== undefined && this.#prefers(home, leastBusy, home.load.preference, call, now)) return home;
    // A node that is returning needs its calls, in whatever zone it is.
    if (this.#localNodes.has(leastBusy) || leastBusy.life.state !== 'in-service') return leastBusy;
    const local = this.#localNodes.size > 0 ? this.#local.pick(call, now, avoid) : undefined;
    return local !== undefined && this.#prefers(local, leastBusy, this.#forZone, call, now) ? local : leastBusy;
  }

  noteSent({ keyHash }: PickedCall, node: Node): Wish | undefined {
    const { zone } = this.#settings;
    if (keyHash === undefined && zone === undefined) return undefined;
    if (zone !== undefined) this.counts[node.zone === zone ? 'local' : 'remote']++;
    const home = keyHash === undefined ? undefined : this.#home;
    if (keyHash !== undefined) this.counts[node === home ? 'home' : 'away']++;
    if (home !== undefined) return { preference: home.load.preference, isMet: node === home };
    return this.#localNodes.size === 0 ? undefined : { preference: this.#forZone, isMet: node.zone === zone };
  }

  pickAny(nodes: readonly Node[], fits: (node: Node) => boolean): Node | undefined {
    return this.#all.pickAny(nodes, fits);
  }

  refresh(node: Node): void {
    const { zone } = this.#settings;
    if (zone !== undefined && node.zone === zone && node.life.state === 'in-service') this.#localNodes.add(node);
    else if (this.#localNodes.delete(node)) this.#forZone.drop();
    this.#all.refresh(node);
    this.#local.refresh(node);
    this.#homes.refresh(node);
  }

  deferTrial(node: Node, relapses: number): void {
    this.#all.deferTrial(node, relapses);
  }

  /** A node that is returning gets its keys back by degrees. Until then they go where they went while it was out. */
  #homeOf({ keyHash }: PickedCall, avoid: readonly Node[] | undefined): Node | undefined {
    if (keyHash === undefined) return undefined;
    return this.#homes.homeOf(keyHash, (node) => avoid?.includes(node) !== true && this.#all.mayTakeOwn(node));
  }

  #prefers(wanted: Node, other: Node, { lead }: Preference, { route }: PickedCall, now: number): boolean {
    return this.#all.loadOf(wanted, route, now) - this.#all.loadOf(other, route, now) + this.#random() < lead;
  }
}
