/** A caller without weirgate. It takes the nodes in turn, states no deadline, sends once, and hangs up at its timeout. */
import type { Report } from '../cluster/attempt.js';
import type { SimulatedLoop } from './event-loop.js';
import { type Network, OpenCall, Trip } from './network.js';
import type { Ending, Offer } from './offer.js';

export class PlainCaller {
  readonly #network: Network;
  readonly #loop: SimulatedLoop;
  readonly #timeoutMs: number;
  #turn: number;

  constructor(network: Network, loop: SimulatedLoop, timeoutMs: number, firstTurn: number) {
    this.#network = network;
    this.#loop = loop;
    this.#timeoutMs = timeoutMs;
    this.#turn = firstTurn;
  }

  make(offer: Offer): void {
    const { addresses } = this.#network;
    const { leaveAfterMs } = offer.kind;
    const call = new OpenCall(this.#network, this.#loop, offer);
    const trip = new Trip(call, addresses[this.#turn++ % addresses.length]!, Infinity, (report) => {
      timer.cancel();
      call.end(endingOf(report));
    });
    const timer = this.#loop.setTimer(leaveAfterMs ?? this.#timeoutMs, () => {
      call.end(leaveAfterMs === undefined ? 'timed-out' : 'left');
      trip.hangUp();
    });
    trip.send();
  }
}

function endingOf({ outcome }: Report): Ending {
  if (outcome === 'success') return 'good';
  return outcome === 'failure' || outcome === 'unsent' ? 'failed' : 'refused';
}
