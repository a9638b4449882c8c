/** One route of a cluster. Its limit covers all nodes together, and the picker shares it out among them. */
import { Latency } from '../policy/limit/latency.js';
import { Partition } from '../policy/queue/partition.js';
import type { Queued } from '../policy/queue/queue.js';
import type { RefusalReason } from '../policy/errors.js';
import type { PickedCall, PickedRoute } from './balancer/picker.js';
import type { Emit } from './events.js';
import type { Node } from './nodes/node.js';
import { RouteHealth } from './nodes/route-health.js';
import type { ControlSettings, HasChanged } from './settings.js';

/** A call as its cluster sees it. */
export interface QueuedCall extends PickedCall, Queued<QueuedCall> {
  readonly route: ClusterRoute;
  /** The label of the tenant that a 429 throttles. */
  readonly quotaHolder: string | undefined;
  /** The time that it has in all. */
  readonly timeoutMs: number;
  sendTo(node: Node, now: number): void;
  turnAway(reason: RefusalReason): void;
}

const USUAL_WEIGHT = 0.05;
/** Added to each latency, so that noise among very quick nodes does not count. */
const NOISE_MS = 5;

export class ClusterRoute extends Partition<QueuedCall> implements PickedRoute {
  readonly streams = new Map<Node, number>();
  /** Of the answers that were no kind of error. */
  readonly successes = new Latency();
  health = new RouteHealth();
  lastAddress = '';
  #usualLog: number | undefined;

  constructor(name: string, emit: Emit) {
    super(name, { seesAllLoad: false, onChange: () => this.#tell(emit) });
  }

  /** Its limit for each usable node. */
  get window(): number | null {
    return this.limit.isLimiting ? this.limit.size / this.limit.traffic.nodes : null;
  }

  get isLimited(): boolean {
    return this.limit.isLimiting;
  }

  get isShort(): boolean {
    return this.limit.running + 1 >= this.limit.size || this.waiting > 0;
  }

  reconfigure({ windows }: ControlSettings, hasChanged: HasChanged): void {
    this.limit.setEnabled(windows);
    if (hasChanged('trip')) this.health = new RouteHealth();
  }

  /** The log of this latency's ratio to the route's usual one on all nodes, which it then joins. */
  compare(latencyMs: number): number {
    const log = Math.log(latencyMs + NOISE_MS);
    const usual = this.#usualLog ?? log;
    this.#usualLog = usual + USUAL_WEIGHT * (log - usual);
    return log - usual;
  }

  countStream(node: Node, change: 1 | -1): void {
    const open = (this.streams.get(node) ?? 0) + change;
    node.load.streams += change;
    if (open === 0) this.streams.delete(node);
    else this.streams.set(node, open);
  }

  #tell(emit: Emit): void {
    const { latency, queueingMs, running } = this.limit;
    const evidence = { latencyMs: latency.meanMs, queueingMs, running };
    emit('window', { route: this.name, address: this.lastAddress, window: this.window, evidence });
  }
}
