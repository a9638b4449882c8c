/** The two ends between which a request is forwarded: the client that sent it, and the way on to a cluster. */
import type { Duplex } from 'node:stream';
import type { Head, Receiver } from '../client/receiver.js';
import type { DispatchOptions } from '../client/undici.js';
import { endToEnd, withoutHeader } from '../hop-by-hop.js';
import { hasNoBody, headerValues } from '../raw-headers.js';
import type { RequestHead } from '../server/downstream.js';

export type ForwardedRequest = DispatchOptions & { headers: string[] };

/** The first of a body waits to leave with its head. Past this, joining them costs more than the write that it saves. */
export const MAX_HELD_BYTES = 8192;

export interface Passage {
  /** How a gateway names itself in `Via`. The agent is no hop, and adds nothing. */
  readonly via: string | undefined;
  /** It may change `request`. */
  dispatch(request: ForwardedRequest, receiver: Receiver): void;
  /** The call failed. If the answer had begun, only `cutShort` can show that. */
  onError(error: Error): void;
}

/** A client's request in one version of HTTP. It receives the answer for that client. */
export interface Forwarding {
  readonly request: RequestHead;
  /** What a sign-in belongs to. */
  readonly client: Duplex;
  readonly isGrpc: boolean;
  readonly isGone: boolean;
  /** Why it cannot be passed on, if its version has a reason. */
  fault(): { readonly status: number; readonly words: string } | undefined;
  forward(passage: Passage): void;
  /** Ends an answer so that its reader cannot take it for whole. */
  cutShort(): void;
  /** The answer was given without reading the whole upload, whose sender would otherwise wait for good. */
  discardRest(): void;
  /** `listener` is called when the answer has been sent, or no longer can be. */
  onceOver(listener: () => void): void;
}

/** Chunks come last, if at all. Some gateways say `chunked` twice for one layer of them. */
const PLAIN_CODINGS = /^((identity|chunked)[\s,]+)*chunked$|^(identity[\s,]*)*$/i;
/** A node that merges trailers into the head must not find there what was judged, or dropped, in the head. */
const HEAD_ONLY = /^(host|content-length|(proxy-)?authorization|forwarded|x[-_]real[-_]ip|x[-_]forwarded[-_].*)$/i;
const OURS = /^weirgate-/i;

const without = (fields: string[], names: RegExp): string[] =>
  fields.filter((_, i) => !names.test(fields[i - (i % 2)]!));

/** For hints and trailers. Our own fields speak for one hop, and a guard takes them only out of the final head. */
export const fieldsToPassOn = (given: readonly string[]): string[] => without(endToEnd(given), OURS);

export const trailersForNode = (given: readonly string[]): string[] => without(fieldsToPassOn(given), HEAD_ONLY);

/** Throws for an answer that cannot be passed on. */
export function headersForClient(head: Head, method: string, via: string | undefined): string[] {
  const { status, version, headers: given } = head;
  const codings = headerValues(given, 'transfer-encoding');
  // The parser takes off only the chunks, and the client would not be told of the other codings.
  if (codings.length > 0 && !PLAIN_CODINGS.test(codings.join()) && !hasNoBody(status) && method !== 'HEAD')
    throw new Error('The answer has a transfer coding other than chunked');
  // RFC 9110, section 8.6.
  const headers = endToEnd(status === 204 ? withoutHeader(given, 'content-length') : given);
  if (via !== undefined) headers.push('via', `${version} ${via}`);
  return headers;
}
