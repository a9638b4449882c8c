/** One attempt, as its node sees it. */
import type { Report } from '../cluster/attempt.js';
import type { Job } from './backend.js';
import type { Offer } from './offer.js';

export type Answer = (outcome: 'success' | 'failure') => void;

export interface Delivery extends Job {
  readonly offer: Offer;
  /** Its work, as a multiple of the node's service time and CPU time. */
  readonly effort: number;
  readonly luck: number;
  /** `Infinity` if its caller states no deadline. */
  readonly timeLeftMs: number;
  readonly hasHungUp: boolean;
  /** Set by a guard, to hear that the caller has given up. */
  onAbandoned: (() => void) | undefined;
  finish: Answer;
  /** A handler has been started for it. */
  noteRun(): void;
  /** The reply leaves the node after `lagMs`. */
  reply(report: Report, lagMs?: number): void;
}
