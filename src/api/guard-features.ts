import type { Gate, GuardWorld, Pressure } from '../guard/gate.js';

export interface FeatureOptions {}
export interface Feature {
  readonly name: string;
}
export interface FeatureEvents {
  feature: { readonly name: string; readonly enabled: boolean };
}
export interface FeaturesSnapshot {
  readonly features: readonly object[];
}

export const FEATURE_EVENTS = ['feature'] as const;

export function createFeatures(
  _world: GuardWorld,
  _guard: {
    pressure: Pressure;
    isUp(dependency: string): boolean | undefined;
    observeOnly: boolean;
    isDraining(): boolean;
  },
  _emit: (name: 'feature', event: FeatureEvents['feature']) => void,
): Gate & {
  feature(name: string, options?: FeatureOptions): Feature;
  canDegradeFurther(): boolean;
  snapshot(): FeaturesSnapshot;
} {
  return {
    notice: undefined,
    refusal: () => undefined,
    noteResult() {},
    stop() {},
    feature: (name) => ({ name }),
    canDegradeFurther: () => false,
    snapshot: () => ({ features: [] }),
  };
}
