/** A cluster's throttles. Refusals for overload hold back the calls of one route, and a 429 those of one tenant. */
import type { Random } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import { EFFECTS } from '../policy/outcomes.js';
import { AdaptiveThrottle } from '../policy/throttle.js';
import type { Report } from './attempt.js';
import type { Emit } from './events.js';
import type { ClusterRoute, QueuedCall } from './route.js';
import type { ControlSettings } from './settings.js';

/** Past this, the tenant that has been over its quota the longest ago is forgotten. */
const MAX_TENANTS = 1000;
/** A longer `Retry-After` is tried again after this, in case it was a mistake. */
const MAX_BAN_MS = 300_000;

interface Tenant {
  readonly throttle: AdaptiveThrottle;
  bannedUntil: number;
}

export class Throttles {
  readonly #settings: Exclude<ControlSettings['throttle'], false>;
  readonly #random: Random;
  readonly #emit: Emit;
  readonly #routes = new WeakMap<ClusterRoute, AdaptiveThrottle>();
  /** Only those that have had a 429. */
  readonly #tenants = new Map<string, Tenant>();

  constructor(settings: Exclude<ControlSettings['throttle'], false>, random: Random, emit: Emit) {
    this.#settings = settings;
    this.#random = random;
    this.#emit = emit;
  }

  /** When only observing, a refused call is sent, and its real outcome is counted instead. */
  admits({ route, tenant: name, criticality }: QueuedCall, observeOnly: boolean, now: number): boolean {
    const tenant = name === undefined ? undefined : this.#tenants.get(name);
    if (tenant !== undefined && now < tenant.bannedUntil) return false;
    let throttle = tenant?.throttle;
    if (throttle?.admits(criticality, now, this.#random) !== false) {
      throttle = this.#ofRoute(route);
      if (throttle.admits(criticality, now, this.#random)) return true;
    }
    if (!observeOnly) throttle.record(criticality, false, now);
    return false;
  }

  record({ route, tenant: name, criticality }: QueuedCall, { outcome, retryAfterMs }: Report, now: number): void {
    const effect = outcome === 'timeout' && this.#settings.countsTimeouts ? 'rejected' : EFFECTS[outcome].throttle;
    if (effect === 'accepted' || effect === 'rejected')
      this.#ofRoute(route).record(criticality, effect === 'accepted', now);
    if (name === undefined) return;
    if (effect === 'accepted') this.#tenants.get(name)?.throttle.record(criticality, true, now);
    if (effect !== 'over-quota') return;
    const tenant = this.#noteOverQuota(name);
    tenant.throttle.record(criticality, false, now);
    tenant.bannedUntil = Math.max(tenant.bannedUntil, now + Math.min(MAX_BAN_MS, retryAfterMs ?? 0));
  }

  highestRefusalRate(routes: readonly ClusterRoute[], criticality: Criticality, now: number): number {
    return Math.max(...routes.map((route) => this.#routes.get(route)?.refusalRate(criticality, now) ?? 0));
  }

  #ofRoute(route: ClusterRoute): AdaptiveThrottle {
    let throttle = this.#routes.get(route);
    if (throttle === undefined) {
      throttle = new AdaptiveThrottle(this.#settings, (event) =>
        this.#emit('throttle', { ...event, route: route.name }),
      );
      this.#routes.set(route, throttle);
    }
    return throttle;
  }

  #noteOverQuota(name: string): Tenant {
    const tenants = this.#tenants;
    const tenant = tenants.get(name) ?? {
      throttle: new AdaptiveThrottle(this.#settings, (event) => this.#emit('throttle', event)),
      bannedUntil: -Infinity,
    };
    tenants.delete(name);
    if (tenants.size >= MAX_TENANTS) tenants.delete(tenants.keys().next().value!);
    tenants.set(name, tenant);
    return tenant;
  }
}
