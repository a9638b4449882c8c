import { describe, expect, it } from 'vitest';
import { FakeServer, fast } from './support/own-breaker.mjs';

/** Held on to, as a probe that hangs on a socket is. */
const resolvers = [];
const never = () => new Promise((resolve) => resolvers.push(resolve));

/** The test changes `database.answer`, which is what the probe does. */
function withDatabase(options = {}, others = {}) {
  const database = { answer: () => true, signals: [] };
  const probe = ({ signal }) => {
    database.signals.push(signal);
    return database.answer(signal);
  };
  return { database, server: new FakeServer({ dependencies: { database: { probe, ...options }, ...others } }) };
}

describe('a dependency', () => {
  it.for([
    ['throws', () => JSON.parse('{'), 'SyntaxError'],
    ['rejects', () => Promise.reject(new RangeError('down')), 'RangeError'],
    ['returns false', () => false, 'Error'],
    ['hangs until aborted', (signal) => new Promise((_, reject) => (signal.onabort = reject)), 'TimeoutError'],
  ])('trips the server while its probe %s, and brings it back in steps', async ([, answer, errorName]) => {
    const { database, server } = withDatabase();
    database.answer = answer;
    await server.pass(120_000);
    expect(server.events).toMatchObject([
      { kind: 'dependency', name: 'database', up: false, error: { name: errorName } },
      { kind: 'breaker', state: 'tripped', cause: 'dependency', trips: 1 },
    ]);
    expect(server.request()).toMatchObject({ reason: 'tripped', retryAfterMs: 1000 });
    expect([server.gate.isUp('database'), server.gate.isUp('toString')]).toEqual([false, undefined]);

    database.answer = () => undefined;
    await server.pass(2000);
    expect(server.status.state).toBe('recovering');
    await server.pass(3000);
    expect(server.gate.snapshot()).toMatchObject({
      breaker: { state: 'serving' },
      dependencies: [{ name: 'database', up: true }],
    });
  });

  it('is not taken down by blips', async () => {
    const { database, server } = withDatabase();
    database.answer = () => database.signals.length % 3 === 0;
    await server.pass(30_500);
    expect(database.signals).toHaveLength(31);
    expect(server.events).toEqual([]);
  });

  it('waits for a probe that ignores its abort, and does not believe its late success', async () => {
    const { database, server } = withDatabase();
    let finish;
    database.answer = () => new Promise((resolve) => (finish = resolve));
    await server.pass(20_000);
    expect(database.signals.map(({ aborted }) => aborted)).toEqual([true]);
    expect(server.status.state).toBe('tripped');
    database.answer = fast;
    finish(true);
    await server.pass(999);
    expect(server.gate.isUp('database')).toBe(false);
    await server.pass(1);
    expect(server.gate.isUp('database')).toBe(true);
  });

  it('returns even if a probe never settles', async () => {
    const { database, server } = withDatabase();
    database.answer = never;
    await server.pass(10_000);
    database.answer = fast;
    await server.pass(30_000);
    expect(server.status).toMatchObject({ state: 'serving', trips: 1 });
  });

  it('lets no more than three probes hang, and returns when one of them settles', async () => {
    const { database, server } = withDatabase();
    const hung = [];
    database.answer = () => new Promise((resolve) => hung.push(resolve));
    await server.pass(300_000);
    expect([hung.length, server.gate.isUp('database')]).toEqual([3, false]);
    database.answer = fast;
    hung[0]();
    await server.pass(2000);
    expect(server.gate.isUp('database')).toBe(true);
  });

  it('counts as up once those have blocked all probing for five minutes, until a probe can say otherwise', async () => {
    const { database, server } = withDatabase();
    const hung = [];
    database.answer = () => new Promise((resolve) => hung.push(resolve));
    await server.pass(3_600_000);
    expect([hung.length, server.gate.isUp('database')]).toEqual([3, true]);
    database.answer = () => false;
    hung[0]();
    await server.pass(10_000);
    expect(server.gate.isUp('database')).toBe(false);
  });

  it("stays up while its probes fail for the process's own lack of descriptors", async () => {
    const { database, server } = withDatabase();
    database.answer = () => Promise.reject(new TypeError('fetch failed', { cause: { code: 'EMFILE' } }));
    await server.pass(60_000);
    expect([server.events, database.signals.length > 50]).toEqual([[], true]);
  });

  it('keeps to that limit when only some probes hang', async () => {
    const { database, server } = withDatabase();
    let hung = 0;
    database.answer = () => database.signals.length % 5 !== 0 || (hung++, never());
    await server.pass(3_600_000);
    expect(hung).toBe(3);
  });

  it('keeps to that limit when the server closes and serves again', async () => {
    const { database, server } = withDatabase();
    database.answer = never;
    for (let i = 0; i < 50; i++) {
      await server.pass(10);
      server.gate.stop();
      server.request();
    }
    expect(database.signals).toHaveLength(3);
  });

  it('is not used up by probes that are lost now and then', async () => {
    const { database, server } = withDatabase();
    database.answer = () => database.signals.length % 100 !== 0 || never();
    await server.pass(700_000);
    expect(server.status).toMatchObject({ state: 'serving', trips: 5 });
  });

  it('keeps the server tripped until all that it needs are back', async () => {
    let isCacheUp = false;
    const { database, server } = withDatabase({}, { cache: { probe: () => isCacheUp } });
    database.answer = () => false;
    await server.pass(5000);
    database.answer = fast;
    await server.pass(5000);
    expect(server.status).toMatchObject({ state: 'tripped', trips: 1 });
    isCacheUp = true;
    await server.pass(5000);
    expect(server.status.state).toBe('serving');
  });

  it.for([
    ['POST /orders/*', 'degraded'],
    [[], undefined],
  ])('with the routes %j leaves the server in service', async ([routes, reason]) => {
    const { database, server } = withDatabase({ routes });
    const post = () => server.request(fast, { method: 'POST', path: '/orders/7' }).reason;
    database.answer = () => false;
    await server.pass(5000);
    expect([post(), server.request(fast, { path: '/orders/7' }).reason]).toEqual([reason, undefined]);
    expect([server.gate.isUp('database'), server.gate.notice, server.status.trips]).toEqual([false, undefined, 0]);
    database.answer = fast;
    await server.pass(1000);
    expect(post()).toBeUndefined();
  });

  it('is left alone once the server has closed, until that serves again', async () => {
    const { database, server } = withDatabase();
    database.answer = (signal) => new Promise((_, reject) => (signal.onabort = reject));
    await server.pass(10);
    server.gate.stop();
    await server.pass(10);
    expect([server.clock.pendingTimers, database.signals[0].aborted]).toEqual([0, true]);
    server.request();
    await server.pass(10);
    expect(database.signals).toHaveLength(2);
  });
});
