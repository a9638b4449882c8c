/** What a guard counts. Exempt requests and heartbeats are left out. */
import { RefusalCounts } from '../policy/stats/refusal-counts.js';
import { Timings } from '../policy/stats/timings.js';
import type { Refusal } from './gate.js';

export class GuardStats {
  readonly counts = { requests: 0, started: 0, left: 0 };
  readonly outcomes = { success: 0, failure: 0 };
  readonly refused = new RefusalCounts<Refusal['reason']>();
  /** What observe-only mode would have refused. */
  readonly observed = new RefusalCounts<Refusal['reason']>();
  /** From a request's arrival to its answer, and to its start. */
  readonly timings = { latency: new Timings(), wait: new Timings() };
}
