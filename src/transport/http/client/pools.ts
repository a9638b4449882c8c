/** The connections of a whole cluster, which calls and heartbeats share. */
import { performance } from 'node:perf_hooks';
import type { Node } from '../../../cluster/nodes/node.js';
import { type Dialing, NodePool } from './node-pool.js';
import { sleep } from '../../../runtime/timers.js';

/** On closing, a body that has been kept waiting by its reader for this long is taken to have none. */
const STALL_MS = 500;
const POLL_MS = 10;

export class Pools {
  /** Why the last connection could not be made. It explains a refusal as `unavailable`. */
  lastDialError: Error | undefined;
  /** The nodes whose heartbeat has shown a guard. */
  readonly guarded = new WeakSet<Node>();
  /** The nodes that have answered gRPC's health check. */
  readonly grpcServers = new WeakSet<Node>();
  /** Whether a gRPC call has been sent to any of them. */
  carriesGrpc = false;
  #dialing: Dialing;
  readonly #pools = new Map<Node, NodePool>();
  /** Those that take no new request, but still carry some. */
  readonly #retired = new Set<NodePool>();

  constructor(dialing: Dialing) {
    this.#dialing = dialing;
  }

  of(node: Node): NodePool {
    let pool = this.#pools.get(node);
    if (pool === undefined) this.#pools.set(node, (pool = new NodePool(node.address.http!, this.#dialing)));
    return pool;
  }

  noteOut(node: Node): void {
    if (node.isUnlisted) this.#retire(node);
    else this.#pools.get(node)?.noteOut();
  }

  /** From now on, requests go on connections that were made this way. */
  setDialing(dialing: Dialing): void {
    this.#dialing = dialing;
    this.retireAll();
  }

  /** Closes each connection once its response is over, however long that takes. */
  retireAll(): void {
    for (const node of this.#pools.keys()) this.#retire(node);
  }

  /** Lets bodies that are being read go on for up to `graceMs`, and closes everything. */
  async close(graceMs: number): Promise<void> {
    const startedAt = performance.now();
    const progress = new Map<object, { bytes: number; at: number }>();
    for (;;) {
      const now = performance.now();
      const pools = [...this.#pools.values(), ...this.#retired];
      for (const pool of pools) pool.noteOut();
      for (const connection of pools.flatMap((pool) => pool.busy)) {
        const bytes = connection.socket?.bytesRead ?? 0;
        if (connection.isAwaited || progress.get(connection)?.bytes !== bytes)
          progress.set(connection, { bytes, at: now });
        if (now - progress.get(connection)!.at >= STALL_MS || now - startedAt >= graceMs) {
          connection.destroy(new Error('The cluster was closed before the body had been read'));
        }
      }
      if (pools.every((pool) => pool.busy.length === 0)) return;
      await sleep(POLL_MS);
    }
  }

  #retire(node: Node): void {
    const pool = this.#pools.get(node);
    if (pool === undefined) return;
    this.#pools.delete(node);
    this.#retired.add(pool);
    pool.retire(() => this.#retired.delete(pool));
  }
}
