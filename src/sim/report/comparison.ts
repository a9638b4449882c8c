import type { PolicyName } from '../policies.js';
import type { Scenario } from '../scenario.js';
import type { RunResult } from '../simulation.js';

export interface Run {
  readonly policy: PolicyName;
  readonly result: RunResult;
}

/** All that the outputs are made from. It holds no date, path or timing, so the same seed gives the same bytes. */
export interface Comparison {
  readonly scenario: Scenario;
  readonly seed: number;
  /** At least one. Each was offered the same calls, and had the same capacity. */
  readonly runs: readonly Run[];
}
