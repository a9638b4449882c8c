/** A simulated node as its callers see it: a process that is up, frozen or dead, with or without a guard. */
import type { Report } from '../cluster/attempt.js';
import type { Pulse } from '../cluster/nodes/heartbeats.js';
import type { TenantWeights } from '../config/tenants.js';
import type { Random } from '../policy/clock.js';
import { Backend } from './backend.js';
import type { SimulatedClock } from './clock.js';
import type { Answer, Delivery } from './delivery.js';
import { SimulatedLoop } from './event-loop.js';
import { SimulatedGuard } from './guard.js';
import { capacityOf, MESSAGE_CPU_MS, type NodeSpec } from './scenario.js';

/** The kernel's buffers are finite. What comes on top is lost, and its caller times out. */
const MAX_UNREAD = 100_000;
const CUT: Report = { outcome: 'failure', mayHaveRun: true };

export class Host {
  readonly spec: NodeSpec;
  /** The workers for calls that name no pool. */
  readonly backend: Backend;
  /** The share of calls that get an error at once. With no path, of all calls. */
  failureRateOf: (path?: string) => number = () => 0;
  readonly #clock: SimulatedClock;
  readonly #pools: ReadonlyMap<string | undefined, Backend>;
  readonly #tenantWeights: TenantWeights | undefined;
  #slowdown = 1;
  /** Nothing while the process is dead. */
  #loop: SimulatedLoop | undefined;
  #guard: SimulatedGuard | undefined;
  #unread = 0;
  /** What reached the process while it was frozen. */
  readonly #held: Delivery[] = [];

  constructor(spec: NodeSpec, clock: SimulatedClock, random: Random, tenantWeights?: TenantWeights) {
    this.spec = spec;
    this.#tenantWeights = tenantWeights;
    this.backend = new Backend(spec, clock, random);
    this.#clock = clock;
    this.#pools = new Map<string | undefined, Backend>([
      [undefined, this.backend],
      ...[...spec.pools].map(([name, workers]) => [name, new Backend({ ...spec, workers }, clock, random)] as const),
    ]);
    this.#boot();
  }

  get state(): Backend['state'] {
    return this.backend.state;
  }

  /** What a heartbeat gets, or nothing while the process is frozen. */
  get pulse(): Pulse | undefined {
    if (!this.#isListening) return 'unreachable';
    if (this.state === 'frozen') return undefined;
    return this.#guard === undefined ? 'unguarded' : this.#guard.isDraining ? 'draining' : 'ready';
  }

  /** In calls of cost 1 a second. */
  liveCapacity(pool: string | undefined): number {
    return this.state === 'up' && this.failureRateOf() < 1 ? capacityOf(this.spec, pool) / this.#slowdown : 0;
  }

  receive(delivery: Delivery): void {
    if (!this.#isListening) return delivery.reply({ outcome: 'unsent', mayHaveRun: false });
    if (this.#unread + this.#held.length >= MAX_UNREAD) return;
    const loop = this.#loop!;
    this.#unread++;
    loop.read(() => {
      this.#unread--;
      this.#read(delivery, loop);
    });
  }

  setSlowdown(slowdown: number): void {
    this.#slowdown = slowdown;
    for (const pool of this.#pools.values()) pool.setSlowdown(slowdown);
  }

  setState(state: Backend['state']): void {
    if (state === this.state) return;
    if (state === 'dead') {
      this.#loop = undefined;
      this.#guard?.kill();
    } else if (this.state === 'dead') this.#boot();
    for (const pool of this.#pools.values()) pool.setState(state);
    for (const delivery of this.#held.splice(0)) {
      if (state === 'dead') delivery.reply(CUT);
      else this.receive(delivery);
    }
  }

  /** As on SIGTERM: a guarded process drains first, and any other is gone at once. */
  stop(onExit: () => void): void {
    if (this.#guard === undefined || this.state !== 'up') onExit();
    else this.#guard.drain(onExit);
  }

  get #isListening(): boolean {
    return this.state !== 'dead' && this.#guard?.isListening !== false;
  }

  #boot(): void {
    const loop = (this.#loop = new SimulatedLoop(this.#clock, this.spec.cpuMs > 0));
    if (this.spec.guard)
      this.#guard = new SimulatedGuard(loop, (each, answer) => this.#handle(each, loop, answer), this.#tenantWeights);
  }

  #read(delivery: Delivery, loop: SimulatedLoop): void {
    if (loop !== this.#loop) return delivery.reply(CUT);
    // With neither a guard nor CPU work, the frozen workers hold the call, and can forget it once it is abandoned.
    if (this.state === 'frozen' && (this.spec.guard || this.spec.cpuMs > 0)) return void this.#held.push(delivery);
    loop.compute(MESSAGE_CPU_MS);
    if (this.#guard !== undefined) return this.#guard.receive(delivery);
    this.#handle(delivery, loop, (outcome) => {
      loop.compute(MESSAGE_CPU_MS);
      delivery.reply({ outcome, mayHaveRun: true }, loop.lagMs);
    });
  }

  /** The handler: it computes, and then waits for a worker. It may never answer. */
  #handle(delivery: Delivery, loop: SimulatedLoop, answer: Answer): void {
    if (loop !== this.#loop) return;
    const { kind } = delivery.offer;
    delivery.noteRun();
    if (kind.answer === 'never') return;
    if (kind.answer === 'error' || delivery.luck < this.failureRateOf(kind.path)) {
      if (this.state === 'up') answer('failure');
      return;
    }
    loop.compute(this.spec.cpuMs * delivery.effort * this.#slowdown);
    if (this.spec.serviceMs === 0) return answer('success');
    const pool = this.#pools.get(kind.pool)!;
    delivery.finish = (outcome) => loop.read(() => answer(outcome));
    if (loop.lagMs === 0) pool.accept(delivery);
    else this.#clock.setTimer(loop.lagMs, () => (loop === this.#loop ? pool.accept(delivery) : answer('failure')));
  }
}
