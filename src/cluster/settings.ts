/** The options of the control itself, which are the same for every protocol. */
import { BACKOFF_RULES, type BackoffSettings, resolveBackoff } from '../policy/breaker/backoff.js';
import { RECOVERY_RULE, type RecoverySettings } from '../policy/metered-recovery.js';
import { ZONE_RULE } from '../config/address.js';
import {
  flag,
  integer,
  milliseconds,
  OptionError,
  type OptionPath,
  orFalse,
  type Rules,
  section,
} from '../config/options.js';
import { TENANT_WEIGHTS_RULE, type TenantWeights } from '../config/tenants.js';
import { RAMP_RULES, type RampSettings, resolveRamp } from '../policy/breaker/steps.js';
import { DEFAULT_MAX_WAITING } from '../policy/queue/queue.js';
import { RETRY_BUDGET_RULES, type RetryBudgetSettings } from '../policy/retry-budget.js';
import { THROTTLE_RULES, type ThrottleSettings } from '../policy/throttle.js';
import { resolveTrip, TRIP_RULES, type TripSettings } from '../policy/breaker/trip-rule.js';
import { SUBSET_RULES, type SubsetSettings } from './nodes/subset.js';

/** Setting any of the thresholds replaces the comparison with peers by the classic breaker's fixed test. */
interface NodeBreakerSettings extends BackoffSettings, TripSettings {}

interface RetrySettings extends RetryBudgetSettings {
  /** The most attempts for one call, apart from those that made no connection. From 1 to 10. Default 3. */
  attempts?: number;
}

interface ClusterThrottleSettings extends ThrottleSettings {
  /** Count a timeout as a call that was not accepted, for nodes that never say no. Default `false`. */
  countsTimeouts?: boolean;
}

export interface ControlOptions {
  /** The time from a call to its response's headers, across waiting and all attempts. At least 1 ms. Default 10,000. */
  timeoutMs?: number;
  /** The most calls that may wait for room on a node. From 0 to 1,000,000. Default 10,000. */
  maxWaiting?: number;
  /** The longest that a call may wait for room. At least 0 ms. By default, while its answer could still come in time. */
  maxWaitMs?: number;
  /** The breaker of each node. By default it compares the node with its peers. With `false`, failed calls take no node out. */
  breaker?: NodeBreakerSettings | false;
  /** How a returning node's share grows. On by default. With `false`, it gets its full share after its trial. */
  ramp?: RampSettings | false;
  /** Whether to learn how many attempts of each route the nodes can take at once. Default `true`. */
  windows?: boolean;
  /** Metered recovery after every node broke. Off by default. */
  recovery?: RecoverySettings | false;
  /** Using only some nodes of a large fleet. On by default. With `false`, every node is used. */
  subset?: SubsetSettings | false;
  /** The adaptive throttle. On by default. */
  throttle?: ClusterThrottleSettings | false;
  /** Sending a call again where that is safe. On by default. With `false`, every call makes one attempt. */
  retry?: RetrySettings | false;
  /** Give an idempotent call that is slower than nearly all of its route's a second attempt, on another node. Default `false`. */
  hedge?: boolean;
  /** The caller's own zone. Calls stay among the nodes of that zone while those have room. By default, none. */
  zone?: string;
  /** For up to 10,000 tenants' ids, how many shares each gets, from 0.001 to 1000. By default, what it came with, or one. */
  tenantWeights?: TenantWeights;
  /** Count the calls that would be held back or refused, and send them all the same. Default `false`. */
  observeOnly?: boolean;
}

export const CONTROL_RULES: Rules<ControlOptions> = {
  timeoutMs: milliseconds(1),
  maxWaiting: integer(0, 1_000_000),
  maxWaitMs: milliseconds(0),
  breaker: orFalse(section<NodeBreakerSettings>({ ...BACKOFF_RULES, ...TRIP_RULES })),
  ramp: orFalse(section(RAMP_RULES)),
  windows: flag,
  recovery: orFalse(RECOVERY_RULE),
  subset: orFalse(section(SUBSET_RULES)),
  throttle: orFalse(section<ClusterThrottleSettings>({ ...THROTTLE_RULES, countsTimeouts: flag })),
  retry: orFalse(section<RetrySettings>({ ...RETRY_BUDGET_RULES, attempts: integer(1, 10) })),
  hedge: flag,
  zone: ZONE_RULE,
  tenantWeights: TENANT_WEIGHTS_RULE,
  observeOnly: flag,
};

export interface ControlSettings {
  readonly timeoutMs: number;
  readonly maxWaiting: number;
  readonly maxWaitMs: number;
  /**
   * What takes a failing node out: its peers' record, fixed thresholds, or nothing. With `serving-peers`, a run of
   * failures counts only while another node succeeds.
   */
  readonly trip: 'peers' | 'serving-peers' | Required<TripSettings> | false;
  readonly backoff: Required<BackoffSettings>;
  readonly ramp: Required<RampSettings> | false;
  readonly windows: boolean;
  readonly recovery: RecoverySettings | false;
  readonly subsetSize: number;
  readonly throttle: ClusterThrottleSettings | false;
  readonly retry: (RetryBudgetSettings & { readonly attempts: number }) | false;
  readonly hedge: boolean;
  readonly zone: string | undefined;
  readonly tenantWeights: TenantWeights | undefined;
  readonly observeOnly: boolean;
}

/** Whether new settings differ from the old in this key. */
export type HasChanged = (key: keyof ControlSettings) => boolean;

/** Fills in the defaults of options that have passed `CONTROL_RULES`. */
export function resolveControl(options: ControlOptions, path: OptionPath = []): ControlSettings {
  const { breaker = {}, ramp = {}, retry = {} } = options;
  const breakerPath = [...path, 'breaker'];
  const hasThresholds = breaker !== false && Object.keys(breaker).some((key) => key in TRIP_RULES);
  if (options.hedge === true && (retry === false || retry.attempts === 1))
    throw new OptionError([...path, 'hedge'], 'needs a second attempt, which "retry" does not allow');
  return {
    timeoutMs: options.timeoutMs ?? 10_000,
    maxWaiting: options.maxWaiting ?? DEFAULT_MAX_WAITING,
    maxWaitMs: options.maxWaitMs ?? Infinity,
    trip: breaker && (hasThresholds ? resolveTrip(breaker, breakerPath) : 'peers'),
    backoff: resolveBackoff(breaker || {}, { openMs: 250, maxOpenMs: 5000 }, breakerPath),
    ramp: ramp && resolveRamp(ramp, [...path, 'ramp']),
    windows: options.windows ?? true,
    recovery: options.recovery ?? false,
    subsetSize: options.subset === false ? Infinity : (options.subset?.size ?? 100),
    throttle: options.throttle ?? {},
    retry: retry && { attempts: 3, ...retry },
    hedge: options.hedge ?? false,
    zone: options.zone,
    tenantWeights: options.tenantWeights,
    observeOnly: options.observeOnly ?? false,
  };
}
