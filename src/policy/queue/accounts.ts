/** The work that each tenant has lately had of one cluster or guard, on all routes together. */

/** Work fades over this long, or over this many calls where those take longer to come. */
const FADES_MS = 3000;
const FADES_CALLS = 256;
/** A tenant is light with less than this share of the heaviest one's work. */
const LIGHT_SHARE = 0.5;

/** What all accounts share. */
export class Books {
  /** How far work has faded since the start, in logs. */
  faded = 0;
  totalMs = 0;
  calls = 0;
  refused = 0;
  heaviest: Account | undefined;
  #notedAt = 0;

  add(workMs: number, now: number): void {
    const step = Math.min(1 / FADES_CALLS, (now - this.#notedAt) / FADES_MS);
    this.#notedAt = now;
    this.faded += step;
    this.totalMs = this.totalMs * Math.exp(-step) + workMs;
  }
}

export class Account {
  readonly label: string;
  readonly openedAt: number;
  weight = 1;
  calls = 0;
  refused = 0;
  /** When one of its calls last had to wait behind another. */
  heldAt = -Infinity;
  readonly #books: Books;
  #workMs = 0;
  #faded = 0;

  constructor(label: string, books: Books, now: number) {
    this.label = label;
    this.#books = books;
    this.openedAt = now;
  }

  get share(): number {
    return Math.min(1, this.#recentMs / (this.#books.totalMs || Infinity));
  }

  /** Its recent work, over its weight. */
  get burden(): number {
    return this.#recentMs / this.weight;
  }

  get isLight(): boolean {
    return this.burden < LIGHT_SHARE * (this.#books.heaviest?.burden ?? 0);
  }

  get #recentMs(): number {
    return this.#workMs * Math.exp(this.#faded - this.#books.faded);
  }

  /** Whether the heaviest tenant, whoever that is, has lately been held back. */
  isHeaviestHeld(now: number): boolean {
    return now - (this.#books.heaviest?.heldAt ?? -Infinity) < FADES_MS;
  }

  count(what: 'calls' | 'refused'): void {
    this[what]++;
    this.#books[what]++;
  }

  pay(workMs: number, now: number): void {
    const books = this.#books;
    books.add(workMs, now);
    this.add(workMs);
    if (books.heaviest !== this && this.burden > (books.heaviest?.burden ?? 0)) books.heaviest = this;
  }

  /** For work that another account has paid for. */
  add(workMs: number): void {
    this.#workMs = this.#recentMs + workMs;
    this.#faded = this.#books.faded;
  }
}
