// Draws docs/surge.svg from the build. Run it again when the control changes.
// Usage: node scripts/plot-docs.mjs [FILE]
import { writeFileSync } from 'node:fs';
import { optionsOf } from '../dist/sim/policies.js';
import { goodputChart } from '../dist/sim/report/goodput-chart.js';
import { chartImage } from '../dist/sim/report/image.js';
import { loadScenario } from '../dist/sim/scenario-file.js';
import { Simulation } from '../dist/sim/simulation.js';

const seed = 1;
const scenario = loadScenario('surge');
const runs = ['none', 'breaker', 'default'].map((policy) => {
  return { policy, result: new Simulation(scenario, optionsOf(policy, scenario), seed).finish() };
});

const image = chartImage(goodputChart({ scenario, seed, runs }, runs), 'Goodput through a surge');
writeFileSync(process.argv[2] ?? new URL('../docs/surge.svg', import.meta.url), image);
