/**
 * The addresses of one name, by the system's own lookup. Only that knows all that the machine is set up to ask. But it
 * cannot be cancelled: while DNS is silent it holds one of the two threads that Node has for lookups, and the exit.
 */
import { lookup } from 'node:dns/promises';
import { isIP, isIPv4 } from 'node:net';
import { requireDescriptor } from '../../runtime/descriptors.js';
import { type DnsQueries, type HostRecord, noneIfAbsent } from './queries.js';
import { readHostsFile } from './hosts-file.js';

const MIN_UNHEARD_PAUSE_MS = 60_000;

/** All sources take turns, so that a thread is left for the rest of the process. Each waits for one lookup at a time. */
let lastInLine: Promise<unknown> = Promise.resolve();

export class SystemLookup {
  readonly #name: string;
  readonly #family: number;
  /** Servers that have never answered us may not be what the system asks, as under a VPN. So it still gets a try. */
  #nextUnheardTryAt = -Infinity;
  #hadIpv4 = false;

  /** A `family` of 0 is both. */
  constructor(name: string, family: number) {
    this.#name = name;
    this.#family = family;
  }

  /** Call before each round of `hosts`. Rejects if a lookup would only wait for silent servers. */
  async requireServers(queries: DnsQueries): Promise<void> {
    if (isIP(this.#name) !== 0 || readHostsFile(this.#family)(this.#name).length > 0) return;
    const silence = await queries.silenceAbout(this.#name);
    if (silence === undefined) this.#nextUnheardTryAt = Infinity;
    else if (performance.now() < this.#nextUnheardTryAt) throw silence;
  }

  /** A name that does not exist has no records. Any other failure rejects. */
  async hosts(signal: AbortSignal): Promise<HostRecord[]> {
    let records = await this.#ask(this.#family, signal);
    // One "no such name" may come from a lack of descriptors that was over by the time of the answer.
    if (records.length === 0) records = await this.#ask(this.#family, signal);
    const hasIpv4 = records.some(({ address }) => isIPv4(address));
    // Asked for both kinds, the system hides a failure of one. The records are of no use, since a search for one kind
    // goes past the name that has only the other, and may end at a stranger's.
    if (this.#family === 0 && !hasIpv4) {
      if (this.#hadIpv4 || records.length === 0) await this.#ask(4, signal);
      if (records.length === 0) await this.#ask(6, signal);
    }
    this.#hadIpv4 = hasIpv4;
    return records;
  }

  async #ask(family: number, signal: AbortSignal): Promise<HostRecord[]> {
    const answer = lastInLine.then(() => {
      signal.throwIfAborted();
      return lookup(this.#name, { all: true, family }).catch(noneIfAbsent);
    });
    lastInLine = answer.catch(() => {
      this.#nextUnheardTryAt = Math.max(this.#nextUnheardTryAt, performance.now() + MIN_UNHEARD_PAUSE_MS);
    });
    const records = await answer;
    if (records.length === 0) requireDescriptor();
    return records;
  }
}
