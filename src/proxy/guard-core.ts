/** A listener's own breaker, features and admission, made from its config. */
import { type CoreDrain, type DefenceOptions, GuardCore } from '../api/guard/core.js';
import type { Signal } from '../api/features/signals.js';
import type { GuardChanges } from '../telemetry/messages/guard.js';
import { within } from '../config/options.js';
import type { EventLog } from '../telemetry/event-log.js';
import { realLoop } from '../runtime/event-loop.js';
import type { ListenerConfig, Role, SignalConfig } from './config-rules.js';
import { RelayPacer } from './pacer.js';
import { probeOf } from './probes.js';
import type { Router } from './router.js';

export interface CorePlan {
  readonly config: ListenerConfig;
  readonly role: Role;
  readonly router: Router;
}

export interface CoreHost {
  readonly emit: EventLog<GuardChanges>['emit'];
  readonly drain: CoreDrain;
  isPressed(cluster: string): boolean;
}

export class ListenerCore extends GuardCore {
  /** One for each list of clusters, since features that share a signal go off in order. */
  readonly #clusterSignals = new Map<string, Signal>();
  readonly #host: CoreHost;
  #plan: CorePlan;

  /** Throws for a mistake. No probe starts. */
  static check(plan: CorePlan): void {
    new ListenerCore(plan, {
      emit: () => {},
      drain: { phase: 'serving', admits: () => true, awaitWork: () => () => {} },
      isPressed: () => false,
    }).stop();
  }

  constructor(plan: CorePlan, host: CoreHost) {
    super(optionsOf(plan), host.emit, host.drain, new RelayPacer(realLoop));
    this.#host = host;
    this.#plan = plan;
    try {
      this.#declareFeatures(plan);
    } catch (error) {
      this.stop();
      throw error;
    }
  }

  /** For a plan that has been checked. The breaker and the features keep what they have learned, unless they change. */
  follow(plan: CorePlan): void {
    const options = optionsOf(plan);
    const differs = (settingsOf: (each: CorePlan) => unknown): boolean =>
      JSON.stringify(settingsOf(plan)) !== JSON.stringify(settingsOf(this.#plan));
    if (differs(({ config }) => [config.breaker, config.dependencies])) this.replaceBreaker(options);
    // Before the mode changes, since the former features may follow a cluster that is gone.
    if (differs(featureSettingsOf)) this.replaceFeatures(() => this.#declareFeatures(plan));
    this.#plan = plan;
    this.reconfigure(options);
  }

  /** Only those that differ from `before`, or every reload would undo what an operator has said since. */
  applyHolds({ config }: CorePlan, before: CorePlan | undefined): void {
    for (const [name, { hold = 'auto' }] of Object.entries(config.features ?? {})) {
      if (hold !== (before?.config.features?.[name]?.hold ?? 'auto')) this.features.holdByName(name, hold, undefined);
    }
  }

  #declareFeatures(plan: CorePlan): void {
    const { features = {} } = plan.config;
    this.#clusterSignals.clear();
    for (const [name, { hold: _, offWhen = ['pressure' as const], ...options }] of Object.entries(features)) {
      const signals = [...new Set(offWhen.flatMap((each) => this.#signalsFor(each, plan)))];
      within(['features', name], () => this.features.feature(name, { ...options, offWhen: signals }));
    }
  }

  #signalsFor(signal: SignalConfig, { role, router }: CorePlan): Signal[] {
    if (signal === 'pressure') return role === 'inbound' ? [signal] : [signal, this.#clusterSignal(router.clusters)];
    return ['cluster' in signal ? this.#clusterSignal([signal.cluster]) : signal];
  }

  #clusterSignal(names: readonly string[]): Signal {
    const host = this.#host;
    const key = JSON.stringify(names);
    const signal = this.#clusterSignals.get(key) ?? {
      get pressed() {
        return names.some((name) => host.isPressed(name));
      },
    };
    this.#clusterSignals.set(key, signal);
    return signal;
  }
}

function optionsOf({ config, role }: CorePlan): DefenceOptions {
  const probed = Object.entries(config.dependencies ?? {}).map(
    ([name, each]) => [name, { ...each, probe: probeOf(each.probe) }] as const,
  );
  // Beside a caller it is the clusters' windows that learn what the nodes can take.
  const limit = role === 'outbound' && { maxConcurrency: Infinity };
  return { ...limit, ...config, dependencies: Object.fromEntries(probed) };
}

function featureSettingsOf({ role, router, config }: CorePlan): unknown {
  const { features = {} } = config;
  const declared = Object.entries(features).map(([key, feature]) => [key, { ...feature, hold: undefined }]);
  const followed = role === 'outbound' && declared.length > 0 ? router.clusters : [];
  return [declared, followed];
}
