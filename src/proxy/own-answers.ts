/** What the proxy answers when no node does, in HTTP's terms and in gRPC's. */
import type { RefusalReason } from '../policy/errors.js';
import { CODE } from '../transport/grpc/wire.js';
import type { Downstream } from '../transport/http/server/downstream.js';
import { answerPlainly, answerWithStatus, type WireRefusal } from '../transport/http/server/reply.js';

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

/** What a gRPC server, or the client's own library, would say in each case. */
const CODES: Record<number, number> = {
  404: CODE.UNIMPLEMENTED,
  431: CODE.RESOURCE_EXHAUSTED,
  502: CODE.UNAVAILABLE,
  504: CODE.DEADLINE_EXCEEDED,
};

export function answerOurselves(to: Downstream, status: number, words: string): void {
  to.outlastUpload();
  if (to.isGrpc) answerWithStatus(to, CODES[status] ?? CODE.INTERNAL, words, {});
  else answerPlainly(to, status, words, {});
}
