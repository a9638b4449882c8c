/** What a listener allows its clients. */
import type { Server } from 'node:http';
import { integer, milliseconds, type Rules } from '../config/options.js';

export interface Limits {
  readonly maxConnections: number;
  readonly maxHeaderBytes: number;
  readonly headersTimeoutMs: number;
  readonly keepAliveMs: number;
  readonly clientIdleMs: number;
}

export const LIMIT_RULES: Rules<Limits> = {
  maxConnections: integer(1, 1_000_000),
  maxHeaderBytes: integer(1024, 2 ** 20),
  headersTimeoutMs: milliseconds(100),
  keepAliveMs: milliseconds(1000),
  clientIdleMs: milliseconds(100),
};

export function resolveLimits(given: Partial<Limits>): Limits {
  const { maxConnections = 10_000, maxHeaderBytes = 16_384, headersTimeoutMs = 10_000, clientIdleMs = 60_000 } = given;
  // Longer than the 60 s of most balancers, so that they close first and never send into a closing connection.
  const { keepAliveMs = 75_000 } = given;
  return { maxConnections, maxHeaderBytes, headersTimeoutMs, keepAliveMs, clientIdleMs };
}

export function applyLimits(server: Server, limits: Limits): void {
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
