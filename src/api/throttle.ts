import { type Criticality, DEFAULT_CRITICALITY, perCriticality } from '../core/criticality.js';
import { RefusedError } from '../core/errors.js';
import { callback, section, text } from '../core/options.js';
import { EFFECTS, type OutcomeOf } from '../core/outcomes.js';
import { AdaptiveThrottle, THROTTLE_RULES, type ThrottleEvent, type ThrottleSettings } from '../core/throttle.js';
import { realClock } from '../runtime/clock.js';
import { Emitter, type Listenable } from '../runtime/emitter.js';
import { runOnce } from './run-once.js';
import { CRITICALITY_RULE, orFallback, requireWork, RUN_RULES, type RunOptions, type WorkContext } from './work.js';

export interface ThrottleOptions extends ThrottleSettings {
  /** Names the dependency in errors. */
  name?: string;
  /** By default a value is accepted and a throw is not. A `failure` counts as accepted: the backend took the call. */
  outcomeOf?: OutcomeOf;
}

export interface ThrottleRunOptions<Result = never> extends RunOptions<Result> {
  /** Each criticality is counted apart. Default `critical`. */
  criticality?: Criticality;
}

export interface ThrottleEvents {
  throttle: ThrottleEvent;
}

export interface ThrottleSnapshot {
  /** The probability of a refusal. */
  readonly refusalRate: Readonly<Record<Criticality, number>>;
}

export interface Throttle extends Listenable<ThrottleEvents> {
  /** Runs `work`, or rejects with a `RefusedError` whose reason is `throttled`. */
  run<Result, Other = never>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    options?: ThrottleRunOptions<Other>,
  ): Promise<Result | Other>;
  snapshot(): ThrottleSnapshot;
}

const OPTIONS = section<ThrottleOptions>({ name: text(), ...THROTTLE_RULES, outcomeOf: callback() });
const CALL_OPTIONS = section<ThrottleRunOptions<unknown>>({ ...RUN_RULES, criticality: CRITICALITY_RULE });

/** The adaptive throttle of Google's SRE book, by itself. */
export function createThrottle(options: ThrottleOptions = {}): Throttle {
  const { name, outcomeOf, ...settings } = OPTIONS.read(options, []);
  const policy = { name, outcomeOf, thrown: 'overloaded' } as const;
  const events = new Emitter<ThrottleEvents>(['throttle']);
  const throttle = new AdaptiveThrottle(settings, (event) => events.emit('throttle', event));

  function throttled<Result>(
    work: (context: WorkContext) => Result | PromiseLike<Result>,
    { signal, criticality = DEFAULT_CRITICALITY }: ThrottleRunOptions<unknown>,
  ): Promise<Result> {
    const now = realClock.now();
    if (!throttle.admits(criticality, now, Math.random)) {
      throttle.record(criticality, false, now);
      return Promise.reject(new RefusedError('throttled', { target: name }));
    }
    return runOnce(policy, work, signal, undefined, (outcome) => {
      const counted = EFFECTS[outcome].throttle;
      if (counted !== 'uncounted') throttle.record(criticality, counted === 'accepted', realClock.now());
    });
  }

  return events.addTo<Omit<Throttle, 'on' | 'off'>>({
    async run(work, callOptions = {}) {
      requireWork(work);
      CALL_OPTIONS.read(callOptions, []).signal?.throwIfAborted();
      return orFallback(throttled(work, callOptions), callOptions.fallback, callOptions.signal);
    },
    snapshot: () => ({ refusalRate: perCriticality((each) => throttle.refusalRate(each, realClock.now())) }),
  });
}
