/** A cluster's HTTP side: its pools, its client and its heartbeats. */
import { isDeepStrictEqual } from 'node:util';
import type { Control } from '../../cluster/control.js';
import type { Prober } from '../../cluster/nodes/heartbeats.js';
import type { Node } from '../../cluster/nodes/node.js';
import type { Address } from '../../config/address.js';
import { HttpClient } from '../../transport/http/client/client.js';
import { Pools } from '../../transport/http/client/pools.js';
import { Redirects } from '../../transport/http/client/redirects.js';
import type { Protocol } from './engine.js';
import { createProber } from './heartbeat.js';
import type { ClusterPlan } from './plan.js';

export class HttpProtocol implements Protocol {
  /** Set by `attach`. */
  client!: HttpClient;
  readonly #pools: Pools;
  readonly #Redirects: typeof Redirects;
  #plan: ClusterPlan;

  constructor(plan: ClusterPlan, redirects: typeof Redirects = Redirects) {
    this.#plan = plan;
    this.#pools = new Pools(plan);
    this.#Redirects = redirects;
  }

  attach(control: Control): void {
    this.client = new HttpClient(control, this.#pools, this.#plan.http, new this.#Redirects(control));
  }

  follow(plan: ClusterPlan): void {
    if (!isDeepStrictEqual(plan.dialing, this.#plan.dialing)) this.#pools.setDialing(plan);
    this.#plan = plan;
    this.client.settings = plan.http;
  }

  prober(): Prober | undefined {
    const { heartbeat, verifiesFirst, http, onlyHttp } = this.#plan;
    if (heartbeat === false) return undefined;
    const isUsed = (): boolean => onlyHttp || this.client?.isUsed === true;
    return createProber(heartbeat, verifiesFirst, { pools: this.#pools, sendHeaders: http.sendHeaders, isUsed });
  }

  noteAddresses(addresses: readonly Address[] | undefined): void {
    // A call that waits for the list may go to a node with a base path, which its own path must not climb out of.
    if (addresses === undefined) this.client.hasBasePath = true;
    else this.client.noteAddresses(addresses);
  }

  onOut(node: Node): void {
    this.#pools.noteOut(node);
  }

  /** For once the calls have ended. Their bodies get one more timeout. */
  close(): Promise<void> {
    return this.#pools.close(this.#plan.control.timeoutMs);
  }

  /** As `close`, but every body may run to its end. */
  retire(): void {
    this.#pools.retireAll();
  }
}
