/** Chooses the node for an attempt. Whatever it needs to remember of a node, it keeps itself. */
import type { Criticality } from '../../policy/criticality.js';
import type { Node } from '../nodes/node.js';

/** What a picker sees of a call's route. */
export interface PickedRoute {
  readonly isLimited: boolean;
  /** Whether its calls are waiting for room, so that no node can be spared. */
  readonly isShort: boolean;
  /** Its open streams, by node. */
  readonly streams: ReadonlyMap<Node, number>;
}

/** What a picker sees of a call. */
export interface PickedCall {
  readonly criticality: Criticality;
  readonly route: PickedRoute;
  /** The nodes that it has been to, and for each the earliest moment that it may go there again. */
  readonly tried: ReadonlyMap<Node, number> | undefined;
  /** Of its key for affinity. */
  readonly keyHash: number | undefined;
  /** The node that has its caller's sign-in. */
  readonly boundTo: Node | undefined;
}

export interface Picker {
  /** Whether any node has room. */
  readonly hasRoom: boolean;
  /** A node with room, and none of `avoid`. Only a node on trial can be without room. */
  pick(call: PickedCall, now: number, avoid?: readonly Node[]): Node | undefined;
  /** Any of `nodes` that fits, with or without room. */
  pickAny(nodes: readonly Node[], fits: (node: Node) => boolean): Node | undefined;
  /** To be called after anything that may change a node's room or state. */
  refresh(node: Node): void;
  /** The more relapses, the more calls go to others before this node's next trial. */
  deferTrial(node: Node, relapses: number): void;
}

/** While that node is usable, the first attempt goes nowhere else. */
export function requiredNode({ tried, boundTo }: PickedCall): Node | undefined {
  return tried === undefined && boundTo?.isUsable === true ? boundTo : undefined;
}
