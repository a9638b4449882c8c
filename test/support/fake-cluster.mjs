// The real control on a simulated clock, with attempts that the test answers by hand or through `backend`.
import { Call } from '../../src/cluster/call.js';
import { Control } from '../../src/cluster/control.js';
import { CONTROL_RULES, resolveControl } from '../../src/cluster/settings.js';
import { snapshotOf } from '../../src/cluster/snapshot.js';
import { readAddresses } from '../../src/config/address.js';
import { section } from '../../src/config/options.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { seededRandom } from '../../src/sim/random.js';

const NEVER_RAN = ['overloaded', 'tripped', 'draining', 'degraded', 'unsent', 'cancelled'];

export class FakeCluster {
  clock = new SimulatedClock();
  events = [];
  /** The attempts that await an answer. */
  open = new Set();
  /** `(nodeIndex, call) => [outcome, afterMs, extras]`, or nothing to leave the attempt open. */
  backend = () => undefined;
  /** What each node's heartbeat says. `undefined` is no answer. */
  pulses;

  constructor({ nodes = 2, seed = 1, heartbeats = true, verifiesFirst = false, tcpCheck, ...options } = {}) {
    const listed = Array.from({ length: nodes }, (_, i) => `node-${i}:80`);
    this.pulses = listed.map(() => 'ready');
    const prober = {
      intervalMs: 1000,
      isAlwaysDue: false,
      verifiesFirst,
      canAsk: () => true,
      ask: (node, done) => {
        const pulse = this.pulses[this.indexOf(node)];
        const guard = pulse === 'unreachable' ? undefined : this.guard;
        const timer = pulse && this.clock.setTimer(1, () => done(pulse, guard));
        return () => timer?.cancel();
      },
    };
    this.control = new Control(readAddresses(listed, []), resolveControl(section(CONTROL_RULES).read(options, [])), {
      clock: this.clock,
      random: seededRandom(seed),
      emit: (name, event) => this.events.push({ name, at: this.clock.now(), ...event }),
      prober: heartbeats ? prober : undefined,
      tcpCheck,
    });
  }

  get snapshot() {
    return snapshotOf(this.control);
  }

  get states() {
    return this.snapshot.nodes.map((node) => node.state);
  }

  indexOf(node) {
    return this.control.nodeSet.nodes.indexOf(node);
  }

  named(name) {
    return this.events.filter((event) => event.name === name);
  }

  /** Returns a record of the call. Its `ending` is an outcome, `timeout`, `gave-up` or `refused:REASON`. */
  call(terms = {}) {
    const record = { terms, attempts: [], endings: [], ending: undefined, startedAt: this.clock.now() };
    const end = (ending) => {
      record.endings.push((record.ending = ending));
      record.endedAt = this.clock.now();
      record.onEnd?.();
    };
    const call = new Call(
      this.control,
      {
        canOverlap: true,
        send: (sent) => {
          const { node, timeLeftMs, needsNewConnection: fresh } = sent;
          const attempt = { node: this.indexOf(node), at: this.clock.now(), timeLeftMs, fresh, record, sent };
          sent.whenStopped(() => (this.open.delete(attempt), (attempt.wasStopped = true)));
          attempt.answer = (outcome, extras) => {
            if (!this.open.delete(attempt)) return;
            const report = { outcome, mayHaveRun: !NEVER_RAN.includes(outcome), carriesNotices: true, ...extras };
            attempt.report = report;
            sent.settle(report, outcome);
          };
          record.attempts.push(attempt);
          this.open.add(attempt);
          const [outcome, afterMs = 0, extras] = this.backend(attempt.node, record) ?? [];
          if (outcome) this.clock.setTimer(afterMs, () => attempt.answer(outcome, extras));
        },
        canResend: () => true,
        deliver: end,
        fail: (reason) => end(reason === 'timeout' ? reason : `refused:${reason}`),
      },
      terms,
    );
    record.pause = () => record.attempts.at(-1)?.sent.pause();
    record.resume = () => record.attempts.at(-1)?.sent.resume();
    record.hedge = () => call.hedge();
    record.cancel = () => {
      if (record.ending === undefined) end('gave-up');
      call.cancel();
    };
    call.start();
    return record;
  }

  /** Makes evenly spaced calls, and returns their records. */
  load(perSecond, forMs, terms) {
    return Array.from({ length: (perSecond * forMs) / 1000 }, () => {
      const record = this.call(terms);
      this.clock.advance(1000 / perSecond);
      return record;
    });
  }
}

export const countEnding = (records, ending) => records.filter((record) => record.ending === ending).length;

export const attemptsOn = (records, node) =>
  records.flatMap((record) => record.attempts).filter((attempt) => node === undefined || attempt.node === node).length;
