/** Every call and every request is in exactly one count, in every scrape. */
import { expect } from 'vitest';
import { createBreaker } from '../../src/index.js';
import { call } from '../proxy/support/configs.mjs';
import { startProxy } from '../proxy/support/process.mjs';
import { after, answer, ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { parse, registryOf, scrape } from './support/scrape.mjs';

const HANDLERS = { '/ok': after(2, ok), '/fail': answer(500), '/slow': after(150, ok) };
const handler = (request, response) => HANDLERS[request.url](request, response);
const PATHS = ['/ok', '/fail', '/ok', '/slow', '/ok'];

function expectSums({ total, valuesOf }) {
  const sumOf = (name, ...metrics) => metrics.reduce((sum, metric) => sum + total(metric, { name }), 0);
  for (const name of valuesOf('cluster_calls_total', 'name')) {
    const accounted = sumOf(name, 'cluster_outcomes_total', 'cluster_refusals_total', 'cluster_pending_calls');
    expect(accounted).toBe(sumOf(name, 'cluster_calls_total'));
  }
  for (const name of valuesOf('guard_requests_total', 'name')) {
    const counts = ['guard_started_total', 'guard_waiting_requests', 'guard_left_total', 'guard_refusals_total'];
    expect(sumOf(name, ...counts)).toBe(sumOf(name, 'guard_requests_total'));
  }
}

it('during and after a drill', async ({ rig }) => {
  const nodes = await rig.nodes(3, handler, { guard: { maxConcurrency: 2 } });
  const orders = rig.cluster(nodes, { timeoutMs: 100 });
  const registry = registryOf({ orders, ...Object.fromEntries(nodes.map(({ port, guard }) => [port, guard])) });
  let made = 0;
  const check = async () => {
    const [madeBefore, scraped] = [made, await scrape(registry)];
    expectSums(scraped);
    expect(scraped.total('cluster_calls_total')).toBe(madeBefore);
    return scraped;
  };
  const get = (path, options) => {
    made++;
    return orders.fetch(path, options).then(
      (response) => response.text().catch(() => {}),
      () => {},
    );
  };
  const wave = async () => {
    const leaving = new AbortController();
    const calls = together(40, (index) => get(PATHS[index % 5], index % 7 === 0 ? { signal: leaving.signal } : {}));
    await check();
    leaving.abort();
    await until(async () => (await check()).total('cluster_pending_calls') === 0);
    await calls;
  };

  await get('/ok', { timeoutMs: 20_000 });
  await get('/fail', { method: 'POST', timeoutMs: 20_000 });
  await get('/slow', { timeoutMs: 20_000, signal: AbortSignal.timeout(10) });
  await get('/slow');
  await wave();
  for (const node of nodes) await Promise.all([wave(), sleep(20).then(() => node.stop())]);
  await until(() => !orders.snapshot().available);
  await wave();

  const { total } = await check();
  for (const outcome of ['success', 'failure', 'cancelled'])
    expect(total('cluster_outcomes_total', { outcome }), outcome).toBeGreaterThan(0);
  expect(total('cluster_refusals_total')).toBeGreaterThan(0);
  expect(total('guard_started_total')).toBe(nodes.flatMap(({ requests }) => requests).length);
});

it('with a timeout, and with work that a breaker of its own refuses', async ({ rig }) => {
  const [orders, mail] = [rig.cluster('test://node', { heartbeat: false }), createBreaker()];
  mail.hold('open');
  await orders.run(() => mail.run(() => {})).catch(() => {});
  const stock = rig.cluster('test://node', { heartbeat: false, timeoutMs: 20 });
  await stock.run(() => new Promise(() => {})).catch(() => {});
  const scraped = await scrape(registryOf({ orders, stock, mail }));
  expectSums(scraped);
  expect(scraped.total('cluster_outcomes_total', { name: 'stock', outcome: 'timeout' })).toBe(1);
  expect([scraped.total('breaker_calls_total'), scraped.total('breaker_refusals_total')]).toEqual([1, 1]);
});

it('at a guard whose callers wait, leave and are refused', async ({ rig }) => {
  const node = await rig.node(handler, { guard: { maxConcurrency: 1, maxWaitMs: 500 } });
  const registry = registryOf({ guard: node.guard });
  const leaving = new AbortController();
  const calls = together(30, (index) =>
    call(`${node.url}/slow`, index % 4 === 3 ? { signal: leaving.signal } : {}).catch(() => {}),
  );
  const checked = (metric) => scrape(registry).then((scraped) => (expectSums(scraped), scraped.total(metric)));
  await until(async () => (await checked('guard_requests_total')) === 30);
  leaving.abort();
  await until(async () => (await checked('guard_waiting_requests')) === 0);
  await calls;
  expect(await checked('guard_requests_total')).toBe(30);
  expect((await checked('guard_refusals_total')) + (await checked('guard_left_total'))).toBeGreaterThan(0);
});

it("through the proxy's --admin", async ({ rig, onTestFinished }) => {
  const node = await rig.node(handler);
  const flags = ['--listen', '127.0.0.1:0', '--to', node.address, '--admin', '127.0.0.1:0'];
  const proxy = await startProxy({ onTestFinished }, flags);
  const admin = await proxy.urlOf('admin');
  const check = async () => {
    const scraped = parse((await call(`${admin}/metrics`)).text);
    expectSums(scraped);
    return scraped;
  };
  const wave = () => Promise.all([together(20, (index) => call(proxy.url + PATHS[index % 5])), inTurn(3, check)]);
  await until(async () => (await check()).total('guard_ready') === 1);
  await wave();
  await node.stop();
  await wave();

  const { total } = await check();
  expect(total('guard_requests_total')).toBe(40);
  expect(total('cluster_calls_total')).toBe(total('guard_started_total'));
  expect(total('cluster_outcomes_total', { outcome: 'success' })).toBeGreaterThan(0);
});
