/** What the admin endpoint and the metrics may read and steer. Users hold only the public face of a part. */
import type { RefusalReason } from '../policy/errors.js';
import type { BreakerHold, Hold, NodeHold } from '../policy/hold.js';
import type { RefusalCounts } from '../policy/stats/refusal-counts.js';
import type { Timings } from '../policy/stats/timings.js';
import type { DrainReport } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import type { History, Kind } from '../telemetry/event-log.js';
import type { BreakerSnapshot } from './breaker.js';
import type { ClusterSnapshot } from './cluster/engine.js';
import type { GuardSnapshot } from './guard/core.js';
import type { ThrottleSnapshot } from './throttle.js';

interface ComponentOf<ComponentKind extends Kind, Snapshot> {
  readonly kind: ComponentKind;
  readonly history: History;
  snapshot(): Snapshot;
}

/** Counts that are too fine for a snapshot. */
interface Meters<Reason extends string> {
  readonly refused: RefusalCounts<Reason>;
  readonly latency: Timings;
  readonly wait: Timings;
}

interface Observable {
  /** An operator's word on this process, or else the fleet's switch. */
  observeOnlyHold(): Hold;
  holdObserveOnly(hold: Hold): void;
}

export interface ClusterComponent extends ComponentOf<'cluster', ClusterSnapshot>, Observable {
  meters(): Meters<RefusalReason>;
  /** Returns whether it has such a node. */
  holdNode(address: string, hold: NodeHold): boolean;
  isClosed(): boolean;
}

export interface GuardComponent extends ComponentOf<'guard', GuardSnapshot>, Observable {
  meters(): Meters<Refusal['reason']> & { readonly refusedForDrain: number };
  /** Returns whether it has such a feature. */
  holdFeature(name: string, hold: Hold, forMs: number | undefined): boolean;
  holdBreaker(hold: BreakerHold): void;
  /** Absent where a drain would cut off the application's own calls. */
  readonly drain: (() => Promise<DrainReport>) | undefined;
}

export interface BreakerComponent extends ComponentOf<'breaker', BreakerSnapshot> {
  holdBreaker(hold: BreakerHold): void;
}

type ThrottleComponent = ComponentOf<'throttle', ThrottleSnapshot>;

export type Component = ClusterComponent | GuardComponent | BreakerComponent | ThrottleComponent;

const parts = new WeakMap<object, Component>();

export function withComponent<Face extends object>(face: Face, part: Component): Face {
  parts.set(face, part);
  return face;
}

export function componentOf(face: unknown): Component | undefined {
  return parts.get(face as object);
}
