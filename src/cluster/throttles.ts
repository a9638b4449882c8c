/**
 * A cluster's throttles. Refusals for overload hold back the calls of one route, and a 429 those of one tenant. A guard
 * refuses its heaviest tenants first, so a busy tenant that it has refused gets a throttle of its own for the route.
 */
import type { Random } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import { EFFECTS } from '../policy/outcomes.js';
import { RecentMap } from '../policy/recent-map.js';
import { AdaptiveThrottle } from '../policy/throttle.js';
import type { Report } from './attempt.js';
import type { Emit } from './events.js';
import type { ClusterRoute, QueuedCall } from './route.js';
import type { ControlSettings } from './settings.js';

/** Of each kind of throttle that a tenant can have, so many are remembered. */
const REMEMBERED = 1000;
/** A longer `Retry-After` is tried again after this, in case it was a mistake. */
const MAX_BAN_MS = 300_000;

interface Quota {
  readonly throttle: AdaptiveThrottle;
  bannedUntil: number;
}

export class Throttles {
  readonly #settings: Exclude<ControlSettings['throttle'], false>;
  readonly #random: Random;
  readonly #emit: Emit;
  readonly #routes = new WeakMap<ClusterRoute, AdaptiveThrottle>();
  /** Only for the tenants that have had a 429, and those that a node has refused. */
  readonly #quotas = new RecentMap<string, Quota>(REMEMBERED);
  readonly #shares = new RecentMap<string, AdaptiveThrottle>(REMEMBERED);

  constructor(settings: Exclude<ControlSettings['throttle'], false>, random: Random, emit: Emit) {
    this.#settings = settings;
    this.#random = random;
    this.#emit = emit;
  }

  /** When only observing, a refused call is sent, and its real outcome is counted instead. */
  admits(call: QueuedCall, observeOnly: boolean, now: number): boolean {
    const { criticality } = call;
    const label = call.quotaHolder;
    const quota = label === undefined ? undefined : this.#quotas.get(label);
    if (quota !== undefined && now < quota.bannedUntil) return false;
    let throttle = quota?.throttle;
    if (throttle?.admits(criticality, now, this.#random) !== false) {
      const own = this.#ofTenant(call, false);
      // Refusals of others say nothing of a tenant that has had none.
      if (own === undefined && call.bill?.tenant !== undefined) return true;
      throttle = own?.hasEnough(criticality, now) === true ? own : this.#ofRoute(call.route);
      if (throttle.admits(criticality, now, this.#random)) return true;
      if (!observeOnly && throttle !== own) own?.record(criticality, false, now);
    }
    if (!observeOnly) throttle.record(criticality, false, now);
    return false;
  }

  record(call: QueuedCall, { outcome, retryAfterMs }: Report, now: number): void {
    const { criticality } = call;
    const effect = outcome === 'timeout' && this.#settings.countsTimeouts ? 'rejected' : EFFECTS[outcome].throttle;
    if (effect === 'accepted' || effect === 'rejected') {
      const own = this.#ofTenant(call, effect === 'rejected');
      if (own?.hasEnough(criticality, now) !== true)
        this.#ofRoute(call.route).record(criticality, effect === 'accepted', now);
      own?.record(criticality, effect === 'accepted', now);
    }
    const label = call.quotaHolder;
    if (label === undefined) return;
    if (effect === 'accepted') this.#quotas.get(label)?.throttle.record(criticality, true, now);
    if (effect !== 'over-quota') return;
    const quota = this.#quotas.get(label) ?? this.#quotas.set(label, { throttle: this.#create(), bannedUntil: 0 });
    quota.throttle.record(criticality, false, now);
    quota.bannedUntil = Math.max(quota.bannedUntil, now + Math.min(MAX_BAN_MS, retryAfterMs ?? 0));
  }

  highestRefusalRate(routes: readonly ClusterRoute[], criticality: Criticality, now: number): number {
    const throttles = [...routes.map((route) => this.#routes.get(route)), ...this.#shares.values];
    return Math.max(...throttles.map((each) => each?.refusalRate(criticality, now) ?? 0));
  }

  #ofRoute(route: ClusterRoute): AdaptiveThrottle {
    return this.#routes.get(route) ?? this.#routes.set(route, this.#create(route)).get(route)!;
  }

  #ofTenant({ route, bill }: QueuedCall, isRefused: boolean): AdaptiveThrottle | undefined {
    if (bill?.tenant === undefined || (this.#shares.isEmpty && !isRefused)) return undefined;
    const key = `${bill.payer.label} ${route.name}`;
    return this.#shares.get(key) ?? (isRefused ? this.#shares.set(key, this.#create(route)) : undefined);
  }

  #create(route?: ClusterRoute): AdaptiveThrottle {
    const about = route && { route: route.name };
    return new AdaptiveThrottle(this.#settings, (event) => this.#emit('throttle', { ...event, ...about }));
  }
}
