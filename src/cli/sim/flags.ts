import { shown } from '../../text/shown.js';
import { policiesOf, POLICY_NAMES, type PolicyName } from '../../sim/policies.js';
import type { Scenario } from '../../sim/scenario.js';
import { UsageError } from '../../terminal/usage-error.js';

export interface SimFlags {
  readonly seed?: string;
  readonly policy?: string;
  readonly json?: true;
  readonly report?: string;
  readonly list?: true;
  readonly replay?: readonly string[];
  readonly service?: string;
  readonly nodes?: string;
  readonly workers?: string;
  readonly timeout?: string;
  readonly serviceTime?: string;
  readonly durationUnit?: string;
}

/** The random source keeps 32 bits of a seed, so a larger, negative or fractional one would repeat another's run. */
const LARGEST_SEED = 2 ** 32 - 1;

export function readSeed(typed: string = '1'): number {
  if (/^\d+$/.test(typed.trim()) && Number(typed) <= LARGEST_SEED) return Number(typed);
  throw new UsageError(`--seed must be a whole number from 0 to ${LARGEST_SEED}, but is ${shown(typed)}`);
}

export function readPolicies(typed: string | undefined, scenario: Scenario): PolicyName[] {
  const possible = policiesOf(scenario);
  if (typed === undefined) return possible;
  // PowerShell hands `a,b` to a script as `a b`.
  const names = typed.toLowerCase().match(/[^\s,]+/g) ?? [typed];
  return [...new Set(names)].map((name) => {
    const policy = possible.find((each) => each === name);
    if (policy !== undefined) return policy;
    if (name === 'custom') throw new UsageError('--policy custom needs a scenario file with options under "cluster"');
    throw new UsageError(`--policy must name some of ${POLICY_NAMES.join(', ')}, but names ${shown(name)}`);
  });
}
