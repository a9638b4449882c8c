/** What the client and the server have in common on `node:http2`. */
import type { Http2Stream, OutgoingHttpHeaders } from 'node:http2';
import { addAbortSignal } from 'node:stream';

/** What a peer may send on a stream before any of it is read. With a round trip of 10 ms, that is 26 MB a second. */
export const STREAM_WINDOW_BYTES = 256 * 1024;
/** Node reopens this one whether or not a stream is read, so it bounds only what is on its way. */
export const CONNECTION_WINDOW_BYTES = 16 * 1024 * 1024;
/** Callers and nodes have limits of their own for a head. This one only has to be out of their way. */
export const MAX_HEADER_BYTES = 1024 * 1024;

/** Node's own limits would fail streams that did no wrong, for what others on their connection have buffered. */
export const SESSION_OPTIONS = {
  maxSessionMemory: 2 ** 20,
  maxHeaderListPairs: 4096,
  maxSendHeaderBlockLength: 2 * MAX_HEADER_BYTES,
} as const;

/** Node exports neither of its classes of such servers. */
export const speaksHttp2 = (server: object): boolean => 'updateSettings' in server;

/** Node throws if one of these is repeated. */
const SINGLE =
  /^(access-control-(allow-credentials|max-age|request-method)|age|authorization|content-(encoding|language|length|location|md5|range|type)|date|dnt|etag|expires|from|host|if-.*|last-modified|location|max-forwards|proxy-authorization|range|referer|retry-after|tk|upgrade-insecure-requests|user-agent|x-content-type-options)$/;

/** `name` is in lower case. */
function addField(fields: OutgoingHttpHeaders, name: string, value: string): void {
  // Node throws for the first two, which are HTTP/1.1's for one hop.
  if (name === 'http2-settings' || name === 'proxy-connection' || name === '__proto__') return;
  // The one thing that HTTP/2 lets it say, and only once.
  if (name === 'te') {
    if (/\btrailers\b/i.test(value)) fields.te = 'trailers';
    return;
  }
  const earlier = fields[name];
  if (earlier === undefined || !Object.hasOwn(fields, name)) fields[name] = value;
  else if (Array.isArray(earlier)) earlier.push(value);
  else if (!SINGLE.test(name)) fields[name] = [earlier as string, value];
  else if (earlier !== value) fields[name] = `${earlier}, ${value}`;
}

/** `list` has names and values in turn. */
export function asFields(list: readonly string[], fields: OutgoingHttpHeaders = {}): OutgoingHttpHeaders {
  for (let i = 0; i < list.length; i += 2) addField(fields, list[i]!.toLowerCase(), list[i + 1]!);
  return fields;
}

/** The pseudo-headers, which come first, are left out. */
export function withoutPseudoHeaders(raw: readonly string[]): string[] {
  let start = 0;
  while (raw[start]?.startsWith(':') === true) start += 2;
  return raw.slice(start);
}

/** Resets it with CANCEL. `close` would first end it as if all had been sent, and only an abort gives that code. */
export function cancel(stream: Http2Stream): void {
  if (!stream.destroyed) addAbortSignal(AbortSignal.abort(), stream);
}

/** For a stream that was told to wait for trailers, which hangs unless it is given some, if only none. */
export function endStreamWith(stream: Http2Stream, trailers: () => OutgoingHttpHeaders, last?: string | Buffer): void {
  sendTrailersWhenDue(stream, trailers);
  stream.end(last);
}

/** Node throws for fields that HTTP/2 cannot carry, and from its event that would end the process. */
export function sendTrailersWhenDue(stream: Http2Stream, trailers: () => OutgoingHttpHeaders): void {
  stream.once('wantTrailers', () => {
    try {
      stream.sendTrailers(trailers());
    } catch (error) {
      stream.destroy(error as Error);
    }
  });
}
