// A guard alone, with callers that hold nothing back, on the simulated clock.
import { describe, expect, it } from 'vitest';
import { simulate } from '../support/simulate.mjs';
import { steppedPipeline } from './support/pipeline.mjs';

function overloaded(rate, node, more) {
  const load = [
    { at: 0, rate: '30%' },
    { at: '5s', rate },
  ];
  const nodes = { workers: 8, serviceTime: '40ms', guard: true, ...node };
  return simulate({ duration: '35s', timeout: '500ms', nodes, load, judge: { from: '5s' }, ...more }, 'none');
}

describe('a pool behind the server', () => {
  it.each(['100%', '115%', '200%', '400%', '800%'])('keeps 0.9 of its capacity at %s', (rate) => {
    expect(overloaded(rate).shareOfIdeal).toBeGreaterThan(0.9);
  });

  it.each([
    ['has one place', { workers: 1 }],
    ['has widely varying service times', { spread: 1 }],
    ['shares its workers among all requests', { workers: 4, whenFull: 'share' }],
  ])('keeps 0.9 at four times capacity when it %s', (_, node) => {
    expect(overloaded('400%', node).shareOfIdeal).toBeGreaterThan(0.9);
  });

  it('does not let a slow route crowd a quick one out', () => {
    const calls = [{ weight: 9 }, { cost: 20 }];
    const [quick] = overloaded('300%', { workers: 32, serviceTime: '10ms' }, { timeout: '3s', calls }).byKind;
    expect(quick.good / quick.calls).toBeGreaterThan(0.8 / 3);
  });

  it('serves a critical route first, though the load on the pool comes from another', () => {
    const calls = [{ criticality: 'critical' }, { weight: 9, cost: 2, criticality: 'sheddable' }];
    const [critical] = overloaded('300%', {}, { calls, judge: { from: '8s' } }).byKind;
    expect(critical.good / critical.calls).toBeGreaterThan(0.99);
  });
});

describe('admission', () => {
  /** Offers a request every 10 ms, whose caller leaves after 500 ms. `offer` returns the most handlers that ran at once. */
  function guarded(maxConcurrency, handlerMs) {
    let running = 0;
    const { clock, pipeline, shedding, arrive, answer } = steppedPipeline({
      maxConcurrency,
      onWork: () => clock.setTimer(0, () => pipeline.take()?.start()),
      onStart: (permit) => clock.setTimer(handlerMs(++running), () => (running--, answer(permit))),
    });
    const offer = (forMs) => {
      let most = 0;
      for (let ms = 0; ms < forMs; ms += 10) {
        const permit = arrive();
        clock.setTimer(500, () => permit.close());
        clock.advance(10);
        most = Math.max(most, running);
      }
      return most;
    };
    return { clock, shedding, offer };
  }

  it('holds a fixed limit though the callers leave long before the handlers end', () => {
    const { offer } = guarded(4, () => 5000);
    offer(15_000);
    expect(offer(30_000)).toBe(4);
  });

  it('stops shedding when the traffic stops', () => {
    const { clock, shedding, offer } = guarded(undefined, (running) => 40 * running);
    offer(10_000);
    expect(shedding).toMatchObject([{ active: true }]);
    clock.advance(5000);
    expect(shedding).toMatchObject([{ active: true }, { active: false }]);
    expect(clock.pendingTimers).toBe(0);
  });
});

describe('a queue before a server that starts a request every millisecond', () => {
  /** Returns when the first request was refused. */
  function refusesAtMs({ atFirst = 0, perMs, timeoutMs }) {
    const { clock, pipeline, refusals, arrive, answer } = steppedPipeline({ timeoutMs });
    for (let ms = 0, arrived = 0; ms < 10_000 && refusals.length === 0; ms++) {
      for (; arrived < atFirst + perMs * ms; arrived++) arrive();
      const permit = pipeline.take();
      clock.advance(1);
      if (permit !== undefined) answer(permit);
    }
    return refusals[0]?.[1];
  }

  it('refuses nobody who has time to wait, however it grows', () => {
    expect(refusesAtMs({ perMs: 1.5 })).toBeUndefined();
  });

  it('refuses once it has grown past the time that callers have, and no sooner', () => {
    // The wait reaches 500 ms after one second.
    const atMs = refusesAtMs({ perMs: 1.5, timeoutMs: 500 });
    expect(atMs).toBeGreaterThan(900);
    expect(atMs).toBeLessThan(1500);
  });

  it.each([0.7, 0.85])('is never shed while it drains, with %f more coming each millisecond', (perMs) => {
    expect(refusesAtMs({ atFirst: 1000, perMs })).toBeUndefined();
  });
});
