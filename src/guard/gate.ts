/** What the parts of a guard have in common. None of them sees a socket or a status code. */
import type { Clock, Random } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import type { Route } from '../config/routes.js';

export interface GuardRequest extends Route {
  readonly criticality: Criticality;
}

export const GUARD_REFUSALS = ['overloaded', 'tripped', 'degraded', 'expired'] as const;

export interface Refusal {
  readonly reason: (typeof GUARD_REFUSALS)[number];
  readonly retryAfterMs?: number;
}

/** A check that a request passes before admission. Exempt requests skip it. */
export interface Gate {
  /** What answers that are served should tell their callers. */
  readonly notice: 'tripped' | 'degraded' | undefined;
  refusal(request: GuardRequest, now: number): Refusal | undefined;
  /**
   * The handler began its answer. `latencyMs` runs from the request's arrival, less any wait for its upload. A handler
   * that never answers is reported when its caller leaves, with `failed` false and the time that the caller waited.
   */
  noteResult(request: GuardRequest, failed: boolean, latencyMs: number, now: number): void;
  /** The server has closed: cancel every timer. */
  stop(): void;
}

/** The queue in front of the handlers, and the requests that run. */
export interface Load {
  readonly waiting: number;
  readonly longestWaitMs: number;
  readonly running: number;
}

/** What admission shows of the server's load, for the features. */
export interface Pressure {
  /** Whether requests are queueing, or have just been refused. It turns true about half a second before refusals begin. */
  isPressed(now: number): boolean;
  load(now: number): Load;
}

export interface GuardWorld {
  readonly clock: Clock;
  readonly random: Random;
}
