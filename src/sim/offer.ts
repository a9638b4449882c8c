/** A call, before any policy has touched it, and how it can end. */
import type { CallSpec } from './scenario.js';

/** A call has `left` when its caller stopped waiting by choice. */
export type Ending = 'good' | 'failed' | 'timed-out' | 'refused' | 'left';

/** A call's chances are drawn when it is made, so that every policy is offered exactly the same work. */
export interface Offer {
  readonly kind: CallSpec;
  readonly caller: number;
  readonly madeAt: number;
  readonly tenant: string | undefined;
  readonly key: string | undefined;
  /** Its mean work, as a multiple of the node's service time. */
  readonly cost: number;
  /** A standard normal value, which sets its service time. */
  readonly size: number;
  /** It fails on a node whose failure rate is above this. */
  readonly luck: number;
  /** What it adds to the ideal: the chance that a perfect policy would serve it. */
  readonly ideal: number;
  /** For a user, who waits for it. */
  readonly onEnd: (() => void) | undefined;
}
