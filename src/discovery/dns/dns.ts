/** DNS has no watch, so a name is asked for again when its records expire. */
import type { SrvRecord } from 'node:dns';
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ipv4Mistake } from '../../config/ipv4.js';
import { DnsQueries, type HostRecord } from './queries.js';
import { RecordSet } from './record-set.js';
import { readHostsFile } from './hosts-file.js';
import { addressMaker, type Location, requireKnownSettings, requirePlain } from '../location.js';
import type { DetailedSource } from '../registry.js';
import { SystemLookup } from './system-lookup.js';

interface Found {
  readonly host: string;
  readonly port: number;
  readonly priority: number;
  readonly weight?: number;
  readonly isStale: boolean;
  /** When to ask again. */
  readonly ttlMs: number;
}

type Finder = (queries: DnsQueries, signal: AbortSignal) => Promise<Found[]>;
type Target = readonly [name: string, hosts: RecordSet<HostRecord>];
type Failures = Map<RecordSet<HostRecord>, Error>;

const [MIN_TTL_MS, MAX_TTL_MS] = [1000, 300_000];
/** Node gives no TTL for an SRV record, for the system's own lookup, or for an answer of "no such name". */
const UNKNOWN_TTL_MS = 5000;
/** The queries for hundreds of targets at once would overflow a socket's buffer. */
const MAX_TARGETS_AT_ONCE = 32;
/** A list should have its backups from the start, but their site may be the one that is cut off. */
const MAX_BACKUP_WAIT_MS = 250;
const HOST_AND_PORT = /^([\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::([1-9]\d{0,4}))?\/?$/;

export function dnsNodes(location: Location): DetailedSource {
  const { kind, settings, fail } = location;
  requirePlain(location);
  requireKnownSettings(location, ['server', 'family', 'scheme']);
  const [, name, port] = HOST_AND_PORT.exec(location.authority + location.path) ?? [];
  const isSrv = kind === 'dns+srv';
  if (name === undefined || isSrv !== (port === undefined) || Number(port) > 65_535)
    return fail('must be spelled as dns://name:port or dns+srv://_service._tcp.name');
  const mistake = ipv4Mistake(name);
  if (mistake !== undefined) fail(mistake);
  const { server, family } = settings;
  if (family !== undefined && family !== '4' && family !== '6') fail('must have family=4 or family=6');
  const addressOf = addressMaker(location);
  const servers = server?.split(',');
  if (servers?.every(isServer) === false) fail('must give its server as an IP address, with or without a port');
  const kinds = Number(family ?? 0);
  const find = isSrv
    ? srvFinder(name, () => (servers === undefined ? readHostsFile(kinds) : () => []))
    : hostFinder(name, Number(port), servers === undefined ? new SystemLookup(name, kinds) : undefined);

  return {
    name: location.name,
    async watch({ updateInDetail, signal }) {
      const queries = new DnsQueries(servers, kinds, signal);
      for (;;) {
        const found = await find(queries, signal);
        updateInDetail(
          found.map((each) => ({
            address: addressOf(each.host, each.port),
            priority: each.priority,
            weight: each.weight,
            isStale: each.isStale,
          })),
        );
        const longestMs = isSrv || found.length === 0 ? UNKNOWN_TTL_MS : MAX_TTL_MS;
        const ttlMs = found.reduce((least, each) => Math.min(least, each.ttlMs), longestMs);
        await sleep(Math.max(MIN_TTL_MS, ttlMs), undefined, { signal, ref: false });
      }
    },
  };
}

const newHosts = (): RecordSet<HostRecord> => new RecordSet(({ address }) => address);

/** A sample is soon followed by another, whatever its TTL, since it takes many to show that a record has gone. */
function foundIn(hosts: RecordSet<HostRecord>, port: number): Found[] {
  return hosts.known.map(({ record: { address, ttl }, isStale }) => {
    const ttlMs = hosts.isSampled ? 0 : ttl === undefined ? UNKNOWN_TTL_MS : 1000 * ttl;
    return { host: address, port, priority: 0, isStale, ttlMs };
  });
}

function hostFinder(name: string, port: number, system: SystemLookup | undefined): Finder {
  const hosts = newHosts();
  return async (queries, signal) => {
    await system?.requireServers(queries);
    await hosts.refresh(() => system?.hosts(signal) ?? queries.hosts(name));
    return foundIn(hosts, port);
  };
}

/** A target that cannot be looked up keeps its addresses for a while, and does not hold back the news of the others. */
function srvFinder(service: string, readLocal: () => (name: string) => string[]): Finder {
  const services = new RecordSet<SrvRecord>(({ name, port, priority }) => `${name.toLowerCase()} ${port} ${priority}`);
  let targets = new Map<string, RecordSet<HostRecord>>();
  /** A service that is scaled to zero has no records, and the search must not go on to a stranger's. */
  let foundAt: string | undefined;
  /** It may outlast a round, and what it finds is then listed by the next. */
  let backupsRefresh: Promise<void> | undefined;
  return async (queries) => {
    await services.refresh(async () => {
      const { records, full } = await queries.services(service, foundAt);
      foundAt = full ?? foundAt;
      return records;
    });
    // RFC 2782: a target of "." means that there is no service.
    const known = services.known.filter(({ record }) => /[^.]/.test(record.name));
    targets = new Map(known.map(({ record: { name } }) => [name, targets.get(name) ?? newHosts()]));
    const localAddresses = readLocal();
    // A target is a full name. The system's lookup would search for it, and a wildcard in a search domain would answer.
    const hostsOf = async (name: string): Promise<HostRecord[]> => {
      const local = localAddresses(name);
      return local.length > 0 ? local.map((address) => ({ address })) : queries.hosts(name);
    };
    const tiers = tiersOf(known.flatMap(({ record, isStale }) => (isStale ? [] : record))).map((names) =>
      names.map((name): Target => [name, targets.get(name)!]),
    );
    const failures: Failures = new Map();
    let hasAnswer = false;
    while (!hasAnswer && tiers.length > 0) {
      const tier = tiers.shift()!;
      for (const [hosts, error] of await refreshAll(tier, hostsOf)) failures.set(hosts, error);
      hasAnswer = tier.some(([, hosts]) => !failures.has(hosts) && hosts.known.length > 0);
    }
    const [failure] = failures.values();
    if (failure !== undefined && !hasAnswer) throw failure;
    noteAll(failures);
    if (tiers.length > 0) {
      backupsRefresh ??= refreshAll(tiers.flat(), hostsOf)
        .then(noteAll)
        .finally(() => (backupsRefresh = undefined));
      await Promise.race([backupsRefresh, sleep(MAX_BACKUP_WAIT_MS, undefined, { ref: false })]);
    }
    return known.flatMap(({ record: { name, port, priority, weight }, isStale }) =>
      foundIn(targets.get(name)!, port).map((found) => ({
        ...found,
        priority,
        weight,
        isStale: isStale || found.isStale,
        ttlMs: services.isSampled ? 0 : found.ttlMs,
      })),
    );
  };
}

/** The names of the targets by their best priority, the best first. */
function tiersOf(records: readonly SrvRecord[]): string[][] {
  const tiers = new Map<number, string[]>();
  const seen = new Set<string>();
  for (const { name, priority } of records.toSorted((a, b) => a.priority - b.priority)) {
    if (seen.has(name)) continue;
    seen.add(name);
    if (!tiers.has(priority)) tiers.set(priority, []);
    tiers.get(priority)!.push(name);
  }
  return [...tiers.values()];
}

async function refreshAll(
  targets: readonly Target[],
  hostsOf: (name: string) => Promise<HostRecord[]>,
): Promise<Failures> {
  const failures: Failures = new Map();
  const refresh = ([name, hosts]: Target): Promise<unknown> =>
    hosts.refresh(() => hostsOf(name)).catch((error: unknown) => failures.set(hosts, error as Error));
  for (let at = 0; at < targets.length; at += MAX_TARGETS_AT_ONCE)
    await Promise.all(targets.slice(at, at + MAX_TARGETS_AT_ONCE).map(refresh));
  return failures;
}

function noteAll(failures: Failures): void {
  for (const hosts of failures.keys()) hosts.noteFailure();
}

/** Node's own check wraps a port that is too high, and aborts the process on port 0. */
function isServer(typed: string): boolean {
  const [, bracketed, plain, port = 53] = /^(?:\[(.+)\]|([\d.]+))(?::([1-9]\d*))?$/.exec(typed) ?? [];
  return !typed.includes('%') && isIP(bracketed ?? plain ?? typed) !== 0 && Number(port) <= 65_535;
}
