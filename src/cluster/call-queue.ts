/** Where calls get a node, or wait for one. */
import type { RefusalReason } from '../policy/errors.js';
import type { QueueEntry } from '../policy/queue/wait-queue.js';
import type { PickedCall } from './balancer/picker.js';
import type { Node } from './nodes/node.js';

export interface QueuedCall extends PickedCall {
  readonly isWaiting: boolean;
  /** When it stops waiting. */
  readonly waitsUntil: number;
  /** Its turn has come. It must `remove` its entry, here and in `turnAway`. */
  sendTo(node: Node, now: number): void;
  turnAway(reason: RefusalReason): void;
}

export interface CallQueue {
  readonly length: number;
  /** The longest that an answer should take. */
  readonly roundMs: number;
  /** A node with room, or the call's entry in the queue, or why it gets neither. */
  acquire(call: QueuedCall, now: number): Node | QueueEntry<QueuedCall> | RefusalReason;
  /** A node with room that no waiting call wants, apart from `except`. */
  spare(call: PickedCall, except: Node, now: number): Node | undefined;
  remove(entry: QueueEntry<QueuedCall>): void;
  /** For a call that has waited for as long as it can. */
  expire(call: QueuedCall, now: number): void;
  /** Hands out whatever room there is, and turns away the calls that have nothing left to wait for. */
  serve(now: number): void;
  /** When a call that has been to some nodes could go to one again. `Infinity` if it has nowhere left to go. */
  earliestChance(call: PickedCall, now: number): number;
  /** How long calls have been finding no room, or 0 if they find it. */
  shortForMs(now: number): number;
}
