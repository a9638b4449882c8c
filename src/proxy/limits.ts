/** What a listener allows its clients. */
import type { Server } from 'node:http';
import type { Http2Server } from 'node:http2';
import { integer, milliseconds, type Rules } from '../config/options.js';
import { STREAM_WINDOW_BYTES } from '../transport/http/http2.js';

export interface Limits {
  readonly maxConnections: number;
  readonly maxStreams: number;
  readonly maxHeaderBytes: number;
  readonly headersTimeoutMs: number;
  readonly keepAliveMs: number;
  readonly clientIdleMs: number;
}

export const LIMIT_RULES: Rules<Limits> = {
  maxConnections: integer(1, 1_000_000),
  maxStreams: integer(1, 1_000_000),
  maxHeaderBytes: integer(1024, 2 ** 20),
  headersTimeoutMs: milliseconds(100),
  keepAliveMs: milliseconds(1000),
  clientIdleMs: milliseconds(100),
};

export function resolveLimits(given: Partial<Limits>): Limits {
  const { maxConnections = 10_000, maxHeaderBytes = 16_384, headersTimeoutMs = 10_000, clientIdleMs = 60_000 } = given;
  // Longer than the 60 s of most balancers, so that they close first and never send into a closing connection.
  const { keepAliveMs = 75_000, maxStreams = 1024 } = given;
  return { maxConnections, maxStreams, maxHeaderBytes, headersTimeoutMs, keepAliveMs, clientIdleMs };
}

export function applyLimits(server: Server, streamServer: Http2Server, limits: Limits): void {
  streamServer.updateSettings({
    maxConcurrentStreams: limits.maxStreams,
    initialWindowSize: STREAM_WINDOW_BYTES,
    // Past this, Node resets the stream. Up to it, the client gets an answer that says what is wrong.
    maxHeaderListSize: 4 * limits.maxHeaderBytes,
  });
  Object.assign(server, {
    maxHeaderSize: limits.maxHeaderBytes,
    // Past any count, Node would drop headers without a word. Their size is limit enough.
    maxHeadersCount: 0,
    headersTimeout: limits.headersTimeoutMs,
    // `IdleClients` sees to these.
    keepAliveTimeout: 0,
    requestTimeout: 0,
  });
}
