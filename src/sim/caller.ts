/** A simulated caller: the production control, with a network of timers in place of sockets. */
import type { Attempt, Report, Transport } from '../cluster/attempt.js';
import { Call } from '../cluster/call.js';
import { Control } from '../cluster/control.js';
import type { Emit } from '../cluster/events.js';
import type { Prober } from '../cluster/nodes/heartbeats.js';
import type { ControlSettings } from '../cluster/settings.js';
import type { Address } from '../config/address.js';
import type { Random } from '../policy/clock.js';
import type { Criticality } from '../policy/criticality.js';
import type { RefusalReason } from '../policy/errors.js';
import type { Outcome } from '../policy/outcomes.js';
import type { Backend, Job } from './backend.js';
import type { SimulatedClock } from './clock.js';
import type { Delivery } from './guard.js';
import type { Host } from './host.js';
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
  readonly hosts: ReadonlyMap<Address, Host>;
  readonly paths: ReadonlyMap<CallSpec, string>;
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
  /** Kept apart from the control's own counts, to check them. A repeat follows a failure or an overload refusal. */
  readonly books = { openAttempts: 0, repeats: 0 };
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
    new SimulatedTransport(this.#network, this, offer).call.start();
  }
}

function proberOn({ clock, hosts }: Network): Prober {
  return {
    intervalMs: HEARTBEAT_MS,
    isAlwaysDue: false,
    verifiesFirst: false,
    canAsk: () => true,
    ask(node, done) {
      const host = hosts.get(node.address)!;
      const arrive = (): void => {
        const { pulse } = host;
        if (pulse === undefined) timer = clock.setTimer(THAW_POLL_MS, arrive);
        else done(pulse);
      };
      let timer = clock.setTimer(host.backend.spec.roundTripMs, arrive);
      return () => timer.cancel();
    },
  };
}

class SimulatedTransport implements Transport<void> {
  readonly canOverlap = true;
  readonly call: Call<void>;
  readonly network: Network;
  readonly offer: Offer;
  isOver = false;
  runs = 0;
  #lastOutcome: Outcome | undefined;
  readonly #books: Caller['books'];

  constructor(network: Network, caller: Caller, offer: Offer) {
    this.#books = caller.books;
    this.network = network;
    this.offer = offer;
    this.call = new Call(caller.control, this, offer.kind);
  }

  send(attempt: Attempt<void>): void {
    this.#books.openAttempts++;
    if (this.#lastOutcome === 'failure' || this.#lastOutcome === 'overloaded') this.#books.repeats++;
    const host = this.network.hosts.get(attempt.node.address)!;
    const sent = new SimulatedAttempt(this, host.backend, attempt);
    attempt.whenStopped(() => {
      this.#books.openAttempts--;
      sent.onAbandoned?.();
    });
    this.network.clock.setTimer(host.backend.spec.roundTripMs / 2, () => host.receive(sent));
  }

  hear(attempt: Attempt<void>, report: Report): void {
    if (!attempt.isOpen) return;
    this.#books.openAttempts--;
    this.#lastOutcome = report.outcome;
    attempt.settle({ carriesNotices: true, ...report });
  }

  canResend(): boolean {
    return true;
  }

  deliver(): void {
    this.#end(this.#lastOutcome === 'success' ? 'good' : 'failed');
  }

  fail(reason: RefusalReason | 'timeout'): void {
    this.#end(reason === 'timeout' ? 'timed-out' : 'refused');
  }

  #end(ending: Ending): void {
    this.isOver = true;
    this.network.onEnd(this.offer, ending);
  }
}

class SimulatedAttempt implements Delivery, Job {
  readonly workMs: number;
  onAbandoned: (() => void) | undefined;
  finish: (outcome: 'success' | 'failure') => void = () => {};
  readonly #transport: SimulatedTransport;
  readonly #attempt: Attempt<void>;
  readonly #backend: Backend;
  readonly #luck: number;

  constructor(transport: SimulatedTransport, backend: Backend, attempt: Attempt<void>) {
    const { network, offer, runs } = transport;
    const { size, luck } = runs === 0 ? offer : { size: normal(network.random), luck: network.random() };
    const { serviceMs, spread } = backend.spec;
    this.#transport = transport;
    this.#backend = backend;
    this.#luck = luck;
    this.workMs = serviceMs * offer.kind.cost * Math.exp(spread * size - spread ** 2 / 2);
    this.#attempt = attempt;
  }

  get timeLeftMs(): number {
    return this.#attempt.timeLeftMs;
  }

  get criticality(): Criticality {
    return this.#transport.offer.kind.criticality;
  }

  get path(): string {
    return this.#transport.network.paths.get(this.#transport.offer.kind)!;
  }

  /** A guard must hear when each of its jobs ends, so only a bare node may forget whose they were. */
  get isAbandoned(): boolean {
    return this.#transport.isOver && this.onAbandoned === undefined;
  }

  handle(onAnswer: (outcome: 'success' | 'failure') => void): void {
    const backend = this.#backend;
    const { network, offer } = this.#transport;
    this.finish = onAnswer;
    network.onRun(offer, ++this.#transport.runs);
    if (offer.kind.answer === 'never') return;
    if (offer.kind.answer === 'normal' && this.#luck >= backend.failureRate) backend.accept(this);
    else if (backend.state === 'up') onAnswer('failure');
  }

  reply(report: Report): void {
    const transport = this.#transport;
    if (transport.isOver) return;
    transport.network.clock.setTimer(this.#backend.spec.roundTripMs / 2, () => transport.hear(this.#attempt, report));
  }
}
