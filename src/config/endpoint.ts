/** Where a server of ours listens, as people type it: `8080`, `:8080`, `0.0.0.0:8080` or `[::1]:8080`. */
import { ipv4Mistake } from './ipv4.js';
import { converted, OptionError, type Rule, text } from './options.js';
import { shown } from '../text/shown.js';

export interface Endpoint {
  /** Without the brackets of an IPv6 address. */
  readonly host: string;
  /** With 0, the system picks one. */
  readonly port: number;
}

export const LOOPBACK = '127.0.0.1';

const ALLOWED = 'a port or host:port, such as 8080, 0.0.0.0:8080 or [::1]:8080';
const ENDPOINT = /^(?:http:\/\/(?=.+:))?(?:(?:\[([\da-f:.]+(?:%\w+)?)\]|([\w.-]*)):)?(\d{1,5})\/?$/;

export const ENDPOINT_RULE: Rule<Endpoint> = converted(text(ALLOWED, /^/), (typed, path) => {
  const [, bracketed, named, port] = ENDPOINT.exec(typed.trim().toLowerCase()) ?? [];
  const mistake = ipv4Mistake(named ?? '');
  if (!(Number(port) <= 65_535) || mistake !== undefined || /^[\d.]+\.$/.test(named ?? '') || isBrokenIPv6(bracketed))
    throw new OptionError(path, `must be ${ALLOWED}, but is ${shown(typed)}${mistake ? `. It ${mistake}` : ''}`);
  // A server on `localhost` listens on only one of its addresses, and which one differs between machines.
  return { host: bracketed ?? (!named || named === 'localhost' ? LOOPBACK : named), port: Number(port) };
});

/** Without its brackets, `[1]` or `[db]` would be taken for an IPv4 address or a name. */
function isBrokenIPv6(bracketed: string | undefined): boolean {
  return bracketed !== undefined && !URL.canParse(`http://[${bracketed.split('%')[0]}]`);
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1)$/.test(host);
}

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** Whether a connection to `target` would reach a server on `endpoint`. Names other than `localhost` are not resolved. */
export function reaches(target: Endpoint, endpoint: Endpoint): boolean {
  if (target.port !== endpoint.port || target.port === 0) return false;
  const host = target.host === 'localhost' || target.host === '0.0.0.0' ? LOOPBACK : target.host;
  return target.host === endpoint.host || host === endpoint.host || (isWildcard(endpoint.host) && isLoopback(host));
}
