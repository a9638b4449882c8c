/** Questions that can be cancelled, to the system's DNS servers or else to those that a target names. */
import type { SrvRecord } from 'node:dns';
import { Resolver } from 'node:dns/promises';
import { searchOrder } from './resolv-conf.js';

export interface HostRecord {
  readonly address: string;
  /** In seconds. The system's lookup gives none. */
  readonly ttl?: number;
}

const NO_RECORD = new Set(['ENOTFOUND', 'ENODATA']);

/** A name that does not exist has no records. Any other failure rejects. */
export class DnsQueries {
  readonly #servers: readonly string[] | undefined;
  readonly #family: number;
  readonly #signal: AbortSignal;
  readonly #pending = new Set<() => void>();
  readonly #asked = new Set<string>();
  #resolver: Resolver | undefined;

  /** A `family` of 0 is both. */
  constructor(servers: readonly string[] | undefined, family: number, signal: AbortSignal) {
    this.#servers = servers;
    this.#family = family;
    this.#signal = signal;
    signal.addEventListener('abort', () => this.#pending.forEach((cancel) => cancel()));
  }

  /** `full` is the name that had the records. The search goes no further than `last`. */
  async services(name: string, last: string | undefined): Promise<{ records: SrvRecord[]; full?: string }> {
    let failure: Error | undefined;
    for (const [place, full] of (this.#servers === undefined ? searchOrder(name) : [name]).entries()) {
      try {
        const records = await this.#query(`SRV ${full}`, (resolver) => resolver.resolveSrv(full));
        if (records.length > 0) return { records, full };
      } catch (error) {
        // A server may refuse all public names. But past a search domain that fails, the name may be a stranger's.
        if (place > 0 || full !== name) throw error;
        failure = error as Error;
      }
      if (full === last) break;
    }
    if (failure !== undefined) throw failure;
    return { records: [] };
  }

  /** Asks what the system's lookup would, in its order, and gives the error if the servers leave a question open. */
  async silenceAbout(name: string): Promise<Error | undefined> {
    for (const full of searchOrder(name)) {
      const error = await this.#send(`A ${full}`, (resolver) => resolver.resolve4(full)).then(
        () => undefined,
        (thrown: unknown) => thrown as NodeJS.ErrnoException,
      );
      this.#signal.throwIfAborted();
      if (error?.code !== 'ENOTFOUND') return error?.code === 'ETIMEOUT' ? error : undefined;
    }
    return undefined;
  }

  /** The name is taken as it stands, with no search. */
  async hosts(name: string): Promise<HostRecord[]> {
    const answers = await Promise.allSettled([
      this.#family === 6 ? [] : this.#query(`A ${name}`, (resolver) => resolver.resolve4(name, { ttl: true })),
      this.#family === 4 ? [] : this.#query(`AAAA ${name}`, (resolver) => resolver.resolve6(name, { ttl: true })),
    ]);
    const [first, second] = answers;
    // Many servers fail on AAAA alone. But a list without its A records would drop nodes that are fine.
    if (first.status === 'rejected') throw first.reason as Error;
    if (second.status === 'rejected' && first.value.length === 0) throw second.reason as Error;
    return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  }

  #query<Found>(question: string, ask: (resolver: Resolver) => Promise<Found[]>): Promise<Found[]> {
    return this.#send(question, ask).catch(noneIfAbsent);
  }

  async #send<Found>(question: string, ask: (resolver: Resolver) => Promise<Found[]>): Promise<Found[]> {
    this.#signal.throwIfAborted();
    // In some versions of Node a resolver has a cache, so it gets each question once. It does get different ones, since
    // it knows by then which of its servers are down.
    if (this.#resolver === undefined || this.#asked.has(question)) {
      this.#resolver = new Resolver({ timeout: 1500, tries: 2 });
      if (this.#servers !== undefined) this.#resolver.setServers(this.#servers);
      this.#asked.clear();
    }
    this.#asked.add(question);
    const resolver = this.#resolver;
    const cancel = (): void => resolver.cancel();
    this.#pending.add(cancel);
    try {
      return await ask(resolver);
    } finally {
      this.#pending.delete(cancel);
    }
  }
}

export function noneIfAbsent(error: NodeJS.ErrnoException): never[] {
  if (NO_RECORD.has(error.code ?? '')) return [];
  throw error;
}
