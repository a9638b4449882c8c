/**
 * Tells the statuses that grpc-js makes by itself from those that a handler gave. A handler can give any code and text,
 * so proof that a call did not run comes only from its HTTP/2 streams. grpc-js has no public way to those. If its
 * fields or Node's change, nothing is proved, and the call counts as one that may have run.
 */
import { constants } from 'node:http2';
import type { StatusObject } from '@grpc/grpc-js';
import { grpc } from '../peer.js';

/** grpc-js's `Http2SubchannelCall`. */
interface Stream {
  readonly finalStatus?: { readonly rstCode?: number } | null;
  readonly httpStatusCode?: number;
  readonly internalError?: Error | null;
  readonly http2Stream?: { readonly id?: number };
  readonly transport?: { readonly session?: object };
}

/** Its `ResolvingCall`, whose `RetryingCall` has a `LoadBalancingCall` for each try. */
interface CallInternals {
  readonly child?: { readonly underlyingCalls?: readonly { readonly call?: { readonly child?: Stream | null } }[] };
}

interface SessionState {
  readonly goawayLastStreamID?: number | null;
}

/** `unknown` is for a call with no stream to show. `answered` is any end but the other two, and may have run. */
export type StreamFate = 'unknown' | 'unprocessed' | 'reset' | 'answered';

const OVER_SIZE_LIMIT =
  /^(Attempted to send message with a size|Received message( that decompresses to a size)?) larger than /;

/** grpc-js tries a refused stream once more, so a call can have two. */
export function fateOfStreams(call: object): StreamFate {
  const tries = (call as CallInternals).child?.underlyingCalls;
  const streams = tries?.flatMap((each) => each.call?.child ?? []) ?? [];
  if (streams.length === 0) return 'unknown';
  if (streams.every(wasUnprocessed)) return 'unprocessed';
  return streams.at(-1)!.finalStatus?.rstCode === undefined ? 'answered' : 'reset';
}

/** A node's status with these words brings its `content-type`. The text is enough here, since nothing is resent on it. */
export function isOverOwnSizeLimit({ code, details, metadata }: StatusObject): boolean {
  if (code !== grpc.status.RESOURCE_EXHAUSTED) return false;
  return OVER_SIZE_LIMIT.test(details) && Object.keys(metadata.getMap()).length === 0;
}

/** The two proofs of RFC 9113, section 8.7. Neither is believed once an answer has begun. */
function wasUnprocessed({ finalStatus, httpStatusCode, internalError, http2Stream, transport }: Stream): boolean {
  if (httpStatusCode !== undefined) return false;
  // When a GOAWAY has an error code, Node gives that code to every stream, with an error of the session.
  if (finalStatus?.rstCode === constants.NGHTTP2_REFUSED_STREAM && internalError === null) return true;
  return (http2Stream?.id ?? 0) > lastStreamIdOf(transport?.session ?? {});
}

/** As its peer's GOAWAY named it. The event is over before we can reach the session to listen. */
function lastStreamIdOf(session: object): number {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === 'state');
  const state = key && (Reflect.get(session, key) as SessionState | undefined);
  return state?.goawayLastStreamID ?? Infinity;
}
