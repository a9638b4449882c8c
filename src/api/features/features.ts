/** Features: named pieces of optional work, which a guard switches off before it refuses anything. */
import type { Criticality } from '../../policy/criticality.js';
import { type Hold, HOLDS } from '../../policy/hold.js';
import { either, list, milliseconds, oneOf, OptionError, type Rules, section, text } from '../../config/options.js';
import { matcherOf, type Routes, ROUTES_RULE } from '../../config/routes.js';
import { shown } from '../../text/shown.js';
import { OBSERVE_ONLY } from '../../discovery/switches/record.js';
import { type FeatureEvent, type FeatureState, FeatureSwitch } from '../../guard/features/feature-switch.js';
import type { Drain } from '../../guard/drain.js';
import type { Gate, GuardWorld } from '../../guard/gate.js';
import { Switchboard } from '../../guard/features/switchboard.js';
import { defer, type DeferOptions, type Deferrable, type JobWork } from './defer.js';
import { type Signal, SIGNAL_RULE, Signals, type SignalSources } from './signals.js';
import { CRITICALITY_RULE, requireWork } from '../work.js';

export interface FeatureOptions {
  /** Its value. The lowest goes off first, and among equals the first declared. Default `sheddable`. */
  criticality?: Criticality;
  /** Requests that are refused as `degraded` while it is off. From 1 to 1000 routes. By default, none. */
  routes?: Routes;
  /**
   * What switches it off: the guard's `pressure`, a latency, a dependency, a cluster, or a function that returns `true`,
   * which is asked 20 times a second. In a list of up to 16, any one does. With `[]`, only `hold` does. Default `pressure`.
   */
  offWhen?: Signal | readonly Signal[];
  /** The calm that it takes to return. It doubles on each relapse, up to 12 times this. From 50 to 3,600,000 ms. Default 5000. */
  quietMs?: number;
}

interface HoldOptions {
  /** Returns to `auto` after this long. At least 1 ms. By default, the hold lasts. */
  forMs?: number;
}

export interface Feature {
  readonly name: string;
  /** Whether its work should run now. */
  readonly enabled: boolean;
  /** Calls `work` while the feature is on, and `otherwise` while it is off. An error of either is passed on. */
  readonly run: <Result, Other = undefined>(
    work: () => Result | PromiseLike<Result>,
    otherwise?: () => Other | PromiseLike<Other>,
  ) => Promise<Result | Other>;
  /** Keeps it off or on in this process, whatever its signals and the fleet's switches say. `auto` gives it back to them. */
  readonly hold: (hold: Hold, options?: HoldOptions) => void;
  /** Declares work that is queued while the feature is off, and runs once it is on again. */
  readonly defer: <Data, Result>(work: JobWork<Data, Result>, options: DeferOptions) => Deferrable<Data, Result>;
}

export interface FeaturesSnapshot {
  /** In order of declaration. */
  readonly features: readonly FeatureState[];
}

export type DrainView = Pick<Drain, 'phase' | 'awaitWork'>;

export interface FeatureHost extends SignalSources {
  readonly mode: { readonly observeOnly: boolean };
  fleetHoldOf(name: string): Hold;
  readonly drain: DrainView;
}

export interface Features extends Gate {
  readonly switches: readonly FeatureSwitch[];
  /** Returns whether there is such a feature. */
  holdByName(name: string, hold: Hold, forMs: number | undefined): boolean;
  feature(name: string, options?: FeatureOptions): Feature;
  followFleet(): void;
  noteNewMode(): void;
  snapshot(): FeaturesSnapshot;
}

export const MAX_FEATURES = 1000;
export const NAME_RULE = text('text of 1 to 200 characters', /^(?=.*\S).{1,200}$/su);
export const FEATURE_RULES: Rules<FeatureOptions> = {
  criticality: CRITICALITY_RULE,
  routes: ROUTES_RULE,
  offWhen: either(SIGNAL_RULE, list(SIGNAL_RULE, 0, 16)),
  quietMs: milliseconds(50, 3_600_000),
};
const OPTIONS = section(FEATURE_RULES);
const HOLD = oneOf(HOLDS);
const HOLD_OPTIONS = section<HoldOptions>({ forMs: milliseconds(1) });

export function createFeatures(
  { clock }: GuardWorld,
  guard: FeatureHost,
  emit: (name: 'feature', event: FeatureEvent) => void,
): Features {
  const board = new Switchboard(clock, (event) => emit('feature', event));
  const signals = new Signals(guard);

  function declare(name: string, options: FeatureOptions): FeatureSwitch {
    requireNewName(NAME_RULE.read(name, ['name']), board.switches);
    const { criticality = 'sheddable', routes, offWhen = 'pressure', quietMs = 5000 } = OPTIONS.read(options, []);
    const feature = new FeatureSwitch({
      name,
      criticality,
      quietMs,
      covers: routes === undefined ? undefined : matcherOf(routes),
      signals: [...new Set([offWhen].flat().map((each) => signals.for(each, ['offWhen'])))],
      mode: guard.mode,
    });
    board.add(feature);
    board.holdForFleet(feature, guard.fleetHoldOf(name));
    return feature;
  }

  function conditionOf(feature: FeatureSwitch, now: number): 'calm' | 'pressed' | 'paused' {
    if (guard.pressure.isPressed(now) || (feature.hold === 'auto' && board.isPressed(feature))) return 'pressed';
    return feature.enabled && board.isRunning && guard.drain.phase === 'serving' ? 'calm' : 'paused';
  }

  return Object.assign(board, {
    feature(name: string, options: FeatureOptions = {}): Feature {
      const feature = declare(name, options);
      const condition = (now: number): ReturnType<typeof conditionOf> => conditionOf(feature, now);
      const deferring = {
        name,
        clock,
        onTick: board.onTick,
        condition,
        drain: guard.drain,
        isEnabled: () => feature.enabled,
      };
      return {
        name,
        get enabled() {
          return feature.enabled;
        },
        run: (work, otherwise) => runEither(feature.enabled, work, otherwise),
        hold: (hold, terms = {}) => board.hold(feature, HOLD.read(hold, ['hold']), HOLD_OPTIONS.read(terms, []).forMs),
        defer: (work, terms) => defer(deferring, work, terms),
      };
    },
    holdByName(name: string, hold: Hold, forMs: number | undefined): boolean {
      const feature = board.switches.find(({ settings }) => settings.name === name);
      if (feature !== undefined) board.hold(feature, hold, forMs);
      return feature !== undefined;
    },
    followFleet(): void {
      for (const feature of board.switches) board.holdForFleet(feature, guard.fleetHoldOf(feature.settings.name));
    },
    snapshot: () => ({ features: board.switches.map(({ state }) => state) }),
  });
}

async function runEither<Result, Other>(
  enabled: boolean,
  work: () => Result | PromiseLike<Result>,
  otherwise: (() => Other | PromiseLike<Other>) | undefined,
): Promise<Result | Other> {
  // Both are checked each time, so that a mistake does not wait for an overload to show.
  requireWork(work);
  if (otherwise !== undefined && typeof otherwise !== 'function') {
    throw new TypeError(
      `The second argument of run must be a function, such as () => value, but is ${shown(otherwise)}`,
    );
  }
  return enabled ? work() : (otherwise?.() as Other | PromiseLike<Other>);
}

function requireNewName(name: string, declared: readonly FeatureSwitch[]): void {
  if (name === OBSERVE_ONLY)
    throw new OptionError([], `cannot have a feature named "${name}", which is a fleet switch of its own`);
  if (declared.some(({ settings }) => settings.name === name)) {
    throw new TypeError(
      `This guard already has a feature named ${shown(name)}. Declare each one once, outside the handler.`,
    );
  }
  if (declared.length >= MAX_FEATURES) throw new RangeError(`A guard can have up to ${MAX_FEATURES} features`);
}
