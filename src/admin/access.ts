/** Who may ask. Any web page that the operator has open can send requests to loopback. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isLoopback } from '../config/endpoint.js';
import { Problem } from './problem.js';

/** A page names its origin, or through DNS rebinding its own host. A token is something that such a page lacks. */
export function requireOwnPage({ host = '', origin }: IncomingHttpHeaders, hasToken: boolean): void {
  const authority = host.toLowerCase();
  const name = authority.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  if (!hasToken && !isLoopback(name)) throw new Problem(403, 'Without a token, Host must be a loopback address');
  if (origin === undefined || [`http://${authority}`, `https://${authority}`].includes(origin.toLowerCase())) return;
  throw new Problem(403, 'Pages from other origins may not use this endpoint');
}

export function requireAuthority(headers: IncomingHttpHeaders, token: string | undefined): void {
  // An image or a script from another site comes with no Origin.
  if (!['same-origin', 'none', undefined].includes(headers['sec-fetch-site']))
    throw new Problem(403, 'Pages from other origins may not use this endpoint');
  if (token === undefined) return;
  const [, brought = ''] = /^bearer +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
  if (timingSafeEqual(digestOf(brought), digestOf(token))) return;
  const message =
    brought === '' ? 'This endpoint needs its token, as "Authorization: Bearer TOKEN"' : 'The token is wrong';
  throw new Problem(401, message, { 'www-authenticate': 'Bearer' });
}

/** Of one length, so that comparing them tells nothing of the token's. */
const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();
