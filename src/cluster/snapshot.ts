import { type Criticality, perCriticality } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import type { Outcome } from '../policy/outcomes.js';
import type { TenantSnapshot } from '../policy/queue/tenants.js';
import type { Control } from './control.js';
import type { NodeState, OutCause } from './events.js';
import type { Node } from './nodes/node.js';

export interface NodeSnapshot {
  readonly address: string;
  readonly weight: number;
  readonly zone: string | null;
  readonly state: NodeState;
  /** Why it is out, or `null`. */
  readonly cause: OutCause | null;
  /** 1 in service, the step of its ramp while ramping, and otherwise 0. */
  readonly share: number;
  /** The smallest window of any route, or `null` if none has a limit. */
  readonly window: number | null;
  /** Its attempts under way. */
  readonly running: number;
  /** Its bodies, streams and upgraded sockets that are open. */
  readonly streams: number;
  /** A moving average over its last few answers. */
  readonly latencyMs: number;
  /** Its attempts, by outcome. A stream that it breaks counts once more, as a failure. */
  readonly outcomes: Readonly<Record<Outcome, number>>;
  /** How often it was taken out for a fault. Drains, holds and failed trials do not count. */
  readonly removals: number;
  /** How many attempts it got while on trial. */
  readonly trials: number;
}

/** Plain JSON. `calls` equals `pending` plus the sums of `outcomes` and `refused`. */
export interface ControlSnapshot {
  /** False from the `unavailable` event to the `available` event. */
  readonly available: boolean;
  readonly observeOnly: boolean;
  readonly calls: number;
  /** The calls that have not ended. */
  readonly pending: number;
  /** The pending calls that wait for room. */
  readonly waiting: number;
  readonly outcomes: Readonly<Record<Outcome, number>>;
  readonly refused: Readonly<Partial<Record<RefusalReason, number>>>;
  /** What observe-only mode would have refused, by reason, or kept `waiting`. */
  readonly observed: Readonly<Partial<Record<RefusalReason | 'waiting', number>>>;
  /** The throttle's probability of a refusal, on the route where it is highest. */
  readonly refusalRate: Readonly<Record<Criticality, number>>;
  /** The share of calls that metered recovery lets pass. */
  readonly recoveryPassRate: number;
  /** How many retries the budget would grant now. */
  readonly retriesLeft: number;
  /** The second attempts that were sent beside a slow one, and those of them that succeeded first. */
  readonly hedges: { readonly sent: number; readonly won: number };
  /** Attempts with a key, at its node or away from it. And with `zone` set, attempts inside that zone or outside. */
  readonly placed: Readonly<Record<'home' | 'away' | 'local' | 'remote', number>>;
  /** How many nodes are listed. */
  readonly listed: number;
  /** How many more are used though a registry no longer lists them. */
  readonly kept: number;
  /** The routes that have a limit now: the attempts that each may have at once, for each usable node. */
  readonly limits: readonly { readonly route: string; readonly window: number }[];
  /** The ten heaviest and the sum of the others, if any call has had a tenant. */
  readonly tenants: readonly TenantSnapshot[];
  /** Those in use, which on a large fleet are a subset. */
  readonly nodes: readonly NodeSnapshot[];
}

export function snapshotOf(control: Control): ControlSnapshot {
  const { counts, nodeSet, settings } = control;
  const now = control.clock.now();
  const routes = control.routes.all;
  const limits = routes.flatMap(({ name, window }) => (window === null ? [] : { route: name, window }));
  const window = limits.length === 0 ? null : Math.min(...limits.map((each) => each.window));
  return {
    available: nodeSet.available,
    observeOnly: settings.observeOnly,
    calls: counts.calls,
    pending: counts.pending,
    waiting: control.queue.length,
    outcomes: { ...counts.outcomes },
    refused: counts.refused.byReason(),
    observed: { ...counts.observed },
    refusalRate: perCriticality((criticality) => control.throttles?.highestRefusalRate(routes, criticality, now) ?? 0),
    recoveryPassRate: control.recovery?.passRate(now) ?? 1,
    retriesLeft: control.resends.retriesLeft(now),
    hedges: { ...counts.hedges },
    placed: { ...control.picker.counts },
    ...control.membership.counts,
    limits,
    tenants: control.tenants.heaviest,
    nodes: nodeSet.nodes.map((node) => nodeSnapshot(node, window)),
  };
}

function nodeSnapshot(
  { address, weight, zone, life, latency, running, load, outcomes, removals, trials }: Node,
  window: number | null,
): NodeSnapshot {
  return {
    address: address.id,
    weight,
    zone: zone ?? null,
    state: life.state,
    cause: life.state === 'out' ? life.cause : null,
    share: life.state === 'ramping' ? life.ramp.share : life.state === 'in-service' ? 1 : 0,
    window,
    running,
    streams: load.streams,
    latencyMs: latency.meanMs,
    outcomes: { ...outcomes },
    removals,
    trials,
  };
}
