// Tiers of guarded services on the simulated clock. Each calls the tier behind it through a cluster, and the last has a pool.
import { Call } from '../../src/cluster/call.js';
import { Control } from '../../src/cluster/control.js';
import { resolveControl } from '../../src/cluster/settings.js';
import { readAddresses } from '../../src/config/address.js';
import { Pipeline } from '../../src/guard/pipeline.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { exponential, seededRandom } from '../../src/sim/random.js';

const HOP_MS = 0.5;

/** Returns a function that sends it a request, and that in turn one that hangs up. */
function guardedNode(clock, isTrusting, handle) {
  const startAll = () => {
    for (let next; (next = pipeline.take());) next.start();
  };
  const world = { clock, drain: { admits: () => true }, onWork: () => clock.setTimer(0, startAll), onShedding() {} };
  const pipeline = new Pipeline({ observeOnly: false }, world);
  return (timeLeftMs, answer) => {
    let permit;
    const reply = (report) => clock.setTimer(HOP_MS, () => answer(report));
    const request = {
      method: 'GET',
      path: '/',
      criticality: 'critical',
      deadline: { timeLeftMs, isTrusted: isTrusting },
      timeoutMs: Infinity,
      attach: (given) => (permit = given),
      refuse: ({ reason }) => reply({ outcome: reason === 'expired' ? 'cancelled' : reason, mayHaveRun: false }),
      start() {
        if (permit.isWithoutCaller) permit.close();
        handle(
          permit.context,
          (outcome) => (permit.settle(outcome), permit.close(), reply({ outcome, mayHaveRun: true })),
        );
      },
    };
    clock.setTimer(HOP_MS, () => pipeline.admit({ read: (next) => next(request) }));
    return () => clock.setTimer(HOP_MS, () => permit.context.isClosed || permit.keepsWithoutCaller() || permit.close());
  };
}

function pool(clock, random, workers, serviceMs) {
  const waiting = [];
  let free = workers;
  const work = (done) =>
    clock.setTimer(serviceMs * (0.8 + 0.4 * random()), () => {
      free++;
      if (waiting.length > 0) work(waiting.shift());
      done('success');
    });
  return (_, done) => (free-- > 0 ? work(done) : waiting.push(done));
}

function callsTo(nodes, { calls, atOnce }, clock, random, timeoutMs) {
  const addresses = readAddresses(
    nodes.map((_, i) => `node-${i}:80`),
    [],
  );
  const control = new Control(addresses, resolveControl({ timeoutMs }), { clock, random, emit() {} });
  for (const node of control.nodeSet.nodes) node.isGuarded = true;
  function call(serves, done) {
    const send = (attempt) => {
      const node = nodes[addresses.indexOf(attempt.node.address)];
      attempt.whenStopped(node(attempt.timeLeftMs, (report) => attempt.settle(report, report.outcome)));
    };
    const transport = { send, canResend: () => true, deliver: done, fail: () => done('failure') };
    new Call(control, transport, { serves, idempotent: true }).start();
  }
  return (serves, done) => {
    const outcomes = [];
    const onOutcome = (outcome) => {
      const isWhole = outcomes.push(outcome) && outcomes.every((each) => each === 'success');
      if (outcomes.length === calls || (!atOnce && !isWhole)) done(isWhole ? 'success' : 'failure');
      else if (!atOnce) call(serves, onOutcome);
    };
    for (let i = 0; i < (atOnce ? calls : 1); i++) call(serves, onOutcome);
  };
}

/**
 * `tiers` run from the back to the front, each as `{ count, calls, atOnce }`. Plain callers ask for `overload` times the
 * pages that can be made. Returns whole pages in time, over capacity.
 */
export function wholePages({ tiers, overload, timeoutMs, seed, workers = 6, serviceMs = 30 }) {
  const clock = new SimulatedClock();
  const random = seededRandom(seed);
  let nodes = [0, 1].map(() => guardedNode(clock, true, pool(clock, random, workers, serviceMs)));
  let perMs = (2 * workers) / serviceMs;
  for (const tier of tiers) {
    const behind = nodes;
    const handler = () => callsTo(behind, tier, clock, random, timeoutMs);
    nodes = Array.from({ length: tier.count }, () => guardedNode(clock, tier !== tiers.at(-1), handler()));
    perMs /= tier.calls;
  }
  const [surgeAt, judgedFrom, endsAt] = [3000, 5000, 20_000];
  let whole = 0;
  for (let made = 0; clock.now() < endsAt; made++) {
    const madeAt = clock.now();
    const hangUp = nodes[made % nodes.length](Infinity, ({ outcome }) => {
      timer.cancel();
      if (outcome === 'success' && madeAt >= judgedFrom && clock.now() - madeAt <= timeoutMs) whole++;
    });
    const timer = clock.setTimer(timeoutMs, hangUp);
    clock.advance(exponential(random) / (perMs * (madeAt < surgeAt ? 0.5 : overload)));
  }
  clock.advance(timeoutMs);
  return whole / (perMs * (endsAt - judgedFrom));
}
