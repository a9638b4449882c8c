// When the scheduler starts what is queued, on simulated event loops.
import { describe, expect, it } from 'vitest';
import { Pacer } from '../../src/guard/scheduler/pacer.js';
import { Scheduler } from '../../src/guard/scheduler/scheduler.js';
import { RelayPacer } from '../../src/proxy/pacer.js';
import { ScheduledLoop } from './support/scheduled-loop.mjs';

/** A scheduler that always has handlers of 1 ms to start, on an event loop that is never idle and that the test turns. */
function busyScheduler({ msPerReading = 0 } = {}) {
  const seen = { now: 0, starts: 0 };
  const [due, promised] = [[], []];
  const loop = {
    now: () => (seen.now += msPerReading),
    idleMs: () => 0,
    nextTurn: (run) => due.push(run),
    afterPromises: (run) => promised.push(run),
    after: (_, run) => due.push(run),
  };
  const work = { usualMs: 1, isAtWork: false, start: () => (seen.now++, seen.starts++) };
  const scheduler = new Scheduler(() => work, new Pacer(loop));
  scheduler.wake();
  /** Returns how many handlers it started. */
  function turn() {
    const before = seen.starts;
    for (const run of due.splice(0)) for (let next = run; next !== undefined; next = promised.shift()) next();
    return seen.starts - before;
  }
  return { scheduler, seen, turn };
}

describe('handlers that take 1 ms each', () => {
  function startsAfter(refusals) {
    const { scheduler, turn } = busyScheduler();
    for (let i = 0; i < refusals; i++) scheduler.noteRefusal();
    return turn();
  }

  it('let the loop turn every few milliseconds', () => {
    expect(startsAfter(0)).toBeGreaterThan(0);
    expect(startsAfter(5)).toBeLessThanOrEqual(3);
  });

  it.each([50, 100, 400])('get more time than %i refusals of 0.1 ms have taken', (refusals) => {
    expect(startsAfter(refusals)).toBeGreaterThan(0.1 * refusals);
  });

  it('never keep the loop for over a tenth of a second', () => {
    expect(startsAfter(10_000)).toBeLessThanOrEqual(100);
  });

  it('start even if the process is paused as their turn begins', () => {
    expect(busyScheduler({ msPerReading: 5 }).turn()).toBe(1);
  });
});

describe('handlers beside background work that fills the loop', () => {
  it.each([
    [3, true],
    [6, true],
    [6, false],
    [40, false],
  ])('get half of the time, with pieces of %i ms and new connections: %s', (pieceMs, areConnecting) => {
    const { scheduler, seen, turn } = busyScheduler();
    function shareOver(spanMs) {
      const from = { ...seen };
      for (; seen.now < from.now + spanMs; turn()) {
        seen.now += pieceMs;
        if (areConnecting) scheduler.noteConnection();
      }
      return (seen.starts - from.starts) / (seen.now - from.now);
    }
    // The loop must first be seen to be full.
    shareOver(1000);
    expect(shareOver(4000)).toBeCloseTo(0.5, 1);
  });
});

const times = (count, make) => Array.from({ length: count }, make);
const longest = (requests, from, to) => Math.max(...requests.map((request) => request[to] - request[from]));
const longestWaitMs = (requests) => longest(requests, 'sentAt', 'startedAt');
const turnsOf = (requests) => new Set(requests.map(({ turn }) => turn)).size;

const QUICK = (answer) => answer();
const computing = (loop, ms) => (answer) => (loop.compute(ms), answer());
const awaiting =
  (loop, ms, then = QUICK) =>
  (answer) =>
    loop.after(ms, () => then(answer));

function burst(loop, count, handle) {
  const requests = times(count, () => loop.send(handle));
  loop.run(3000);
  return requests;
}

describe('cheap handlers that await, beside background work that fills the loop', () => {
  it.each([
    [0.05, 5],
    [1, 5],
    [10, 30],
    [40, 250],
  ])('are let in as load leaps from 5 to 1,000 a second: pieces of %d ms, within %i ms', (pieceMs, withinMs) => {
    const loop = new ScheduledLoop();
    loop.fill(() => pieceMs);
    loop.offer(5, 5000, awaiting(loop, 20));
    const requests = loop.offer(1000, 3000, awaiting(loop, 20));
    loop.run(1000);
    expect(longestWaitMs(requests)).toBeLessThan(withinMs);
  });

  it('are let in when the pieces are of any length up to 20 ms', () => {
    const loop = new ScheduledLoop();
    loop.fill(() => 20 * loop.random());
    loop.offer(5, 5000, awaiting(loop, 20));
    const requests = loop.offer(1000, 3000, awaiting(loop, 20));
    loop.run(1000);
    expect(longestWaitMs(requests)).toBeLessThan(150);
  });

  it('go on being let in when that work begins under load', () => {
    const loop = new ScheduledLoop();
    loop.offer(1000, 1000, awaiting(loop, 20));
    loop.fill(() => 20);
    const requests = loop.offer(1000, 3000, awaiting(loop, 20));
    loop.run(1000);
    expect(longestWaitMs(requests)).toBeLessThan(60);
  });

  it('are charged no more for a long pause than they take in all', () => {
    const loop = new ScheduledLoop();
    loop.fill(() => 0.1);
    loop.offer(5, 3000, awaiting(loop, 1));
    loop.compute(200);
    expect(longestWaitMs(burst(loop, 30, awaiting(loop, 1)))).toBeLessThan(15);
  });

  it('leave no timer behind, although the loop stays full', () => {
    const loop = new ScheduledLoop();
    loop.fill(() => 1);
    loop.offer(50, 2000, awaiting(loop, 20));
    loop.run(3000);
    expect(loop.hasTimers).toBe(false);
  });
});

describe('a loop with time to spare', () => {
  it('starts a burst at once after one long pause', () => {
    const loop = new ScheduledLoop();
    loop.offer(5, 2000, awaiting(loop, 20));
    loop.compute(2000);
    expect(longestWaitMs(burst(loop, 100, awaiting(loop, 20)))).toBeLessThan(10);
  });

  it('keeps its slices short after one long pause', () => {
    const loop = new ScheduledLoop();
    loop.compute(150);
    expect(turnsOf(burst(loop, 100, computing(loop, 1)))).toBeGreaterThanOrEqual(50);
  });

  it.each([
    [20, 5],
    [200, 5],
  ])(
    'keeps up with new connections at 0.85 of its capacity: an await of %i ms, then %i ms of CPU',
    (awaitMs, cpuMs) => {
      const loop = new ScheduledLoop();
      const handle = awaiting(loop, awaitMs, computing(loop, cpuMs));
      const requests = loop.offer(850 / cpuMs, 20_000, handle, { areConnecting: true });
      loop.run(2000);
      expect(longestWaitMs(requests)).toBeLessThan(1500);
    },
  );
});

describe('at four times what the CPU can do, the backlog gathers in the queue', () => {
  /** Returns the share of the time that went to handlers, once the overload had lasted a while. */
  function expectGathered(loop, cpuMs, handle, terms) {
    const perSecond = 4000 / cpuMs;
    const early = loop.offer(perSecond, 5000, handle, terms);
    const from = loop.now;
    const requests = [...early, ...loop.offer(perSecond, 5000, handle, terms)];
    const ended = requests.filter(({ startedAt, endedAt }) => startedAt > from && endedAt < Infinity);
    const unread = requests.filter(({ readAt }) => readAt === Infinity);
    expect(longest(ended, 'startedAt', 'endedAt')).toBeLessThan(200);
    expect(unread.length).toBeLessThan(0.2 * perSecond);
    expect(loop.queue.length).toBeGreaterThan(0.6 * requests.length);
    return (ended.length * cpuMs) / (loop.now - from);
  }

  const HANDLERS = {
    'at once': computing,
    'in a promise': (loop, ms) => (answer) => loop.afterPromises(() => computing(loop, ms)(answer)),
    'after 1 ms': (loop, ms) => awaiting(loop, 1, computing(loop, ms)),
    'after 20 ms': (loop, ms) => awaiting(loop, 20, computing(loop, ms)),
  };

  it.each(
    Object.keys(HANDLERS).flatMap((when) => [
      [when, 5],
      [when, 25],
    ]),
  )('if handlers compute %s, for %i ms', (when, cpuMs) => {
    const loop = new ScheduledLoop();
    expect(expectGathered(loop, cpuMs, HANDLERS[when](loop, cpuMs))).toBeGreaterThan(0.9);
  });

  it.each([
    ['at once', 5],
    ['after 1 ms', 25],
  ])('if each comes on a new connection, and handlers compute %s, for %i ms', (when, cpuMs) => {
    const loop = new ScheduledLoop();
    expect(expectGathered(loop, cpuMs, HANDLERS[when](loop, cpuMs), { areConnecting: true })).toBeGreaterThan(0.8);
  });

  it('also beside background work', () => {
    const loop = new ScheduledLoop();
    const handle = HANDLERS['after 20 ms'](loop, 5);
    loop.fill(() => 5);
    loop.offer(5, 3000, handle);
    expect(expectGathered(loop, 5, handle)).toBeGreaterThan(0.75);
  });

  it('also when background work in long pieces has come and gone', () => {
    const loop = new ScheduledLoop();
    const handle = HANDLERS['after 20 ms'](loop, 5);
    loop.fill(() => 150, 8000);
    loop.offer(5, 10_000, handle);
    expect(expectGathered(loop, 5, handle)).toBeGreaterThan(0.9);
  });
});

describe('work that a start leaves in promises', () => {
  it('counts towards the slice while the handler has not answered', () => {
    const loop = new ScheduledLoop();
    const requests = burst(loop, 20, (answer) => loop.afterPromises(() => computing(loop, 5)(answer)));
    expect(turnsOf(requests)).toBe(20);
  });

  /** Returns the most starts that were made before the promises of any of them had run. */
  function mostInARow(loop, handle) {
    const run = { length: 0, most: 0 };
    burst(loop, 20, (answer) => {
      run.most = Math.max(run.most, ++run.length);
      loop.afterPromises(() => (run.length = 0));
      handle(answer);
    });
    return run.most;
  }

  it('is awaited after a few handlers that answered at once', () => {
    expect(mostInARow(new ScheduledLoop(), QUICK)).toBe(4);
  });

  it('is not awaited by a relay', () => {
    expect(mostInARow(new ScheduledLoop(RelayPacer), () => {})).toBe(20);
  });
});

describe('work that is done within its slice', () => {
  it('is not charged again to handlers that await', () => {
    const loop = new ScheduledLoop();
    const handle = (answer) => (loop.compute(5), loop.after(50, answer));
    const requests = loop.offer(400, 4000, handle);
    const started = requests.filter(({ startedAt }) => startedAt < Infinity);
    expect(5 * started.length).toBeGreaterThan(0.95 * 4000);
  });

  it('is not held back for long turns, although its route is usually slow', () => {
    const loop = new ScheduledLoop();
    burst(loop, 1, awaiting(loop, 500));
    loop.fill(() => 100);
    const hitOrMiss = (answer) => (loop.random() < 0.01 ? loop.after(500, answer) : answer());
    const requests = loop.offer(500, 3000, hitOrMiss);
    loop.run(1000);
    expect(longestWaitMs(requests)).toBeLessThan(500);
  });
});

describe('an endless line of new connections', () => {
  /** The share of the time that goes to handlers, when each connection takes 0.1 ms. */
  function handlersShare(PacerClass, cpuMs) {
    const loop = new ScheduledLoop(PacerClass);
    const requests = times(20_000, () => loop.send(computing(loop, cpuMs), { areConnecting: true }));
    loop.run(2000);
    return (cpuMs * requests.filter(({ endedAt }) => endedAt < Infinity).length) / loop.now;
  }

  it('leaves long handlers most of the time', () => {
    expect(handlersShare(Pacer, 25)).toBeGreaterThan(0.65);
  });

  it('leaves short handlers a quarter of it', () => {
    expect(handlersShare(Pacer, 1)).toBeGreaterThan(0.25);
  });

  it('is worked off first while callers are leaving, yet handlers still start', () => {
    const loop = new ScheduledLoop(Pacer);
    const forNobody = (answer) => (loop.noteLeft(), computing(loop, 25)(answer));
    const requests = times(5000, () => loop.send(forNobody, { areConnecting: true }));
    loop.run(1200);
    expect(requests.at(-1).readAt).toBeLessThan(1200);
    expect(requests.filter(({ startedAt }) => startedAt < 800).length).toBeGreaterThan(6);
  });
});

describe('a relay', () => {
  it('is not held back by long turns', () => {
    const loop = new ScheduledLoop(RelayPacer);
    loop.offer(500, 1000, awaiting(loop, 20));
    loop.fill(() => 100);
    const requests = loop.offer(500, 3000, awaiting(loop, 20));
    loop.run(1000);
    expect(longestWaitMs(requests)).toBeLessThan(250);
  });

  it('keeps its slices short although its own work makes turns long', () => {
    const loop = new ScheduledLoop(RelayPacer);
    const relay = (answer) => (loop.compute(0.2), loop.after(1, () => computing(loop, 0.4)(answer)));
    const ended = loop.offer(4000, 3000, relay).filter(({ endedAt }) => endedAt < Infinity);
    expect(longest(ended, 'startedAt', 'endedAt')).toBeLessThan(25);
  });
});
