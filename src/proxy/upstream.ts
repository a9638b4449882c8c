/** One of the proxy's clusters. It lives for as long as the config, a draining listener or a request needs it. */
import { ClusterEngine } from '../api/cluster/engine.js';
import { HttpProtocol } from '../api/cluster/http-protocol.js';
import type { HttpClient } from '../transport/http/client/client.js';
import { RelayedRedirects } from './redirects.js';
import type { NodeEvent } from '../cluster/events.js';
import { BLAMED } from '../cluster/nodes/node-set.js';
import type { Change } from '../telemetry/event-log.js';
import type { Log } from './log.js';
import type { UpstreamPlan } from './plan.js';

export class Upstream {
  readonly engine: ClusterEngine;
  plan: UpstreamPlan;
  readonly #protocol: HttpProtocol;
  #holders = 1;

  /** Its maker holds it. */
  constructor(name: string, plan: UpstreamPlan, log: Log) {
    this.#protocol = new HttpProtocol(plan.cluster, RelayedRedirects);
    this.engine = new ClusterEngine(plan.cluster, this.#protocol);
    this.plan = plan;
    // An application usually starts after its proxy, and that is no alarm.
    let isAwaited = plan.isApplication;
    this.engine.events.onChange = (change) => {
      const { event, detail } = change as Change & { detail: Partial<NodeEvent> };
      if (event === 'node' && detail.to !== 'out') isAwaited = false;
      if (!isAwaited || (event !== 'node' && event !== 'unavailable')) log.writeChange({ cluster: name }, change);
      else if (event === 'node') {
        const message = `waiting for ${detail.address}, which is ${detail.cause}`;
        log.writeChange({ cluster: name }, { ...change, level: 'info', message });
      }
    };
  }

  get http(): HttpClient {
    return this.#protocol.client;
  }

  get timeoutMs(): number {
    return this.engine.control.timeoutMs;
  }

  get isPressed(): boolean {
    return this.engine.control.isPressed;
  }

  /** Whether a node is there to be called. Failed calls do not count, or one blip would unready a whole fleet. */
  get isReachable(): boolean {
    return this.engine.control.nodeSet.nodes.some(({ life }) => life.state !== 'out' || BLAMED.has(life.cause));
  }

  follow(plan: UpstreamPlan): void {
    if (plan.source !== this.plan.source) this.engine.follow(plan.cluster);
    this.plan = plan;
  }

  hold(): void {
    this.#holders++;
  }

  readonly release = (): void => {
    if (--this.#holders === 0) void this.engine.close().then(() => this.#protocol.retire());
  };
}
