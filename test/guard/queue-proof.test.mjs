import { describe, expect, it } from 'vitest';
import { Slope } from '../../src/policy/limit/slope.js';
import { AdaptiveLimit } from '../../src/policy/limit/adaptive-limit.js';
import { seededRandom } from '../../src/sim/random.js';

describe('the slope', () => {
  function risesFor(latencyAt) {
    const slope = new Slope();
    const random = seededRandom(3);
    for (let load = 5; load < 100; load++) slope.add(load, latencyAt(load) * (0.5 + random()));
    return slope.isRising;
  }

  it('rises when latency follows load, and not when it is merely high', () => {
    expect(risesFor((load) => 10 * load)).toBe(true);
    expect(risesFor(() => 5000)).toBe(false);
  });
});

describe("a server's window, after a spell of 5 ms answers", () => {
  /** Each answer is `[load, lineLength, latencyMs]`. */
  function isLimitedAfter(answers, running) {
    const window = new AdaptiveLimit(undefined, () => {});
    let now = 0;
    for (const [load, lineLength, latencyMs] of [...Array(50).fill([1, 1, 5]), ...answers]) {
      const flight = Object.assign(window.noteSent(load, (now += 5) - latencyMs), { lineLength });
      window.noteAnswer(flight, running, 0, now);
    }
    return window.size !== Infinity;
  }
  const lines = [2, 4, 6, 8, 10, 12, 14];
  const queued = lines.map((line) => [line, line, 5 * line]);

  it('is limited by seven answers that waited in line, while requests pile up', () => {
    expect(isLimitedAfter(queued, 40)).toBe(true);
  });

  it('is not limited by the same answers once the pile has gone', () => {
    expect(isLimitedAfter(queued, 10)).toBe(false);
  });

  it('is not limited when a quick answer comes between them', () => {
    expect(isLimitedAfter(queued.toSpliced(3, 0, [7, 7, 5]), 40)).toBe(false);
  });

  it('judges each answer by the requests that were ahead of it, not by all that ran', () => {
    const answersWith = (lineLengthOf) => lines.map((line) => [40, lineLengthOf(line), 5 * line]);
    expect([(line) => line, () => 40].map((each) => isLimitedAfter(answersWith(each), 40))).toEqual([true, false]);
  });
});
