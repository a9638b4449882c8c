// When a guard with no settings refuses, and when it must not. `npm run bench:load` asks the same of real processes.
import { describe, expect, it } from 'vitest';
import { SimulatedServer } from './support/simulated-server.mjs';

const SEEDS = [1, 2, 3];

const QUICK = { handle: (answer) => answer() };
const computing = (server, ms) => ({ handle: (answer) => (server.compute(ms), answer()) });
const sleeping = (server, ms) => ({ handle: (answer) => server.after(ms, answer) });

const times = (count, make) => Array.from({ length: count }, make);
const served = (requests) => requests.filter(({ result }) => result === 'served');

describe('a server with spare capacity refuses nothing', () => {
  function expectNothingRefused(play, options) {
    for (const seed of SEEDS) {
      const server = new SimulatedServer({ seed, ...options });
      play(server);
      server.run(3000);
      const { refused, running, waiting } = server.snapshot();
      expect({ refused, running, waiting }).toEqual({ refused: {}, running: 0, waiting: 0 });
      expect(server.sheddingEvents).toEqual([]);
      expect(served(server.requests)).toHaveLength(server.requests.length);
    }
  }

  it('after one stall under light load', () => {
    expectNothingRefused((server) => server.offer(20, 3000, (id) => (id === 10 ? computing(server, 800) : QUICK)));
  });

  it.each([1, 10])('when load leaps while background work fills the loop in pieces of %i ms', (pieceMs) => {
    expectNothingRefused((server) => {
      server.fillLoop(pieceMs);
      server.offer(5, 1200, () => QUICK);
      server.offer(200, 1500, () => QUICK);
    });
  });

  it.each([
    ['keep-alive', false, {}],
    ['a connection per request', true, {}],
    ['connections that take 1 ms to accept', true, { acceptMs: 1 }],
    ['connections that take 3 ms to accept', true, { acceptMs: 3 }],
  ])('after a pause that leaves hundreds waiting, with %s', (_, isOnNewConnection, options) => {
    expectNothingRefused((server) => {
      const work = { ...computing(server, 3), isOnNewConnection };
      times(300, () => server.send({ ...QUICK, isOnNewConnection }));
      server.run(1500);
      server.send(computing(server, 1000));
      times(300, () => server.send({ ...work, inMs: 10 }));
      server.offer(20, 2500, () => work);
    }, options);
  });

  it.each([
    ['on two paths', '/report'],
    ['on one path', '/work'],
  ])('with slow and fast requests mixed %s', (_, path) => {
    expectNothingRefused((server) =>
      server.offer(100, 3000, (id) =>
        id > 20 && id % 3 === 0 ? { ...sleeping(server, 300 + (id % 7) * 100), path } : sleeping(server, 2),
      ),
    );
  });

  it('with long polls on a route that sometimes answers at once', () => {
    expectNothingRefused((server) => {
      const polls = [];
      const poll = { handle: (answer) => polls.push(answer) };
      const release = { path: '/release', handle: (answer) => [...polls.splice(0), answer].forEach((end) => end()) };
      server.offer(100, 300, () => QUICK);
      server.offer(100, 3000, (id) => (id % 50 === 49 ? release : id % 4 === 0 ? QUICK : poll));
      server.send(release);
    });
  });

  it.each([
    ['streams', (answer, permit) => (permit.settle('success'), answer)],
    ['long polls', (answer) => answer],
    ['slow uploads', (answer, permit) => (permit.noteUploading(), () => permit.noteUploaded(answer))],
  ])('with a thousand %s that stay open', (_, begin) => {
    expectNothingRefused((server) => {
      const ends = [];
      server.offer(100, 300, () => QUICK);
      for (let batch = 0; batch < 10; batch++) {
        times(100, () => server.send({ isOnNewConnection: true, handle: (...all) => ends.push(begin(...all)) }));
        server.run(50);
      }
      server.offer(50, 1200, () => QUICK);
      expect(ends).toHaveLength(1000);
      server.after(1, () => ends.forEach((end) => end()));
      server.offer(100, 500, () => sleeping(server, 5));
    });
  });
});

describe('a server at four times its capacity, whose callers wait a second', () => {
  const CAPACITY = 40;
  const COSTS = {
    'the CPU': (server) => computing(server, 25),
    'the CPU after an await': (server) => ({
      handle: (answer) => server.after(1, () => (server.compute(25), answer())),
    }),
    'a pool': (server) => ({ handle: (answer) => server.usePool(50, answer) }),
  };
  const CASES = Object.keys(COSTS).flatMap((limit) => [
    [limit, 'keep-alive'],
    [limit, 'a connection per request'],
  ]);

  it.each(CASES)('soon refuses the excess and stays busy, when %s is the limit, with %s', (limit, connections) => {
    for (const seed of SEEDS) {
      const server = new SimulatedServer({ seed });
      const work = { ...COSTS[limit](server), timeoutMs: 1000, isOnNewConnection: connections !== 'keep-alive' };
      server.offer(4 * CAPACITY, 5000, () => work);
      const later = server.offer(4 * CAPACITY, 5000, () => work);
      server.run(3000);

      const refusals = server.requests.filter(({ result }) => result !== 'served');
      expect(new Set(refusals.map(({ result }) => result))).toEqual(new Set(['overloaded']));
      // A guard that is blind to the backlog gets there too, much later.
      expect(Math.min(...refusals.map(({ endedAt }) => endedAt))).toBeLessThan(3000);
      const inTime = served(later).filter(({ sentAt, endedAt }) => endedAt - sentAt < 1000);
      expect(inTime.length).toBeGreaterThan(0.85 * 5 * CAPACITY);
      expect(server.sheddingEvents[0]).toBe(true);

      const afterwards = server.offer(CAPACITY / 4, 1000, () => work);
      server.run(1000);
      expect(served(afterwards)).toEqual(afterwards);
    }
  });

  it('refuses the least critical requests and serves the rest', () => {
    for (const seed of SEEDS) {
      const server = new SimulatedServer({ seed });
      const termsOf = (id) => ({
        ...computing(server, 25),
        timeoutMs: 1000,
        criticality: id % 16 === 0 ? 'critical' : 'sheddable',
      });
      const requests = server.offer(4 * CAPACITY, 5000, termsOf);
      server.run(3000);
      const critical = requests.filter(({ criticality }) => criticality === 'critical');
      expect(served(critical)).toEqual(critical);
      expect(server.snapshot().refused.overloaded).toBeGreaterThan(requests.length / 2);
    }
  });
});
