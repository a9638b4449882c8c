/** Joins the server's own breaker and its dependencies into one gate. */
import type { BreakerHold } from '../../policy/hold.js';
import type { RouteMatcher } from '../../config/routes.js';
import { Dependency, type DependencySettings, type ProbeResult } from './dependency.js';
import type { Gate, GuardRequest, GuardWorld, Refusal } from '../gate.js';
import type { ResolvedServerBreaker } from './settings.js';
import { ServerBreaker, type OwnBreakerEvent, type OwnBreakerStatus } from './server-breaker.js';

export interface OwnBreakerEvents {
  /** The server's own breaker changed state, or moved to another step of its return. */
  breaker: OwnBreakerEvent;
  /** A dependency went down or came back. `failures` is how many probes failed in a row, and `error` why the last did. */
  dependency: { readonly name: string; readonly up: boolean; readonly failures?: number; readonly error?: unknown };
}

export interface OwnBreakerSnapshot {
  readonly breaker: OwnBreakerStatus;
  readonly dependencies: readonly { readonly name: string; readonly up: boolean }[];
}

export type EmitServerBreaker = ((name: 'breaker', event: OwnBreakerEvents['breaker']) => void) &
  ((name: 'dependency', event: OwnBreakerEvents['dependency']) => void);

export interface Need extends DependencySettings {
  readonly name: string;
  /** The requests that need the dependency, or `undefined` if the whole server does. */
  readonly covers: RouteMatcher | undefined;
}

export class ServerBreakerGate implements Gate {
  readonly #breaker: ServerBreaker;
  readonly #emit: EmitServerBreaker;
  readonly #dependencies: ReadonlyMap<Need, Dependency>;
  #down: readonly Need[] = [];
  #isProbing = false;

  constructor(settings: ResolvedServerBreaker, needs: readonly Need[], world: GuardWorld, emit: EmitServerBreaker) {
    this.#breaker = new ServerBreaker(settings, world, (status) => emit('breaker', status));
    this.#emit = emit;
    this.#dependencies = new Map(
      needs.map((need) => [need, new Dependency(need, world.clock, (result) => this.#onChange(need, result))]),
    );
    this.#startProbing();
  }

  get notice(): Gate['notice'] {
    return this.#breaker.notice;
  }

  refusal(request: GuardRequest, now: number): Refusal | undefined {
    // A request after `stop` means that the server listens again.
    if (!this.#isProbing) this.#startProbing();
    // These come before the steps of a return, whose share must go to requests that can be served.
    if (this.#down.length > 0 && this.notice === undefined) {
      const missing = this.#down.find(({ covers }) => covers?.(request));
      if (missing !== undefined) return { reason: 'degraded', retryAfterMs: missing.intervalMs };
    }
    return this.#breaker.refusal(request, now);
  }

  noteResult(request: GuardRequest, failed: boolean, latencyMs: number, now: number): void {
    this.#breaker.noteResult(request, failed, latencyMs, now);
  }

  hold(hold: BreakerHold): void {
    this.#breaker.hold(hold);
  }

  /** `undefined` for an unknown name. */
  isUp(dependencyName: string): boolean | undefined {
    for (const [{ name }, { isUp }] of this.#dependencies) if (name === dependencyName) return isUp;
    return undefined;
  }

  snapshot(): OwnBreakerSnapshot {
    const dependencies = Array.from(this.#dependencies, ([{ name }, { isUp }]) => ({ name, up: isUp }));
    return { breaker: this.#breaker.status, dependencies };
  }

  stop(): void {
    this.#isProbing = false;
    this.#breaker.stop();
    for (const dependency of this.#dependencies.values()) dependency.stop();
  }

  #startProbing(): void {
    this.#isProbing = true;
    for (const dependency of this.#dependencies.values()) dependency.start();
  }

  #onChange(need: Need, result: ProbeResult): void {
    this.#down = result.up ? this.#down.filter((each) => each !== need) : [...this.#down, need];
    this.#emit('dependency', { name: need.name, ...result, ...(!result.up && { failures: need.failures }) });
    const vital = this.#down.find(({ covers }) => covers === undefined);
    this.#breaker.noteLack(vital?.intervalMs);
  }
}
