/** A guard's `breaker` and `dependencies` options, and the gate that they ask for. */
import {
  byName,
  callback,
  either,
  integer,
  milliseconds,
  OptionError,
  rule,
  type Rules,
  section,
  withSchema,
} from '../../config/options.js';
import { matcherOf, type Routes, ROUTES_RULE } from '../../config/routes.js';
import type { ProbeResult } from '../../guard/breaker/dependency.js';
import type { GuardWorld } from '../../guard/gate.js';
import { type EmitServerBreaker, type Need, ServerBreakerGate } from '../../guard/breaker/gate.js';
import {
  OWN_BREAKER_SETTING_RULES,
  type OwnBreakerSettings,
  resolveServerBreaker,
} from '../../guard/breaker/settings.js';
import { isOwnShortage } from '../../runtime/descriptors.js';
import { LazyContext, start, type WorkContext } from '../work.js';
import { untraced } from '../../telemetry/records/tracing.js';

export type { OwnBreakerSnapshot } from '../../guard/breaker/gate.js';

export interface DependencyOptions {
  /** Asks whether the dependency works. It fails by throwing, by returning `false` or by passing `timeoutMs`. */
  probe: (context: WorkContext) => unknown;
  /** The time from the end of one probe to the start of the next. From 10 ms to an hour. Default 1000. */
  intervalMs?: number;
  /** The longest that a probe may take. Its signal aborts then. From 1 ms to an hour. Default 1000. */
  timeoutMs?: number;
  /** How many probes in a row must fail. From 1 to 1000. Default 3. */
  failures?: number;
  /** Refuse only these routes, as `degraded`, and stay in service. `[]` refuses nothing. By default the server trips. */
  routes?: Routes;
}

export interface OwnBreakerOptions {
  /** Stop serving for a while when latency or the failure rate has stayed too high. By default, never. */
  breaker?: OwnBreakerSettings;
  /** What the server cannot work without, by name. Up to 1000. By default, nothing. */
  dependencies?: Readonly<Record<string, DependencyOptions>>;
}

const HOUR_MS = 3_600_000;
export const MAX_DEPENDENCIES = 1000;

export const DEPENDENCY_RULES: Rules<DependencyOptions> = {
  probe: callback(),
  intervalMs: milliseconds(10, HOUR_MS),
  timeoutMs: milliseconds(1, HOUR_MS),
  failures: integer(1, 1000),
  routes: either(
    withSchema(
      { type: 'array', items: { type: 'string' } },
      rule<Routes>('an empty list', (value) => Array.isArray(value) && value.length === 0),
    ),
    ROUTES_RULE,
  ),
};

export const SERVER_BREAKER_RULES: Rules<OwnBreakerOptions> = {
  breaker: section(OWN_BREAKER_SETTING_RULES),
  dependencies: byName('dependency', section(DEPENDENCY_RULES, ['probe']), MAX_DEPENDENCIES),
};

export function createServerBreaker(
  options: OwnBreakerOptions,
  world: GuardWorld,
  emit: EmitServerBreaker,
): ServerBreakerGate {
  const settings = resolveServerBreaker(options.breaker ?? {}, ['breaker']);
  const needs = Object.entries(options.dependencies ?? {}).map(([name, given]) => needOf(name, given));
  const canTrip = settings.thresholds.length > 0 || needs.some(({ covers }) => covers === undefined);
  if (options.breaker !== undefined && !canTrip) {
    throw new OptionError(
      ['breaker'],
      'needs latencyMs, failureRate or a dependency without routes, or nothing can trip it',
    );
  }
  return new ServerBreakerGate(settings, needs, world, emit);
}

function needOf(name: string, given: DependencyOptions): Need {
  const { probe, intervalMs = 1000, timeoutMs = 1000, failures = 3, routes } = given;
  const covers = routes === undefined ? undefined : matcherOf(routes);
  return { name, covers, intervalMs, timeoutMs, failures, ask: (done) => ask(probe, done) };
}

function ask(probe: DependencyOptions['probe'], done: (result?: ProbeResult) => void): (reason: unknown) => void {
  const context = new LazyContext();
  untraced(() => start(probe, context)).then(
    (value) => done(value === false ? { up: false, error: new Error('The probe returned false') } : { up: true }),
    (error: unknown) => done(isOwnShortage(error) ? undefined : { up: false, error }),
  );
  return (reason) => LazyContext.abort(context, reason);
}
