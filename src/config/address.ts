/** Reads node addresses as people type them. A registry can hold any text, so no pattern here may scan it twice over. */
import { ipv4Mistake } from './ipv4.js';
import { converted, either, number, OptionError, type OptionPath, type Rule, section, text } from './options.js';
import { withoutSecrets } from '../text/secrets.js';
import { shown } from '../text/shown.js';

export interface Address {
  /** As the user wrote it, less surrounding spaces. It may hold credentials, so only `run` is given it. */
  readonly listed: string;
  /** One spelling for each node, without credentials. Events, snapshots and errors use it. */
  readonly id: string;
  /** Absent for another protocol, such as `redis://`. */
  readonly http: HttpAddress | undefined;
  readonly weight?: number | undefined;
  readonly zone?: string | undefined;
}

/** A node in a list, where more is said of it than its address. */
export interface ListedNode {
  address: string;
  /** Its share of the calls, beside the other nodes' weights. From 0.001 to 1,000,000. Default 1. */
  weight?: number;
  /** Where it is, such as `eu-west-1a`. 1 to 200 characters. By default, nowhere that a caller prefers. */
  zone?: string;
}

export const ZONE_RULE: Rule<string> = converted(text('a name of 1 to 200 characters', /^\s*\S.{0,199}$/), (name) =>
  name.trim(),
);

export const NODE_WEIGHT_RULE: Rule<number> = number(0.001, 1e6);

const ADDRESS_RULE = text('an address', /^/);

export const LISTED_NODE_RULE: Rule<string | ListedNode> = either(
  ADDRESS_RULE,
  section<ListedNode>({ address: ADDRESS_RULE, weight: NODE_WEIGHT_RULE, zone: ZONE_RULE }, ['address']),
);

export interface HttpAddress {
  /** False for `host:port`, which is taken for HTTP only when it is used so. */
  readonly hasScheme: boolean;
  readonly isTls: boolean;
  /** It speaks HTTP/2 without TLS. Its origin is that of `http`. */
  readonly isH2c: boolean;
  readonly origin: string;
  /** As in a `Host` header. */
  readonly authority: string;
  /** Without the brackets of an IPv6 address. */
  readonly hostname: string;
  readonly port: number;
  /** Empty, or a path that starts with a slash and does not end with one. */
  readonly basePath: string;
  /** `user:password`, decoded. */
  readonly credentials: string | undefined;
}

const SCHEME = /^[a-z][a-z0-9+.-]*:\/\//i;
const H2C = /^h2c:(?=\/\/)/i;

export function readAddress(typed: string, path: OptionPath): Address {
  const listed = typed.trim();
  const fail = (why: string): never => {
    throw new OptionError(path, `is not an address: ${shown(withoutSecrets(listed))} ${why}`);
  };
  const hasScheme = SCHEME.test(listed);
  const typo = commonTypo(listed, hasScheme);
  if (typo !== undefined) fail(typo);
  const isH2c = H2C.test(listed);
  const href = hasScheme ? listed.replace(H2C, 'http:') : `http://${listed}`;
  if (!URL.canParse(href)) fail('cannot be read as host:port or as a URL. A port is a number from 1 to 65535');

  const url = new URL(href);
  const basePath = url.pathname.replace(/(?<!\/)\/+$/, '');
  if (url.protocol !== 'http:' && url.protocol !== 'https:') {
    // After a slash too many, credentials would pass for the path of a socket, and be shown.
    if (url.host === '' && /^$|^\/+([^/]+|[^/:]*:.*)@/s.test(basePath)) fail('names no host');
    return { listed, id: `${url.protocol}//${url.host.toLowerCase()}${basePath}`, http: undefined };
  }
  if (url.port === '0') fail('has port 0. A port is a number from 1 to 65535');
  if (url.search !== '' || url.hash !== '') fail('has a query or a fragment. Those belong in the path of each call');
  if (!/^(\[.*\]|[\w.-]+)$/.test(url.hostname)) fail('has a character that no host name can have');

  const isTls = url.protocol === 'https:';
  let credentials: string | undefined;
  try {
    if (url.username + url.password !== '') credentials = decodeURIComponent(`${url.username}:${url.password}`);
  } catch {
    fail('has a stray "%" in its credentials. Write it as %25');
  }
  const hostname = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port || (isTls ? 443 : 80));
  const http = {
    hasScheme,
    isTls,
    isH2c,
    origin: url.origin,
    authority: url.host,
    hostname,
    port,
    basePath,
    credentials,
  };
  return { listed, id: (isH2c ? `h2c://${url.hostname}:${port}` : url.origin) + basePath, http };
}

export const isMistypedHttp = (scheme: string): boolean =>
  /^(ht+ps?|htt?s?|hh?tt?pp?s?)$/i.test(scheme) && !/^https?$/i.test(scheme);

/** Mistakes that the URL parser would accept as some other address, or reject without saying why. */
function commonTypo(listed: string, hasScheme: boolean): string | undefined {
  const rest = listed.replace(SCHEME, '');
  const host = rest.split(/[/?#]/)[0]!.replace(/^.*@/s, '');
  if (listed === '') return 'is empty';
  if (/[\s\\]/.test(listed)) return 'has a space or a backslash in it. Give each address as an entry of its own';
  if (/,[^/,]*:\/\//.test(rest) || /[,;]/.test(host))
    return 'looks like a list. Give each address as an entry of its own';
  if (/^(https?(:\/|:?$|\/)|h2c:?\/)/i.test(rest) || (!hasScheme && rest.includes('://'))) {
    return 'has a mistyped scheme. Write http://host:port';
  }
  if (hasScheme && isMistypedHttp(listed.split(':')[0]!)) {
    return 'has a mistyped scheme. Write http:// or https://';
  }
  // The start of such a password would be taken for the host, and the rest shown as a path. A setting may hold an "@".
  if (/^[^/?#]+[/?#].*@/s.test(rest.replace(/(\?[^=@?]*=).*/s, '$1')))
    return 'has a "/", "?" or "#" before an "@". Write %2F, %3F or %23 in a password, and %40 in a path';
  if (/^:?\d+$/.test(host)) return 'is a port with no host. Write host:port';
  if (host === '' && (!hasScheme || /^(https?|h2c):/i.test(listed))) return 'names no host';
  if (!host.startsWith('[') && host.split(':').length > 2) return 'needs brackets if it is IPv6, as in [::1]:8080';
  if (host.endsWith(':')) return 'has a colon with no port after it';
  return ipv4Mistake(listed);
}

/** A node that is listed twice, in any spelling, counts once. */
export function readAddresses(typed: readonly (string | ListedNode)[], path: OptionPath): Address[] {
  const addresses = new Map<string, Address>();
  for (const [index, each] of typed.entries()) {
    const address: Address =
      typeof each === 'string'
        ? readAddress(each, [...path, index])
        : { ...readAddress(each.address, [...path, index, 'address']), weight: each.weight, zone: each.zone };
    const [first = address] = addresses.values();
    if ((first.http?.hasScheme && !address.http) || (address.http?.hasScheme && !first.http)) {
      throw new OptionError([...path, index], `is ${address.id}, which speaks another protocol than ${first.id}`);
    }
    const twin = addresses.get(address.id) ?? address;
    if ((twin.weight ?? 1) !== (address.weight ?? 1) || twin.zone !== address.zone)
      throw new OptionError([...path, index], `lists ${address.id} again, with another weight or zone`);
    addresses.set(address.id, twin);
  }
  return [...addresses.values()];
}
