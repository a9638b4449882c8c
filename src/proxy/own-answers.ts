/** What the proxy answers when no node does, in HTTP's terms and in gRPC's. Each answer says so in `Proxy-Status`. */
import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { RefusalReason } from '../policy/errors.js';
import { CODE } from '../transport/grpc/wire.js';
import { asLines } from '../transport/http/hop-by-hop.js';
import type { Downstream, Fields } from '../transport/http/server/downstream.js';
import { answerPlainly, answerWithStatus, PROXY_STATUS, type WireRefusal } from '../transport/http/server/reply.js';

export const OVERLOADED: WireRefusal = { reason: 'overloaded', retryAfterMs: 1000 };
export const UNAVAILABLE: WireRefusal = { reason: 'unavailable', retryAfterMs: 1000 };

/** A node's `draining` or `tripped` is not passed on as such: the caller would take it to be about the proxy. */
const ON_THE_WIRE: Partial<Record<RefusalReason, WireRefusal>> = {
  throttled: OVERLOADED,
  busy: OVERLOADED,
  'queue-full': OVERLOADED,
  overloaded: OVERLOADED,
  degraded: { reason: 'degraded', retryAfterMs: 1000 },
  expired: { reason: 'expired' },
};

export const refusalOnWire = (reason: RefusalReason): WireRefusal => ON_THE_WIRE[reason] ?? UNAVAILABLE;

/** The error types of RFC 9209, for the reason of a refusal or for a status. */
const ERROR_TYPES: Readonly<Record<string | number, string>> = {
  overloaded: 'connection_limit_reached',
  unavailable: 'destination_unavailable',
  tripped: 'destination_unavailable',
  draining: 'destination_unavailable',
  degraded: 'http_request_denied',
  expired: 'http_request_denied',
  200: 'proxy_internal_response',
  404: 'destination_not_found',
  501: 'proxy_internal_response',
  502: 'connection_terminated',
  504: 'http_response_timeout',
};

/** It names no node, since a stranger may read it. */
export function proxyStatusOf(cause: string | number): string {
  const type = ERROR_TYPES[cause];
  if (type === undefined) return `weirgate; error=http_request_error; status-code=${cause}`;
  return typeof cause === 'string' ? `weirgate; error=${type}; details="${cause}"` : `weirgate; error=${type}`;
}

/** What a gRPC server, or the client's own library, would say in each case. */
const CODES: Record<number, number> = {
  404: CODE.UNIMPLEMENTED,
  431: CODE.RESOURCE_EXHAUSTED,
  502: CODE.UNAVAILABLE,
  504: CODE.DEADLINE_EXCEEDED,
};

export function answerOurselves(to: Downstream, status: number, words: string, more: Fields = {}): void {
  const fields = { [PROXY_STATUS]: proxyStatusOf(status), ...more };
  if (more['connection'] === undefined) to.outlastUpload();
  if (to.isGrpc) answerWithStatus(to, CODES[status] ?? CODE.INTERNAL, words, fields);
  else answerPlainly(to, status, words, fields);
}

/** For a connection that Node has given no response to write on. It is closed. */
export function answerOnSocket(socket: Duplex, status: number, ...more: string[]): void {
  const fields = [...more, PROXY_STATUS, proxyStatusOf(status), 'date', new Date().toUTCString()];
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${asLines(fields)}`;
  socket.on('error', () => {}).write(`${head}connection: close\r\ncontent-length: 0\r\n\r\n`);
  socket.destroy();
}
