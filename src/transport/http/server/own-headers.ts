/** Our headers speak for one hop, so a guard keeps them from its handler, and keeps its handler from writing them. */
import { ATTEMPT, isToken, peerDigest, REFUSED, SEEN, STATE, targetDigest } from '../../wire.js';
import type { RequestHead } from './downstream.js';

/** Takes the attempt's token out of the request. A handler that passed it on could relay a refusal that we never made. */
export function takeToken(request: RequestHead): string | undefined {
  const token = request.headers[ATTEMPT];
  if (token === undefined) return undefined;
  hideHeader(request, ATTEMPT);
  return isToken(token) ? token : undefined;
}

/** For a refusal: lets a cluster tell ours from one that another service relays. */
export function seenOf({ headers, url = '', socket }: RequestHead): string {
  const host = (headers[':authority'] as string | undefined) ?? headers.host ?? '';
  return `${targetDigest(host, url)} ${peerDigest(socket?.remoteAddress, socket?.remotePort)}`;
}

export function hideHeader(request: RequestHead & { headersDistinct?: NodeJS.Dict<string[]> }, name: string): void {
  const { headers, headersDistinct, rawHeaders } = request;
  // Node builds both views from rawHeaders on first use, by a count that we cannot change. So they were read first.
  delete headersDistinct?.[name];
  delete headers[name];
  for (let i = rawHeaders.length - 2; i >= 0; i -= 2) {
    if (rawHeaders[i]!.length === name.length && rawHeaders[i]!.toLowerCase() === name) rawHeaders.splice(i, 2);
  }
}

const OURS = new RegExp(`^(?:${REFUSED}|${STATE}|${ATTEMPT}|${SEEN})$`, 'i');

/** Of those in an answer. */
export const isOwnHeader = (name: unknown): boolean =>
  typeof name === 'string' && name.length >= SEEN.length && name[8] === '-' && OURS.test(name);
