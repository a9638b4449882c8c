import type { Drain } from '../../guard/drain.js';
import type { History } from '../../telemetry/event-log.js';
import type { GuardCore, GuardSnapshot } from './core.js';
import type { GuardComponent } from '../component.js';

/** A guard, or a listener of the proxy, whose core a reload may replace. */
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
