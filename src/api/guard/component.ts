import type { Drain } from '../../guard/drain.js';
import type { History } from '../../telemetry/event-log.js';
import type { Defences, GuardSnapshot } from './core.js';
import type { GuardPart } from '../component.js';

/** A guard, or a listener of the proxy, whose defences a reload may replace. */
interface Defended {
  readonly defences: Defences;
  readonly drain: Drain;
  snapshot(): GuardSnapshot;
}

export function guardPart(guard: Defended, history: History, drain: GuardPart['drain']): GuardPart {
  return {
    kind: 'guard',
    history,
    drain,
    snapshot: () => guard.snapshot(),
    meters() {
      const { refused, timings } = guard.defences.protection;
      return { refused, ...timings, refusedForDrain: guard.drain.refused };
    },
    observeOnlyHold: () => guard.defences.observeOnlyHold,
    holdObserveOnly: (hold) => guard.defences.holdObserveOnly(hold),
    holdFeature: (name, hold, forMs) => guard.defences.features.holdByName(name, hold, forMs),
    holdBreaker: (hold) => guard.defences.breaker.hold(hold),
  };
}
