/** A simulated node as its callers see it: a process that is up, frozen or dead, with or without a guard. */
import type { Pulse } from '../cluster/nodes/heartbeats.js';
import { Backend } from './backend.js';
import type { SimulatedClock } from './clock.js';
import { type Delivery, SimulatedGuard } from './guard.js';
import type { NodeSpec } from './scenario.js';

export class Host {
  readonly backend: Backend;
  readonly #clock: SimulatedClock;
  #guard: SimulatedGuard | undefined;
  /** What reached a guard while its process was frozen. */
  #unread: Delivery[] = [];

  constructor(spec: NodeSpec, clock: SimulatedClock) {
    this.backend = new Backend(spec, clock);
    this.#clock = clock;
    if (spec.guard) this.#guard = new SimulatedGuard(clock);
  }

  /** What a heartbeat gets, or nothing while the process is frozen. */
  get pulse(): Pulse | undefined {
    if (!this.#isListening) return 'unreachable';
    if (this.backend.state === 'frozen') return undefined;
    return this.#guard === undefined ? 'unguarded' : this.#guard.isDraining ? 'draining' : 'ready';
  }

  receive(delivery: Delivery): void {
    if (!this.#isListening) delivery.reply({ outcome: 'unsent', mayHaveRun: false });
    else if (this.#guard === undefined) delivery.handle((outcome) => delivery.reply({ outcome, mayHaveRun: true }));
    else if (this.backend.state === 'up') this.#guard.receive(delivery);
    else this.#unread.push(delivery);
  }

  setState(state: Backend['state']): void {
    const { backend } = this;
    if (state === backend.state) return;
    if (state === 'dead') this.#guard?.kill();
    else if (backend.state === 'dead' && backend.spec.guard) this.#guard = new SimulatedGuard(this.#clock);
    backend.setState(state);
    for (const delivery of this.#unread.splice(0)) {
      if (state === 'dead') delivery.reply({ outcome: 'failure', mayHaveRun: true });
      else this.receive(delivery);
    }
  }

  /** As on SIGTERM: a guarded process drains first, and any other is gone at once. */
  stop(onExit: () => void): void {
    if (this.#guard === undefined || this.backend.state !== 'up') onExit();
    else this.#guard.drain(onExit);
  }

  get #isListening(): boolean {
    return this.backend.state !== 'dead' && this.#guard?.isListening !== false;
  }
}
