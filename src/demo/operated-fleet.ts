/** Orders to all nodes of a fleet. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from './fleet.js';
import { OperatedNode } from './operated-node.js';

const DEPLOY_PAUSE_MS = 2000;

export class OperatedFleet {
  readonly nodes: readonly OperatedNode[];
  #deploy: symbol | undefined;

  constructor(fleet: Fleet) {
    this.nodes = fleet.addresses.map((_, index) => new OperatedNode(fleet, index));
  }

  get isDeploying(): boolean {
    return this.#deploy !== undefined;
  }

  async killAll(): Promise<void> {
    this.#deploy = undefined;
    await Promise.all(this.nodes.map((node) => node.kill()));
  }

  async startAll(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.start()));
  }

  /** Passes over a node that is not up when its turn comes. */
  async deploy(): Promise<void> {
    const deploy = (this.#deploy = Symbol());
    for (const node of this.nodes) {
      if (node.state !== 'up') continue;
      await node.redeploy();
      await sleep(DEPLOY_PAUSE_MS, undefined, { ref: false });
      if (this.#deploy !== deploy) return;
    }
    this.#deploy = undefined;
  }
}
