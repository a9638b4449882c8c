// Tiers of guarded services on the simulated clock. Each calls the tier behind it through a cluster, and the last has a pool.
import { Call } from '../../src/cluster/call.js';
import { Control } from '../../src/cluster/control.js';
import { resolveControl } from '../../src/cluster/settings.js';
import { readAddresses } from '../../src/config/address.js';
import { labelOf } from '../../src/config/tenants.js';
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
  return ({ timeLeftMs, tenant }, answer) => {
    let permit;
    const reply = (report) => clock.setTimer(HOP_MS, () => answer(report));
    const request = {
      method: 'GET',
      path: '/',
      criticality: 'critical',
      deadline: { timeLeftMs, isTrusted: isTrusting },
      timeoutMs: Infinity,
      tenant,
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
      attempt.whenStopped(node(attempt, (report) => attempt.settle(report, report.outcome)));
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

const [SURGE_AT, JUDGED_FROM, ENDS_AT] = [3000, 5000, 20_000];

/**
 * `tiers` run from the back to the front, each as `{ count, calls, atOnce }`. Each of the `streams` asks the front for
 * `before` and then `after` times the pages that can be made, as its `tenant`. Returns for each its whole pages in time,
 * as a share of capacity and of those that it asked for.
 */
export function runChain({ tiers, streams, timeoutMs, seed, workers = 6, serviceMs = 30 }) {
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
  let made = 0;
  const counts = streams.map(({ tenant, before, after }) => {
    const count = { asked: 0, whole: 0 };
    const request = { timeLeftMs: Infinity, tenant: tenant && { label: labelOf(tenant) } };
    const ask = () => {
      const madeAt = clock.now();
      if (madeAt >= ENDS_AT) return;
      if (madeAt >= JUDGED_FROM) count.asked++;
      const hangUp = nodes[made++ % nodes.length](request, ({ outcome }) => {
        timer.cancel();
        if (outcome === 'success' && madeAt >= JUDGED_FROM && clock.now() - madeAt <= timeoutMs) count.whole++;
      });
      const timer = clock.setTimer(timeoutMs, hangUp);
      clock.setTimer(exponential(random) / (perMs * (madeAt < SURGE_AT ? before : after)), ask);
    };
    ask();
    return count;
  });
  clock.advance(ENDS_AT + timeoutMs);
  return counts.map(({ asked, whole }) => ({
    ofCapacity: whole / (perMs * (ENDS_AT - JUDGED_FROM)),
    ofAsked: whole / asked,
  }));
}

/** For plain callers that ask for `overload` times the pages that can be made. */
export const wholePages = ({ overload, ...chain }) =>
  runChain({ ...chain, streams: [{ before: 0.5, after: overload }] })[0].ofCapacity;
