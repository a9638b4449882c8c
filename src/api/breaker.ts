import { BACKOFF_RULES, type BackoffSettings, resolveBackoff } from '../policy/breaker/backoff.js';
import { type BreakerEvent, type BreakerState, Circuit, type CircuitPermit } from '../policy/breaker/circuit.js';
import { RefusedError } from '../policy/errors.js';
import { BREAKER_HOLDS, type BreakerHold } from '../policy/hold.js';
import { callback, integer, milliseconds, oneOf, section, text } from '../config/options.js';
import { EFFECTS, type Outcome, type OutcomeOf, zeroPerOutcome } from '../policy/outcomes.js';
import { resolveTrip, type Tally, TRIP_RULES, type TripSettings } from '../policy/breaker/trip-rule.js';
import { realClock } from '../runtime/clock.js';
import type { Listenable } from '../runtime/emitter.js';
import { type Explained, EventLog } from '../telemetry/event-log.js';
import { type ComponentOf, withComponent } from './component.js';
import { type Policy, type PolicyCounts, runOnce } from './run-once.js';
import { BREAKER_MESSAGE } from '../telemetry/messages/common.js';
import { orFallback, requireWork, RUN_RULES, type RunOptions, type WorkContext } from './work.js';

export interface BreakerOptions extends TripSettings, BackoffSettings {
  /** Names the dependency in errors and events. By default, none. */
  name?: string;
  /** How many calls are tried while half-open, and judged together. From 1 to 10,000. Default 3. */
  trials?: number;
  /** Fails a call that takes longer. At least 1 ms. By default there is no timeout. */
  timeoutMs?: number;
  /** By default a value is a success and a throw a failure. Outcomes that say nothing of health are not counted. */
  outcomeOf?: OutcomeOf;
}

export interface BreakerRunOptions<Result = never> extends RunOptions<Result> {
  /** The timeout of this call. At least 1 ms. By default, the breaker's. */
  timeoutMs?: number;
}

export type BreakerEvents = Explained<{ state: BreakerEvent }>;

export interface BreakerSnapshot extends PolicyCounts {
  readonly state: BreakerState;
  readonly hold: BreakerHold;
  /** The calls in the window, or the trials while half-open. */
  readonly recent: Tally;
}

export interface Breaker extends Listenable<BreakerEvents> {
  /** Runs `work`, or rejects with a `RefusedError` whose reason is `open`. */
  run<Result, Other = never>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    options?: BreakerRunOptions<Other>,
  ): Promise<Result | Other>;
  /** Holds the breaker open or closed. `auto` ends the hold and leaves it closed, with empty counts. */
  hold(hold: BreakerHold): void;
  /** Its state and counts, as plain JSON. */
  snapshot(): BreakerSnapshot;
}

export interface BreakerComponent extends ComponentOf<'breaker', BreakerSnapshot> {
  holdBreaker(hold: BreakerHold): void;
}

const OPTIONS = section<BreakerOptions>({
  name: text(),
  ...TRIP_RULES,
  ...BACKOFF_RULES,
  trials: integer(1, 10_000),
  timeoutMs: milliseconds(1),
  outcomeOf: callback(),
});
const CALL_OPTIONS = section<BreakerRunOptions<unknown>>({ ...RUN_RULES, timeoutMs: milliseconds(1) });
const HOLD = oneOf(BREAKER_HOLDS);

const TRIAL_PATIENCE_MS = 10_000;

/** The classic three-state circuit breaker, for one dependency. */
export function createBreaker(options: BreakerOptions = {}): Breaker {
  const given = OPTIONS.read(options, []);
  const outcomes = zeroPerOutcome();
  const counts = { calls: 0, refused: 0 };
  const events = new EventLog('breaker', () => given.name, { state: BREAKER_MESSAGE });
  const circuit = new Circuit(
    {
      trip: resolveTrip(given, []),
      backoff: resolveBackoff(given, { openMs: 1000, maxOpenMs: 30_000 }, []),
      trials: given.trials ?? 3,
      trialPatienceMs: Math.max(TRIAL_PATIENCE_MS, given.timeoutMs ?? 0, 2 * (given.slowMs ?? 0)),
    },
    (event) => events.emit('state', event),
  );

  const policy: Policy<CircuitPermit> = {
    name: given.name,
    outcomeOf: given.outcomeOf,
    thrown: 'failure',
    settle(permit, outcome) {
      const now = realClock.now();
      outcomes[outcome]++;
      circuit.settle(permit, resultOf(outcome), now - permit.issuedAt, now);
    },
  };

  function guarded<Result>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    signal: AbortSignal | null | undefined,
    timeoutMs: number | undefined,
  ): Promise<Result> {
    const permit = circuit.acquire(circuit.ignoresStart ? 0 : realClock.now());
    counts.calls++;
    if (permit === undefined) {
      counts.refused++;
      return Promise.reject(new RefusedError('open', { target: policy.name }));
    }
    return runOnce(policy, permit, work, signal, timeoutMs);
  }

  function snapshot(): BreakerSnapshot {
    const now = realClock.now();
    return {
      state: circuit.state(now),
      hold: circuit.heldAs,
      recent: circuit.tally(now),
      ...counts,
      outcomes: { ...outcomes },
    };
  }

  const hold = (how: BreakerHold): void => circuit.hold(HOLD.read(how, ['hold']));
  const breaker = events.addTo<Omit<Breaker, 'on' | 'off'>>({
    run(work, callOptions) {
      try {
        requireWork(work);
        if (callOptions !== undefined) CALL_OPTIONS.read(callOptions, []);
        callOptions?.signal?.throwIfAborted();
      } catch (error) {
        return Promise.reject(error as Error);
      }
      const signal = callOptions?.signal;
      return orFallback(
        guarded(work, signal, callOptions?.timeoutMs ?? given.timeoutMs),
        callOptions?.fallback,
        signal,
      );
    },
    hold,
    snapshot,
  });
  const component: BreakerComponent = { kind: 'breaker', history: events, snapshot, holdBreaker: hold };
  return withComponent(breaker, component);
}

function resultOf(outcome: Outcome): 'success' | 'failure' | 'ignored' {
  const { health } = EFFECTS[outcome];
  if (health === 'good') return 'success';
  return health === 'unchanged' || health === 'draining' ? 'ignored' : 'failure';
}
