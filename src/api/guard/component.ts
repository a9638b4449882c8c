import type { Drain, DrainReport } from '../../guard/drain.js';
import type { History } from '../../telemetry/event-log.js';
import type { GuardCore, GuardSnapshot } from './core.js';
import type { Refusal } from '../../guard/gate.js';
import type { BreakerHold, Hold } from '../../policy/hold.js';
import type { ComponentOf, Meters, Observable } from '../component.js';

export interface GuardComponent extends ComponentOf<'guard', GuardSnapshot>, Observable {
  meters(): Meters<Refusal['reason']> & { readonly refusedForDrain: number };
  /** Returns whether it has such a feature. */
  holdFeature(name: string, hold: Hold, forMs: number | undefined): boolean;
  holdBreaker(hold: BreakerHold): void;
  /** Absent where a drain would cut off the application's own calls. */
  readonly drain: (() => Promise<DrainReport>) | undefined;
}

/** A guard, or a listener of the proxy. */
interface Guarding {
  readonly core: GuardCore;
  readonly drain: Drain;
  snapshot(): GuardSnapshot;
}

export function guardComponent(guard: Guarding, history: History, drain: GuardComponent['drain']): GuardComponent {
  return {
    kind: 'guard',
    history,
    drain,
    snapshot: () => guard.snapshot(),
    meters() {
      const { refused, timings } = guard.core.pipeline.stats;
      return { refused, ...timings, refusedForDrain: guard.drain.refused };
    },
    observeOnlyHold: () => guard.core.observeOnlyHold,
    holdObserveOnly: (hold) => guard.core.holdObserveOnly(hold),
    holdFeature: (name, hold, forMs) => guard.core.features.holdByName(name, hold, forMs),
    holdBreaker: (hold) => guard.core.breaker.hold(hold),
  };
}
