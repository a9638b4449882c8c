import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect, test } from 'vitest';
import { componentOf } from '../../src/api/components.js';
import { CLUSTER_MESSAGES } from '../../src/telemetry/messages/cluster.js';
import { GUARD_MESSAGES } from '../../src/telemetry/messages/guard.js';
import { messageOf } from '../../src/text/printable.js';
import { quantileMs, Timings } from '../../src/policy/stats/timings.js';
import { createBreaker, createThrottle } from '../../src/index.js';
import { rig } from '../features/support/rig.mjs';
import { failing, FakeServer } from '../guard/support/own-breaker.mjs';
import { FakeCluster } from '../support/fake-cluster.mjs';
import { inTurn, until } from '../support/wait.mjs';

const sentence = (messages, name, event) => messages[name].tell(event)[2];
const firstOut = (cluster) => cluster.named('node').find(({ to }) => to === 'out');
const fail = () => Promise.reject(new Error('down'));

describe('a node that goes out', () => {
  test.for([1, 2, 3])('for failing gives the calls that it really had (seed %i)', (seed) => {
    const cluster = new FakeCluster({ nodes: 3, seed, retry: false });
    const results = [];
    cluster.backend = (node) => {
      if (node !== 0) return ['success', 0];
      results.push(results.length % 4 === 3 ? 'success' : 'failure');
      return [results.at(-1), 0];
    };
    while (firstOut(cluster) === undefined) cluster.load(100, 10);
    const failures = results.filter((each) => each === 'failure').length;
    const event = firstOut(cluster);
    expect(event.evidence).toEqual({ calls: results.length, failures, peerFailureRate: 0 });
    expect(sentence(CLUSTER_MESSAGES, 'node', event)).toMatch(
      new RegExp(
        `^http://node-0 is out for [\\d.]+ m?s: ${failures} of its last ${results.length} calls failed, peers 0%$`,
      ),
    );
  });

  test('for having no success says for how long, and that its peers fail too', () => {
    const cluster = new FakeCluster({ retry: false });
    cluster.backend = () => ['failure', 1];
    cluster.load(50, 3000);
    expect(sentence(CLUSTER_MESSAGES, 'node', firstOut(cluster))).toMatch(
      /(\d+) of its last \1 calls failed in 2(\.\d)? s, peers 100%$/,
    );
  });

  test('by fixed thresholds gives their counts', () => {
    const cluster = new FakeCluster({ nodes: 1, retry: false, breaker: { consecutiveFailures: 4 } });
    cluster.backend = () => ['failure', 1];
    cluster.load(10, 500);
    expect(sentence(CLUSTER_MESSAGES, 'node', firstOut(cluster))).toMatch(/: 4 of its last 4 calls failed$/);
  });

  test('for silence says how long that has lasted', () => {
    const cluster = new FakeCluster();
    cluster.pulses[0] = undefined;
    cluster.clock.advance(3000);
    expect(firstOut(cluster)).toMatchObject({ cause: 'silent', silentMs: firstOut(cluster).at });
    expect(sentence(CLUSTER_MESSAGES, 'node', firstOut(cluster))).toBe(
      'http://node-0 is out: it has not answered for 1.8 s',
    );
  });
});

test('every event of an outage and a surge has a sentence with no gap, and a state that is counted', () => {
  const cluster = new FakeCluster({ nodes: 3, timeoutMs: 200, recovery: { minNodes: 2, holdMs: 1000 } });
  for (const outcome of ['success', 'overloaded', 'success', 'unsent', 'failure', 'success']) {
    cluster.backend = () => [outcome, 5];
    cluster.load(100, 8000);
  }
  expect(new Set(cluster.events.map(({ name }) => name))).toEqual(
    new Set(['node', 'window', 'throttle', 'unavailable', 'available', 'recovery']),
  );
  for (const event of cluster.events) {
    const [state, , message] = CLUSTER_MESSAGES[event.name].tell(event);
    expect(CLUSTER_MESSAGES[event.name].states).toContain(state);
    expect(message).not.toMatch(/undefined|NaN|Infinity|null/);
  }
});

test("a cluster's sentences name the route, in print, and never the tenant", () => {
  const route = 'search\x1b[2J';
  const throttled = { criticality: 'critical', active: true, evidence: { calls: 20, accepted: 2, refusalRate: 0.8 } };
  const holdsBack = 'the throttle holds back 80% of critical calls: 2 of the last 20 were accepted';
  expect(sentence(CLUSTER_MESSAGES, 'throttle', { ...throttled, route })).toBe(
    `for the route search\\u001b[2J, ${holdsBack}`,
  );
  expect(sentence(CLUSTER_MESSAGES, 'throttle', throttled)).toBe(`for one tenant, ${holdsBack}`);
  const evidence = { calls: 6, failures: 5, peerFailureRate: 0 };
  expect(sentence(CLUSTER_MESSAGES, 'route', { route, address: 'http://a', openMs: 250, evidence })).toBe(
    'the route search\\u001b[2J avoids http://a for 250 ms: 5 of its last 6 calls there failed, peers 0%',
  );
});

test("a guard's breaker counts the whole breach", () => {
  const server = new FakeServer({ breaker: { failureRate: 0.5, forMs: 1000, openMs: 4000 } });
  server.loadUntil('tripped', 100, failing);
  expect(sentence(GUARD_MESSAGES, 'breaker', server.events[0])).toMatch(
    /^the breaker is tripped for [45](\.\d)? s: 101 of the last 101 requests failed, and 50% may$/,
  );
});

test('a feature names what each of its signals shows', async () => {
  const world = rig();
  world.feature('ranking', { offWhen: ['pressure', { dependency: 'database' }] });
  Object.assign(world, { isPressed: true, up: { database: false } });
  await world.pass(1000);
  expect(sentence(GUARD_MESSAGES, 'feature', world.events.at(-1))).toBe(
    'feature ranking is off: the server is pressed, with 40 waiting for up to 250 ms, 8 running; dependency database is down',
  );
});

describe('the eventLog', () => {
  test('gives a change to listeners, the history and the diagnostics channel', async ({ onTestFinished }) => {
    const breaker = createBreaker({ name: 'bank', consecutiveFailures: 3, openMs: 4000 });
    const [heard, published] = [[], []];
    const onChange = (change) => published.push(change);
    subscribe('weirgate:change', onChange);
    onTestFinished(() => unsubscribe('weirgate:change', onChange));
    breaker.on('state', (event) => heard.push(event));
    await inTurn(5, () => breaker.run(fail).catch(() => {}));

    const message = 'the breaker is open for 4 s: 3 of its last 3 calls failed';
    const evidence = { calls: 3, failures: 3, slow: 0 };
    const detail = { from: 'closed', to: 'open', cause: 'consecutive-failures', openMs: 4000, evidence };
    const change = { id: expect.any(Number), time: expect.any(Number), event: 'state', level: 'warn', message, detail };
    expect(heard).toEqual([{ ...detail, message }]);
    expect(componentOf(breaker).history.since(0)).toEqual([change]);
    expect(published).toEqual([{ kind: 'breaker', name: 'bank', ...change }]);
    expect(breaker.snapshot()).toMatchObject({ calls: 5, refused: 2, outcomes: { failure: 3 } });
  });

  test('keeps the last 1000 changes, and counts all', () => {
    const breaker = createBreaker();
    for (let turn = 0; turn < 1500; turn++) breaker.hold(turn % 2 === 0 ? 'open' : 'closed');
    const { history } = componentOf(breaker);
    const kept = history.since(0);
    expect([kept.length, kept.at(-1).detail.to]).toEqual([1000, 'closed']);
    expect(history.since(kept.at(-3).id)).toEqual(kept.slice(-2));
    expect(history.counts.map(({ state, count }) => [state, count])).toEqual([
      ['closed', 750],
      ['open', 750],
      ['half-open', 0],
    ]);
  });

  test('a throttle says how few were accepted', async () => {
    const throttle = createThrottle({ windowMs: 60_000 });
    const heard = [];
    throttle.on('throttle', ({ message }) => heard.push(message));
    await until(() => throttle.run(fail).catch(() => heard.length > 0));
    expect(heard[0]).toMatch(/^the throttle holds back 90% of critical calls: 0 of the last \d+ were accepted$/);
  });
});

test.for([
  [new Error('cannot reach redis://user:hunter2@db:6379/0'), 'cannot reach redis://...@db:6379/0'],
  [new Error('GET https://db/health?key=hunter2 failed'), 'GET https://db/health?... failed'],
  [new Error('postgres://u:hun?ter@2@db/x'), 'postgres://...'],
  [new Error('GET https://db/health?key=a@hunter2 failed'), 'GET https://... failed'],
  [new Error('no answer from "https://db/up?key=hunter2" (twice)'), 'no answer from "https://db/up?..." (twice)'],
  [new Error('ask ann@example.com: why?'), 'ask ann@example.com: why?'],
  [Object.assign(new AggregateError([]), { code: 'ECONNREFUSED' }), 'ECONNREFUSED'],
  [Object.create(null), 'an object that is no Error'],
  ['x'.repeat(9999), `${'x'.repeat(500)}...`],
])("another's error is told without its secrets, and briefly (%#)", ([error, told]) => {
  expect(messageOf(error)).toBe(told);
});

test('a quantile is read from the buckets', () => {
  const timings = new Timings();
  expect(quantileMs(timings.counts, 0.5)).toBeNull();
  for (let ms = 1; ms <= 100; ms++) timings.add(ms);
  expect([0.1, 0.5, 0.99].map((quantile) => quantileMs(timings.counts, quantile))).toEqual([10, 50, 99]);
  timings.add(1e9);
  expect(quantileMs(timings.counts, 1)).toBe(30_000);
});

test("a call's latency spans its wait and its attempts, and leaves out refusals and cancelled calls", () => {
  const cluster = new FakeCluster({ heartbeats: false });
  const answers = [
    ['failure', 30],
    ['success', 50],
  ];
  cluster.backend = () => answers.shift();
  cluster.call({ idempotent: true });
  const cancelled = cluster.call({ timeoutMs: 0 });
  cluster.clock.advance(100);
  cluster.call().cancel();
  const { latency, wait } = cluster.control.timings;
  expect(cancelled.ending).toBe('refused:expired');
  expect([latency.sumMs, latency.counts.reduce((a, b) => a + b), wait.sumMs, wait.counts[0]]).toEqual([80, 1, 0, 2]);
});
