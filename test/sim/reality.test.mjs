// Fleets that were also run as real processes. docs/reference/benchmarks.md has the method.
import { expect, it } from 'vitest';
import { SEEDS, simulate } from '../support/simulate.mjs';

// The real nodes draw their service time evenly from 20 to 60 ms, which has the spread of a sigma of 0.28.
const fleet = (count) => ({ timeout: '500ms', nodes: { count, workers: 4, serviceTime: '40ms', spread: 0.28 } });

const outage = {
  ...fleet(6),
  duration: '33s',
  load: '420/s',
  faults: [
    { at: '5s', do: 'kill' },
    { at: '8s', do: 'start', stagger: '3s' },
  ],
  judge: { from: '8s' },
};

const surge = {
  ...fleet(3),
  duration: '28s',
  load: [
    { at: 0, rate: '200/s' },
    { at: '5s', rate: '900/s' },
    { at: '20s', rate: '200/s' },
  ],
  judge: { from: '5s' },
};

it.each([
  ['an outage', outage, 1],
  ['a surge', surge, 1.008],
])('lands within 0.05 of real processes in %s', (_, scenario, measured) => {
  const shares = SEEDS.map((seed) => simulate(scenario, 'default', seed).shareOfIdeal);
  for (const share of shares) expect(Math.abs(share - measured)).toBeLessThan(0.05);
});
