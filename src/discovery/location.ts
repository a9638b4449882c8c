/** Reads the URL that names a place in a registry: `etcd://user:password@host:2379/prefix/?ca=ca.pem`. */
import { isMistypedHttp } from '../config/address.js';
import { didYouMean } from '../text/did-you-mean.js';
import { OptionError, type OptionPath } from '../config/options.js';
import { shown } from '../text/shown.js';
import { ipv4Mistake } from '../config/ipv4.js';

export interface Location {
  /** Without `+https`. */
  readonly kind: string;
  readonly isTls: boolean;
  /** `user:password`, decoded. */
  readonly credentials: string | undefined;
  /** For a file, the start of a path that is relative or is Windows's. */
  readonly authority: string;
  /** Decoded. Empty, or with a slash first. */
  readonly path: string;
  readonly settings: Readonly<Partial<Record<string, string>>>;
  /** Without credentials and settings, for events and logs. */
  readonly name: string;
  /** Throws an error that names the option. */
  readonly fail: (problem: string) => never;
}

const TARGET = /^([a-z][a-z\d+]*?)(\+https?)?:\/\/(?:([^/?]*)@)?([^/?@]*)(\/[^?]*)?(?:\?(.*))?$/is;

const MISPLACED_SETTING = /[&#;?]\w+=/;

export function kindOf(typed: string): string | undefined {
  return /^([a-z][a-z\d+]*?)(?:\+https?)?:\/\//i.exec(typed.trim())?.[1]!.toLowerCase();
}

export function readLocation(typed: string, path: OptionPath): Location {
  const fail = (problem: string): never => {
    throw new OptionError(path, `cannot be used: ${shown(typed.trim())} ${problem}`);
  };
  const decoded = (text: string): string => {
    try {
      return decodeURIComponent(text);
    } catch {
      return fail('has a stray "%". Write it as %25');
    }
  };
  const isFile = kindOf(typed) === 'file';
  // In a file's name, an "@" ends no credentials.
  const parts = TARGET.exec(isFile ? typed.trim().replaceAll('@', '%40') : typed.trim());
  const [, kind, transport = '', credentials, authority = '', rest = '', query = ''] = parts ?? [];
  if (kind === undefined) return fail('is no URL');
  if (!isFile && /\s/.test(typed.trim())) fail('has a space in it');
  // The rest of a password that holds one of these would be taken for a path, and shown.
  if (!isFile && (rest + query.split('=')[0]).includes('@'))
    fail('has a "/" or "?" before an "@". Write %2F, %3F or %40');
  if (/,\w[\w+]*:\/\//.test(authority + rest)) fail('looks like a list. A source must be the only entry');
  // It would be taken for part of a name, and a token would then be shown.
  if ((!isFile && MISPLACED_SETTING.test(authority + rest)) || /\?\w+=/.test(query))
    fail('has a setting out of place. Settings follow a "?", with "&" between them');
  // Not URLSearchParams, which would turn a token's "+" into a space.
  const pairs = query.split('&').flatMap((pair) => (pair === '' ? [] : [/^([^=]*)=?(.*)$/s.exec(pair)!.slice(1)]));
  if (new Set(pairs.map(([key]) => key)).size < pairs.length) fail('has a setting twice');
  return {
    kind: kind.toLowerCase(),
    isTls: transport.toLowerCase() === '+https',
    credentials: credentials === undefined ? undefined : decoded(credentials),
    authority: isFile ? decoded(authority) : authority,
    path: decoded(rest),
    settings: Object.fromEntries(pairs.map(([key, value]) => [key!, decoded(value!)])),
    name: `${(kind + transport).toLowerCase()}://${authority}${rest}`,
    fail,
  };
}

export function requireKnownSettings({ settings, fail }: Location, known: readonly string[]): void {
  for (const [key, value] of Object.entries(settings)) {
    // A token without its name is no word, and is not shown.
    const named = /^[a-z_-]{1,20}$/i.test(key) ? ` "${key}".${didYouMean(key, known)}` : '.';
    if (!known.includes(key))
      fail(`has an unknown setting${named} The settings here are ${known.join(', ') || 'none'}`);
    if (value === '') fail(`has no value for "${key}"`);
  }
}

/** For a system that has neither a user nor a choice of TLS in its target. */
export function requirePlain({ kind, credentials, isTls, fail }: Location): void {
  if (credentials !== undefined || isTls) fail(`must begin with ${kind}:// and have no credentials`);
}

/** The servers of one registry, as `a:2379,b:2379`. */
export function originsOf({ authority, isTls, fail }: Location, usualPort: number): string[] {
  return authority.split(',').map((server) => {
    const href = `${isTls ? 'https' : 'http'}://${server}${/:\d+$/.test(server) ? '' : `:${usualPort}`}`;
    const mistake = ipv4Mistake(server);
    if (mistake !== undefined) fail(mistake);
    const isServer = /^(\[.+\]|[\w.-]+)(:[1-9]\d*)?$/.test(server) && URL.canParse(href);
    return isServer ? new URL(href).origin : fail('must name its server as host or host:port');
  });
}

/** Makes a node's address for a registry that holds only a host and a port. */
export function addressMaker({ settings: { scheme }, fail }: Location): (host: string, port: number) => string {
  if (scheme !== undefined && (!/^[a-z][a-z\d+.-]*$/i.test(scheme) || isMistypedHttp(scheme)))
    fail('must have a scheme such as scheme=https');
  return (host, port) =>
    `${scheme === undefined ? '' : `${scheme}://`}${host.includes(':') ? `[${host}]` : host}:${port}`;
}
