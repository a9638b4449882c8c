import type { FailureEvidence } from '../policy/breaker/failure-detector.js';
import type { RecoveryEvent } from '../policy/metered-recovery.js';
import type { ThrottleEvent } from '../policy/throttle.js';

export const NODE_STATES = ['in-service', 'out', 'trial', 'ramping'] as const;

export type NodeState = (typeof NODE_STATES)[number];

/** Why a node is out. Later releases may add causes. */
export type OutCause =
  | 'failing'
  | 'no-success'
  | 'tripped'
  | 'draining'
  | 'starting'
  | 'unreachable'
  | 'silent'
  | 'unready'
  | 'other-service'
  | 'unverified'
  | 'unlisted'
  | 'held';

export interface NodeEvent {
  readonly address: string;
  readonly from: NodeState;
  readonly to: NodeState;
  readonly cause: OutCause | 'heartbeat' | 'open-time-over' | 'successes' | 'listed' | 'released' | 'other-route';
  /** While `ramping`, the share of the step that it has just reached. */
  readonly share?: number;
  /** When it goes `out`, the least time until its next trial. */
  readonly openMs?: number;
  /** For the causes `failing` and `no-success`. */
  readonly evidence?: FailureEvidence;
  /** For the cause `silent`, how long it has owed an answer. */
  readonly silentMs?: number;
}

export interface ControlEvents {
  /** A node changed state, or reached the next step of its ramp. */
  node: NodeEvent;
  /** The number of listed nodes changed. `kept` counts those that are no longer listed, and are used all the same. */
  list: { readonly listed: number; readonly kept: number };
  /** No node is left. It fires once, however many trials fail afterwards. This is the one to alert on. */
  unavailable: { readonly nodes: number };
  /** After `unavailable`, a node is serving again. */
  available: { readonly address: string };
  /** A route's window began to limit calls, or was lifted (`null`). */
  window: {
    readonly route: string;
    /** The node that the route used last. */
    readonly address: string;
    /** The attempts that it may have at once, for each usable node. */
    readonly window: number | null;
    /** Its latency, the latency above which its calls are taken to queue, and its attempts under way. */
    readonly evidence: { readonly latencyMs: number; readonly queueingMs: number; readonly running: number };
  };
  /** A route fails on one node, and its calls go to the others for `openMs`. */
  route: {
    readonly route: string;
    readonly address: string;
    readonly openMs: number;
    readonly evidence: FailureEvidence;
  };
  /** `route` is missing for a tenant's throttle. The tenant is not named, since its id may be a secret. */
  throttle: ThrottleEvent & { readonly route?: string };
  recovery: RecoveryEvent;
  /** A switch, an operator or a reload turned observe-only mode on or off. */
  observing: { readonly active: boolean };
}

export type Emit = <Name extends keyof ControlEvents>(name: Name, event: ControlEvents[Name]) => void;
