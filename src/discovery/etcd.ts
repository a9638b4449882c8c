/** etcd 3.4 and later, through its JSON gateway. Bytes are base64, 64-bit numbers are text, and defaults are left out. */
import { randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { formatEndpoint, isLoopback, isWildcard } from '../config/endpoint.js';
import type { Clock } from '../policy/clock.js';
import { type Location, originsOf, requireKnownSettings } from './location.js';
import { type Ask, RegistryClient, requireTlsForItsSettings, StatusError } from './registry-client.js';
import { TLS_SETTINGS, tlsOf, WATCH_MS } from './registry-client.js';
import { LEASE_MS, type NodeSource, type Registrar, type Served, type Store } from './registry.js';

interface Pair {
  readonly key: string;
  readonly value?: string;
  readonly mod_revision: string;
}

interface Range {
  readonly count?: string;
  readonly header?: { readonly revision: string };
  readonly kvs?: readonly Pair[];
  readonly more?: boolean;
}

interface WatchLine {
  readonly result?: {
    readonly header: { readonly revision?: string };
    readonly canceled?: boolean;
    readonly cancel_reason?: string;
    readonly compact_revision?: string;
    readonly events?: readonly { readonly type?: 'DELETE'; readonly kv: Pair }[];
  };
  readonly error?: { readonly message?: string };
}

const PAGE = 1000;
/** A watch can lose a change without a sign, as when its connection dies while etcd catches it up. A list mends that. */
const WATCHES_PER_LIST = 10;
const MAX_KEYS = 100_000;
const TLS_VARIABLES = { ca: 'ETCDCTL_CACERT', cert: 'ETCDCTL_CERT', key: 'ETCDCTL_KEY' };
/** Without it, a member that is cut off from its cluster keeps a watch open and silent. */
const NEEDS_LEADER = { 'grpc-metadata-hasleader': 'true' };
/** The second has two wordings within etcd 3.4. The third means that etcd has begun to ask for users. */
const STALE_TOKEN = /invalid auth token|revision (of auth store|in header) is old|user name is empty/;
const NO_USERS = /authentication is not enabled/;

const toBase64 = (text: string): string => Buffer.from(text).toString('base64');
const fromBase64 = (base64: string = ''): string => Buffer.from(base64, 'base64').toString();

/** The keys under one prefix. */
class Etcd implements Store {
  readonly name: string;
  readonly client: RegistryClient;
  readonly prefix: string;
  readonly #clock: Clock;
  readonly #range: { readonly key: string; readonly range_end: string };
  readonly #user: { readonly name: string; readonly password: string } | undefined;
  /** Empty while etcd asks for no user. */
  #token: string | undefined;

  constructor(location: Location, clock: Clock, ownSettings: readonly string[]) {
    const { path, credentials = process.env['ETCDCTL_USER'], settings, fail } = location;
    requireKnownSettings(location, [...TLS_SETTINGS, 'prefix', ...ownSettings]);
    requireTlsForItsSettings(location);
    const origins = originsOf(location, 2379);
    // A path always starts with a slash, and some teams' keys do not.
    const prefix = settings['prefix'] ?? path;
    if (/^\/*$/.test(prefix)) fail('needs a prefix, as in etcd://host:2379/services/orders/');
    if (prefix !== path && path.length > 1) fail('has both a path and a prefix');
    this.name = location.name;
    this.#clock = clock;
    this.client = new RegistryClient(
      () => ({ origins, tls: tlsOf(location, TLS_VARIABLES), headers: NEEDS_LEADER }),
      clock,
    );
    // Otherwise `/orders` would take in `/orders-canary`. "0" is the character after the slash.
    this.prefix = prefix.replace(/\/?$/, '/');
    this.#range = { key: toBase64(this.prefix), range_end: toBase64(`${this.prefix.slice(0, -1)}0`) };
    const [, name, password = process.env['ETCDCTL_PASSWORD'] ?? ''] =
      /^([^:]+)(?::(.*))?$/s.exec(credentials ?? '') ?? [];
    this.#user = name === undefined ? undefined : { name, password };
  }

  async call<Body>(path: string, body: object, signal?: AbortSignal): Promise<Body> {
    for (let mayRepeat = this.#user !== undefined; ; mayRepeat = false) {
      const ask = await this.#signed({ path, body, signal });
      try {
        return (await this.client.json<Body>(ask)).body;
      } catch (error) {
        // After any failure, since an etcd restored from a backup gives a token from later on no answer at all.
        if (signal?.aborted !== true) this.#token = undefined;
        if (!mayRepeat || !STALE_TOKEN.test((error as Error).message)) throw error;
      }
    }
  }

  async write(key: string, text: string | undefined): Promise<void> {
    const at = { key: toBase64(this.prefix + key) };
    await (text === undefined
      ? this.call('/v3/kv/deleterange', at)
      : this.call('/v3/kv/put', { ...at, value: toBase64(text) }));
  }

  /** Resolves when it has to list again. */
  async watch(update: (entries: ReadonlyMap<string, string>) => void, signal: AbortSignal): Promise<void> {
    const entries = new Map<string, string>();
    let revision = await this.#list(entries, signal);
    update(entries);
    for (let watches = 0; watches < WATCHES_PER_LIST; watches++) {
      // Not from the next revision: older releases lose a removal that is the last thing compacted, and say nothing.
      const body = { create_request: { ...this.#range, start_revision: String(revision) } };
      const startedAt = this.#clock.now();
      const ask = await this.#signed({ path: '/v3/watch', body, signal });
      let heardUpTo = revision;
      for await (const lines of this.client.lines<WatchLine>(ask, WATCH_MS)) {
        const before = revision;
        for (const { result, error } of lines) {
          if (result === undefined) throw new Error(`etcd ended the watch: ${error?.message}`);
          // The stream stays open after either of these.
          if (result.compact_revision !== undefined) return;
          if (result.canceled) throw new Error(`etcd cancelled the watch: ${result.cancel_reason}`);
          // It was restored from a backup or began anew, and would wait in silence for the revision that we asked for.
          heardUpTo = BigInt(result.header.revision ?? 0);
          if (heardUpTo < before) return;
          for (const { type, kv } of result.events ?? []) {
            this.#note(entries, kv, type === 'DELETE');
            revision = BigInt(kv.mod_revision);
          }
        }
        if (revision !== before) update(entries);
      }
      if (this.#clock.now() - startedAt < WATCH_MS / 2) throw new Error('etcd ended the watch');
      // It has had a whole watch to send what came before. A quiet prefix would otherwise fall behind compaction.
      if (heardUpTo > revision) revision = heardUpTo;
    }
  }

  /** Every page is read at the revision of the first. */
  async #list(entries: Map<string, string>, signal: AbortSignal): Promise<bigint> {
    let revision: string | undefined;
    for (let { key } = this.#range; ;) {
      const page = await this.call<Range | undefined>(
        '/v3/kv/range',
        { ...this.#range, key, limit: PAGE, revision },
        signal,
      );
      revision ??= page?.header?.revision;
      if (page === undefined || revision === undefined) throw new Error("The answer is not etcd's. Is that its port?");
      for (const pair of page.kvs ?? []) this.#note(entries, pair, false);
      if (!page.more) return BigInt(revision);
      key = Buffer.concat([Buffer.from(page.kvs!.at(-1)!.key, 'base64'), Buffer.of(0)]).toString('base64');
    }
  }

  #note(entries: Map<string, string>, { key, value }: Pair, isDeleted: boolean): void {
    const name = fromBase64(key).slice(this.prefix.length);
    if (isDeleted) entries.delete(name);
    else entries.set(name, fromBase64(value));
    if (entries.size > MAX_KEYS) throw new Error(`The prefix holds more than the limit of ${MAX_KEYS} keys`);
  }

  async #signed(ask: Ask): Promise<Ask> {
    if (this.#user === undefined) return ask;
    const signIn = { path: '/v3/auth/authenticate', body: this.#user, signal: ask.signal };
    const orNone = (error: Error): string | Promise<never> =>
      NO_USERS.test(error.message) ? '' : Promise.reject(error);
    this.#token ??= await this.client.json<{ token: string }>(signIn).then(({ body }) => body.token, orNone);
    return this.#token ? { ...ask, headers: { authorization: this.#token } } : ask;
  }
}

export function etcdStore(location: Location, clock: Clock): Store {
  return new Etcd(location, clock, []);
}

export function etcdNodes(location: Location, clock: Clock): NodeSource {
  const etcd = new Etcd(location, clock, []);
  return {
    name: etcd.name,
    watch: ({ update, signal }) => etcd.watch((entries) => update([...entries.values()]), signal),
  };
}

export function etcdRegistrar(location: Location, clock: Clock): Registrar {
  const etcd = new Etcd(location, clock, ['address']);
  // Not the address: workers that share a port would delete each other's entry.
  const key = toBase64(etcd.prefix + randomUUID());
  let lease: string | undefined;
  return {
    name: etcd.name,
    async register(served, signal) {
      lease = (await etcd.call<{ ID: string }>('/v3/lease/grant', { TTL: LEASE_MS / 1000 }, signal)).ID;
      const { localAddress = '' } = etcd.client;
      // A server on 0.0.0.0 takes no IPv6.
      const isServed = isIP(localAddress) === 4 || (isIP(localAddress) === 6 && served.host !== '0.0.0.0');
      const host = isWildcard(served.host) ? outwardAddress(isServed ? localAddress : undefined) : served.host;
      await etcd.call('/v3/kv/put', { key, value: toBase64(urlOf({ ...served, host })), lease }, signal);
    },
    async renew(signal) {
      const { result, error } = await etcd.call<{ result?: { TTL?: string }; error?: { message?: string } }>(
        '/v3/lease/keepalive',
        { ID: lease },
        signal,
      );
      if (result === undefined) throw new StatusError(503, error?.message ?? 'no lease');
      // For a lease that is gone it answers 200, with no time to live.
      if (!(Number(result.TTL) > 0)) return false;
      // A lease outlives a key that someone has deleted. Any member's word will do, which spares the leader.
      const own = await etcd.call<Range>('/v3/kv/range', { key, count_only: true, serializable: true }, signal);
      return Number(own.count) > 0;
    },
    // This also defeats a put that is still on its way.
    async withdraw() {
      if (lease !== undefined) await etcd.call('/v3/lease/revoke', { ID: lease });
    },
  };
}

function urlOf(served: Served): string {
  return `${served.scheme}://${formatEndpoint(served)}`;
}

/** The address on the way to the registry is the likeliest that callers can reach too, unless that way is loopback. */
function outwardAddress(towardsRegistry: string = '127.0.0.1'): string {
  if (!isLoopback(towardsRegistry)) return towardsRegistry;
  const outward = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return outward.find(({ internal, family }) => !internal && family === 'IPv4')?.address ?? towardsRegistry;
}
