// The server's own breaker on a simulated clock, in front of a handler that the test describes.
import { createServerBreaker, SERVER_BREAKER_RULES } from '../../../src/api/guard/breaker.js';
import { section } from '../../../src/config/options.js';
import { SimulatedClock } from '../../../src/sim/clock.js';
import { exponential, seededRandom } from '../../../src/sim/random.js';

export const fast = () => ({ tookMs: 10 });
export const slow = () => ({ tookMs: 2000 });
export const failing = () => ({ tookMs: 10, failed: true });

/** One worker, first come first served. Its capacity is `server.perSecond`, which a test may change. */
export function queue(server) {
  let freeAt = 0;
  return (now) => {
    freeAt = Math.max(freeAt, now) + 1000 / server.perSecond;
    return { tookMs: freeAt - now };
  };
}

export class FakeServer {
  clock = new SimulatedClock();
  events = [];

  constructor(options, seed = 1) {
    this.random = seededRandom(seed, 1);
    this.gate = createServerBreaker(
      section(SERVER_BREAKER_RULES).read(options, []),
      { clock: this.clock, random: seededRandom(seed) },
      (kind, event) => this.events.push({ kind, at: this.clock.now(), ...event }),
    );
  }

  get status() {
    return this.gate.snapshot().breaker;
  }

  /** Returns a record with the `reason` of its refusal, or the `tookMs` that `handler` gave it. */
  request(handler = fast, fields = {}) {
    const request = { method: 'GET', path: '/', criticality: 'critical', ...fields };
    const refusal = this.gate.refusal(request, this.clock.now());
    if (refusal) return { ...request, ...refusal };
    const { tookMs, failed = false } = handler(this.clock.now());
    this.clock.setTimer(tookMs, () => this.gate.noteResult(request, failed, tookMs, this.clock.now()));
    return { ...request, tookMs };
  }

  /** Requests at random moments. `perSecond` may be a function. */
  load(perSecond, forMs, handler, fieldsOf = () => ({})) {
    const records = [];
    const end = this.clock.now() + forMs;
    while (this.clock.now() < end) {
      records.push(this.request(handler, fieldsOf(records.length)));
      const rate = typeof perSecond === 'function' ? perSecond() : perSecond;
      this.clock.advance(Math.min(end - this.clock.now(), (1000 * exponential(this.random)) / rate));
    }
    return records;
  }

  loadUntil(state, perSecond, handler) {
    const limit = this.clock.now() + 600_000;
    while (this.status.state !== state) {
      if (this.clock.now() > limit) throw new Error(`Never ${state}: ${JSON.stringify(this.status)}`);
      this.request(handler);
      this.clock.advance(1000 / perSecond);
    }
  }

  /** Advances one timer at a time, so that the promises of probes settle in between. */
  async pass(ms) {
    const end = this.clock.now() + ms;
    for (;;) {
      await new Promise(setImmediate);
      if (this.clock.nextAt > end) return this.clock.advanceTo(end);
      this.clock.advanceTo(this.clock.nextAt);
    }
  }
}

export const shareOf = (records, isCounted) => records.filter(isCounted).length / records.length;
export const isServed = ({ reason }) => reason === undefined;
