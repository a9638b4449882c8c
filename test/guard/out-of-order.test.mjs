// Requests that are served out of turn or go out of sight, on the simulated clock.
import { describe, expect, it } from 'vitest';
import { steppedPipeline } from './support/pipeline.mjs';

describe('the wait that a request skips', () => {
  /** 60 sheddable requests come at once, and one starts every 5 ms until 20 are left. Then one more comes. */
  function skippedMsOfNext(criticality, settings) {
    const { clock, pipeline, arrive } = steppedPipeline(settings);
    for (let i = 0; i < 60; i++) arrive('sheddable');
    for (let i = 0; i < 40; i++) {
      pipeline.take();
      clock.advance(5);
    }
    arrive(criticality);
    return pipeline.take().skippedMs;
  }

  it('is the time that those ahead of it would have taken', () => {
    expect(skippedMsOfNext('critical')).toBeCloseTo(20 * 5, -1);
  });

  it('is nothing for the oldest', () => {
    expect(skippedMsOfNext('sheddable')).toBe(0);
  });

  it.each([{ observeOnly: true }, { canDegrade: true }])('is not told with %o', (settings) => {
    expect(skippedMsOfNext('critical', settings)).toBe(0);
  });
});

describe('a window that has shrunk from 10 to 2', () => {
  /** Returns what starts after each of the ten has ended. They fail, so that the window learns nothing from them. */
  function startsAmong(criticalities) {
    const { pipeline, arrive, start, answer, limitToTwo } = steppedPipeline();
    const running = Array.from({ length: 10 }, start);
    limitToTwo();
    for (const criticality of criticalities) arrive(criticality);
    return running.map((permit) => (answer(permit, true), pipeline.take()?.criticality ?? '-')).join(' ');
  }

  it('gives every second seat to a request that is more critical than others', () => {
    expect(startsAmong(['sheddable', 'critical', 'critical'])).toBe('- critical - critical - - - - - -');
  });

  it('starts nothing among equals until there is room', () => {
    expect(startsAmong(['critical', 'critical'])).toBe('- - - - - - - - critical critical');
  });
});

describe('a request whose caller has left', () => {
  /** Under a limit of two, beside another that runs: whether a third must wait for it. */
  function holdsItsPlace({ close, laterTookMs }) {
    const { clock, pipeline, arrive, start, answer, limitToTwo } = steppedPipeline();
    const orphan = start();
    limitToTwo();
    clock.advance(100);
    orphan[close]();
    const later = start();
    clock.advance(laterTookMs);
    answer(later);
    limitToTwo();
    arrive();
    arrive();
    clock.advance(10);
    expect(pipeline.take()).toBeDefined();
    return pipeline.take() === undefined;
  }

  it('gives up its place if its end cannot be seen, once a later one has come back quickly', () => {
    expect(holdsItsPlace({ close: 'closeUnseen', laterTookMs: 5 })).toBe(false);
  });

  it('keeps it while later ones are slow', () => {
    expect(holdsItsPlace({ close: 'closeUnseen', laterTookMs: 600 })).toBe(true);
  });

  it('keeps it where the handler can be seen to run', () => {
    expect(holdsItsPlace({ close: 'close', laterTookMs: 5 })).toBe(true);
  });
});

describe('an application in another process, which has answered in 10 ms so far', () => {
  function warmedUp() {
    const rig = steppedPipeline();
    for (let i = 0; i < 50; i++) {
      const permit = rig.start();
      rig.clock.advance(10);
      rig.answer(permit);
    }
    return { ...rig, limit: () => rig.pipeline.snapshot().limits[0]?.limit };
  }

  /** It serves the newest at once, and may say how long that one would have waited for the others. */
  function limitAmongQuickAnswers(isTold) {
    const { clock, start, answer, limit } = warmedUp();
    for (let others = 1; others <= 60 && limit() === undefined; others++) {
      start();
      const newest = start();
      clock.advance(10);
      if (isTold) newest.noteSkipped(10 * others);
      answer(newest);
    }
    return limit();
  }

  it('gets a limit for the queue that it hides, once it tells of the waits that it skips', () => {
    expect(limitAmongQuickAnswers(true)).toBeDefined();
    expect(limitAmongQuickAnswers(false)).toBeUndefined();
  });

  /** The more requests it has, the longer the newest takes. Returns the first limit. */
  function firstLimit(areOthersOnNewConnections) {
    const { clock, start, answer, limit } = warmedUp();
    for (let others = 10; others <= 300 && limit() === undefined; others += 10) {
      for (let i = 0; i < 10; i++) start().noteForwarded(areOthersOnNewConnections);
      const newest = start();
      newest.noteForwarded(false);
      clock.advance(2 * others);
      answer(newest);
    }
    return limit();
  }

  it('is not credited with serving the requests whose connections it may not have accepted', () => {
    expect(firstLimit(true)).toBeLessThan(firstLimit(false) / 2);
  });
});
