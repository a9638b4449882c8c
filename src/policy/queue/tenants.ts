/**
 * Who has been using a cluster or a guard. A tenant gets a share of its own only once it has been known for a moment.
 * Until then it is one of the newcomers, who have one share together. So a new id for each request earns nothing.
 */
import { labelOf, type Tenant, type TenantWeights } from '../../config/tenants.js';
import { RecentMap } from '../recent-map.js';
import { Account, Books } from './accounts.js';

export interface TenantSnapshot {
  /** Its label. `(none)` stands for the calls that name no tenant, and `(others)` sums up those past the tenth. */
  readonly tenant: string;
  /** Its part of the recent work, from 0 to 1. */
  readonly share: number;
  readonly calls: number;
  readonly refused: number;
}

const NEW_FOR_MS = 1000;
/** So many are remembered of the known tenants, and apart from them of the new ones, who could otherwise push them out. */
const REMEMBERED = 5000;
const HEAVIEST = 10;

/** Whose one call is. */
export class Bill {
  /** For passing on to other services. */
  readonly tenant: Tenant | undefined;
  /** The account whose share it uses. */
  readonly payer: Account;
  /** Among the newcomers, a tenant's first calls go before another's later ones. This is the log of its number. */
  readonly turn: number;
  readonly #own: Account;

  constructor(tenant: Tenant | undefined, own: Account, payer: Account = own) {
    this.tenant = tenant;
    this.payer = payer;
    this.#own = own;
    own.count('calls');
    this.turn = own === payer ? 0 : Math.floor(Math.log2(own.calls));
  }

  noteWork(workMs: number, now: number): void {
    this.payer.pay(workMs, now);
    if (this.#own !== this.payer) this.#own.add(workMs);
  }

  noteRefusal(): void {
    this.#own.count('refused');
  }
}

export class Tenants {
  readonly #books = new Books();
  readonly #known = new RecentMap<string, Account>(REMEMBERED);
  readonly #new = new RecentMap<string, Account>(REMEMBERED);
  readonly #nobody = new Account('(none)', this.#books, 0);
  readonly #newcomers = new Account('(new)', this.#books, 0);
  #weights = new Map<string, number>();
  #isInUse = false;

  get heaviest(): TenantSnapshot[] {
    const rows = [this.#nobody, ...this.#known.values, ...this.#new.values]
      .filter(({ calls }) => calls > 0)
      .map(({ label, share, calls, refused }) => ({ tenant: label, share, calls, refused }))
      .sort((a, b) => b.share - a.share)
      .slice(0, HEAVIEST);
    const rest = (key: 'share' | 'calls' | 'refused', all: number): number =>
      Math.max(
        0,
        rows.reduce((left, row) => left - row[key], all),
      );
    const { calls, refused, totalMs } = this.#books;
    const share = rest('share', Math.sign(totalMs));
    const others = { tenant: '(others)', share, calls: rest('calls', calls), refused: rest('refused', refused) };
    return others.calls === 0 ? rows : [...rows, others];
  }

  setWeights(weights: TenantWeights = {}): void {
    this.#weights = new Map(Object.entries(weights).map(([id, weight]) => [labelOf(id), weight]));
  }

  /** Nothing, until some call has named a tenant. A weight of our own outranks one that came with the call. */
  billFor(tenant: Tenant | undefined, now: number): Bill | undefined {
    if (tenant === undefined) return this.#isInUse ? new Bill(undefined, this.#nobody) : undefined;
    this.#isInUse = true;
    const { label } = tenant;
    const weight = this.#weights.get(label) ?? tenant.weight;
    let account = this.#known.get(label);
    if (account === undefined) {
      account = this.#new.get(label) ?? this.#new.set(label, new Account(label, this.#books, now));
      if (weight === undefined && now - account.openedAt < NEW_FOR_MS)
        return new Bill(tenant, account, this.#newcomers);
      this.#new.delete(label);
      this.#known.set(label, account);
    }
    account.weight = weight ?? 1;
    return new Bill({ label, weight }, account);
  }
}
