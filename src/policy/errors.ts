const REFUSALS = {
  throttled: 'too many recent calls were turned down, so the throttle held this one back',
  recovering: 'every node broke, and calls are metered while the nodes return',
  unavailable: 'no node can take calls',
  busy: 'no node had room for it in time',
  'queue-full': 'too many calls were already waiting',
  overloaded: 'the node is overloaded',
  tripped: "the node's own breaker is open",
  draining: 'the node is shutting down',
  degraded: 'the node has switched this kind of work off',
  expired: 'its deadline had passed before it could start',
  open: 'the breaker is open',
  closed: 'the cluster has been closed',
};

/** Why a call was refused. Later releases may add reasons. */
export type RefusalReason = keyof typeof REFUSALS;

export const REFUSAL_REASONS = Object.keys(REFUSALS) as readonly RefusalReason[];

/** No handler ran the call, so it is safe to make again, whatever it does. */
export class RefusedError extends Error {
  override readonly name = 'RefusedError';
  readonly code = 'WEIRGATE_REFUSED';
  readonly reason: RefusalReason;
  /** Under these names, frameworks look for the answer to an error that no handler has caught. */
  readonly status = 503;
  readonly statusCode = 503;
  readonly expose = false;

  constructor(reason: RefusalReason, options: { target?: string; cause?: unknown } = {}) {
    const { target, cause } = options;
    // Fastify puts the message into that answer, and the cause's own words may name a node.
    const code = (cause as { code?: unknown } | null | undefined)?.code;
    const detail = typeof code === 'string' ? ` (${code})` : '';
    super(`${callTo(target)} was refused: ${REFUSALS[reason]}${detail}`, cause === undefined ? undefined : { cause });
    this.reason = reason;
  }
}

/** The call ran out of time. A handler may have run it. */
export class TimeoutError extends Error {
  override readonly name = 'TimeoutError';
  readonly code = 'WEIRGATE_TIMEOUT';
  readonly timeoutMs: number;

  constructor(timeoutMs: number, options: { target?: string } = {}) {
    super(`${callTo(options.target)} got no answer within ${Math.round(timeoutMs)} ms`);
    this.timeoutMs = timeoutMs;
  }
}

function callTo(target: string | undefined): string {
  return target === undefined ? 'The call' : `The call to ${target}`;
}
