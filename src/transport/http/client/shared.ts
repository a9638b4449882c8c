/** What all the HTTP calls of one cluster have in common. */
import type { Control } from '../../../cluster/control.js';
import type { OutcomeOf } from '../../../policy/outcomes.js';
import type { GuardProof } from './guard-proof.js';
import type { Pools } from './pools.js';
import type { Redirects } from './redirects.js';
import type { SignIns } from './sign-in.js';

export interface HttpSettings {
  readonly name: string | undefined;
  readonly bodyIdleMs: number;
  readonly replayBytes: number;
  readonly sendHeaders: boolean;
  readonly outcomeOf: OutcomeOf | undefined;
}

export interface HttpShared {
  readonly control: Control;
  readonly pools: Pools;
  readonly settings: HttpSettings;
  readonly redirects: Redirects;
  readonly guardProof: GuardProof;
  readonly signIns: SignIns;
}
