/** Reads a request's tenant, or its key for affinity, from where the config says. */
import { isIPv6 } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { converted, either, oneOf, OptionError, type Rule, section, text } from '../config/options.js';
import { pathOf } from '../transport/http/server/classify.js';
import type { RequestHead } from '../transport/http/server/downstream.js';
import { HEADER_NAME } from './match.js';
import type { TrustedProxies } from './trusted-proxies.js';

interface Field {
  header?: string;
  cookie?: string;
}

export type Source = Field | 'address' | 'certificate' | 'path';

export type Reader = (request: RequestHead) => string | undefined;

const FIELDS = converted(
  section<Field>({ header: text("a header's name", HEADER_NAME), cookie: text("a cookie's name", HEADER_NAME) }),
  (field, path) => {
    if (Object.keys(field).length !== 1) throw new OptionError(path, 'must name either a header or a cookie');
    return field;
  },
);

const FIELD = { ...FIELDS, allowed: '{ header: NAME } or { cookie: NAME }' };

export const TENANT_SOURCE: Rule<Source> = either(oneOf(['address', 'certificate']), FIELD);
export const KEY_SOURCE: Rule<Source> = either(oneOf(['path']), FIELD);

export function readerOf(source: Source, trustedProxies: TrustedProxies): Reader {
  if (source === 'path') return pathOf;
  if (source === 'address') return (request) => networkOf(trustedProxies.clientOf(request));
  if (source === 'certificate') return ({ socket }) => nameIn(socket as TLSSocket);
  const { header, cookie } = source;
  if (cookie !== undefined) return ({ headers }) => cookieIn(asUtf8(headers.cookie ?? ''), cookie);
  const name = header!.toLowerCase();
  return ({ headers }) => (Object.hasOwn(headers, name) && asUtf8(String(headers[name]))) || undefined;
}

/** Node reads a header's bytes as Latin-1, while an id in the config is UTF-8. */
const asUtf8 = (value: string): string => Buffer.from(value, 'latin1').toString();

function cookieIn(header: string, name: string): string | undefined {
  const pair = header.split(';').find((each) => each.trimStart().startsWith(`${name}=`));
  return pair?.slice(pair.indexOf('=') + 1).trim() || undefined;
}

/** One IPv6 client has a whole /64 to choose its address from. */
function networkOf(address: string): string {
  if (!isIPv6(address)) return address;
  const [head = '', tail = ''] = new URL(`http://[${address.split('%')[0]!}]`).hostname.slice(1, -1).split('::');
  const [first, last] = [head.split(':').filter(Boolean), tail.split(':').filter(Boolean)];
  const groups = [...first, ...Array<string>(8 - first.length - last.length).fill('0'), ...last];
  return `${groups.slice(0, 4).join(':')}::/64`;
}

/** Node parses the certificate anew each time that it is asked. */
const names = new WeakMap<TLSSocket, string | undefined>();

function nameIn(socket: TLSSocket): string | undefined {
  if (!names.has(socket)) {
    const { subject, subjectaltname } = socket.getPeerCertificate() ?? {};
    names.set(socket, subject?.CN === undefined ? subjectaltname : String(subject.CN));
  }
  return names.get(socket);
}
