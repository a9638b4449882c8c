import { type Criticality, DEFAULT_CRITICALITY, perCriticality } from '../policy/criticality.js';
import { RefusedError } from '../policy/errors.js';
import { callback, section, text } from '../config/options.js';
import { EFFECTS, type OutcomeOf, zeroPerOutcome } from '../policy/outcomes.js';
import { AdaptiveThrottle, THROTTLE_RULES, type ThrottleEvent, type ThrottleSettings } from '../policy/throttle.js';
import { realClock } from '../runtime/clock.js';
import type { Listenable } from '../runtime/emitter.js';
import { type Explained, EventLog } from '../telemetry/event-log.js';
import { type ComponentOf, withComponent } from './component.js';
import { type Policy, type PolicyCounts, runOnce } from './run-once.js';
import { THROTTLE_MESSAGE } from '../telemetry/messages/common.js';
import { CRITICALITY_RULE, orFallback, requireWork, RUN_RULES, type RunOptions, type WorkContext } from './work.js';

export interface ThrottleOptions extends ThrottleSettings {
  /** Names the dependency in errors and events. By default, none. */
  name?: string;
  /** By default a value is accepted and a throw is not. A `failure` counts as accepted: the backend took the call. */
  outcomeOf?: OutcomeOf;
}

export interface ThrottleRunOptions<Result = never> extends RunOptions<Result> {
  /** Each criticality is counted apart. Default `critical`. */
  criticality?: Criticality;
}

export type ThrottleEvents = Explained<{ throttle: ThrottleEvent }>;

export interface ThrottleSnapshot extends PolicyCounts {
  /** The probability of a refusal. */
  readonly refusalRate: Readonly<Record<Criticality, number>>;
}

export interface Throttle extends Listenable<ThrottleEvents> {
  /** Runs `work`, or rejects with a `RefusedError` whose reason is `throttled`. */
  run<Result, Other = never>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    options?: ThrottleRunOptions<Other>,
  ): Promise<Result | Other>;
  /** Its counts and its probability of a refusal, as plain JSON. */
  snapshot(): ThrottleSnapshot;
}

export type ThrottleComponent = ComponentOf<'throttle', ThrottleSnapshot>;

const OPTIONS = section<ThrottleOptions>({ name: text(), ...THROTTLE_RULES, outcomeOf: callback() });
const CALL_OPTIONS = section<ThrottleRunOptions<unknown>>({ ...RUN_RULES, criticality: CRITICALITY_RULE });

/** The adaptive throttle of Google's SRE book, by itself. */
export function createThrottle(options: ThrottleOptions = {}): Throttle {
  const { name, outcomeOf, ...settings } = OPTIONS.read(options, []);
  const outcomes = zeroPerOutcome();
  const counts = { calls: 0, refused: 0 };
  const events = new EventLog('throttle', () => name, { throttle: THROTTLE_MESSAGE });
  const throttle = new AdaptiveThrottle(settings, (event) => events.emit('throttle', event));

  const policy: Policy<Criticality> = {
    name,
    outcomeOf,
    thrown: 'overloaded',
    settle(criticality, outcome) {
      const counted = EFFECTS[outcome].throttle;
      outcomes[outcome]++;
      if (counted !== 'uncounted') throttle.record(criticality, counted === 'accepted', realClock.now());
    },
  };

  function throttled<Result>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    { signal, criticality = DEFAULT_CRITICALITY }: ThrottleRunOptions<unknown>,
  ): Promise<Result> {
    const now = realClock.now();
    counts.calls++;
    if (!throttle.admits(criticality, now, Math.random)) {
      counts.refused++;
      throttle.record(criticality, false, now);
      return Promise.reject(new RefusedError('throttled', { target: name }));
    }
    return runOnce(policy, criticality, work, signal, undefined);
  }

  const snapshot = (): ThrottleSnapshot => ({
    refusalRate: perCriticality((each) => throttle.refusalRate(each, realClock.now())),
    ...counts,
    outcomes: { ...outcomes },
  });

  const face = events.addTo<Omit<Throttle, 'on' | 'off'>>({
    async run(work, callOptions = {}) {
      requireWork(work);
      CALL_OPTIONS.read(callOptions, []).signal?.throwIfAborted();
      return orFallback(throttled(work, callOptions), callOptions.fallback, callOptions.signal);
    },
    snapshot,
  });
  const component: ThrottleComponent = { kind: 'throttle', history: events, snapshot };
  return withComponent(face, component);
}
