/**
 * What a perfect policy would serve. For each pool it is the lesser of the offered load and the live capacity, less the
 * errors that even the best node gives.
 */
import type { Clock } from '../policy/clock.js';
import type { Host } from './host.js';
import { type CallSpec, fleetCapacity, meanCost, poolCost, type Scenario, sumOf } from './scenario.js';

export class Ideal {
  readonly #scenario: Scenario;
  readonly #hosts: readonly Host[];
  readonly #clock: Clock;
  /** The calls a second that the users would make of an idle fleet. */
  readonly #usersDemand: number;
  /** Filled as they are asked for, since one fault may change every node in turn. */
  readonly #chances = new Map<CallSpec, { readonly ofSuccess: number; readonly ofRoom: number }>();
  #load = 0;
  #startedShare = 0;
  #usersServedPerMs = 0;
  #usersServed = 0;
  #updatedAt = 0;

  constructor(scenario: Scenario, hosts: readonly Host[], clock: Clock) {
    const { nodes, calls, users } = scenario;
    const quickestMs = Math.min(
      ...nodes.map(({ roundTripMs, serviceMs, cpuMs }) => roundTripMs + (serviceMs + cpuMs) * meanCost(calls)),
    );
    this.#scenario = scenario;
    this.#hosts = hosts;
    this.#clock = clock;
    this.#usersDemand = sumOf(users, ({ count, pauseMs }) => (1000 * count) / (pauseMs + quickestMs));
  }

  /** In calls a second. */
  get capacity(): number {
    return fleetCapacity(this.#scenario.calls, (pool) => this.#capacityOf(pool));
  }

  /** Of the judged span so far. Users ask more often when they are refused, so their ideal goes by time, not by calls. */
  get servedToUsers(): number {
    const { fromMs, toMs } = this.#scenario.judge;
    const judgedMs = Math.min(toMs, this.#clock.now()) - Math.max(fromMs, this.#updatedAt);
    return this.#usersServed + this.#usersServedPerMs * Math.max(0, judgedMs);
  }

  /** For a call of the steady load. */
  shareOf(kind: CallSpec): number {
    const { ofSuccess, ofRoom } = this.#chancesOf(kind);
    return Math.min(ofSuccess, ofRoom);
  }

  /** For a call that is no part of a rate, and is taken to find room in time. */
  successOf(kind: CallSpec): number {
    return this.#chancesOf(kind).ofSuccess;
  }

  setLoad(perSecond: number): void {
    this.#load = perSecond;
    this.update();
  }

  /** A node has changed, or a caller or a kind of call has started. */
  readonly update = (): void => {
    const { callers, calls } = this.#scenario;
    const now = this.#clock.now();
    this.#usersServed = this.servedToUsers;
    this.#updatedAt = now;
    this.#chances.clear();
    this.#startedShare =
      sumOf(callers, ({ weight, startMs }) => (startMs <= now ? weight : 0)) / sumOf(callers, ({ weight }) => weight);
    if (this.#usersDemand === 0) return;
    const share = sumOf(calls, (kind) => kind.weight * this.shareOf(kind)) / sumOf(calls, ({ weight }) => weight);
    this.#usersServedPerMs = (share * this.#usersDemand * this.#startedShare) / 1000;
  };

  #capacityOf(pool: string | undefined): number {
    return sumOf(this.#hosts, (host) => host.liveCapacity(pool));
  }

  #chancesOf(kind: CallSpec): { readonly ofSuccess: number; readonly ofRoom: number } {
    let chances = this.#chances.get(kind);
    if (chances !== undefined) return chances;
    const { pool, path, answer } = kind;
    const live = answer === 'normal' ? this.#hosts.filter((host) => host.liveCapacity(pool) > 0) : [];
    const started = this.#scenario.calls.map((each) => (each.startMs <= this.#updatedAt ? each : { ...each, cost: 0 }));
    const work = (this.#load + this.#usersDemand) * this.#startedShare * poolCost(started, pool);
    chances = {
      ofSuccess: Math.max(0, ...live.map((host) => 1 - host.failureRateOf(path))),
      ofRoom: work === 0 ? 1 : this.#capacityOf(pool) / work,
    };
    this.#chances.set(kind, chances);
    return chances;
  }
}
