/** What a guard writes: its own answers, and its headers on the handler's. */
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { ATTEMPT, isToken, peerDigest, REFUSED, SEEN, STATE, targetDigest } from '../../wire.js';
import { interceptHead } from '../node-patches.js';

/** Takes the attempt's token out of the request. A handler that passed it on could relay a refusal that we never made. */
export function takeToken(request: IncomingMessage): string | undefined {
  const token = request.headers[ATTEMPT];
  if (token === undefined) return undefined;
  hideHeader(request, ATTEMPT);
  return isToken(token) ? token : undefined;
}

/** For a refusal: lets a cluster tell ours from one that another service relays. */
export function seenOf({ headers: { host = '' }, url = '', socket }: IncomingMessage): string {
  return `${targetDigest(host, url)} ${peerDigest(socket?.remoteAddress, socket?.remotePort)}`;
}

export function hideHeader(request: IncomingMessage, name: string): void {
  const { headers, headersDistinct, rawHeaders } = request;
  // Node builds both views from rawHeaders on first use, by a count that we cannot change. So they were read first.
  delete headersDistinct[name];
  delete headers[name];
  for (let i = rawHeaders.length - 2; i >= 0; i -= 2) {
    if (rawHeaders[i]!.length === name.length && rawHeaders[i]!.toLowerCase() === name) rawHeaders.splice(i, 2);
  }
}

export function answerPlainly(
  response: ServerResponse,
  status: number,
  word: string,
  headers: Record<string, string>,
): void {
  const body = `${word}\n`;
  // As a list, since merging objects made a refusal a tenth dearer.
  const fields = ['content-type', 'text/plain', 'content-length', `${body.length}`, 'cache-control', 'no-store'];
  for (const name in headers) fields.push(name, headers[name]!);
  response.writeHead(status, fields).end(body);
}

type GivenHeaders = OutgoingHttpHeaders | unknown[] | undefined;

const OURS = new RegExp(`^(?:${REFUSED}|${STATE}|${ATTEMPT}|${SEEN})$`, 'i');

const isOurs = (name: unknown): boolean => OURS.test(name as string);
const isAmong = (name: unknown, headers: object): boolean => Object.hasOwn(headers, String(name).toLowerCase());

/**
 * Makes the guard the only author of our answer headers. What a handler relays from another service is dropped: beside
 * our echo of the token, a caller would believe it. `headersNow` is asked when the headers are written.
 */
export function ownAnswerHeaders(
  response: ServerResponse,
  headersNow: (status: number) => Record<string, string> | undefined,
): void {
  interceptHead(response, (status, given) => {
    const added = headersNow(status);
    const isDropped = added === undefined ? isOurs : (name: unknown): boolean => isOurs(name) || isAmong(name, added);
    for (const name of response.getHeaderNames()) if (isDropped(name)) response.removeHeader(name);
    return edited(given, isDropped, added);
  });
}

/** Keeps the form in which the headers were given: an object, a flat list or a list of pairs. */
function edited(headers: unknown, isDropped: (name: unknown) => boolean, added?: Record<string, string>): GivenHeaders {
  const given = headers as GivenHeaders;
  if (given == null) return added;
  if (!Array.isArray(given)) {
    if (added === undefined && !Object.keys(given).some(isDropped)) return given;
    return { ...Object.fromEntries(Object.entries(given).filter(([name]) => !isDropped(name))), ...added };
  }
  const isFlat = !Array.isArray(given[0]);
  if (added === undefined && isFlat && !given.some((name, i) => i % 2 === 0 && isDropped(name))) return given;
  const pairs = Object.entries(added ?? {});
  if (!isFlat) return [...given.filter((pair) => !isDropped((pair as unknown[])[0])), ...pairs];
  return [...given.filter((_, i) => !isDropped(given[i - (i % 2)])), ...pairs.flat()];
}
