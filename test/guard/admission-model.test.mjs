// A guard alone, with callers that hold nothing back, on the simulated clock.
import { describe, expect, it } from 'vitest';
import { OverloadDetector } from '../../src/policy/queue/overload-detector.js';
import { Pipeline } from '../../src/guard/pipeline.js';
import { Visit } from '../../src/guard/permit.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { simulate } from '../support/simulate.mjs';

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
    const clock = new SimulatedClock();
    const shedding = [];
    const protection = new Pipeline({ maxConcurrency, observeOnly: false }, clock, {
      onWork: () => clock.setTimer(0, () => protection.take()?.start()),
      onShedding: (active) => shedding.push(active),
      canDegradeFurther: () => false,
    });
    let running = 0;
    class Slow extends Visit {
      refuse() {}
      start() {
        clock.setTimer(handlerMs(++running), () => {
          running--;
          protection.noteAnswered(this, false);
          protection.noteDone(this);
        });
      }
    }
    const offer = (forMs) => {
      let most = 0;
      for (let ms = 0; ms < forMs; ms += 10) {
        const visit = new Slow({ method: 'GET', path: '/', criticality: 'critical' }, clock.now(), Infinity);
        protection.arrive(visit);
        clock.setTimer(500, () => protection.noteClosed(visit));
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
    expect(shedding).toEqual([true]);
    clock.advance(5000);
    expect(shedding).toEqual([true, false]);
    expect(clock.pendingTimers).toBe(0);
  });
});

describe('the backlog', () => {
  /** Returns when shedding began, for a queue whose length at each moment is given. */
  function shedsAtMs(lengthAt, extraChecks = 0) {
    const backlog = new OverloadDetector(() => {});
    for (let now = 0; now < 10_000; now += 10) {
      const length = Math.max(0, Math.round(lengthAt(now)));
      backlog.observe(length, length === 0 ? 0 : now, extraChecks, now);
      if (backlog.isShedding) return now;
    }
    return undefined;
  }

  it('sheds soon when it grows, and later while features can still be switched off', () => {
    expect(shedsAtMs((now) => now / 2)).toBe(660);
    expect(shedsAtMs((now) => now / 2, 4)).toBe(1860);
  });

  it('never sheds while it drains', () => {
    expect(shedsAtMs((now) => 1000 - now / 5)).toBeUndefined();
  });

  it('never sheds while a long one drains slowly', () => {
    expect(shedsAtMs((now) => 1000 - now / 10)).toBeUndefined();
  });
});
