/** What the admin endpoint and the metrics may read and steer. Users hold only the public face of a component. */
import type { Hold } from '../policy/hold.js';
import type { RefusalCounts } from '../policy/stats/refusal-counts.js';
import type { Timings } from '../policy/stats/timings.js';
import type { History, Kind } from '../telemetry/event-log.js';

export interface ComponentOf<ComponentKind extends Kind, Snapshot> {
  readonly kind: ComponentKind;
  readonly history: History;
  snapshot(): Snapshot;
}

/** Counts that are too fine for a snapshot. */
export interface Meters<Reason extends string> {
  readonly refused: RefusalCounts<Reason>;
  readonly latency: Timings;
  readonly wait: Timings;
}

export interface Observable {
  /** An operator's word on this process, or else the fleet's switch. */
  observeOnlyHold(): Hold;
  holdObserveOnly(hold: Hold): void;
}

const components = new WeakMap<object, ComponentOf<Kind, unknown>>();

export function withComponent<Face extends object>(face: Face, component: ComponentOf<Kind, unknown>): Face {
  components.set(face, component);
  return face;
}

export function attachedTo(face: unknown): ComponentOf<Kind, unknown> | undefined {
  return components.get(face as object);
}
