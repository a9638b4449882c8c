/** When a call must end, by what its caller asked for and by its parent call. */
import type { Channel } from '@grpc/grpc-js';
import { grpc } from '../peer.js';

export type Asked = Parameters<Channel['createCall']>;

export interface Limits {
  /** By the wall clock, as gRPC has it. */
  readonly deadline: number;
  /** For the cluster. A stream's deadline is for its whole life, and this only for finding it a node. */
  readonly timeoutMs: number;
  /** The call whose cancellation is this one's too. */
  readonly cancelledBy: NonNullable<Asked[3]> | undefined;
}

const MAX_MS = 2 ** 31 - 1;

/** The parent is not left to each attempt, since it also bounds the time in which a call waits and has none. */
export function limitsOf([, ownDeadline, , parent, flags]: Asked, isStream: boolean, usualMs: number): Limits {
  const { DEFAULTS, DEADLINE, CANCELLATION } = grpc.propagate;
  const parentFor = (flag: number): Limits['cancelledBy'] => ((flags ?? DEFAULTS) & flag && parent) || undefined;
  // An invalid date counts as past.
  const own = Number(ownDeadline) || 0;
  const deadline = Math.min(own, Number(parentFor(DEADLINE)?.getDeadline() ?? Infinity));
  const now = Date.now();
  const mostMs = isStream || own - now > MAX_MS ? usualMs : Infinity;
  return { deadline, timeoutMs: Math.max(0, Math.min(deadline - now, mostMs)), cancelledBy: parentFor(CANCELLATION) };
}
