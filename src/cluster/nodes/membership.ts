/** Decides which addresses are in use: those that are listed or kept, of many a subset, and backups at need. */
import type { Address } from '../../config/address.js';
import type { Clock, Random, Timer } from '../../policy/clock.js';
import { Backups, priorityOf } from './backups.js';
import type { Emit } from '../events.js';
import type { NodeSet } from './node-set.js';
import { type Entry, RegistryList, type Sighting } from './registry-list.js';
import type { ControlSettings } from '../settings.js';
import { Subset } from './subset.js';
import { type TcpCheck, TcpChecks } from './tcp-checks.js';

const REVIEW_MS = 500;
/** This many are enough to judge by, and a caller that has them early would swamp its subset before the review. */
const EARLY_SUCCESSES_PER_NODE = 5;
/** A subset is a fair sample, so while a few of it serve, the rest of the fleet is no better. Two, to act before none does. */
const MIN_USABLE = 2;
/** Narrowing closes connections and forgets nodes, so it waits until a need has passed for good. */
const REVIEWS_PER_NARROWING = 60;
/** Scouts are replaced before their silence counts, so after this many rounds nobody waits for their verdict. */
const MAX_VAIN_SEARCHES = 4;

export class Membership {
  /** Why the registry cannot be followed. It explains a refusal while there is no node. */
  fault: Error | undefined;
  readonly #settings: ControlSettings;
  readonly #clock: Clock;
  readonly #emit: Emit;
  readonly #nodeSet: () => NodeSet;
  readonly #subset: Subset;
  readonly #backups: Backups;
  readonly #checks: TcpChecks | undefined;
  #list = new RegistryList();
  #isAwaited: boolean;
  #isChanging = false;
  #told: Membership['counts'] | undefined;
  #isStopped = false;
  #successes = 0;
  #busyMs = 0;
  #countsSince = 0;
  #reviews = 0;
  #vainSearches = 0;
  #timer: Timer | undefined;

  /** With no `addresses`, a registry's first list is still to come. */
  constructor(
    addresses: readonly Address[] | undefined,
    settings: ControlSettings,
    world: {
      readonly clock: Clock;
      readonly random: Random;
      readonly emit: Emit;
      readonly tcpCheck?: TcpCheck | undefined;
    },
    nodeSet: () => NodeSet,
  ) {
    this.#settings = settings;
    this.#clock = world.clock;
    this.#emit = world.emit;
    this.#nodeSet = nodeSet;
    this.#subset = new Subset(world.random);
    this.#backups = new Backups(world.random);
    this.#checks = world.tcpCheck && new TcpChecks(world.tcpCheck);
    this.#isAwaited = addresses === undefined;
    if (addresses !== undefined) this.#list.update(addresses, () => 'unused', 0);
    this.#subset.setListed(this.#list.entries, settings.subsetSize);
    if (addresses !== undefined) this.#told = this.counts;
  }

  get members(): readonly Entry[] {
    return [...this.#subset.members, ...this.#backups.members];
  }

  get isSubset(): boolean {
    return this.#subset.applies;
  }

  get hasBackup(): boolean {
    return this.#backups.hasMore;
  }

  get isAwaited(): boolean {
    return this.#isAwaited;
  }

  get counts(): { readonly listed: number; readonly kept: number } {
    return this.#list.counts;
  }

  /** How many of all the listed nodes are usable, to judge by the members. */
  get usableOfAll(): number {
    const { nodes, usable } = this.#nodeSet();
    if (!this.#subset.applies) return usable;
    return Math.round(
      nodes.reduce((sum, node) => sum + (node.isUsable ? this.#subset.weightOf(node.address.id) : 0), 0),
    );
  }

  /** A list that is beyond doubt, such as a config's. */
  setAddresses(entries: readonly Entry[]): void {
    this.#list = new RegistryList();
    this.noteList(entries);
  }

  /** What a registry lists now. One that knows which nodes still exist, listed or not, gives their ids too. */
  noteList(entries: readonly Entry[], existing?: ReadonlySet<string>): void {
    this.#isAwaited = false;
    this.fault = undefined;
    const sight = this.#sighting();
    this.#list.update(
      entries,
      (entry) => (existing?.has(entry.id) === false ? 'gone' : sight(entry)),
      this.#clock.now(),
    );
    this.relist();
  }

  /** Whoever listed these nodes is no longer followed, and would not tell of their end. */
  noteSourceLeft(): void {
    this.#list.markAllStale();
    this.relist();
  }

  noteUnreachable(fault: Error | undefined): void {
    this.fault = fault;
    this.#list.noteUnreachable();
  }

  /** For after the settings have changed. */
  relist(): void {
    if (this.#isAwaited) return;
    const before = JSON.stringify(this.#told);
    const { subsetSize } = this.#settings;
    this.#subset.setListed(this.#backups.takeFrom(this.#list.entries, subsetSize), subsetSize);
    this.#apply();
    // A new backup changes no member.
    if (this.hasBackup) this.#nodeSet().checkNoneLeft();
    this.#told = this.counts;
    if (JSON.stringify(this.#told) !== before) this.#emit('list', this.#told);
  }

  engageBackup(): boolean {
    const isEngaged = this.#backups.engage();
    if (isEngaged) this.#apply();
    return isEngaged;
  }

  noteSuccess(unqueuedMs: number): void {
    this.#busyMs += unqueuedMs;
    if (++this.#successes !== EARLY_SUCCESSES_PER_NODE * this.#settings.subsetSize || !this.#subset.applies) return;
    // Not in the middle of settling an attempt.
    this.#clock.setBackgroundTimer(0, this.#widenEarly);
  }

  /** The first scouts go out at once, and later ones with each review. */
  noteUsableChange(): void {
    if (this.#isChanging || this.#nodeSet().usable >= MIN_USABLE || this.#subset.hasScouts) return;
    if (this.#subset.scout()) this.#apply();
  }

  /** For once the node set has been made. */
  start(): void {
    const { applies } = this.#subset;
    const needsReview = applies || this.#list.hasUnlisted || this.#backups.areInUse;
    if (!this.#list.hasUnlisted) this.#checks?.stop();
    if (this.#timer !== undefined || this.#isStopped || !needsReview) return;
    this.#successes = this.#busyMs = 0;
    this.#countsSince = this.#clock.now();
    this.#timer = this.#clock.setBackgroundTimer(REVIEW_MS, this.#review);
  }

  stop(): void {
    this.#isStopped = true;
    this.#timer?.cancel();
    this.#checks?.stop();
  }

  #apply(): void {
    const nodeSet = this.#nodeSet();
    const inUse = new Set(nodeSet.nodes.map(({ address }) => address.id));
    // Nobody has watched a stale node outside the node set, so it joins only once the registry has named it again.
    const members = this.members.filter((entry) => entry.isStale !== true || inUse.has(entry.id));
    const stale = new Set(members.flatMap(({ id, isStale }) => (isStale === true ? id : [])));
    // The node set may turn to the backups in the middle of a change.
    const wasChanging = this.#isChanging;
    this.#isChanging = true;
    nodeSet.setAddresses(members, this.#clock.now(), (id) => this.#subset.isScout(id));
    nodeSet.markKept((id) => stale.has(id) || this.#list.isKept(id));
    this.#isChanging = wasChanging;
    this.start();
  }

  readonly #review = (): void => {
    const now = this.#clock.now();
    if (this.#list.hasUnlisted) this.#reviewUnlisted(now);
    if (this.#backups.areInUse) this.#reviewBackups();
    if (this.#subset.applies) {
      const isTimeToNarrow = ++this.#reviews % REVIEWS_PER_NARROWING === 0;
      const changes = [
        this.#subset.widenFor(this.#work(now)),
        isTimeToNarrow && this.#subset.narrow(),
        this.#reviewScouts(isTimeToNarrow),
      ];
      if (changes.includes(true)) this.#apply();
    }
    this.#timer = undefined;
    this.start();
  };

  readonly #widenEarly = (): void => {
    const now = this.#clock.now();
    if (!this.#isStopped && now > this.#countsSince && this.#subset.widenFor(this.#work(now))) this.#apply();
  };

  /** How many workers it has kept busy since the last review. */
  #work(now: number): number {
    return this.#busyMs / (now - this.#countsSince);
  }

  /**
   * Scouts that find nothing do not stay. Otherwise, after an outage of the whole fleet, every caller would be waiting
   * at the door of the first node to return.
   */
  #reviewScouts(isTimeToNarrow: boolean): boolean {
    const subset = this.#subset;
    const { nodes, usable } = this.#nodeSet();
    this.#vainSearches = usable === 0 && subset.hasScouts ? this.#vainSearches + 1 : 0;
    if (this.#vainSearches >= MAX_VAIN_SEARCHES) this.#nodeSet().noteNoneLeft();
    if (!subset.hasScouts) return usable < MIN_USABLE && subset.scout();
    const found = new Set(nodes.flatMap(({ isUsable, address: { id } }) => (isUsable && subset.isScout(id) ? id : [])));
    const areNeeded = !isTimeToNarrow || usable - found.size < MIN_USABLE;
    const hasDismissed = subset.dismissScouts((id) => areNeeded && found.has(id));
    return (usable < MIN_USABLE && subset.scout()) || hasDismissed;
  }

  #reviewUnlisted(now: number): void {
    const listing = this.#list;
    const { kept } = listing.counts;
    const sight = this.#sighting();
    listing.review(now);
    listing.forget((entry) => sight(entry) === 'gone');
    const lost = this.#checks?.tick(this.#withoutHeartbeat(listing.unlisted));
    listing.forget(({ id }) => lost?.has(id) === true);
    if (listing.counts.kept < kept) this.relist();
  }

  /** Those in use come first. A scout counts as having none, since it is replaced before its silence shows. */
  #withoutHeartbeat(entries: readonly Entry[]): Entry[] {
    const nodeSet = this.#nodeSet();
    const steady = nodeSet.nodes.filter(({ address }) => !this.#subset.isScout(address.id));
    const hasHeartbeat = new Map(steady.map((node) => [node.address.id, nodeSet.hasHeartbeat(node)]));
    return [false, undefined].flatMap((has) => entries.filter(({ id }) => hasHeartbeat.get(id) === has));
  }

  /** A trial proves nothing yet, so the backups stay until a better node has passed it. */
  #reviewBackups(): void {
    const serving = this.#nodeSet().nodes.filter(({ life }) => life.state === 'in-service' || life.state === 'ramping');
    const best = serving.reduce((least, { address }) => Math.min(least, priorityOf(address)), Infinity);
    if (best < Infinity && this.#backups.releaseAfter(best)) this.#apply();
  }

  /** A stale node outside the node set may have died unseen. */
  #sighting(): Sighting {
    const nodes = new Map(this.#nodeSet().nodes.map((node) => [node.address.id, node]));
    return ({ id, isStale }) => {
      const node = nodes.get(id);
      if (node === undefined) return isStale === true ? 'gone' : 'unused';
      return node.isGone ? 'gone' : 'in-use';
    };
  }
}
