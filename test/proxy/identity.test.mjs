// Where the proxy finds a request's tenant and key, and what it does with them.
import { describe, test } from 'vitest';
import { labelOf } from '../../src/config/tenants.js';
import { makeCertificates } from '../support/certificates.mjs';
import { resultOfHedging } from '../support/hedging.mjs';
import { answer } from '../support/nodes.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';
import { call, nodeFor } from './support/configs.mjs';
import { proxyTo } from './support/in-process.mjs';

const echo = ({ headers }, response) => response.end(headers['weirgate-tenant'] ?? 'nobody');
const tellPort = ({ socket }, response) => response.end(String(socket.localPort));
const forwardedFor = (hops) => ({ 'x-forwarded-for': hops });

describe.concurrent('the tenant', () => {
  test.for([
    [{ tenant: { header: 'X-Account' } }, { 'x-account': 'acme' }, 'acme'],
    [{ tenant: { header: 'a' } }, { a: Buffer.from('müller').toString('latin1') }, 'müller'],
    [{ tenant: { header: 'constructor' } }, {}, undefined],
    [{ tenant: { cookie: 'id' } }, { cookie: 'sid=1; id=a=b; z=2' }, 'a=b'],
    [{ tenant: { cookie: 'id' } }, { cookie: 'sid=1; id=' }, undefined],
    [{ tenant: 'address' }, {}, '127.0.0.1'],
    [{ tenant: 'address' }, forwardedFor('198.51.100.1, 203.0.113.9:4711, 10.0.0.2'), '203.0.113.9'],
    [{ tenant: 'address' }, forwardedFor('2001:DB8:0:7::1'), '2001:db8:0:7::/64'],
    [{ tenant: 'address' }, forwardedFor('[2001:db8::1]:443'), '2001:db8:0:0::/64'],
    [{ tenant: 'address' }, forwardedFor('unknown'), '127.0.0.1'],
    [{ tenant: 'address', trustedProxies: 'none' }, forwardedFor('203.0.113.9'), '127.0.0.1'],
    [{}, { 'weirgate-tenant': 'acme' }, undefined],
    [{ trust: true }, { 'weirgate-tenant': 'acme' }, 'acme'],
  ])('of a listener with %j, given %j, is %j', async ([listener, headers, id], t) => {
    const { url } = await proxyTo(t, (await nodeFor(t, echo)).url, { listener });
    t.expect((await call(url, { headers })).text).toBe(id === undefined ? 'nobody' : labelOf(id));
  });

  test("can be the name in the client's certificate", async (t) => {
    const { ca, server, client } = await makeCertificates();
    const listener = { tenant: 'certificate', tls: { ...server, ca } };
    const { url } = await proxyTo(t, (await nodeFor(t, echo)).url, { listener });
    t.expect((await call(url, { ca, ...client })).text).toBe(labelOf('test-client'));
  });

  test("gets the application's 429 each time, and no refusal of ours", async (t) => {
    const node = await nodeFor(t, answer(429, { 'retry-after': '60' }));
    const { url } = await proxyTo(t, node.url, { listener: { tenant: 'address' } });
    t.expect(new Set(await inTurn(30, async () => (await call(url)).status))).toEqual(new Set([429]));
  });

  test.for([
    [{ tenant: 'certificate' }, 'only where "tls" has a "ca"'],
    [{ tenant: { header: 'a', cookie: 'b' } }, 'must name either a header or a cookie'],
    [{ key: 'address' }, 'must be one of path, or { header: NAME } or { cookie: NAME }'],
  ])('cannot be read by %j', async ([listener, message], t) => {
    t.expect((await rejection(proxyTo(t, '127.0.0.1:1', { listener }))).message).toContain(message);
  });
});

describe.concurrent('among several nodes', () => {
  const urlsOf = async (t, count, handler) => (await together(count, () => nodeFor(t, handler))).map(({ url }) => url);

  test.for([
    [{ key: 'path' }, (id) => [`/carts/${id}?at=${Math.random()}`, {}]],
    [{ key: { header: 'x-user' } }, (id) => ['/', { 'x-user': id }]],
    [{ key: 'path', routes: [{ path: '/', key: { cookie: 'cart' } }] }, (id) => ['/', { cookie: `cart=${id}` }]],
  ])('each key of %j keeps to one', async ([listener, requestFor], t) => {
    const { url } = await proxyTo(t, await urlsOf(t, 3, tellPort), { listener });
    const portOf = async (id) => (await call(url + requestFor(id)[0], { headers: requestFor(id)[1] })).text;
    const ports = [];
    for (let id = 0; id < 30; id++) ports.push([...new Set(await inTurn(3, () => portOf(String(id))))]);
    t.expect(ports.map(({ length }) => length)).toEqual(ports.map(() => 1));
    t.expect(new Set(ports.flat()).size).toBeGreaterThan(1);
  });

  test('calls stay in its zone', async (t) => {
    const [near, far] = await urlsOf(t, 2, tellPort);
    const nodes = [
      { address: far, zone: 'b', weight: 5 },
      { address: near, zone: 'a' },
    ];
    const { url } = await proxyTo(t, nodes, { cluster: { zone: 'a' } });
    t.expect(new Set(await inTurn(20, async () => (await call(url)).text))).toEqual(new Set([new URL(near).port]));
  });

  test('a request that stalls is answered by another', async (t) => {
    const { result, stalled } = await resultOfHedging(async (handle) => {
      const nodes = await urlsOf(t, 2, (_, response) => handle(response, () => response.end('ok')));
      const { url } = await proxyTo(t, nodes, { cluster: { hedge: true, timeoutMs: 60_000 } });
      return async () => (await call(url)).text;
    });
    t.expect(result).toBe('ok');
    await until(() => stalled.closed);
  });
});
