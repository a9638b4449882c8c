/** A simulated caller with a cluster: the production control, on the simulated network. */
import type { Attempt, Report, Transport } from '../cluster/attempt.js';
import { Call, type CallTerms } from '../cluster/call.js';
import { Control } from '../cluster/control.js';
import type { Emit } from '../cluster/events.js';
import type { Prober, Pulse } from '../cluster/nodes/heartbeats.js';
import type { ControlSettings } from '../cluster/settings.js';
import type { Random, Timer } from '../policy/clock.js';
import type { RefusalReason } from '../policy/errors.js';
import type { Outcome } from '../policy/outcomes.js';
import type { SimulatedLoop } from './event-loop.js';
import { type Network, OpenCall, Trip } from './network.js';
import type { Ending, Offer } from './offer.js';

const HEARTBEAT_MS = 1000;
/** How often a heartbeat that waits on a frozen node looks whether it has thawed. */
const THAW_POLL_MS = 50;

function guardNamedBy(pulse: Pulse): string | null | undefined {
  return pulse === 'unreachable' ? undefined : pulse === 'unguarded' ? null : 'simulated';
}

/** All that the cluster is told of a call. */
function termsOf({ kind, tenant, key }: Offer): CallTerms {
  return { criticality: kind.criticality, idempotent: kind.idempotent, route: kind.path, tenant, key };
}

export class Caller {
  readonly control: Control;
  /** Kept apart from the control's own counts, to check them. A repeat follows a failure or an overload refusal. */
  readonly books = { openAttempts: 0, repeats: 0 };
  readonly #network: Network;
  readonly #loop: SimulatedLoop;

  constructor(network: Network, loop: SimulatedLoop, settings: ControlSettings, random: Random, emit: Emit) {
    this.#network = network;
    this.#loop = loop;
    this.control = new Control(network.addresses, settings, {
      clock: loop,
      random,
      emit,
      prober: proberOn(network, loop),
    });
  }

  make(offer: Offer): void {
    new SimulatedTransport(this, new OpenCall(this.#network, this.#loop, offer)).start();
  }
}

function proberOn({ clock, hosts }: Network, loop: SimulatedLoop): Prober {
  return {
    intervalMs: HEARTBEAT_MS,
    isAlwaysDue: false,
    verifiesFirst: false,
    canAsk: () => true,
    ask(node, done) {
      const host = hosts.get(node.address)!;
      let isCancelled = false;
      const arrive = (): void => {
        const { pulse } = host;
        if (pulse === undefined) timer = clock.setTimer(THAW_POLL_MS, arrive);
        else loop.read(() => isCancelled || done(pulse, guardNamedBy(pulse)));
      };
      let timer = clock.setTimer(host.spec.roundTripMs, arrive);
      return () => {
        isCancelled = true;
        timer.cancel();
      };
    },
  };
}

class SimulatedTransport implements Transport<void> {
  readonly canOverlap = true;
  readonly #call: Call<void>;
  readonly #open: OpenCall;
  readonly #books: Caller['books'];
  #lastOutcome: Outcome | undefined;
  #leaving: Timer | undefined;

  constructor(caller: Caller, open: OpenCall) {
    this.#books = caller.books;
    this.#open = open;
    this.#call = new Call(caller.control, this, termsOf(open.offer));
  }

  start(): void {
    const { loop, offer } = this.#open;
    if (offer.kind.leaveAfterMs !== undefined) {
      this.#leaving = loop.setTimer(offer.kind.leaveAfterMs, () => {
        this.#end('left');
        this.#call.cancel();
      });
    }
    this.#call.start();
  }

  send(attempt: Attempt<void>): void {
    this.#books.openAttempts++;
    if (this.#lastOutcome === 'failure' || this.#lastOutcome === 'overloaded') this.#books.repeats++;
    const trip = new Trip(this.#open, attempt.node.address, attempt.timeLeftMs, (report) =>
      this.#hear(attempt, report),
    );
    attempt.whenStopped(() => {
      this.#books.openAttempts--;
      trip.hangUp();
    });
    trip.send();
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

  #hear(attempt: Attempt<void>, report: Report): void {
    if (!attempt.isOpen) return;
    this.#books.openAttempts--;
    this.#lastOutcome = report.outcome;
    attempt.settle({ carriesNotices: true, ...report });
  }

  #end(ending: Ending): void {
    this.#leaving?.cancel();
    this.#open.end(ending);
  }
}
