/**
 * Every metric. The labels avoid `cluster`, `service`, `node` and `instance`, which Prometheus set-ups commonly attach
 * themselves. A counter exists from zero where that is cheap, since `increase` misses the first step of a new series.
 */
import { NODE_STATES } from '../../cluster/events.js';
import { BREAKER_STATES } from '../../policy/breaker/circuit.js';
import { CRITICALITIES } from '../../policy/criticality.js';
import { REFUSAL_REASONS } from '../../policy/errors.js';
import { OUTCOMES } from '../../policy/outcomes.js';
import type { RefusalCounts } from '../../policy/stats/refusal-counts.js';
import { DRAIN_PHASES } from '../../guard/drain.js';
import { GUARD_REFUSALS } from '../../guard/gate.js';
import { OWN_BREAKER_STATES } from '../../guard/breaker/server-breaker.js';
import { type Metric, metricsOf, NODES, partsOf, type Point } from './metric.js';
import { holdsOf } from '../reading.js';

const by = (label: string, counts: Partial<Record<string, number>>): Point[] =>
  Object.entries(counts).map(([key, count = 0]) => [{ [label]: key }, count]);

const oneOf = (label: string, all: readonly string[], current: string): Point[] =>
  all.map((each) => [{ [label]: each }, each === current]);

const refusals = <Reason extends string>(reasons: readonly Reason[], counts: RefusalCounts<Reason>): Point[] =>
  reasons.flatMap((reason) =>
    CRITICALITIES.map((criticality): Point => [{ reason, criticality }, counts.of(reason, criticality)]),
  );

const cluster = metricsOf('weirgate_cluster', partsOf('cluster'));
const node = metricsOf('weirgate_node', NODES);
const guard = metricsOf('weirgate_guard', partsOf('guard'));
const breaker = metricsOf('weirgate_breaker', partsOf('breaker'));
const throttle = metricsOf('weirgate_throttle', partsOf('throttle'));
const side = metricsOf('weirgate', partsOf('cluster', 'guard'));
const any = metricsOf('weirgate', partsOf('cluster', 'guard', 'breaker', 'throttle'));

const CLUSTER_REFUSALS = REFUSAL_REASONS.filter((reason) => reason !== 'open');
const OBSERVABLE = { cluster: [...CLUSTER_REFUSALS, 'waiting'], guard: GUARD_REFUSALS } as const;

// prettier-ignore
export const METRICS: readonly Metric[] = [
  cluster('counter', 'calls_total', 'Calls made.', ({ seen }) => seen.calls),
  cluster('counter', 'outcomes_total', 'Calls that ended with an outcome.', ({ seen }) => by('outcome', seen.outcomes)),
  cluster('counter', 'refusals_total', 'Calls that no handler ran.',
    (part) => refusals(CLUSTER_REFUSALS, part.meters().refused)),
  cluster('count', 'pending_calls', 'Calls that have not ended.', ({ seen }) => seen.pending),
  cluster('count', 'waiting_calls', 'Pending calls that wait for room.', ({ seen }) => seen.waiting),
  cluster('histogram', 'latency_seconds', "From a call's start to its answer or timeout.",
    (part) => part.meters().latency),
  cluster('histogram', 'wait_seconds', "From a call's start to its first attempt.", (part) => part.meters().wait),
  cluster('level', 'available', '0 while no node is left.', ({ seen }) => seen.available),
  cluster('level', 'nodes', 'Nodes in use, by state.',
    ({ seen }) => NODE_STATES.map((state) => [{ state }, seen.nodes.filter((each) => each.state === state).length])),
  cluster('level', 'listed_nodes', 'Nodes in the list, in use or not.', ({ seen }) => seen.listed),
  cluster('level', 'kept_nodes', 'Nodes that are used though the registry no longer lists them.', ({ seen }) => seen.kept),
  cluster('level', 'registry_reachable', '1 while the source of nodes can be followed. Absent for a fixed list.',
    ({ seen }) => seen.registry?.reachable ?? []),
  cluster('count', 'window', 'Attempts that a route may have at once, for each usable node. Absent with no limit.',
    ({ seen }) => seen.limits.map(({ route, window }) => [{ route }, window])),
  cluster('level', 'throttle_refusal_ratio', "The throttle's probability of a refusal, on the route where it is highest.",
    ({ seen }) => by('criticality', seen.refusalRate)),
  cluster('level', 'recovery_pass_ratio', 'The share of calls that metered recovery lets pass.',
    ({ seen }) => seen.recoveryPassRate),
  cluster('count', 'retries_left', 'Retries that the budget would grant now.', ({ seen }) => seen.retriesLeft),
  cluster('counter', 'hedges_total', 'Second attempts that were sent beside a slow one.', ({ seen }) => seen.hedges.sent),
  cluster('counter', 'hedges_won_total', 'Those of them that succeeded first.', ({ seen }) => seen.hedges.won),
  cluster('counter', 'placed_attempts_total', "Attempts at their key's node or away from it, and in the caller's zone or outside.",
    ({ seen }) => by('place', seen.placed)),

  node('flag', 'state', '1 for the state that the node is in. Absent for the others.', ({ state }) => [[{ state }, 1]]),
  node('count', 'window', 'The smallest window of any route. Absent while none has a limit.',
    ({ window }) => window ?? []),
  node('level', 'weight', "The node's weight.", ({ weight }) => weight),
  node('count', 'running_attempts', 'Attempts under way.', ({ running }) => running),
  node('level', 'latency_seconds', "A moving average over the node's last answers.", ({ latencyMs }) => latencyMs / 1000),
  node('counter', 'attempts_total', 'Attempts that ended, for each outcome that the node has had.',
    ({ outcomes }) => OUTCOMES.filter((outcome) => outcomes[outcome] > 0 || outcome === 'success')
      .map((outcome) => [{ outcome }, outcomes[outcome]])),
  node('counter', 'removals_total', 'Times that the node went out for a fault. Failed trials do not count.',
    ({ removals }) => removals),

  guard('counter', 'requests_total', 'Requests that came, less heartbeats, exempt ones and those after a drain.',
    ({ seen }) => seen.requests),
  guard('counter', 'started_total', 'Requests whose handler was started.', ({ seen }) => seen.started),
  guard('counter', 'outcomes_total', 'Answers that handlers began.', ({ seen }) => by('outcome', seen.outcomes)),
  guard('counter', 'refusals_total', 'Requests that were refused.', (part) => refusals(GUARD_REFUSALS, part.meters().refused)),
  guard('counter', 'left_total', 'Requests that never ran, since their caller had left.', ({ seen }) => seen.left),
  guard('count', 'waiting_requests', 'Requests that wait for admission.', ({ seen }) => seen.waiting),
  guard('count', 'running_requests', 'Requests whose handler is not done.', ({ seen }) => seen.running),
  guard('histogram', 'latency_seconds', "From a request's arrival to its answer.", (part) => part.meters().latency),
  guard('histogram', 'wait_seconds', "From a request's arrival to its start.", (part) => part.meters().wait),
  guard('count', 'limit', 'Requests that may run at once, for each kind of request that has a limit now.',
    ({ seen }) => seen.limits.map(({ route, limit }) => [{ route }, limit])),
  guard('level', 'pressed', '1 while requests queue, or have just been refused.', ({ seen }) => seen.pressed),
  guard('level', 'shedding', '1 while admission refuses what the server cannot take.', ({ seen }) => seen.shedding),
  guard('level', 'ready', '1 while the heartbeat says so.', ({ seen }) => seen.ready),
  guard('level', 'drain_phase', '1 for the phase that the drain is in.', ({ seen }) => oneOf('phase', DRAIN_PHASES, seen.phase)),
  guard('counter', 'drain_refusals_total', "Requests that came after the drain's notice.",
    (part) => part.meters().refusedForDrain),
  guard('level', 'breaker_state', "1 for the state that the server's own breaker is in.",
    ({ seen }) => oneOf('state', OWN_BREAKER_STATES, seen.breaker.state)),
  guard('level', 'dependency_up', '0 while its probes fail.',
    ({ seen }) => seen.dependencies.map(({ name, up }) => [{ dependency: name }, up])),
  guard('level', 'feature_enabled', '1 while its work runs.',
    ({ seen }) => seen.features.map(({ name, enabled }) => [{ feature: name }, enabled])),

  breaker('counter', 'calls_total', 'Calls made.', ({ seen }) => seen.calls),
  breaker('counter', 'outcomes_total', 'Calls that ran and ended.', ({ seen }) => by('outcome', seen.outcomes)),
  breaker('counter', 'refusals_total', 'Calls that were refused.', ({ seen }) => seen.refused),
  breaker('level', 'state', '1 for the state that it is in.', ({ seen }) => oneOf('state', BREAKER_STATES, seen.state)),

  throttle('counter', 'calls_total', 'Calls made.', ({ seen }) => seen.calls),
  throttle('counter', 'outcomes_total', 'Calls that ran and ended.', ({ seen }) => by('outcome', seen.outcomes)),
  throttle('counter', 'refusals_total', 'Calls that were refused.', ({ seen }) => seen.refused),
  throttle('level', 'refusal_ratio', 'The probability of a refusal.', ({ seen }) => by('criticality', seen.refusalRate)),

  side('level', 'observe_only', '1 in observe-only mode.', ({ seen }) => seen.observeOnly),
  side('counter', 'observed_total', 'What observe-only mode would have refused or kept waiting.',
    ({ kind, seen }) => by('reason', { ...Object.fromEntries(OBSERVABLE[kind].map((each) => [each, 0])), ...seen.observed })),
  side('level', 'heaviest_tenant_ratio', "The heaviest tenant's share of recent work. 0 with no tenants.",
    ({ seen }) => seen.tenants[0]?.share ?? 0),
  any('counter', 'changes_total', 'Changes of state, however short.',
    ({ history }) => history.counts.map(({ event, state, count }) => [{ event, state }, count])),
  any('flag', 'held', '1 for each thing that an operator holds. Absent otherwise.',
    (part) => holdsOf(part).map((held) => [{ ...held, target: held.target ?? '' }, 1])),
];
