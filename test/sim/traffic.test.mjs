// Where calls come from, and how their callers behave.
import { describe, expect, it } from 'vitest';
import { bySecond, simulate, simulationOf } from '../support/simulate.mjs';

const node = (spec) => ({ workers: 1, serviceTime: '10ms', spread: 0, roundTrip: 0, ...spec });
const PLAIN = { plain: true };

describe('plain callers', () => {
  it('take the nodes in turn under every policy, even a dead one', () => {
    const scenario = {
      duration: '2s',
      nodes: node({ count: 4 }),
      callers: PLAIN,
      batches: { at: '1s', count: 100 },
      faults: { at: 0, do: 'kill', nodes: 1 },
    };
    expect(simulate(scenario, 'default')).toMatchObject({ good: 75, failed: 25 });
    expect(simulate(scenario, 'none')).toEqual(simulate(scenario, 'default'));
  });

  it('state no deadline, so a guard runs what it would have refused as expired', () => {
    const attemptsBy = (callers) =>
      simulate(
        {
          duration: '2s',
          timeout: '100ms',
          nodes: node({ guard: true, roundTrip: '10ms', serviceTime: 0, cpuTime: '400ms' }),
          callers,
          batches: { at: 0, count: 2 },
        },
        'none',
      ).attempts;
    expect([attemptsBy(PLAIN), attemptsBy({})]).toEqual([2, 1]);
  });

  it('give up at their timeout', () => {
    const scenario = { timeout: '255ms', nodes: node(), callers: PLAIN, batches: { at: 0, count: 100 } };
    expect(simulate(scenario)).toMatchObject({ calls: 100, good: 25, timedOut: 75 });
  });
});

describe('users', () => {
  const crowd = (users, more) => ({ duration: '20s', nodes: node({ workers: 10 }), callers: PLAIN, users, ...more });

  it('ask once for each answer and pause', () => {
    expect(simulate(crowd({ count: 5, pause: '90ms' }))).toMatchObject({ good: 1000, shareOfIdeal: 1 });
  });

  it("wait as Little's law says once the node is full", () => {
    const { shareOfIdeal, medianMs } = simulate(crowd({ count: 300, pause: '100ms' }));
    expect(shareOfIdeal).toBeCloseTo(1, 1);
    expect(medianMs / 200).toBeCloseTo(1, 1);
  });

  it('ask again after a refusal, each millisecond at most', () => {
    const { refused } = simulate(crowd({ count: 1 }, { duration: '1s', callers: 1, faults: { at: 0, do: 'kill' } }));
    expect(refused).toBeGreaterThan(500);
    expect(refused).toBeLessThanOrEqual(1000);
  });

  it('leave the steady load the same for every policy', () => {
    const sizes = (workers) => {
      const callers = [PLAIN, PLAIN];
      const scenario = crowd({ count: 1 }, { nodes: node({ workers }), callers, load: '50/s' });
      return simulate(scenario).goodByCaller;
    };
    const [few, many] = [sizes(1), sizes(10)];
    expect(few).not.toEqual(many);
    expect(Math.min(...few)).toBe(Math.min(...many));
  });
});

it('a batch comes at one moment', () => {
  const { series, good } = simulate({ nodes: node(), batches: { at: '3s', count: 200 } }, 'none');
  expect(series.offered.flatMap((rate, i) => (rate > 0 ? i * series.stepMs : []))).toEqual([3000]);
  expect(good).toBe(200);
});

describe.each([
  ['a plain caller', PLAIN],
  ['a cluster', {}],
])('%s', (_, callers) => {
  it('loses no call by leaving early, and the node still does the work', () => {
    const scenario = { nodes: node(), callers, calls: { leaveAfter: '35ms' }, batches: { at: 0, count: 10 } };
    const simulation = simulationOf(scenario, 'none');
    simulation.clock.advanceTo(45);
    expect(simulation.backends[0].backlog).toBe(6);
    expect(simulation.finish()).toMatchObject({ calls: 3, good: 3, left: 7, timedOut: 0, shareOfIdeal: 1 });
  });

  const paused = (lasting, at) => ({
    duration: '5s',
    timeout: '500ms',
    nodes: node({ workers: 10, serviceTime: '100ms' }),
    callers,
    batches: { at, count: 10 },
    faults: { at: '1050ms', do: 'pause', for: lasting },
  });

  it('reads its answers only after a pause', () => {
    const { good, medianMs } = simulate(paused('250ms', '1s'), 'none');
    expect(good).toBe(10);
    expect(medianMs / 300).toBeCloseTo(1, 1);
  });

  it('makes the calls that fell due in a pause after it, even at the very end', () => {
    expect(simulate(paused('1m', '2s'), 'none')).toMatchObject({ calls: 10, good: 10 });
  });
});

it('a pause strikes only the callers that it names, whose timeouts fire before their answers are read', () => {
  const { goodByCaller, timedOut, series } = simulate({
    duration: '5s',
    timeout: '500ms',
    nodes: node({ workers: 100, serviceTime: '100ms' }),
    callers: { count: 2, plain: true },
    batches: { at: '1s', count: 40 },
    faults: { at: '1050ms', do: 'pause', callers: 2, for: '1s' },
  });
  expect(goodByCaller).toEqual([40 - timedOut, 0]);
  expect(timedOut).toBeGreaterThan(10);
  expect(bySecond(series.attempts, series.stepMs)[1]).toBe(40);
});
