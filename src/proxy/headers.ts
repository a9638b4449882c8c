/** The headers that the proxy takes from a request and adds to it. */
import { plainAddress } from '../transport/wire.js';
import type { RequestHead } from '../transport/http/server/downstream.js';
import type { TrustedProxies } from './trusted-proxies.js';

export const FORWARDED_HEADERS = ['append', 'replace', 'none'] as const;

export type ForwardedHeaders = (typeof FORWARDED_HEADERS)[number];

/** Ours speak for one hop, and the cluster writes them anew. Credentials for a proxy are not for the node. */
const FOR_THIS_HOP = /^(weirgate-|proxy-authorization$)/i;
const DROPPED: Record<ForwardedHeaders, RegExp> = {
  none: FOR_THIS_HOP,
  append: new RegExp(`${FOR_THIS_HOP.source}|^x-forwarded-for$`, 'i'),
  // CGI-style servers read an underscore as a dash.
  replace: new RegExp(`${FOR_THIS_HOP.source}|^(x[-_]forwarded[-_]|x[-_]real[-_]ip$|forwarded$)`, 'i'),
};

interface Forwarding {
  readonly config: { readonly forwardedHeaders?: ForwardedHeaders };
  readonly trustedProxies: TrustedProxies;
}

/** `given` and the result are lists of names and values in turn. */
export function headersForNode(
  given: readonly string[],
  request: RequestHead,
  { config, trustedProxies }: Forwarding,
): string[] {
  const { forwardedHeaders = 'append' } = config;
  const mode = forwardedHeaders === 'append' && !trustedProxies.has(request.socket) ? 'replace' : forwardedHeaders;
  const dropped = DROPPED[mode];
  const headers: string[] = [];
  for (let i = 0; i < given.length; i += 2) if (!dropped.test(given[i]!)) headers.push(given[i]!, given[i + 1]!);
  if ('max-forwards' in request.headers) countHop(headers, request);
  if (mode === 'none') return headers;

  const { socket, headers: sent } = request;
  // One that `Connection` names was meant for this hop, and is no longer among the given.
  const believed = (name: string): string | undefined =>
    mode === 'append' && name in sent && given.some((each, i) => i % 2 === 0 && each.toLowerCase() === name)
      ? (sent[name] as string)
      : undefined;
  const client = plainAddress(socket.remoteAddress ?? 'unknown');
  const earlier = believed('x-forwarded-for');
  headers.push('x-forwarded-for', earlier ? `${earlier}, ${client}` : client);
  if (believed('x-forwarded-proto') === undefined)
    headers.push('x-forwarded-proto', 'encrypted' in socket ? 'https' : 'http');
  if (believed('x-forwarded-host') === undefined && sent.host !== undefined)
    headers.push('x-forwarded-host', sent.host);
  return headers;
}

/** RFC 9110, section 7.2: a name or an address, and perhaps a port. */
const HOST = /^(\[[\da-f:.]+\]|([\w.~!$&'()*+,;=-]|%[\da-f]{2})*)(:\d*)?$/i;

export function hasMalformedHost({ headers: { host = '' } }: RequestHead): boolean {
  return !HOST.test(host);
}

/** How many more hops may pass the request on (RFC 9110, section 7.6.2). Only these two methods count them. */
export function forwardsLeft({ method, headers }: RequestHead): number {
  const value = method === 'OPTIONS' || method === 'TRACE' ? String(headers['max-forwards']) : '';
  return /^\d+$/.test(value) ? Math.min(Number(value), Number.MAX_SAFE_INTEGER) : Infinity;
}

function countHop(headers: string[], request: RequestHead): void {
  const left = forwardsLeft(request);
  const index = headers.findIndex((name, i) => i % 2 === 0 && name.toLowerCase() === 'max-forwards');
  if (index >= 0 && left < Infinity) headers[index + 1] = String(left - 1);
}
