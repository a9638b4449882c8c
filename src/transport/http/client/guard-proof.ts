/**
 * Whether a guard's refusal proves that nothing ran. A service with no guard may do its work, pass the request's
 * headers on to a guarded one, and relay that one's refusal with our token in it. So a guard says what it saw.
 */
import type { Socket } from 'node:net';
import type { Node } from '../../../cluster/nodes/node.js';
import { realClock } from '../../../runtime/clock.js';
import { peerDigest, readSeen, SEEN, targetDigest } from '../../wire.js';
import { askOverHttp } from './heartbeat.js';
import type { Pools } from './pools.js';
import { headerValue, type RawHeaders } from '../raw-headers.js';

export interface Sent {
  readonly node: Node;
  readonly socket: Socket | undefined;
  readonly host: string;
  readonly path: string;
}

const MAX_ASKING_MS = 1000;

export class GuardProof {
  readonly #pools: Pools;
  /** Refusals that come together share one question. */
  readonly #asking = new Map<Node, Promise<boolean>>();

  constructor(pools: Pools) {
    this.#pools = pools;
  }

  /**
   * A guard that saw our own socket has nothing in front of it. Otherwise what stands between must behave as a
   * balancer does: it keeps the host and the path, and passes heartbeats on too.
   */
  check(headers: RawHeaders, { node, socket, host, path }: Sent): boolean | Promise<boolean> {
    const seen = readSeen(headerValue(headers, SEEN));
    if (seen === undefined || seen.peer === peerDigest(socket?.localAddress, socket?.localPort)) return true;
    if (seen.target !== targetDigest(host, path)) return false;
    return this.#pools.guarded.has(node) || (this.#asking.get(node) ?? this.#ask(node));
  }

  #ask(node: Node): Promise<boolean> {
    // A pool that is made for a node that has left the list would never be closed.
    if (node.isUnlisted) return Promise.resolve(false);
    const asking = new Promise<boolean>((resolve) => {
      const end = (): void => {
        timer.cancel();
        this.#asking.delete(node);
        resolve(this.#pools.guarded.has(node));
      };
      const giveUp = askOverHttp(this.#pools, node, { sendHeaders: true }, end);
      const timer = realClock.setBackgroundTimer(MAX_ASKING_MS, () => (giveUp(), end()));
    });
    this.#asking.set(node, asking);
    return asking;
  }
}
