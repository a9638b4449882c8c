import http from 'node:http';
import { json, text } from 'node:stream/consumers';
import axios from 'axios';
import got, { RequestError } from 'got';
import ky from 'ky';
import * as undici from 'undici';
import { afterEach, describe, expect, vi } from 'vitest';
import { RefusedError, TimeoutError } from '../../src/index.js';
import { answer, digest, echoDigest, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { it, received, tally } from '../support/rig.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';
import { edited, evaluate, recipe } from './support/recipes.mjs';

const fromResponse = async (response) => ({ status: response.status, text: await response.text() });
const orResponse = (error) => (error.response ? error.response : Promise.reject(error));

/** By the heading of its recipe. `send` gives `{ status, text }`, and `wrapper` is the class that holds our errors. */
const CLIENTS = {
  'Global fetch': {
    send: (api, path, init) => api(path, init).then(fromResponse),
    wrapper: TypeError,
    noRedirects: { redirect: 'manual' },
  },
  undici: {
    imports: { request: undici.request },
    send: (api, path, options) =>
      api(path, options).then(async ({ statusCode, body }) => ({ status: statusCode, text: await body.text() })),
  },
  axios: {
    imports: { axios },
    async send(api, url, { body, ...options } = {}) {
      const { status, data } = await api({ url, data: body, responseType: 'text', ...options }).catch(orResponse);
      return { status, text: data };
    },
    wrapper: axios.AxiosError,
    httpError: 'AxiosError',
    noRedirects: { maxRedirects: 0 },
  },
  got: {
    imports: { got },
    async send(api, path, options) {
      const { statusCode, body } = await api(path.slice(1), options).catch((error) =>
        error.name === 'HTTPError' ? error.response : Promise.reject(error),
      );
      return { status: statusCode, text: body };
    },
    wrapper: RequestError,
    httpError: 'HTTPError',
    noRedirects: { followRedirect: false },
  },
  ky: {
    imports: { ky },
    send: (api, path, options) => api(path.slice(1), options).catch(orResponse).then(fromResponse),
    httpError: 'HTTPError',
    noRedirects: { redirect: 'manual' },
  },
  'node:http': {
    imports: { request: http.request, json },
    send: (api, path, options) =>
      api(path, options).then(async (response) => ({ status: response.statusCode, text: await text(response) })),
  },
};

/** Of many chunks, and no two of them alike. */
const BODY = Array.from({ length: 30_000 }, (_, i) => i).join('é');
const POST = { method: 'POST', body: BODY };
/** Nothing but the number of attempts limits what is sent. */
const UNSPARING = { retry: { minPerSecond: 100 }, breaker: false, throttle: false };

/** A cluster, and a client on it as its recipe says. `change` is a piece of the recipe and what to put in its place. */
async function connect(rig, name, nodes, options, change) {
  const { imports, send } = CLIENTS[name];
  const orders = rig.cluster(nodes, { name: 'orders', ...options });
  const setUp = edited(recipe(name), /^const order = .*/m, '');
  const api = await evaluate(change ? edited(setUp, ...change) : setUp, { orders, undici, ...imports }, 'api');
  return { orders, api, call: (...args) => send(api, ...args) };
}

const onceRead = (handler) => (request, response) => request.resume().on('end', () => handler(request, response));

describe.concurrent.for(Object.keys(CLIENTS))('%s', (name) => {
  const { imports, wrapper, httpError, noRedirects } = CLIENTS[name];

  async function ourError(pending) {
    const error = await rejection(pending);
    if (wrapper === undefined) return error;
    expect(error).toBeInstanceOf(wrapper);
    return error.cause;
  }

  it('runs its recipe, and shows a 500 as the page says', async ({ rig }) => {
    const node = await rig.node(sequence(answer(200, {}, '{"id":7}'), answer(500, {}, '{"id":0}')));
    const run = () => evaluate(recipe(name), { orders: rig.cluster(node, { name: 'orders' }), ...imports }, 'order');
    expect(await run()).toEqual({ id: 7 });
    expect(node.requests[0].url).toBe('/orders/7');
    expect(await run().catch((error) => error.name)).toEqual(httpError ?? { id: 0 });
  });

  it('spreads calls over the nodes, and past a dead one', async ({ rig }) => {
    const held = [];
    const nodes = await rig.nodes(2, (_, response) => held.push(response));
    const { call } = await connect(rig, name, [...nodes, await rig.stoppedNode()], { windows: false });
    const calls = together(20, () => call('/', { method: 'POST', body: 'order' }));
    await until(() => held.length === 20);
    for (const response of held) response.end();
    expect((await calls).map(({ status }) => status)).toEqual(Array(20).fill(200));
    for (const node of nodes) expect(node.requests.length).toBeGreaterThan(1);
  });

  it("keeps calls waiting while a node's window is full", async ({ rig }) => {
    const node = await rig.node(refuse('overloaded'));
    const { orders, call } = await connect(rig, name, node, { retry: false, throttle: false, timeoutMs: 30_000 });
    const window = () => orders.snapshot().nodes[0].window;
    await until(() => rejection(call('/')).then(() => window() !== null));
    const held = [];
    node.handler = (_, response) => held.push(response);
    const room = Math.ceil(window());
    const calls = together(room + 3, () => call('/'));
    await until(() => held.length > 0 && held.length + orders.snapshot().waiting === room + 3);
    expect(held.length).toBeLessThanOrEqual(room);
    node.handler = ok;
    for (const response of held) response.end('ok');
    expect(await calls).toEqual(Array(room + 3).fill({ status: 200, text: 'ok' }));
  });

  it('has its answers counted as outcomes', async ({ rig }) => {
    const statuses = [200, 404, 429, 500];
    const node = await rig.node(sequence(...statuses.map((status) => answer(status))));
    const { orders, call } = await connect(rig, name, node, { retry: false });
    expect(await inTurn(4, async () => (await call('/')).status)).toEqual(statuses);
    expect(tally(orders.snapshot())).toEqual({ success: 2, 'over-quota': 1, failure: 1 });
  });

  it.for(['draining', 'overloaded'])('sends a POST refused as %s to another node, whole', async (reason, { rig }) => {
    const nodes = await rig.nodes(2, sequence(refuse(reason), echoDigest));
    const { call } = await connect(rig, name, nodes);
    expect(await call('/', POST)).toEqual({ status: 200, text: digest(BODY) });
    expect(nodes.map((node) => node.requests.length)).toEqual([1, 1]);
  });

  it('does not send a POST again that ran', async ({ rig }) => {
    const nodes = await rig.nodes(2, onceRead(sequence(answer(503), ({ socket }) => socket.destroy(), ok)));
    const { call } = await connect(rig, name, nodes, UNSPARING);
    expect((await call('/', POST)).status).toBe(503);
    expect(await ourError(call('/', POST))).not.toBeInstanceOf(RefusedError);
    expect(received(nodes)).toBe(2);
  });

  it("shows a node's refusal and the cluster's", async ({ rig }) => {
    const refusing = await rig.node(refuse('overloaded'));
    for (const [reason, node] of Object.entries({ overloaded: refusing, unavailable: await rig.stoppedNode() })) {
      const { orders, call } = await connect(rig, name, node);
      const error = await ourError(call('/'));
      expect(error).toBeInstanceOf(RefusedError);
      expect(error).toMatchObject({ code: 'WEIRGATE_REFUSED', reason });
      expect(orders.snapshot().calls).toBe(1);
    }
  });

  it('shows a timeout', async ({ rig }) => {
    const { call } = await connect(rig, name, await rig.node(sequence(ok, hang)), { heartbeat: false });
    // With a connection at hand, the time cannot run out before the request is sent.
    await call('/');
    const error = await ourError(call('/', { headers: { 'weirgate-timeout-ms': '300' } }));
    expect(error).toBeInstanceOf(TimeoutError);
    expect(error.code).toBe('WEIRGATE_TIMEOUT');
  });

  it("adds no retries to the cluster's", async ({ rig }) => {
    const nodes = await rig.nodes(3, answer(500));
    const { call } = await connect(rig, name, nodes, UNSPARING);
    expect((await call('/')).status).toBe(500);
    expect(received(nodes)).toBe(3);
  });

  it('treats a redirect to a node as the page says', async ({ rig }) => {
    const node = await rig.node();
    const redirect = onceRead(answer(307, { location: `${node.url}/moved` }));
    node.handler = (request, response) => (request.url === '/moved' ? echoDigest : redirect)(request, response);
    const { orders, call } = await connect(rig, name, node);
    expect(await call('/', POST)).toEqual(
      noRedirects ? { status: 200, text: digest(BODY) } : { status: 307, text: '307' },
    );
    expect(orders.snapshot().calls).toBe(noRedirects ? 2 : 1);
    expect((await call('/', noRedirects)).status).toBe(307);
  });

  if (noRedirects) {
    it.for(['http', 'https'])('follows no %s redirect out of the cluster', async (scheme, { rig }) => {
      const other = await rig.node();
      const node = await rig.node(answer(302, { location: `${scheme}://${other.address}/a b?c=d e#f` }));
      const { call } = await connect(rig, name, node);
      expect((await ourError(call('/'))).message).toContain("outside the cluster's addresses");
      expect([node.requests.length, other.connections]).toEqual([1, 0]);
    });
  }
});

describe.concurrent('the warnings', () => {
  // Only the pauses differ from each client's defaults.
  const RETRYING = {
    got: ['retry: { limit: 0 }', 'retry: { backoffLimit: 1 }'],
    ky: ['retry: 0', 'retry: { backoffLimit: 1 }'],
    undici: ['orders.dispatcher', 'orders.dispatcher.compose(undici.interceptors.retry({ minTimeout: 1 }))'],
  };

  it.for([
    ['got', 9],
    ['ky', 9],
    ['undici', 18],
  ])("%s's retries turn 3 attempts into %i", async ([name, attempts], { rig }) => {
    const nodes = await rig.nodes(3, answer(500));
    const { call } = await connect(rig, name, nodes, UNSPARING, RETRYING[name]);
    expect(
      await call('/').then(
        ({ status }) => status,
        ({ statusCode }) => statusCode,
      ),
    ).toBe(500);
    expect(received(nodes)).toBe(attempts);
  });

  it("ky's retries repeat a refused call", async ({ rig }) => {
    const { orders, call } = await connect(rig, 'ky', await rig.stoppedNode(), {}, RETRYING.ky);
    await expect(call('/')).rejects.toBeInstanceOf(RefusedError);
    expect(orders.snapshot().calls).toBe(3);
  });

  it.for([
    ['Global fetch', 2],
    ['ky', 1],
  ])('%s sends a POST that gets a 421 this often: %i', async ([name, times], { rig }) => {
    const node = await rig.node(onceRead(answer(421)));
    const { call } = await connect(rig, name, node);
    expect((await call('/', POST)).status).toBe(421);
    expect(node.requests.length).toBe(times);
  });

  it.for(['undici', 'ky'])('%s can mark a POST as idempotent', async (name, { rig }) => {
    const { call } = await connect(rig, name, await rig.nodes(2, sequence(onceRead(answer(500)), echoDigest)));
    expect((await call('/', { ...POST, idempotent: true })).text).toBe(digest(BODY));
  });

  it.for([
    ['axios', 'httpsAgent: orders.agent,'],
    ['got', 'https: orders.agent'],
  ])('%s with one agent follows an https redirect past the cluster', async ([name, setting], { rig }) => {
    const other = await rig.node();
    const node = await rig.node(answer(302, { location: `https://${other.address}/` }));
    const { call } = await connect(rig, name, node, {}, [setting, '']);
    await rejection(call('/'));
    expect(other.connections).toBe(1);
  });
});

describe('with proxy variables set', () => {
  afterEach(() => vi.unstubAllEnvs());

  async function startProxy(rig) {
    const proxy = await rig.node();
    proxy.server.on('connect', (_, socket) => socket.end('HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n'));
    for (const [name, value] of Object.entries({ http_proxy: proxy.url, https_proxy: proxy.url, no_proxy: '' })) {
      vi.stubEnv(name, value).stubEnv(name.toUpperCase(), value);
    }
    return proxy;
  }

  it.for(Object.keys(CLIENTS))('%s still calls the nodes', async (name, { rig }) => {
    const proxy = await startProxy(rig);
    const { call } = await connect(rig, name, await rig.node());
    expect([(await call('/')).text, proxy.connections]).toEqual(['ok', 0]);
  });

  it('axios does not, without proxy: false', async ({ rig }) => {
    const proxy = await startProxy(rig);
    const node = await rig.node();
    const { call } = await connect(rig, 'axios', node, {}, ['proxy: false', '']);
    await expect(call('/')).rejects.toThrow('The path must start with a slash');
    expect((await call('https://orders/')).status).toBe(502);
    expect([node.requests.length, proxy.connections]).toEqual([0, 1]);
  });
});
