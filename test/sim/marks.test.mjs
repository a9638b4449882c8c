// What the default settings must reach, on each of three seeds. Simulated time makes these exact.
import { describe, expect, inject, it } from 'vitest';
import { bySecond, simulate, simulateAs, withGuards } from '../support/simulate.mjs';
import { sum } from '../support/sum.mjs';

const SEEDS = inject('hasMoreSeeds') ? [2, 3] : [1];

const runsOf = (name) => SEEDS.map((seed) => simulate(name, 'default', seed));
const worst = (runs, figureOf) => Math.min(...runs.map(figureOf));

const unprotected = new Map();

/** The good calls on each seed with no protection, which both the cluster and the guard are measured against. */
function goodUnprotected(name) {
  if (!unprotected.has(name)) {
    const goods = SEEDS.map((seed) => simulate(name, 'none', seed).good);
    unprotected.set(name, goods);
  }
  return unprotected.get(name);
}

describe('keeps serving', () => {
  it.each([
    ['outage', 0.95],
    ['quiet-outage', 0.97],
    ['half-return', 0.95],
    ['uneven-outage', 0.95],
    ['crowded-outage', 0.9],
    ['lose-half', 0.93],
    ['one-slow-node', 0.99],
    ['surge', 0.93],
    ['start-overloaded', 0.9],
    ['crowded-surge', 0.75],
    ['guarded-surge', 0.95],
    ['cpu-surge', 0.9],
    ['mixed-surge', 0.85],
    ['overtaking-pool', 0.65],
    ['slow-pool', 0.9],
    ['broken-route', 0.97],
  ])('%s: at least %d of the ideal', (name, mark) => {
    expect(worst(runsOf(name), (run) => run.shareOfIdeal)).toBeGreaterThanOrEqual(mark);
  });

  it('patient-surge: 0.93 of the ideal, with a median under 500 ms', () => {
    for (const run of runsOf('patient-surge')) {
      expect(run.shareOfIdeal).toBeGreaterThanOrEqual(0.93);
      expect(run.medianMs).toBeLessThan(500);
      // The surge's last calls are served after it, which must not be what makes the mark.
      const goodput = bySecond(run.series.goodput, run.series.stepMs).slice(20, 40);
      expect(sum(goodput) / (20 * 600)).toBeGreaterThanOrEqual(0.93);
    }
  });
});

describe('does no harm', () => {
  it.each([
    'busy',
    'heavy-tail',
    'patient-tail',
    'mixed-costs',
    'burst',
    'slower',
    'shared-errors',
    'hung-route',
    'poison-route',
    'trickle',
    'far-nodes',
  ])('%s: 0.995 of what no protection reaches', (name) => {
    const ratios = runsOf(name).map((run, i) => run.good / goodUnprotected(name)[i]);
    expect(Math.min(...ratios)).toBeGreaterThanOrEqual(0.995);
  });
});

describe('a guard on a healthy node', () => {
  it.each(['busy', 'heavy-tail', 'patient-tail', 'mixed-costs', 'slower', 'hung-route', 'poison-route'])(
    '%s: 0.995 of what no guard and no protection reach',
    (name) => {
      const ratios = SEEDS.map((seed, i) => simulate(withGuards(name), 'none', seed).good / goodUnprotected(name)[i]);
      expect(Math.min(...ratios)).toBeGreaterThanOrEqual(0.995);
    },
  );
});

describe.each([
  'batch',
  'bursty-trace',
  'cold-start',
  'creeping-slowdown',
  'eager-retries',
  'patient-burst',
  'paused-caller',
  'reads-and-reports',
  'shared-route',
  'short-poll',
  'typeahead',
  'waiting-users',
])('%s keeps 0.995 of what no weirgate serves', (name) => {
  let bare;
  it.each(['guard', 'cluster', 'both'])('with %s', (setUp) => {
    bare ??= SEEDS.map((seed) => simulateAs(name, 'none', seed).good);
    const ratios = SEEDS.map((seed, i) => simulateAs(name, setUp, seed).good / bare[i]);
    expect(Math.min(...ratios)).toBeGreaterThanOrEqual(0.995);
  });
});

describe('other outcomes', () => {
  it('retry-storm: attempts stay low, the alarm fires once, and goodput returns', () => {
    for (const { series, alarms, shareOfIdeal } of runsOf('retry-storm')) {
      const offered = bySecond(series.offered, series.stepMs);
      const attempts = bySecond(series.attempts, series.stepMs);
      const perCall = attempts.map((each, second) => each / offered[second]);
      expect(Math.max(...perCall)).toBeLessThanOrEqual(1.15);
      expect(Math.max(...perCall.slice(25, 40))).toBeLessThan(0.1);
      expect(alarms).toBe(1);
      expect(shareOfIdeal).toBeGreaterThanOrEqual(0.95);
    }
  });

  it('rolling-deploy: no call fails, and none runs twice', () => {
    for (const { good, calls, unsafeRepeats, series } of runsOf('rolling-deploy')) {
      expect([good, unsafeRepeats]).toEqual([calls, 0]);
      expect(series.nodes.every(({ views }) => views.includes('out'))).toBe(true);
    }
  });

  it('priorities: 0.99 of the critical calls succeed, and 0.9 of the ideal overall', () => {
    const runs = runsOf('priorities');
    expect(worst(runs, ({ byKind: [critical] }) => critical.good / critical.calls)).toBeGreaterThanOrEqual(0.99);
    expect(worst(runs, (run) => run.shareOfIdeal)).toBeGreaterThanOrEqual(0.9);
  });

  it('flapping-node: 0.98 of the calls succeed', () => {
    expect(worst(runsOf('flapping-node'), (run) => run.good / run.calls)).toBeGreaterThanOrEqual(0.98);
  });

  it('fair-share: each caller gets over a third of the goodput', () => {
    expect(worst(runsOf('fair-share'), (run) => Math.min(...run.goodByCaller) / run.good)).toBeGreaterThan(1 / 3);
  });
});
