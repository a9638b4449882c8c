import { describe, expect, test } from 'vitest';
import { loaderFor } from '../../src/cli/proxy/flags.js';
import { until } from '../support/wait.mjs';
import { mistakeIn, planOf, withCluster, withListener } from './support/configs.mjs';
import { runProxy } from './support/in-process.mjs';
import { proxied, ROLES, send, startNode, whenReady } from './support/traffic.mjs';

const REFUSED = [503, 'overloaded'];
const SERVED = [200, undefined];
const TIMEOUT_MS = 60_000;

async function verdictOf(url, path = '/') {
  const { status, headers } = await send(url, path);
  return [status, headers['weirgate-refused']];
}

/** Turns `?full` down, and holds `?hold` until `release`. All are of one route. */
function holdingHandler() {
  const held = [];
  const handler = ({ url }, response) => {
    if (url.endsWith('?hold')) held.push(response);
    else response.writeHead(url.endsWith('?full') ? 503 : 200).end();
  };
  return { handler, held, release: () => held.splice(0).forEach((response) => response.end()) };
}

describe.for(ROLES)('an %s listener whose only place is taken', (role) => {
  test('refuses after maxWaitMs, and waits again once a reload has removed that', async (t) => {
    const { handler, held, release } = holdingHandler();
    const listener = { role, maxConcurrency: 1 };
    const run = await proxied(t, handler, { listener: { ...listener, maxWaitMs: 100 } });
    const first = verdictOf(run.url, '/?hold');
    await until(() => held.length === 1);
    const startedAt = performance.now();
    expect(await verdictOf(run.url)).toEqual(REFUSED);
    expect(performance.now() - startedAt).toBeGreaterThan(95);
    release();
    expect(await first).toEqual(SERVED);

    await run.follow({
      listeners: { main: { cluster: 'main', ...listener } },
      clusters: { main: { nodes: [run.node.url] } },
    });
    const second = verdictOf(run.url, '/?hold');
    await until(() => held.length === 1);
    const patient = verdictOf(run.url);
    await new Promise((done) => setTimeout(done, 300));
    release();
    expect(await Promise.all([second, patient])).toEqual([SERVED, SERVED]);
  });
});

describe('a cluster whose window is full', () => {
  /** Two outbound listeners share it. A guard's refusal has cut its window to one call, which the node now holds. */
  async function withFullWindow(t, { listener, cluster } = {}) {
    const { handler, held, release } = holdingHandler();
    const node = await startNode(t, (request, response) => {
      if (request.url.endsWith('?full')) {
        response.setHeader('weirgate-refused', 'overloaded');
        response.setHeader('weirgate-attempt', request.headers['weirgate-attempt']);
      }
      handler(request, response);
    });
    const configWith = (own, shared) => ({
      listeners: {
        quick: { role: 'outbound', cluster: 'main', ...own },
        patient: { role: 'outbound', cluster: 'main' },
      },
      clusters: { main: { nodes: [node.url], timeoutMs: TIMEOUT_MS, retry: false, ...shared } },
    });
    const run = await whenReady(await runProxy(t, configWith(listener, cluster)));
    const [quick, patient] = [run.urlOf('quick'), run.urlOf('patient')];
    expect(await verdictOf(patient, '/?full')).toEqual(REFUSED);
    const holder = verdictOf(patient, '/?hold');
    await until(() => held.length === 1);
    t.onTestFinished(() => (release(), holder.catch(() => {})));
    const seen = () => run.status().clusters.main;
    expect(seen().limits).toEqual([{ route: 'GET /', window: expect.toSatisfy((window) => window < 2) }]);
    return { quick, patient, release, seen, reload: (own, shared) => run.follow(configWith(own, shared)) };
  }

  test("refuses after a listener's maxWaitMs, and keeps the other listener's request", async (t) => {
    const { quick, patient, release, seen } = await withFullWindow(t, { listener: { maxWaitMs: 100 } });
    const waiting = verdictOf(patient);
    await until(() => seen().waiting === 1);
    const startedAt = performance.now();
    expect(await verdictOf(quick)).toEqual(REFUSED);
    expect(performance.now() - startedAt).toBeGreaterThan(95);
    expect(seen()).toMatchObject({ waiting: 1, refused: { busy: 1 } });
    release();
    expect(await waiting).toEqual(SERVED);
  });

  test('refuses after its own maxWaitMs', async (t) => {
    const { patient, seen } = await withFullWindow(t, { cluster: { maxWaitMs: 100 } });
    expect(await verdictOf(patient)).toEqual(REFUSED);
    expect(seen().refused.busy).toBe(1);
  });

  test.for([
    ['listener', { maxWaitMs: 0 }, {}],
    ['cluster', {}, { maxWaitMs: 0 }],
  ])('obeys a maxWaitMs that a reload gives the %s, and keeps its window', async ([, own, shared], t) => {
    const { quick, seen, reload } = await withFullWindow(t);
    await reload(own, shared);
    expect(await verdictOf(quick)).toEqual(REFUSED);
    expect(seen().refused.busy).toBe(1);
  });

  test('keeps the request of a listener that only observes', async (t) => {
    const { quick, release, seen } = await withFullWindow(t, { listener: { maxWaitMs: 20, observeOnly: true } });
    const waiting = verdictOf(quick);
    await until(() => seen().waiting === 1);
    await new Promise((done) => setTimeout(done, 150));
    release();
    expect(await waiting).toEqual(SERVED);
  });
});

describe("a listener's maxWaitMs", () => {
  const listener = { role: 'outbound', maxWaitMs: 100 };

  test('does not count the time that a node takes', async (t) => {
    const { url } = await proxied(t, (_, response) => setTimeout(() => response.end(), 300), { listener });
    expect(await verdictOf(url)).toEqual(SERVED);
  });

  test("cuts the wait for a Retry-After short, and gives the node's answer", async (t) => {
    const busy = (_, response) => response.writeHead(503, { 'retry-after': '30' }).end();
    const { url, seen } = await proxied(t, busy, { listener, cluster: { timeoutMs: TIMEOUT_MS } });
    expect(await verdictOf(url)).toEqual([503, undefined]);
    expect(seen()).toHaveLength(1);
  });
});

test('a config file gives maxWaitMs as a duration, and not below zero', () => {
  expect(planOf(withListener('maxWaitMs: 1.5s')).listeners[0].config.maxWaitMs).toBe(1500);
  expect(planOf(withCluster('maxWaitMs: 250ms')).clusters.get('app').cluster.control.maxWaitMs).toBe(250);
  expect(mistakeIn(withListener('maxWaitMs: -1'))).toContain('c.yaml:6: Option "listeners.in.maxWaitMs" must be');
});

test("--max-wait is the listener's maxWaitMs, and needs a unit", () => {
  const load = (maxWait) => loaderFor({ to: ['127.0.0.1:3000'], maxWait })({});
  expect(load('250ms').plan.listeners[0].config.maxWaitMs).toBe(250);
  expect(() => load('250')).toThrow('--max-wait needs a unit');
});
