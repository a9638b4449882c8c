/** A simulated caller: the production control, with a network of timers in place of sockets. */
import { Call, type Exchange } from '../cluster/call.js';
import { Control } from '../cluster/control.js';
import type { Emit } from '../cluster/events.js';
import type { Prober } from '../cluster/heartbeats.js';
import type { Node } from '../cluster/node.js';
import type { ControlSettings } from '../cluster/settings.js';
import type { Address } from '../core/address.js';
import type { Random } from '../core/clock.js';
import type { RefusalReason } from '../core/errors.js';
import type { Backend, Job } from './backend.js';
import type { SimulatedClock } from './clock.js';
import { normal } from './random.js';
import type { CallSpec } from './scenario.js';

export type Ending = 'good' | 'failed' | 'timed-out' | 'refused';

/** A call's chances are drawn when it is made, so that every policy is offered exactly the same work. */
export interface Offer {
  readonly kind: CallSpec;
  readonly caller: number;
  readonly madeAt: number;
  /** A standard normal value, which sets its service time. */
  readonly size: number;
  /** It fails on a node whose failure rate is above this. */
  readonly luck: number;
}

export interface Network {
  readonly clock: SimulatedClock;
  readonly addresses: readonly Address[];
  readonly backends: ReadonlyMap<Address, Backend>;
  /** For the chances of attempts after the first. */
  readonly random: Random;
  /** `times` counts how often a node has now been handed this call. */
  onRun(offer: Offer, times: number): void;
  onEnd(offer: Offer, ending: Ending): void;
}

const HEARTBEAT_MS = 1000;
/** How often a heartbeat that waits on a frozen node looks whether it has thawed. */
const THAW_POLL_MS = 50;

export class Caller {
  readonly control: Control;
  readonly #network: Network;

  constructor(network: Network, settings: ControlSettings, random: Random, emit: Emit) {
    this.#network = network;
    this.control = new Control(network.addresses, settings, {
      clock: network.clock,
      random,
      emit,
      prober: proberOn(network),
    });
  }

  make(offer: Offer): void {
    new SimulatedExchange(this.#network, this.control, offer).call.start();
  }
}

function proberOn({ clock, backends }: Network): Prober {
  return {
    intervalMs: HEARTBEAT_MS,
    isAlwaysDue: false,
    verifiesFirst: false,
    canAsk: () => true,
    ask(node, done) {
      const backend = backends.get(node.address)!;
      const arrive = (): void => {
        if (backend.state === 'frozen') timer = clock.setTimer(THAW_POLL_MS, arrive);
        else done(backend.state === 'up' ? 'unguarded' : 'unreachable');
      };
      let timer = clock.setTimer(backend.spec.roundTripMs, arrive);
      return () => timer.cancel();
    },
  };
}

class SimulatedExchange implements Exchange {
  readonly call: Call;
  readonly network: Network;
  readonly offer: Offer;
  isOver = false;
  runs = 0;
  succeeded = false;

  constructor(network: Network, control: Control, offer: Offer) {
    this.network = network;
    this.offer = offer;
    this.call = new Call(control, this, offer.kind);
  }

  send(node: Node): void {
    const { clock, backends, random } = this.network;
    const backend = backends.get(node.address)!;
    const { size, luck } = this.runs === 0 ? this.offer : { size: normal(random), luck: random() };
    const { serviceMs, spread, roundTripMs } = backend.spec;
    const workMs = serviceMs * this.offer.kind.cost * Math.exp(spread * size - spread ** 2 / 2);
    const attempt = new SimulatedAttempt(this, backend, workMs);
    clock.setTimer(roundTripMs / 2, () => attempt.arrive(luck));
  }

  canResend(): boolean {
    return true;
  }

  deliver(): void {
    this.#end(this.succeeded ? 'good' : 'failed');
  }

  fail(reason: RefusalReason | 'timeout'): void {
    this.#end(reason === 'timeout' ? 'timed-out' : 'refused');
  }

  #end(ending: Ending): void {
    this.isOver = true;
    this.network.onEnd(this.offer, ending);
  }
}

class SimulatedAttempt implements Job {
  readonly workMs: number;
  readonly #exchange: SimulatedExchange;
  readonly #backend: Backend;

  constructor(exchange: SimulatedExchange, backend: Backend, workMs: number) {
    this.#exchange = exchange;
    this.#backend = backend;
    this.workMs = workMs;
  }

  get isAbandoned(): boolean {
    return this.#exchange.isOver;
  }

  arrive(luck: number): void {
    const backend = this.#backend;
    const { network, offer } = this.#exchange;
    if (backend.state === 'dead') return this.finish('unsent');
    network.onRun(offer, ++this.#exchange.runs);
    if (offer.kind.answer === 'never') return;
    if (offer.kind.answer === 'normal' && luck >= backend.failureRate) backend.accept(this);
    else if (backend.state === 'up') this.finish('failure');
  }

  finish(outcome: 'success' | 'failure' | 'unsent'): void {
    const exchange = this.#exchange;
    if (exchange.isOver) return;
    exchange.network.clock.setTimer(this.#backend.spec.roundTripMs / 2, () => {
      exchange.succeeded = outcome === 'success';
      exchange.call.report({ outcome, mayHaveRun: outcome !== 'unsent', carriesNotices: true });
    });
  }
}
