/** A guarded server that needs one call to `orders` for each visit, and makes a second for its recommendations. */
import { createServer, type Server, type ServerResponse } from 'node:http';
import { messageOf } from '../text/printable.js';
import { type Cluster, createGuard, type Feature, type Guard } from '../index.js';
import { listen } from '../runtime/listen.js';
import { clusterCaller } from './callers.js';
import { CHECKOUT, HOST } from './service.js';

export class Shop {
  readonly url: string;
  /** What the admin endpoint shows. */
  readonly parts: { shop?: Guard; readonly orders: Cluster };
  /** Why it did not open again after a drain. */
  failure: string | undefined;
  readonly #port: number;
  #running: { readonly server: Server; readonly recommendations: Feature } | undefined;

  constructor(orders: Cluster, port: number) {
    this.parts = { orders };
    this.#port = port;
    this.url = `http://${HOST}:${port}`;
  }

  get callsPerVisit(): number {
    return this.#running?.recommendations.enabled ? 2 : 1;
  }

  async open(): Promise<void> {
    const server = createServer((_, response) => void this.#serve(recommendations, response));
    const guard = createGuard(server, { classify: ({ url }) => (url === CHECKOUT ? 'critical' : 'sheddable-plus') });
    const recommendations = guard.feature('recommendations', { offWhen: [this.parts.orders, 'pressure'] });
    // An operator can drain it, and a demo with no shop would have nothing left to show.
    guard.on('phase', ({ phase }) => {
      if (phase === 'stopped' && this.#running !== undefined)
        this.open().catch((error: unknown) => (this.failure = messageOf(error)));
    });
    this.parts.shop = guard;
    this.#running = { server, recommendations };
    await listen(server, { host: HOST, port: this.#port }, ["The shop's address"]);
  }

  close(): void {
    this.#running?.server.close().closeAllConnections();
    this.#running = undefined;
  }

  async #serve(recommendations: Feature, response: ServerResponse): Promise<void> {
    const { orders } = this.parts;
    const recommend = async (): Promise<string> =>
      (await orders.fetch('/recommendations', { criticality: 'sheddable' })).text();
    const [essential] = await Promise.allSettled([clusterCaller(orders).call(), recommendations.run(recommend)]);
    response.writeHead(essential.status === 'fulfilled' ? essential.value : 503).end();
  }
}
