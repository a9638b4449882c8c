// Requests that are served out of turn or go out of sight, on the simulated clock.
import { describe, expect, it } from 'vitest';
import { steppedProtection } from './support/protection.mjs';

describe('the wait that a request skips', () => {
  /** 60 sheddable requests come at once, and one starts every 5 ms until 20 are left. Then one more comes. */
  function skippedMsOfNext(criticality, settings) {
    const { clock, protection, arrive } = steppedProtection(settings);
    for (let i = 0; i < 60; i++) arrive('sheddable');
    for (let i = 0; i < 40; i++) {
      protection.take();
      clock.advance(5);
    }
    arrive(criticality);
    return protection.take().skippedMs;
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
    const { protection, arrive, start, answer } = steppedProtection();
    const running = Array.from({ length: 10 }, start);
    running[0].partition.limit.restart(0);
    for (const criticality of criticalities) arrive(criticality);
    return running.map((visit) => (answer(visit, true), protection.take()?.criticality ?? '-')).join(' ');
  }

  it('gives every second seat to a request that is more critical than others', () => {
    expect(startsAmong(['sheddable', 'critical', 'critical'])).toBe('- critical - critical - - - - - -');
  });

  it('starts nothing among equals until there is room', () => {
    expect(startsAmong(['critical', 'critical'])).toBe('- - - - - - - - critical critical');
  });
});

describe('a request whose caller has left', () => {
  function isSeated({ hidesEnd, laterTookMs }) {
    const { clock, protection, arrive, start, answer } = steppedProtection();
    const orphan = Object.assign(start(), { hidesEnd });
    orphan.partition.limit.restart(0);
    clock.advance(100);
    protection.noteClosed(orphan);
    const later = start();
    clock.advance(laterTookMs);
    answer(later);
    arrive();
    clock.advance(10);
    return orphan.seat !== undefined;
  }

  it('gives up its seat behind a proxy, once a later one has come back quickly', () => {
    expect(isSeated({ hidesEnd: true, laterTookMs: 5 })).toBe(false);
  });

  it('keeps it while later ones are slow', () => {
    expect(isSeated({ hidesEnd: true, laterTookMs: 600 })).toBe(true);
  });

  it('keeps it where the handler can be seen to run', () => {
    expect(isSeated({ hidesEnd: false, laterTookMs: 5 })).toBe(true);
  });
});

it('counts requests on new connections as ahead only of each other', () => {
  const { start, answer } = steppedProtection();
  const forward = (isNew) => {
    const visit = start();
    visit.partition.noteForwarded(visit, isNew);
    return visit;
  };
  const visits = [false, true, true, false].map(forward);
  answer(visits[1]);
  visits.push(forward(false));
  expect(visits.map(({ flight }) => flight.lineLength)).toEqual([1, 2, 3, 2, 3]);
});
