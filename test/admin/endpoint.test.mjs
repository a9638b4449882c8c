import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { fileURLToPath } from 'node:url';
import { request } from 'undici';
import { describe, expect, test, vi } from 'vitest';
import { startAdmin } from '../../src/admin.js';
import { routesFor } from '../../src/admin/routes.js';
import { watch } from '../../src/admin/watched.js';
import { createBreaker, createCluster, createGuard, createThrottle } from '../../src/index.js';
import { runProxy } from '../proxy/support/in-process.mjs';
import { answer, ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, rejection, until } from '../support/wait.mjs';

const TOKEN = 'a-token-of-some-length';
const BEARER = { authorization: `Bearer ${TOKEN}` };

async function ask(url, { body, headers, method = body === undefined ? 'GET' : 'POST' } = {}) {
  const sent = typeof body === 'object' ? JSON.stringify(body) : body;
  const response = await request(url, { method, headers, body: sent, reset: true });
  const text = await response.body.text();
  const isJson = response.headers['content-type'] === 'application/json';
  return { status: response.statusCode, headers: response.headers, text, json: isJson ? JSON.parse(text) : undefined };
}

async function adminFor({ onTestFinished }, parts, options) {
  const { url, close } = await startAdmin(parts, { listen: 0, ...options });
  onTestFinished(close);
  return {
    url,
    close,
    get: (path, headers) => ask(url + path, { headers }),
    post: (path, body = '', headers) => ask(url + path, { body, headers }),
  };
}

/** Collects the changes that a stream gives. */
async function follow({ onTestFinished }, url, headers) {
  const { body } = await request(`${url}/changes`, { headers, reset: true });
  let text = '';
  body.on('data', (chunk) => (text += chunk)).on('error', () => {});
  onTestFinished(() => body.destroy());
  return () => Array.from(text.matchAll(/^data: (.*)\n\n/gm), ([, json]) => JSON.parse(json));
}

describe('status', () => {
  it('says whether all is well, and if not, why', async ({ rig, onTestFinished }) => {
    const nodes = await rig.nodes(2, ok, { guard: {} });
    const orders = rig.cluster(nodes, { heartbeat: { intervalMs: 50 } });
    const admin = await adminFor(
      { onTestFinished },
      { orders, shop: nodes[0].guard, bank: createBreaker(), mail: createThrottle() },
    );
    const status = async () => (await admin.get('/status')).json;
    expect(await status()).toMatchObject({
      health: { level: 'ok', findings: [] },
      clusters: { orders: { nodes: [{ state: 'in-service' }, { state: 'in-service' }], holds: [] } },
      guards: { shop: { phase: 'serving' } },
      breakers: { bank: { state: 'closed' } },
      throttles: { mail: { calls: 0 } },
    });

    await nodes[1].stop();
    await until(async () => (await status()).health.level === 'warn');
    const { health, changes } = await status();
    expect(health.findings).toMatchObject([
      { kind: 'cluster', name: 'orders', message: '1 of 2 nodes out: 1 unreachable' },
    ]);
    expect(changes).toMatchObject([
      { name: 'orders', event: 'node', message: `${nodes[1].url} is out: it takes no connection` },
    ]);
    await nodes[0].stop();
    await until(async () => (await status()).health.level === 'error');
  });

  it('has the traffic of each second, and tells of failing calls', async ({ rig, onTestFinished }) => {
    const node = await rig.node(answer(500), { guard: {} });
    const orders = rig.cluster(node, { retry: false, breaker: false });
    const admin = await adminFor({ onTestFinished }, { orders, shop: node.guard });
    await inTurn(20, async () => (await orders.fetch('/')).text());
    await until(async () => (await admin.get('/status')).json.health.findings.length === 2);
    for (const { message } of (await admin.get('/status')).json.health.findings)
      expect(message).toMatch(/^100% of calls failed/);
    const [{ samples }] = (await admin.get('/traffic')).json;
    expect(samples.find(({ failed }) => failed > 0)).toMatchObject({
      served: 0,
      refused: 0,
      p99Ms: expect.any(Number),
    });
    const { time } = samples.at(-1);
    expect((await admin.get(`/traffic?since=${time}`)).json[0].samples.every((each) => each.time > time)).toBe(true);
  });

  test('follows the object of parts, and drops a closed cluster', async (t) => {
    const parts = { ['__proto__']: createBreaker() };
    const admin = await adminFor(t, parts);
    parts.late = createCluster({ nodes: 'db://late', heartbeat: false });
    const { breakers, clusters } = (await admin.get('/status')).json;
    expect([Object.keys(breakers), Object.keys(clusters)]).toEqual([['__proto__'], ['late']]);
    await parts.late.close();
    expect((await admin.get('/status')).json.clusters).toEqual({});
  });

  it("shows no credentials, from an address, a registry or a probe's error", async ({ rig, onTestFinished }) => {
    const [node, registry] = [await rig.stoppedNode(), await rig.stoppedNode()];
    const probe = () => Promise.reject(new Error('cannot reach redis://user:hunter2@db/0?key=hunter2'));
    const parts = {
      fixed: rig.cluster(`http://user:hunter2@${node.address}`),
      etcd: rig.cluster(`etcd://user:hunter2@${registry.address}/orders/`),
      consul: rig.cluster(`consul://${registry.address}/orders?token=hunter2`),
      own: rig.cluster([], { nodes: { name: 'zk://user:hunter2@zoo/orders', watch: probe } }),
      shop: (await rig.node(ok, { guard: { dependencies: { db: { probe, failures: 1 } } } })).guard,
    };
    const admin = await adminFor({ onTestFinished }, parts);
    await until(async () => new Set((await admin.get('/status')).json.changes.map(({ name }) => name)).size === 5);
    const refused = await admin.post('/hold/node', { address: 'http://user:hunter2@nowhere', hold: 'out' });
    for (const { text } of [await admin.get('/status'), await admin.get('/metrics'), refused])
      expect(text).not.toContain('hunter2');
  });
});

describe('controls', () => {
  it('take a node out, in any spelling, and put it back', async ({ rig, onTestFinished }) => {
    const [a, b] = await rig.nodes(2);
    const orders = rig.cluster([a, b]);
    const admin = await adminFor({ onTestFinished }, { orders });
    const call = async () => (await orders.fetch('/')).text();
    const { json } = await admin.post('/hold/node', { address: a.address, hold: 'out' });
    expect(json).toEqual({ applied: [{ kind: 'cluster', name: 'orders' }] });
    await inTurn(20, call);
    expect([a.requests.length, b.requests.length]).toEqual([0, 20]);
    expect((await admin.get('/status')).json.clusters.orders.holds).toEqual([
      { switch: 'node', target: a.url, hold: 'out' },
    ]);
    await admin.post('/hold/node', { name: 'orders', address: a.url, hold: 'auto' });
    await until(async () => (await call()) && a.requests.length > 0);
  });

  it('hold a feature, a breaker and observe-only mode, and drain', async ({ rig, onTestFinished }) => {
    const node = await rig.node(ok, { guard: { drain: { minNoticeMs: 0, maxNoticeMs: 0 } } });
    node.guard.feature('refunds', { routes: '/refunds' });
    const [bank, orders] = [createBreaker(), rig.cluster(node)];
    const admin = await adminFor({ onTestFinished }, { shop: node.guard, bank, orders });
    const refusal = async (path) => (await ask(node.url + path)).headers['weirgate-refused'];

    await admin.post('/hold/feature', { feature: 'refunds', hold: 'off' });
    expect([await refusal('/refunds'), await refusal('/')]).toEqual(['degraded', undefined]);
    await admin.post('/hold/feature', { feature: 'refunds', hold: 'off', forMs: 1 });
    await until(async () => (await refusal('/refunds')) === undefined);

    await admin.post('/hold/breaker', { name: 'bank', hold: 'open' });
    expect([(await rejection(bank.run(() => 1))).reason, await refusal('/')]).toEqual(['open', undefined]);
    await admin.post('/hold/breaker', { name: 'shop', hold: 'open' });
    expect(await refusal('/')).toBe('tripped');

    await admin.post('/hold/observe-only', { hold: 'on' });
    expect([await refusal('/'), orders.snapshot().observeOnly]).toEqual([undefined, true]);
    await admin.post('/hold/observe-only', { kind: 'guard', hold: 'auto' });
    expect([await refusal('/'), orders.snapshot().observeOnly]).toEqual(['tripped', true]);

    expect((await admin.post('/drain')).json).toMatchObject({ shop: { cut: { requests: 0 } } });
    expect(node.server.listening).toBe(false);
  });

  test.for([
    ['/hold/node', '{', 400, /must be JSON/],
    ['/hold/node', 'null', 400, /must be an object/],
    ['/hold/node', { adress: 'a:1', hold: 'out' }, 400, /Did you mean "address"/],
    ['/hold/node', { address: 'a:1', hold: 'out' }, 404, /There is no cluster$/],
    ['/hold/feature', { feature: 'nope', hold: 'off' }, 404, /No guard has the feature "nope"/],
    ['/hold/feature', { feature: 'x', hold: 'of' }, 400, /one of off, on, auto/],
    ['/hold/breaker', { hold: 'open' }, 400, /"name" is required/],
    ['/hold/breaker', { name: 'nope', hold: 'open' }, 404, /no guard or breaker named "nope"/],
    ['/drain', { nmae: 'shop' }, 400, /unknown/],
    ['/drain', ' '.repeat(20_000), 413, /up to 16384 bytes/],
    ['/status', '', 405, /takes GET/],
    ['/other', '', 404, /The routes are/],
  ])('POST %s with a mistake changes nothing (%#)', async ([path, body, status, error], t) => {
    const shop = createGuard(createServer());
    const admin = await adminFor(t, { shop });
    expect(await admin.post(path, body)).toMatchObject({ status, json: { error: expect.stringMatching(error) } });
    expect((await admin.get('/status')).json.changes).toEqual([]);
  });

  it("outlast the proxy's reloads, unless the file changes that hold", async ({ rig, onTestFinished }) => {
    const node = await rig.node();
    const configWith = (listener, hold) => ({
      admin: '0',
      listeners: { main: { cluster: 'main', features: { extras: { routes: '/extras', hold } }, ...listener } },
      clusters: { main: { nodes: node.url } },
    });
    const { logs, follow: reload } = await runProxy({ onTestFinished }, configWith());
    const { url } = logs.find(({ event }) => event === 'admin').detail;
    const holds = async () => (await ask(`${url}/status`)).json.guards.main.holds.map(({ hold }) => hold);
    await ask(`${url}/hold/feature`, { body: { feature: 'extras', hold: 'off' } });
    await ask(`${url}/hold/breaker`, { body: { name: 'main', hold: 'closed' } });
    await ask(`${url}/hold/observe-only`, { body: { hold: 'on' } });
    for (const listener of [{}, { maxConcurrency: 5 }]) {
      await reload(configWith(listener));
      expect(await holds()).toEqual(['off', 'closed', 'on']);
    }
    await reload(configWith({}, 'on'));
    expect(await holds()).toEqual(['on', 'closed', 'on']);
    await reload({ ...configWith(), admin: { listen: '0', token: TOKEN } });
    expect([(await ask(`${url}/status`)).status, (await ask(`${url}/status`, { headers: BEARER })).status]).toEqual([
      401, 200,
    ]);
    await node.stop();
    await reload({ ...configWith(), admin: undefined });
  });
});

describe('the stream of changes', () => {
  test('gives the history and then each change, and resumes after an id', async (t) => {
    const bank = createBreaker();
    const { url } = await adminFor(t, { 'a\n\ndata: b': bank });
    bank.hold('open');
    const changes = await follow(t, url);
    await until(() => changes().length === 1);
    bank.hold('auto');
    await until(() => changes().length === 2);
    expect(changes()).toMatchObject([{ name: 'a\n\ndata: b', detail: { to: 'open' } }, { detail: { to: 'closed' } }]);
    const resumed = await follow(t, url, { 'last-event-id': String(changes()[0].id) });
    const fromAnotherProcess = await follow(t, url, { 'last-event-id': '999999999' });
    await until(() => resumed().length > 0 && fromAnotherProcess().length > 0);
    expect([resumed(), fromAnotherProcess()]).toEqual([changes().slice(1), changes()]);
  });

  test('queues nothing for a viewer that does not read', async (t) => {
    const bank = createBreaker();
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    t.onTestFinished(() => server.close().closeAllConnections());
    const viewer = connect(server.address().port, '127.0.0.1').pause();
    t.onTestFinished(() => viewer.destroy());
    viewer.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
    const [, response] = await once(server, 'request');
    const { own } = routesFor(watch({ ['long name'.repeat(1000)]: bank }));
    own['GET /changes']({ request: response.req, response });
    const write = vi.spyOn(response, 'write');
    const change = () => {
      for (let turn = 0; turn < 1000; turn++) bank.hold(turn % 2 === 0 ? 'open' : 'closed');
    };
    await until(() => (change(), response.writableLength > 1e6));
    const [queued, writes] = [response.writableLength, write.mock.calls.length];
    await inTurn(4, () => new Promise((done) => setTimeout(() => done(change()), 150)));
    expect(write.mock.calls.length).toBe(writes);
    expect(response.writableLength).toBeLessThanOrEqual(queued);
  });
});

describe('safety', () => {
  test.for([
    { origin: 'http://example.com' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
    { host: 'rebound.example.com' },
    { host: '127.0.0.1.example.com' },
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
  ])('a request with %j reads nothing and changes nothing', async (headers, t) => {
    const bank = createBreaker();
    const admin = await adminFor(t, { bank });
    for (const path of ['/status', '/metrics', '/traffic', '/changes'])
      expect((await admin.get(path, headers)).status).toBe(403);
    expect((await admin.post('/hold/breaker', { name: 'bank', hold: 'open' }, headers)).status).toBe(403);
    expect(bank.snapshot().state).toBe('closed');
    expect((await admin.get('/status', { origin: admin.url, 'sec-fetch-site': 'same-origin' })).status).toBe(200);
  });

  test('a token is needed on every route, and lets any host name be used', async (t) => {
    const admin = await adminFor(t, {}, { token: TOKEN });
    for (const headers of [{}, { authorization: `Bearer ${TOKEN}x` }, { authorization: TOKEN }]) {
      for (const path of ['/status', '/metrics', '/traffic', '/changes', '/other'])
        expect((await admin.get(path, headers)).status).toBe(401);
      expect((await admin.post('/drain', '', headers)).status).toBe(401);
    }
    expect((await admin.get('/status', { ...BEARER, host: 'pod.example.com' })).status).toBe(200);
    expect((await admin.get('/status', { ...BEARER, origin: 'http://example.com' })).status).toBe(403);
  });

  test.for([
    [{}, { listen: '0.0.0.0:0' }, /"listen" must be on loopback unless it has a token/],
    [{}, { listen: '[::]:0' }, /on loopback/],
    [
      {},
      { listen: 0, token: 'hunter2' },
      /"token" must be a token of 16 to 1000 letters, digits and signs, with no space$/,
    ],
    [{}, { port: 0 }, /"port" is unknown/],
    [[createBreaker()], { listen: 0 }, /must be an object that holds/],
    [createBreaker(), { listen: 0 }, /must be an object that holds/],
    [{ server: createServer() }, { listen: 0 }, /but "server" is an object/],
  ])('a mistake starts nothing (%#)', async ([parts, options, error]) => {
    await expect(startAdmin(parts, options)).rejects.toThrow(error);
  });

  test('a taken port is named', async (t) => {
    const { url } = await adminFor(t, {});
    await expect(startAdmin({}, { listen: url })).rejects.toThrow('that port is taken');
  });

  test('pipelined requests end their connection', async (t) => {
    const { url } = await adminFor(t, {});
    const viewer = connect(new URL(url).port, '127.0.0.1').on('error', () => {});
    let text = '';
    viewer.on('data', (chunk) => (text += chunk)).write('GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(1000));
    await new Promise((done) => viewer.on('close', done));
    expect(text.split('HTTP/1.1 200').length - 1).toBeLessThanOrEqual(1);
  });

  it('takes its token from the environment, and keeps no process alive, even while it is watched', async ({
    rig,
    onTestFinished,
  }) => {
    const path = JSON.stringify(fileURLToPath(new URL('../../dist/admin.js', import.meta.url)));
    const script = rig.script(
      `console.log((await require(${path}).startAdmin({}, { listen: 0 })).url); process.stdin.resume();`,
      { WEIRGATE_ADMIN_TOKEN: TOKEN },
    );
    await until(() => script.stdout.endsWith('\n'));
    expect((await ask(`${script.stdout.trim()}/status`)).status).toBe(401);
    await follow({ onTestFinished }, script.stdout.trim(), BEARER);
    script.child.stdin.end();
    expect([await script.exited, script.stderr]).toEqual([0, '']);
  });
});
