import { describe, expect, it } from 'vitest';
import { AdaptiveThrottle } from '../../src/policy/throttle.js';
import { seededRandom } from '../../src/sim/random.js';

const BOOK = { windowMs: 120_000, maxRefusalRate: 1, trialEveryMs: false, minCalls: 0 };

function counted(settings, requests, accepts) {
  const throttle = new AdaptiveThrottle(settings, () => {});
  for (let i = 0; i < requests; i++) throttle.record('critical', i < accepts, 0);
  return throttle;
}

/** Offers calls evenly, and returns how many reached the backend in each second. */
function offer(throttle, { from = 0, seconds, perSecond, accepts, random = seededRandom(1) }) {
  return Array.from({ length: seconds }, (_, second) => {
    let arrived = 0;
    for (let i = 0; i < perSecond; i++) {
      const now = (from + second + i / perSecond) * 1000;
      const admitted = throttle.admits('critical', now, random);
      throttle.record('critical', admitted && accepts(arrived++), now);
    }
    return arrived;
  });
}

describe("the SRE book's throttle", () => {
  it.each([
    [0, 0, 2, 0],
    [1, 0, 2, 1 / 2],
    [100, 100, 2, 0],
    [100, 50, 2, 0],
    [100, 49, 2, 2 / 101],
    [100, 25, 2, 50 / 101],
    [100, 0, 2, 100 / 101],
    [1000, 100, 2, 800 / 1001],
    [100, 50, 1.5, 25 / 101],
    [100, 90, 1.1, 1 / 101],
  ])('with %d requests, %d accepts and k = %d refuses with probability %d', (requests, accepts, k, expected) => {
    expect(counted({ ...BOOK, k }, requests, accepts).refusalRate('critical', 0)).toBeCloseTo(expected, 10);
  });

  it.each([
    [2, 200],
    [1.1, 110],
  ])('with k = %d lets %d of 1,000 calls a second reach a backend that accepts 100', (k, expected) => {
    const arrived = offer(counted({ ...BOOK, k }, 0, 0), {
      seconds: 480,
      perSecond: 1000,
      accepts: (nth) => nth < 100,
    });
    const settled = arrived.slice(-120).reduce((sum, each) => sum + each) / 120;
    expect(settled / expected).toBeCloseTo(1, 1);
  });

  it('refuses nothing below the minimum of calls', () => {
    expect(counted({ ...BOOK, minCalls: 100 }, 99, 0).refusalRate('critical', 0)).toBe(0);
    expect(counted({ ...BOOK, minCalls: 100 }, 100, 0).refusalRate('critical', 0)).toBe(100 / 101);
    for (const failures of [4, 5]) expect(counted({}, failures, 0).refusalRate('critical', 0)).toBe(0);
  });

  it('forgets ten million failures after two idle seconds', () => {
    const throttle = counted({ ...BOOK, windowMs: 1000 }, 10_000_000, 0);
    expect(throttle.admits('critical', 0, seededRandom(1))).toBe(false);
    expect(throttle.refusalRate('critical', 2000)).toBe(0);
  });

  it('counts each criticality apart', () => {
    const throttle = counted(BOOK, 100, 0);
    expect(throttle.refusalRate('critical-plus', 0)).toBe(0);
    expect(throttle.refusalRate('sheddable', 0)).toBe(0);
  });
});

describe('the default throttle', () => {
  it('never refuses more than its cap', () => {
    expect(counted({}, 1000, 0).refusalRate('critical', 0)).toBe(0.9);
  });

  it.each([200, 1])('passes calls throughout an outage and lets go within 6 s, at %d calls a second', (perSecond) => {
    const events = [];
    const throttle = new AdaptiveThrottle({}, (event) => events.push(event.active));
    const during = offer(throttle, { seconds: 30, perSecond: 200, accepts: () => false });
    expect(Math.min(...during)).toBeGreaterThan(0);
    expect(Math.max(...during.slice(1))).toBeLessThan(40);
    const after = offer(throttle, { from: 30, seconds: 20, perSecond, accepts: () => true });
    expect(after.slice(6)).toEqual(Array.from({ length: 14 }, () => perSecond));
    expect(events).toEqual([true, false]);
  });
});
