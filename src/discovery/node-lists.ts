/** Follows a source, and makes addresses of what it lists. One bad entry never costs the others. */
import type { Entry } from '../cluster/nodes/registry-list.js';
import { type Address, readAddress } from '../config/address.js';
import type { OptionError } from '../config/options.js';
import { withoutAddressSecrets } from '../text/secrets.js';
import { shown } from '../text/shown.js';
import { realClock } from '../runtime/clock.js';
import { asError, stayConnected, type RegistryEvent, reportingNew, type UnreadableEvent } from './reconnect.js';
import type { Detail, DetailedSource } from './registry.js';

export const MAX_NODES = 100_000;
const MIN_WEIGHT = 0.01;

export interface ListWatcher {
  needsHttp(): boolean;
  /** `existing` has the ids of the nodes that still exist, where the registry knows that. */
  onList(entries: readonly Entry[], existing: ReadonlySet<string> | undefined): void;
  /** Called for every failure, where `onRegistry` tells only of the first. */
  onFault(error: Error): void;
  onRegistry(event: RegistryEvent): void;
  onUnreadable(event: UnreadableEvent): void;
}

/** Returns the function that stops it. */
export function followNodes(source: DetailedSource, watcher: ListWatcher): () => void {
  const name = withoutAddressSecrets(source.name ?? 'a source of your own');
  const report = reportingNew(name, (event) => watcher.onUnreadable(event));
  /** Most entries stay from one list to the next, and need no reading again. */
  let known = new Map<unknown, Address>();
  let hasListed = false;

  function readAll(entries: readonly unknown[], problems: string[]): Map<unknown, Address> {
    const readable = new Map<unknown, Address>();
    for (const entry of entries) {
      try {
        if (typeof entry === 'string') readable.set(entry, known.get(entry) ?? readAddress(entry, []));
        else problems.push(`An entry must be text, but is ${shown(entry)}`);
      } catch (error) {
        problems.push(`An entry ${(error as OptionError).problem}`);
      }
    }
    return readable;
  }

  function read(details: readonly Detail[]): Entry[] {
    const problems: string[] = [];
    known = readAll(
      details.map(({ address }) => address),
      problems,
    );
    const byId = new Map<string, Entry>();
    for (const { address: typed, priority = 0, isStale = false, weight, zone } of details) {
      const address = known.get(typed);
      if (address === undefined) continue;
      // Several records may lead to one node, and the best of them counts.
      const twin = byId.get(address.id);
      byId.set(address.id, {
        ...address,
        // A registry's 0 means rarely, unless all have it.
        weight: typeof weight === 'number' ? Math.max(MIN_WEIGHT, weight) : undefined,
        zone: typeof zone === 'string' ? zone : undefined,
        ...(twin !== undefined && twin.priority! <= priority && { weight: twin.weight, zone: twin.zone }),
        priority: Math.min(priority, twin?.priority ?? priority),
        isStale: isStale && twin?.isStale !== false,
      });
    }
    const all = [...byId.values()];
    const isHttp = watcher.needsHttp() || 2 * all.filter(({ http }) => http !== undefined).length >= all.length;
    const fits = ({ http }: Address): boolean => (isHttp ? http !== undefined : http?.hasScheme !== true);
    for (const { id } of all.filter((each) => !fits(each)))
      problems.push(`${id} speaks another protocol than the cluster`);
    report(problems);
    return all.filter(fits);
  }

  async function spell(signal: AbortSignal, onContact: () => void): Promise<void> {
    try {
      await new Promise((done, fail) => {
        // It never throws, since a user's source may call it from an event listener.
        const update = (entries: readonly string[]): void =>
          isList(entries) ? updateInDetail(Array.from(entries, (address) => ({ address }))) : fail(notAList(entries));
        const updateInDetail = (details: readonly Detail[], existing?: readonly string[]): void => {
          if (signal.aborted) return;
          if (!isList(details)) return fail(notAList(details));
          hasListed = true;
          onContact();
          watcher.onList(
            read(details),
            existing && new Set(Array.from(readAll(existing, []).values(), ({ id }) => id)),
          );
        };
        Promise.resolve(source.watch({ update, updateInDetail, signal })).then(done, fail);
      });
      if (!hasListed)
        throw new TypeError("The source's watch ended without having called update. Its promise must wait for that");
      // A poll that finds no change need not repeat its list.
      onContact();
    } catch (error) {
      if (!signal.aborted) watcher.onFault(asError(error));
      throw error;
    }
  }

  return stayConnected(name, spell, { clock: realClock, random: Math.random }, (event) => watcher.onRegistry(event));
}

const isList = (given: unknown): boolean => Array.isArray(given) && given.length <= MAX_NODES;

const notAList = (given: unknown): TypeError =>
  new TypeError(`A source must give a list of up to ${MAX_NODES} addresses, but gave ${shown(given)}`);
