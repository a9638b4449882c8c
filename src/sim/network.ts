/** The network between callers and nodes: timers in place of sockets. */
import type { Report } from '../cluster/attempt.js';
import type { Address } from '../config/address.js';
import type { Random } from '../policy/clock.js';
import type { SimulatedClock } from './clock.js';
import type { Answer, Delivery } from './delivery.js';
import type { SimulatedLoop } from './event-loop.js';
import type { Host } from './host.js';
import type { Ending, Offer } from './offer.js';
import { normal } from './random.js';

export interface Network {
  readonly clock: SimulatedClock;
  readonly addresses: readonly Address[];
  readonly hosts: ReadonlyMap<Address, Host>;
  /** For the chances of attempts after the first. */
  readonly random: Random;
  /** `times` counts how often a node has now been handed this call. */
  onRun(offer: Offer, times: number): void;
  onEnd(offer: Offer, ending: Ending): void;
}

/** What the attempts of one call share. */
export class OpenCall {
  readonly network: Network;
  /** The caller's. */
  readonly loop: SimulatedLoop;
  readonly offer: Offer;
  isOver = false;
  runs = 0;

  constructor(network: Network, loop: SimulatedLoop, offer: Offer) {
    this.network = network;
    this.loop = loop;
    this.offer = offer;
  }

  end(ending: Ending): void {
    if (this.isOver) return;
    this.isOver = true;
    this.network.onEnd(this.offer, ending);
  }
}

/** One attempt, there and back. */
export class Trip implements Delivery {
  readonly effort: number;
  readonly luck: number;
  readonly workMs: number;
  readonly timeLeftMs: number;
  hasHungUp = false;
  onAbandoned: (() => void) | undefined;
  finish: Answer = () => {};
  readonly #call: OpenCall;
  readonly #host: Host;
  readonly #hear: (report: Report) => void;

  constructor(call: OpenCall, address: Address, timeLeftMs: number, hear: (report: Report) => void) {
    const { network, offer, runs } = call;
    const { size, luck } = runs === 0 ? offer : { size: normal(network.random), luck: network.random() };
    this.#call = call;
    this.#host = network.hosts.get(address)!;
    this.#hear = hear;
    const { serviceMs, spread } = this.#host.spec;
    this.effort = offer.cost * Math.exp(spread * size - spread ** 2 / 2);
    this.luck = luck;
    this.workMs = serviceMs * this.effort;
    this.timeLeftMs = timeLeftMs;
  }

  get offer(): Offer {
    return this.#call.offer;
  }

  /** A guard must hear when each of its jobs ends, so only a bare node may forget whose they were. */
  get isAbandoned(): boolean {
    return this.#call.isOver && this.onAbandoned === undefined;
  }

  send(): void {
    this.#call.network.clock.setTimer(this.#host.spec.roundTripMs / 2, () => this.#host.receive(this));
  }

  hangUp(): void {
    this.hasHungUp = true;
    this.onAbandoned?.();
  }

  noteRun(): void {
    this.#call.network.onRun(this.offer, ++this.#call.runs);
  }

  reply(report: Report, lagMs: number = 0): void {
    const { network, loop, isOver } = this.#call;
    if (isOver) return;
    network.clock.setTimer(lagMs + this.#host.spec.roundTripMs / 2, () => loop.read(() => this.#hear(report)));
  }
}
