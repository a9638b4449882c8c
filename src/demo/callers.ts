/** The two ways to call a fleet. Calls are POSTs, so neither may send one again that a node might have run. */
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Cluster } from '../index.js';

export interface Caller {
  /** Resolves with the status once the whole answer has come. */
  call(): Promise<number>;
  close(): Promise<void>;
}

const PATH = '/orders';
const BODY = '{"item":7}';

export function clusterCaller(cluster: Cluster): Caller {
  return {
    async call() {
      const response = await cluster.fetch(PATH, { method: 'POST', body: BODY });
      await response.text();
      return response.status;
    },
    close: () => cluster.close(),
  };
}

/** Round robin on keep-alive connections. A node that refuses the connection is skipped. */
export function roundRobinCaller(nodes: readonly string[], timeoutMs: number, nextPath = (): string => PATH): Caller {
  const agent = new Agent({ keepAlive: true });
  const turns = [...nodes];

  /** A skipped node uses up its turn, or the one after it would get a double share. */
  function nextNode(skipped: ReadonlySet<string>): string | undefined {
    const index = turns.findIndex((node) => !skipped.has(node));
    if (index < 0) return undefined;
    turns.push(...turns.splice(0, index + 1));
    return turns.at(-1);
  }

  async function post(url: string, signal: AbortSignal): Promise<number> {
    const outgoing = request(url, { method: 'POST', agent, signal }).end(BODY);
    // An error after the headers also ends the body, which reports it.
    outgoing.on('error', () => {});
    const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
    await text(response);
    return response.statusCode ?? 0;
  }

  return {
    async call() {
      const signal = AbortSignal.timeout(timeoutMs);
      const path = nextPath();
      const skipped = new Set<string>();
      for (let node = nextNode(skipped); node !== undefined; node = nextNode(skipped)) {
        try {
          return await post(node + path, signal);
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== 'ECONNREFUSED') throw error;
          skipped.add(node);
        }
      }
      throw new Error('Every node refused the connection');
    },
    close: async () => agent.destroy(),
  };
}
