// The two scenarios with 1,000 nodes and 200 callers, on one seed, and how evenly the healthy fleet is loaded.
// It takes some minutes, and exits with 1 if a mark is missed. Usage: npm run bench:large-fleet [-- SCENARIO...]
import { loadScenario } from '../dist/sim/scenario-file.js';
import { loadsBetween, simulationOf } from '../test/support/simulate.mjs';
import { printHead, printRow } from './table.mjs';

const MIN_SHARE = 0.9;
const MAX_LOAD = 1.2;
/** Both fleets are healthy until 20 s. */
const [HEALTHY_FROM_MS, HEALTHY_TO_MS] = [5000, 20_000];

printHead(['Scenario', 'Share of the ideal', 'Busiest node', 'Idlest node', 'Most nodes for a caller']);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : ['large-fleet', 'large-fleet-surge']) {
  const scenario = loadScenario(name);
  const simulation = simulationOf(name);
  const loads = loadsBetween(HEALTHY_FROM_MS, HEALTHY_TO_MS, simulation);
  const mean = loads.reduce((sum, load) => sum + load) / scenario.nodes.length;
  const [busiest, idlest] = [Math.max(...loads) / mean, Math.min(...loads) / mean];
  const widest = Math.max(...simulation.startedCallers.map(({ control }) => control.nodeSet.nodes.length));
  const { shareOfIdeal } = simulation.finish();
  printRow([name, shareOfIdeal.toFixed(3), busiest.toFixed(2), idlest.toFixed(2), widest]);
  if (!(shareOfIdeal >= MIN_SHARE && busiest <= MAX_LOAD)) process.exitCode = 1;
}
