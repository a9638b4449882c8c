/** One feature's state: which signals have it off, and whether an operator holds it. */
import type { Criticality } from '../../policy/criticality.js';
import type { Hold } from '../../policy/hold.js';
import type { Switchable } from '../../policy/brownout.js';
import type { Route, RouteMatcher } from '../../config/routes.js';
import type { Load } from '../gate.js';

/** What a signal shows. Later releases may add kinds. */
export type SignalEvidence =
  | ({ readonly kind: 'pressure' } & Load)
  | { readonly kind: 'latency'; readonly latencyMs: number; readonly requests: number; readonly slow: number }
  | { readonly kind: 'dependency'; readonly dependency: string }
  | { readonly kind: 'cluster' | 'predicate' };

type SignalKind = SignalEvidence['kind'];

export interface FeatureSignal {
  readonly kind: SignalKind;
  isPressed(now: number): boolean;
  evidence(now: number): SignalEvidence;
  noteResult?(route: Route, latencyMs: number, now: number): void;
}

export interface FeatureState {
  readonly name: string;
  readonly criticality: Criticality;
  /** Whether its work runs. */
  readonly enabled: boolean;
  readonly hold: Hold;
  /** The kinds of signal that have it off, or that would but for a hold or observe-only mode. Later releases may add kinds. */
  readonly causes: readonly SignalKind[];
}

export interface FeatureEvent extends FeatureState {
  /** One entry for each signal that has it off. */
  readonly evidence: readonly SignalEvidence[];
}

export interface SwitchSettings {
  readonly name: string;
  readonly criticality: Criticality;
  readonly quietMs: number;
  readonly covers: RouteMatcher | undefined;
  readonly signals: readonly FeatureSignal[];
  readonly mode: { readonly observeOnly: boolean };
}

export class FeatureSwitch implements Switchable {
  readonly settings: SwitchSettings;
  readonly causes = new Set<FeatureSignal>();
  /** Set in this process, which outranks the fleet's. */
  ownHold: Hold = 'auto';
  fleetHold: Hold = 'auto';
  heldUntil = Infinity;

  constructor(settings: SwitchSettings) {
    this.settings = settings;
  }

  get hold(): Hold {
    return this.ownHold === 'auto' ? this.fleetHold : this.ownHold;
  }

  get criticality(): Criticality {
    return this.settings.criticality;
  }

  get quietMs(): number {
    return this.settings.quietMs;
  }

  get canGoOff(): boolean {
    return this.hold === 'auto' && this.causes.size === 0;
  }

  /** Observe-only mode aside. */
  get isOff(): boolean {
    return this.hold === 'auto' ? this.causes.size > 0 : this.hold === 'off';
  }

  get enabled(): boolean {
    return this.settings.mode.observeOnly ? this.hold !== 'off' : !this.isOff;
  }

  /**
   * Whether callers should hear of it. Another service's trouble is not passed on: two services that follow each other
   * would keep each other degraded for good.
   */
  get showsDistress(): boolean {
    return this.hold === 'auto' && [...this.causes].some(({ kind }) => kind !== 'cluster');
  }

  get state(): FeatureState {
    const { enabled, hold, criticality } = this;
    const causes = [...new Set([...this.causes].map(({ kind }) => kind))];
    return { name: this.settings.name, criticality, enabled, hold, causes };
  }
}
