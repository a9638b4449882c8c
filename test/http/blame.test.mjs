// Blame goes no wider than the evidence: to a route on a node, to a tenant, or to nobody.
import { get } from 'node:http';
import { describe, expect } from 'vitest';
import { CLIENTS, readFrom, resultOf } from '../support/clients.mjs';
import { after, answer, hang, ok } from '../support/nodes.mjs';
import { it, received, removals, states } from '../support/rig.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';

const LONG_BREAK = { breaker: { openMs: 60_000, maxOpenMs: 60_000 }, ramp: false };
const failingAt = (path) => (request, response) => (request.url.startsWith(path) ? answer(500) : ok)(request, response);
const post = (cluster, path, more) => resultOf(cluster, { method: 'POST', ...more }, path);

async function inService(cluster, call) {
  await until(async () => (await together(3, call), states(cluster).every((state) => state === 'in-service')));
}

function eventsOf(cluster, name) {
  const events = [];
  cluster.on(name, (event) => events.push(event));
  return events;
}

describe.concurrent('a route that fails', () => {
  it('on one node avoids it, while the other routes go on using it', async ({ rig }) => {
    const [partly, healthy] = [await rig.node(failingAt('/reports')), await rig.node()];
    const cluster = rig.cluster([partly, healthy], LONG_BREAK);
    const avoided = eventsOf(cluster, 'route');
    await inService(cluster, () => post(cluster, '/orders'));
    let id = 0;
    await until(
      async () => (await post(cluster, '/orders'), await post(cluster, `/reports/${id++}`), avoided.length > 0),
    );
    expect(avoided).toMatchObject([{ route: 'POST /reports/:id', address: cluster.snapshot().nodes[0].address }]);

    expect(await inTurn(30, () => post(cluster, `/reports/${id++}`))).toEqual(Array(30).fill(200));
    const before = partly.requests.length;
    await until(async () => (await together(8, () => post(cluster, '/orders')), partly.requests.length > before + 10));
    expect([states(cluster), removals(cluster)]).toEqual([['in-service', 'in-service'], 0]);
  });

  it('on the only node costs the other routes nothing, however long it fails alone', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(failingAt('/reports')), LONG_BREAK);
    await inService(cluster, () => post(cluster, '/orders'));
    const results = new Set();
    const endsAt = performance.now() + 2500;
    await until(async () => results.add(await post(cluster, '/reports')) && performance.now() > endsAt);
    expect([[...results], await post(cluster, '/orders'), removals(cluster)]).toEqual([[500], 200, 0]);
  });

  it('and has taken the only node out does not keep it from another route', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(failingAt('/reports')), LONG_BREAK);
    const changes = eventsOf(cluster, 'node');
    await until(async () => (await post(cluster, '/reports'), states(cluster)[0] === 'out'));
    expect([await post(cluster, '/reports'), await post(cluster, '/orders')]).toEqual(['unavailable', 200]);
    expect(changes).toContainEqual(expect.objectContaining({ from: 'out', cause: 'other-route' }));
  });

  it.for(['fetch', 'run'])('is the one that a call of %s names', async (way, { rig }) => {
    const nodes = [await rig.node(failingAt('/?reports')), await rig.node()];
    const cluster = rig.cluster(nodes, LONG_BREAK);
    const avoided = eventsOf(cluster, 'route');
    const work =
      (route) =>
      async ({ node }) => {
        if ((await readFrom(get(`${node}/?${route}`, { agent: false }))).status !== 200) throw new Error('It failed');
      };
    const call = (route) =>
      way === 'fetch' ? post(cluster, `/?${route}`, { route }) : cluster.run(work(route), { route }).catch(() => {});
    await inService(cluster, () => call('orders'));
    await until(async () => (await call('orders'), await call('reports'), avoided.length > 0));
    expect([avoided.map(({ route }) => route), removals(cluster)]).toEqual([['reports'], 0]);
  });
});

describe('a node that turns every call down at once', () => {
  it.for([401, 429])('with %i gets no more than its share', async (status, { rig }) => {
    const nodes = [await rig.node(answer(status)), ...(await rig.nodes(2, after(100, ok)))];
    const cluster = rig.cluster(nodes, { ramp: false, windows: false });
    const callers = (calls) => together(12, () => inTurn(calls, () => resultOf(cluster)));
    await callers(10);
    const results = (await callers(25)).flat();
    // By its count of calls under way, it would get nine in ten. The margin over a third is for chance.
    expect(results.filter((result) => result === status).length / results.length).toBeLessThan(0.5);
    expect(new Set(results)).toEqual(new Set([200, status]));
  });
});

/** Each resolves to the status, or rejects as its client does. */
const WAYS = {
  fetch: async (cluster, path, labels) => (await CLIENTS.fetch(cluster, path, labels)).status,
  agent: async (cluster, path, labels) => (await CLIENTS.agent(cluster, path, labels)).status,
  async dispatcher(cluster, path, labels) {
    const { statusCode, body } = await cluster.dispatcher.request({ method: 'GET', path, ...labels });
    await body.dump();
    return statusCode;
  },
};

describe.concurrent('a 429', () => {
  const overQuota = (headers) => (request, response) =>
    (request.url.endsWith('?greedy') ? answer(429, headers) : ok)(request, response);

  it('holds back no call if none names a tenant', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(overQuota({ 'retry-after': '60' })));
    expect(await inTurn(200, () => resultOf(cluster, {}, '/?greedy'))).toEqual(Array(200).fill(429));
    expect([await resultOf(cluster), cluster.snapshot().refused]).toEqual([200, {}]);
  });

  it('throttles the tenant that keeps getting it, and no other', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(overQuota()));
    await until(async () => (await resultOf(cluster, { tenant: 'greedy' }, '/?greedy')) === 'throttled');
    const others = await inTurn(40, (id) => resultOf(cluster, id % 2 === 0 ? { tenant: 'modest' } : {}));
    expect(others).toEqual(Array(40).fill(200));
  });

  it.for(Object.keys(WAYS))('bars its tenant for its Retry-After, through %s', async (way, { rig }) => {
    const node = await rig.node(overQuota({ 'retry-after': '60' }));
    const cluster = rig.cluster(node);
    expect(await WAYS[way](cluster, '/?greedy', { tenant: 'greedy' })).toBe(429);
    expect(await rejection(WAYS[way](cluster, '/other', { tenant: 'greedy' }))).toMatchObject({ reason: 'throttled' });
    expect([await WAYS[way](cluster, '/', { tenant: 'modest' }), await WAYS[way](cluster, '/')]).toEqual([200, 200]);
    expect(node.requests).toHaveLength(3);
    expect(node.requests.flatMap(({ rawHeaders }) => rawHeaders).join()).not.toMatch(/greedy|modest/);
  });

  it('bars its tenant no longer than that', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(overQuota({ 'retry-after': '1' })));
    const startedAt = performance.now();
    await resultOf(cluster, { tenant: 'greedy' }, '/?greedy');
    await until(async () => (await resultOf(cluster, { tenant: 'greedy' })) === 200);
    expect(performance.now() - startedAt).toBeGreaterThanOrEqual(1000);
  });

  it('throttles the tenant of a run whose result means the same', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(), {
      outcomeOf: ({ value }) => (value === 429 ? 'over-quota' : undefined),
    });
    const run = (value, tenant) => cluster.run(() => value, { tenant }).catch(({ reason }) => reason);
    await until(async () => (await run(429, 'greedy')) === 'throttled');
    expect(await inTurn(40, () => run(200, 'modest'))).toEqual(Array(40).fill(200));
  });
});

describe.concurrent('the options route and tenant', () => {
  it.for(['agent', 'dispatcher'])('name the route through the %s', async (way, { rig }) => {
    const cluster = rig.cluster([await rig.node(failingAt('/?reports')), await rig.node()], LONG_BREAK);
    const avoided = eventsOf(cluster, 'route');
    const call = (route) => WAYS[way](cluster, `/?${route}`, { route });
    await inService(cluster, () => call('orders'));
    await until(async () => (await call('orders'), await call('reports'), avoided.length > 0));
    expect(avoided).toMatchObject([{ route: 'reports' }]);
  });

  it.for([...Object.keys(WAYS), 'run'])('must be short text, and an id, through %s', async (way, { rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(node);
    const call = async (labels) => (way === 'run' ? cluster.run(() => 200, labels) : WAYS[way](cluster, '/', labels));
    for (const route of ['', 'x'.repeat(201), 7, {}])
      expect((await rejection(call({ route }))).message).toMatch(/route.*1 to 200 characters/);
    for (const tenant of [{}, true, NaN])
      expect((await rejection(call({ tenant }))).message).toMatch(/tenant.*text or a number/);
    expect([received([node]), cluster.snapshot().calls]).toEqual([0, 0]);
    expect(await call({ route: 'x'.repeat(200), tenant: 'x'.repeat(2000) })).toBe(200);
  });
});

it("a stall of the caller's own process blames no node", async ({ rig }) => {
  const nodes = await rig.nodes(2, hang);
  // A node on trial goes out for one timeout, so these have the least benefit of the doubt.
  const script = rig.script(`
    const cluster = weirgate.createCluster({ nodes: ${JSON.stringify(nodes.map(({ url }) => url))}, timeoutMs: 400, heartbeat: false });
    const results = [];
    for (let round = 0; round < 3; round++) {
      const calls = Array.from({ length: 20 }, () => cluster.fetch('/').catch(({ name }) => name));
      await new Promise((resolve) => setTimeout(resolve, 20));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
      results.push(...(await Promise.all(calls)));
    }
    console.log(JSON.stringify({ results, ...cluster.snapshot() }));
    await cluster.close();`);
  expect(await script.exited, script.stderr).toBe(0);
  const { results, limits, nodes: seen } = JSON.parse(script.stdout);
  expect([new Set(results), limits]).toEqual([new Set(['TimeoutError']), []]);
  expect(seen).toMatchObject(Array(2).fill({ cause: null, removals: 0 }));
});
