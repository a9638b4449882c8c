/** Every kind of component, for those that read them all. */
import type { BreakerComponent } from './breaker.js';
import type { ClusterComponent } from './cluster/engine.js';
import { attachedTo } from './component.js';
import type { GuardComponent } from './guard/component.js';
import type { ThrottleComponent } from './throttle.js';

export type Component = ClusterComponent | GuardComponent | BreakerComponent | ThrottleComponent;

export const componentOf = (face: unknown): Component | undefined => attachedTo(face) as Component | undefined;
