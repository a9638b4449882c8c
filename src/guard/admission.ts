/**
 * Decides when a waiting request may run. Every request passes through the queue. If the event loop is the limit, the
 * queue grows because the scheduler takes requests only as fast as they run. If something behind the server is, the
 * routes' limits hold requests back. Either way the overload shows here, where it can be put in order.
 */
import type { TenantWeights } from '../config/tenants.js';
import type { Clock, Timer } from '../policy/clock.js';
import { DEFAULT_MAX_WAITING, Queue } from '../policy/queue/queue.js';
import { RouteTable } from '../policy/queue/route-table.js';
import { FixedLimit } from './fixed-limit.js';
import type { Load, Pressure, Refusal } from './gate.js';
import { GuardRoute, type QueuedRequest, Ticket } from './route.js';

export interface AdmissionSettings {
  /** Replaces the learned limits. */
  readonly maxConcurrency: number | undefined;
  readonly maxWaitMs: number | undefined;
  readonly observeOnly: boolean;
  readonly tenantWeights?: TenantWeights | undefined;
}

export interface AdmissionWatcher {
  /** There may be a request to `take`. In observe-only mode, one must be taken at once for each that `hasArrived`. */
  onWork(hasArrived: boolean): void;
  onShedding(active: boolean, load: Load): void;
  /** In observe-only mode nothing waits here. This is what can be told of the queue in front of it. */
  unreadLoad?(): Omit<Load, 'running'>;
}

const OVERLOADED: Refusal = { reason: 'overloaded', retryAfterMs: 1000 };
export const EXPIRED: Refusal = { reason: 'expired' };

const SHEDDING_REVIEW_MS = 250;

export class Admission implements Pressure {
  readonly fixedLimit: FixedLimit;
  readonly routes: RouteTable<GuardRoute>;
  readonly #queue: Queue<Ticket>;
  readonly #settings: AdmissionSettings;
  readonly #clock: Clock;
  readonly #watcher: AdmissionWatcher;
  /** Runs while any route is shedding. */
  #review: Timer | undefined;

  constructor(settings: AdmissionSettings, clock: Clock, watcher: AdmissionWatcher) {
    this.#settings = settings;
    this.#clock = clock;
    this.#watcher = watcher;
    this.fixedLimit = new FixedLimit(settings, () => this.#wake());
    this.routes = new RouteTable((name) => this.#configure(new GuardRoute(name, clock)));
    const bounds = {
      maxWaiting: DEFAULT_MAX_WAITING,
      get maxWaitMs() {
        return settings.maxWaitMs ?? Infinity;
      },
    };
    this.#queue = new Queue(bounds, clock, {
      refuse: (ticket, _, now) => this.#refuse(ticket, now),
      servesAll: () => settings.observeOnly,
      onSweep: (now) => {
        if (this.waiting > 0) for (const route of this.routes.all) route.forgetLongRunning(now);
        this.#wake();
      },
    });
  }

  get waiting(): number {
    return this.#queue.length;
  }

  get isShedding(): boolean {
    return this.#review !== undefined;
  }

  get limits(): readonly { readonly route: string; readonly limit: number }[] {
    return this.routes.all.flatMap(({ name, limit }) => (limit.isLimiting ? { route: name, limit: limit.size } : []));
  }

  load(now: number): Load {
    const { running } = this.fixedLimit;
    const unread = this.#settings.observeOnly && this.waiting === 0 ? this.#watcher.unreadLoad?.() : undefined;
    return { waiting: this.waiting, longestWaitMs: this.#queue.longestWaitMs(now), ...unread, running };
  }

  isPressed(now: number): boolean {
    return this.#queue.isPressed(now) || this.isShedding;
  }

  /** For once its settings have been changed. Whatever they no longer hold back goes on. */
  followSettings(): void {
    for (const route of this.routes.all) this.#configure(route);
    this.fixedLimit.fillPlaces();
  }

  /** `isObserved` says that observe-only mode has counted it as refused already. */
  ticketFor(request: QueuedRequest, isObserved: boolean): Ticket {
    const { method, path, isMethod, arrivedAt } = request;
    const route = isMethod ? this.routes.forMethod(path, arrivedAt) : this.routes.forPath(method, path, arrivedAt);
    return new Ticket(request, route, isObserved);
  }

  enqueue(ticket: Ticket, now: number): void {
    this.#queue.add(ticket, now);
    this.#watcher.onWork(true);
  }

  /** The next request to run, if one may run now. */
  take(now: number): QueuedRequest | undefined {
    const { observeOnly } = this.#settings;
    while (this.#queue.length > 0 && (observeOnly || this.fixedLimit.hasRoom)) {
      const ticket = this.#queue.next(now, observeOnly)?.request.firstInLine();
      if (ticket === undefined) return undefined;
      if (observeOnly) this.#observe(ticket, now);
      else if (!this.#queue.start(ticket, now)) continue;
      this.fixedLimit.enter();
      ticket.partition.occupy(ticket, now);
      ticket.request.noteAdmitted(now);
      return ticket.request;
    }
    return undefined;
  }

  /** Its caller has left while it waits. Returns whether it is to run all the same. If not, `withdraw` it. */
  keepsWithoutCaller(ticket: Ticket, now: number): boolean {
    this.#noteLeft(ticket, now);
    // A bare server would run it. A count of lost callers is no reason not to, since one stall can lose any number.
    return this.#settings.observeOnly || !ticket.partition.overload.isShedding(now);
  }

  withdraw(ticket: Ticket, now: number): void {
    this.#noteLeft(ticket, now);
    this.#queue.remove(ticket);
  }

  /** Its caller left while it ran. */
  noteGivenUp(ticket: Ticket, now: number): void {
    ticket.partition.noteGivenUp(ticket, now);
    this.#noteIfShedding(ticket.partition, now);
  }

  /** Takes it out of its route's limit. */
  vacate(ticket: Ticket, isServed: boolean = false): void {
    if (ticket.partition.vacate(ticket, isServed)) this.#wake();
  }

  #configure(route: GuardRoute): GuardRoute {
    route.limit.setEnabled(this.#settings.maxConcurrency === undefined);
    return route;
  }

  #wake(): void {
    if (this.#queue.length > 0) this.#watcher.onWork(false);
  }

  #noteLeft(ticket: Ticket, now: number): void {
    if (ticket.leftAt !== undefined) return;
    this.#queue.noteLeft(ticket, now);
    ticket.leftAt = now;
    this.#noteIfShedding(ticket.partition, now);
  }

  /** `expired` is kept for the caller's own deadline, since a caller that hears it tries nowhere else. */
  #refuse({ request, partition }: Ticket, now: number): void {
    request.turnDown(now >= request.deadline ? EXPIRED : OVERLOADED);
    this.#noteIfShedding(partition, now);
  }

  /** Nothing waits in observe-only mode. It would have been refused if its wait would have been too long. */
  #observe(ticket: Ticket, now: number): void {
    const { maxConcurrency, maxWaitMs = Infinity } = this.#settings;
    const { limit } = ticket.partition;
    const share = maxConcurrency === undefined ? (limit.running + 1) / limit.size : this.fixedLimit.shareWithOneMore;
    const heldMs = share > 1 ? Math.max(Number.MIN_VALUE, (1 - 1 / share) * limit.latency.meanMs) : 0;
    const waitMs = Math.max(heldMs, this.#watcher.unreadLoad?.().longestWaitMs ?? 0);
    this.#queue.remove(ticket);
    if (!ticket.isObserved && waitMs > Math.min(maxWaitMs, ticket.partition.patienceOf(ticket) / 2)) {
      ticket.partition.overload.noteLost(waitMs + SHEDDING_REVIEW_MS, now);
      this.#refuse(ticket, now);
    }
  }

  #noteIfShedding({ overload }: GuardRoute, now: number): void {
    if (this.isShedding || !overload.isShedding(now)) return;
    this.#review = this.#clock.setBackgroundTimer(SHEDDING_REVIEW_MS, this.#onReview);
    this.#watcher.onShedding(true, this.load(now));
  }

  readonly #onReview = (): void => {
    const now = this.#clock.now();
    const goesOn = this.routes.all.some(({ overload }) => overload.isShedding(now));
    this.#review = goesOn ? this.#clock.setBackgroundTimer(SHEDDING_REVIEW_MS, this.#onReview) : undefined;
    if (!goesOn) this.#watcher.onShedding(false, this.load(now));
  };
}
