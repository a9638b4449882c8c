// A dependency of the nodes slows down, and callers wait long enough for all of it.
import { describe, expect, it } from 'vitest';
import { SEEDS, simulate } from '../support/simulate.mjs';
import { sum } from '../support/sum.mjs';
import { slowing } from './support/slowing.mjs';

function meanShare(policy, scenario, seeds = SEEDS) {
  const whole = { duration: '70s', timeout: '10s', judge: { from: '10s' }, ...scenario };
  return sum(seeds.map((seed) => simulate(whole, policy, seed).shareOfIdeal)) / seeds.length;
}

describe.each([
  ['a cluster', 'default', false],
  ['a guard', 'none', true],
])('%s, when 40 ms calls become 32 times slower on a node with room for all', (_, policy, guard) => {
  it.each([
    ['within 2 s', 2000, 0.4, 0.9],
    ['over 10 s', 10_000, 0.4, 0.85],
    ['within 2 s, and vary widely', 2000, 1, 0.6],
  ])('serves most of them if they do so %s', (_, overMs, spread, least) => {
    const nodes = { workers: 5000, serviceTime: '40ms', spread, guard };
    expect(meanShare(policy, { nodes, load: '200/s', faults: slowing(32, 10_000, overMs) })).toBeGreaterThan(least);
  });
});

it.each([
  ['over 10 s', 10_000, '70s', 0.78],
  ['within 3 s', 3000, '40s', 0.67],
])(
  'does not take a queue for a slowdown on a guard that fills %s, while callers leave',
  (_, overMs, duration, least) => {
    const nodes = { workers: 8, serviceTime: '40ms', spread: 1, guard: true };
    const scenario = { duration, timeout: '500ms', nodes, load: '70%', faults: slowing(5, 10_000, overMs) };
    const seeds = Array.from({ length: 20 }, (_, i) => i + 1);
    expect(meanShare('none', scenario, seeds)).toBeGreaterThan(least);
  },
);
