/** The policies that a run compares. Each baseline is the product's own control with other options. */
import type { ControlOptions } from '../cluster/settings.js';
import { capacityOf, fleetCapacity, type Scenario, sumOf } from './scenario.js';

export const POLICY_NAMES = ['none', 'breaker', 'throttle', 'metered', 'default', 'custom'] as const;

export type PolicyName = (typeof POLICY_NAMES)[number];

export const POLICY_TITLES: Readonly<Record<PolicyName, string>> = {
  none: 'No protection',
  breaker: 'Classic breaker',
  throttle: 'SRE throttle',
  metered: 'Metered recovery',
  default: 'weirgate defaults',
  custom: 'Your options',
};

/** Every baseline keeps the balancing, the heartbeats and the safe resending, so that only the protection differs. */
const NONE: ControlOptions = { breaker: false, windows: false, ramp: false, throttle: false };

const BREAKER: ControlOptions = {
  ...NONE,
  breaker: { consecutiveFailures: 5, failureRate: false, openMs: 5000, maxOpenMs: 5000 },
};

/** As in the book. A node with no guard never says no, so timeouts must count as its rejections. */
const THROTTLE: ControlOptions = {
  ...NONE,
  throttle: { k: 2, windowMs: 120_000, maxRefusalRate: 1, trialEveryMs: false, minCalls: 0, countsTimeouts: true },
};

export function policiesOf(scenario: Scenario): PolicyName[] {
  return POLICY_NAMES.filter((name) => name !== 'custom' || scenario.cluster !== undefined);
}

export function optionsOf(policy: PolicyName, scenario: Scenario): ControlOptions {
  const options = {
    none: NONE,
    breaker: BREAKER,
    throttle: THROTTLE,
    metered: { ...BREAKER, recovery: { minNodes: nodesNeeded(scenario), redundancy: 1.1, holdMs: 5000 } },
    default: {},
    custom: scenario.cluster,
  };
  return { ...options[policy], timeoutMs: scenario.timeoutMs };
}

/** Metered recovery is told what nobody knows in advance: how many nodes just carry the load that it starts with. */
function nodesNeeded({ nodes, calls, load }: Scenario): number {
  const perSecond = load.find((step) => step.perSecond > 0)?.perSecond ?? 0;
  const share = perSecond / fleetCapacity(calls, (pool) => sumOf(nodes, (node) => capacityOf(node, pool)));
  return Math.max(1, Math.ceil(Math.min(1, share) * nodes.length));
}
