/** Lays the blame for failures no wider than the evidence: on a node, on one route of a node, or on nobody. */
import type { Result } from '../../policy/breaker/failure-detector.js';
import type { RouteTable } from '../../policy/queue/route-table.js';
import type { Emit } from '../events.js';
import type { ClusterRoute } from '../route.js';
import type { ControlSettings } from '../settings.js';
import type { NodeSet } from './node-set.js';
import type { Node } from './node.js';

/** A route that has had no call for this long does not need a node kept for it. */
const IN_USE_MS = 10_000;
/** Where there are many routes, this many that fail with no success between them speak for the rest. */
const ENOUGH_ROUTES = 5;

export class Health {
  readonly #nodeSet: NodeSet;
  readonly #routes: RouteTable<ClusterRoute>;
  readonly #settings: ControlSettings;
  readonly #emit: Emit;

  constructor(nodeSet: NodeSet, routes: RouteTable<ClusterRoute>, settings: ControlSettings, world: { emit: Emit }) {
    this.#nodeSet = nodeSet;
    this.#routes = routes;
    this.#settings = settings;
    this.#emit = world.emit;
  }

  /** Fixed thresholds judge a node as a whole, as the classic breaker does. */
  get #comparesPeers(): boolean {
    return typeof this.#settings.trip === 'string';
  }

  record(node: Node, route: ClusterRoute, result: Result, latencyMs: number, now: number): void {
    const cause = node.detector?.record(result, node.standing, latencyMs, node.latency.meanMs, now);
    if (result === 'success') {
      if (node.failedRoutes.size > 0) node.failedRoutes.clear();
      if (this.#comparesPeers) route.health.noteSuccess(node, now);
      if (cause === undefined) return this.#nodeSet.advance(node, now);
    }
    if (!this.#comparesPeers) return cause && this.#nodeSet.takeOut(node, cause, now);
    if (result !== 'failure') return;
    if (node.failedRoutes.size < ENOUGH_ROUTES) node.failedRoutes.add(route);
    const evidence = route.health.noteFailure(node, now);
    if (cause === undefined && evidence === undefined) return;
    if (this.#failsEveryRoute(node, now)) return cause && this.#nodeSet.takeOut(node, cause, now);
    if (evidence === undefined) return;
    const openMs = route.health.ban(node, this.#settings.backoff, now);
    node.detector!.clear();
    this.#emit('route', { route: route.name, address: node.address.id, openMs, evidence });
  }

  /** No node is usable. One that is out for the failures of other routes may well serve this one. */
  acquitFor(route: ClusterRoute, now: number): void {
    if (!this.#comparesPeers) return;
    for (const node of this.#nodeSet.nodes) {
      const { life, failedRoutes } = node;
      const isBlamed = life.state === 'out' && (life.cause === 'failing' || life.cause === 'no-success');
      if (isBlamed && failedRoutes.size < ENOUGH_ROUTES && !failedRoutes.has(route)) this.#nodeSet.acquit(node, now);
    }
  }

  #failsEveryRoute({ failedRoutes }: Node, now: number): boolean {
    if (failedRoutes.size >= ENOUGH_ROUTES) return true;
    return this.#routes.all.every((route) => failedRoutes.has(route) || now - route.usedAt > IN_USE_MS);
  }
}
