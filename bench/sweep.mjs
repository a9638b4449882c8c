// Runs the default settings far around the built-in scenarios, and prints a table of the results.
// Usage: npm run sweep [-- FLEET...]
import { optionsOf } from '../dist/sim/policies.js';
import { readScenario } from '../dist/sim/scenario-rules.js';
import { Simulation } from '../dist/sim/simulation.js';
import { printHead, printRow } from './table.mjs';

const USUAL = { serviceMs: 40, timeouts: 12.5, count: 6, workers: 4, callers: 4, spread: 0.4, whenFull: 'queue' };

/** `timeouts` is the timeout in service times. */
const FLEETS = {
  usual: {},
  'service 1 ms': { serviceMs: 1, count: 2 },
  'service 2 s': { serviceMs: 2000 },
  'timeout 3 x service': { timeouts: 3 },
  'timeout 250 x service': { timeouts: 250 },
  '1 node': { count: 1 },
  '200 nodes': { count: 200 },
  '1 worker': { workers: 1 },
  '256 workers': { workers: 256, count: 1 },
  '1 caller': { callers: 1 },
  '100 callers': { callers: 100 },
  '20 callers, 1 node, 1 worker': { callers: 20, count: 1, workers: 1 },
  'sigma 1': { spread: 1 },
  'shared workers': { whenFull: 'share' },
  'cliff at 32': { whenFull: 'cliff', workers: 32, count: 2 },
  'cliff at 4': { whenFull: 'cliff' },
};

function storiesFor({ serviceMs, timeouts, callers, ...node }) {
  // Times are those of the 40 ms fleet. They stretch with a slower one, and shrink only so far with a faster one.
  const at = (seconds) => `${Math.round(seconds * 1000 * Math.max(0.25, serviceMs / 40))}ms`;
  const steps = (...pairs) => pairs.map(([seconds, rate]) => ({ at: at(seconds), rate }));
  const nodes = { ...node, serviceTime: `${serviceMs}ms`, roundTrip: `${Math.min(0.5, serviceMs / 10)}ms` };
  const fleet = { duration: at(60), timeout: `${serviceMs * timeouts}ms`, nodes, callers, judge: { from: at(20) } };
  const slowed = (factor) => ({ at: at(20), do: 'slow', factor });
  const capacity = (node.count * node.workers * 1000) / serviceMs;
  const calm = node.whenFull === 'cliff' ? '25%' : '60%';
  const overloads = {
    surge: { load: steps([0, '70%'], [20, '300%'], [50, '70%']) },
    'mild surge': { load: steps([0, '70%'], [20, '115%']) },
    outage: {
      load: '70%',
      faults: [
        { at: at(20), do: 'kill' },
        { at: at(30), do: 'start', stagger: at(18 / node.count) },
      ],
      judge: { from: at(30), to: at(55) },
    },
    'slow and full': { load: '70%', faults: slowed(Math.min(5, Math.max(1.5, timeouts / 2.5))) },
  };
  const harmless = {
    'heavy tail': { load: calm, nodes: { ...nodes, spread: 1.2 } },
    'hung route': { load: calm, calls: [{ weight: 49 }, { answer: 'never' }] },
    slower: {
      load: `${capacity}/s`,
      nodes: { ...nodes, workers: 100_000, spread: 0.15 },
      faults: slowed(Math.min(20, 0.48 * timeouts)),
    },
  };
  const whole = (stories) => Object.entries(stories).map(([name, story]) => readScenario({ ...fleet, ...story }, name));
  return { overloads: whole(overloads), harmless: whole(harmless) };
}

const run = (scenario, policy) => new Simulation(scenario, optionsOf(policy, scenario), 1).finish();

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(FLEETS);
const unknown = names.find((name) => !Object.hasOwn(FLEETS, name));
if (unknown !== undefined)
  throw new Error(`There is no fleet "${unknown}". There are: ${Object.keys(FLEETS).join('; ')}`);

const titles = Object.values(storiesFor(USUAL)).flatMap((stories) => stories.map(({ name }) => name));
printHead(['Fleet', ...titles]);
for (const name of names) {
  const { overloads, harmless } = storiesFor({ ...USUAL, ...FLEETS[name] });
  const shares = overloads.map((each) => {
    const [ours, bare] = ['default', 'none'].map((policy) => run(each, policy).shareOfIdeal.toFixed(2));
    return `${ours} (${bare})`;
  });
  printRow([
    name,
    ...shares,
    ...harmless.map((each) => (run(each, 'default').good / run(each, 'none').good).toFixed(3)),
  ]);
}
