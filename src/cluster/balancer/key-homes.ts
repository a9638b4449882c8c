/**
 * Which node a key belongs to, by rendezvous hashing: the one whose hash with the key is best, for its weight. Every caller
 * finds the same, and a node that comes or goes moves only its own keys.
 */
import type { Node } from '../nodes/node.js';

/** FNV-1a. */
export function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return mixed(hash);
}

/** MurmurHash3's last step, after which each bit depends on all. */
function mixed(value: number): number {
  let hash = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

export class KeyHomes {
  /** The usable nodes, each with the hash of its address. */
  readonly #nodes = new Map<Node, number>();

  refresh(node: Node): void {
    if (!node.isUsable) this.#nodes.delete(node);
    else if (!this.#nodes.has(node)) this.#nodes.set(node, hashOf(node.address.id));
  }

  homeOf(keyHash: number, fits: (node: Node) => boolean): Node | undefined {
    let home: Node | undefined;
    let lowest = Infinity;
    for (const [node, hash] of this.#nodes) {
      // Of exponential draws, each is the lowest in proportion to its rate.
      const score = -Math.log(((mixed(hash ^ keyHash) >>> 0) + 0.5) / 2 ** 32) / node.weight;
      if (score >= lowest || !fits(node)) continue;
      home = node;
      lowest = score;
    }
    return home;
  }
}
