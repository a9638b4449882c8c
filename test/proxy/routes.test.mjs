import { describe, expect, test } from 'vitest';
import { answer, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { proxyTo, runProxy } from './support/in-process.mjs';
import { proxied, send, startNode } from './support/traffic.mjs';

const it = test.concurrent;

describe.concurrent('routes', () => {
  it('choose a cluster by host, path, method and header, the first match first', async (t) => {
    const routes = [
      { host: ['a.test', '*.b.test', '[::1]'], cluster: 'host' },
      { path: '/orders/:id', method: 'get', cluster: 'path' },
      { path: '/admin/*', cluster: 'path' },
      { headers: { 'X-Plan': ['free', 'trial'], 'x-user': '*' }, cluster: 'header' },
    ];
    const clusters = {};
    for (const name of ['host', 'path', 'header'])
      clusters[name] = { nodes: (await startNode(t, answer(200, { 'x-cluster': name }))).url };
    const { url } = await runProxy(t, { listeners: { main: { routes } }, clusters });
    for (const [expected, path, headers, method] of [
      ['host', '/orders/1', { host: 'A.Test.:80' }],
      ['host', '/', { host: 'x.y.b.test' }],
      ['host', '/', { host: '[::1]:8080' }],
      ['host', 'http://a.test/', { host: 'other.test' }],
      [404, '/', { host: 'b.test' }],
      [404, '/', { host: 'xb.test' }],
      ['path', '/ORDERS/1/?a=/b'],
      ['path', '/%6frders/1', {}, 'HEAD'],
      [404, '/orders/1', {}, 'POST'],
      [404, '/orders/1/pay'],
      ['path', '/admin'],
      ['path', '/admin/a/../b'],
      [400, '/public/../admin'],
      [400, '/admin/%2e%2e/public'],
      [400, '//admin'],
      ['header', '/', { 'x-plan': 'trial', 'x-user': 'a' }],
      [404, '/', { 'x-plan': 'trial' }],
    ]) {
      const reply = await send(url, path, { headers, method });
      expect(reply.headers['x-cluster'] ?? reply.status, JSON.stringify([path, headers])).toBe(expected);
    }
  });

  it.for([
    [true, 200],
    [false, 404],
  ])('see a claim of criticality only if it is granted: with trust %s', async ([trust, expected], t) => {
    const headers = { 'weirgate-criticality': 'critical-plus' };
    const listeners = { main: { trust, routes: [{ headers, cluster: 'reserved' }] } };
    const { url } = await runProxy(t, { listeners, clusters: { reserved: { nodes: (await startNode(t)).url } } });
    expect((await send(url, '/', { headers })).status).toBe(expected);
  });

  it("keep a request under its node's base path", async (t) => {
    const node = await startNode(t);
    const { url } = await proxyTo(t, `${node.url}/base`);
    for (const path of ['/../a', '/%2E%2e/a', '/..%2fa', '/a\\..\\..\\b', '/..%5ca', '/..;/a'])
      expect((await send(url, path)).status, path).toBe(400);
    await send(url, '/a..b?c=/../');
    expect(node.requests.at(-1).url).toBe('/base/a..b?c=/../');
  });

  it('say what may be sent again, and how long it may take', async (t) => {
    const routes = [
      { path: '/search', idempotent: true },
      { path: '/charge', idempotent: false },
      { path: '/report', timeoutMs: 40_000 },
    ];
    const handler = sequence(answer(500), ok, answer(500), ok);
    const { url, seen } = await proxied(t, handler, { listener: { routes } });
    expect((await send(url, '/search', { method: 'POST', body: 'a' })).status).toBe(200);
    expect((await send(url, '/charge')).status).toBe(500);
    await send(url, '/report');
    expect(Number(seen().at(-1).headers['weirgate-timeout-ms'])).toBeGreaterThan(10_000);
  });
});

it.for([false, true])('gives criticality by class, route and claim, with trust %s', async (trust, t) => {
  const routes = [{ path: '/pay', criticality: 'critical-plus' }];
  const classify = [{ headers: { 'x-plan': 'free' }, criticality: 'sheddable-plus' }];
  const { url, seen } = await proxied(t, ok, { listener: { routes, classify, trust } });
  for (const [expected, path, headers] of [
    // With none given, the node's own choice must stand.
    [undefined, '/'],
    ['critical', '/', { 'weirgate-criticality': 'critical' }],
    ['critical-plus', '/pay'],
    ['sheddable-plus', '/pay', { 'x-plan': 'free' }],
    ['sheddable', '/pay', { 'weirgate-criticality': 'sheddable' }],
    [undefined, '/', { 'weirgate-criticality': 'royal' }],
    [trust ? 'critical-plus' : 'sheddable-plus', '/', { 'x-plan': 'free', 'weirgate-criticality': 'critical-plus' }],
  ]) {
    await send(url, path, { headers });
    expect(seen().at(-1).headers['weirgate-criticality']).toBe(expected);
  }
});

describe.concurrent('a fallback', () => {
  const fallback = { body: '{"items": []}', headers: { 'x-tag': ['a', 'b'] } };

  it.for([
    { trouble: 'a refusal', handler: refuse('overloaded') },
    { trouble: 'a broken connection', handler: (request) => request.socket.destroy() },
    { trouble: 'a timeout', handler: hang, route: { timeoutMs: 100 } },
    { trouble: 'a feature that is off', handler: ok, listener: { features: { all: { routes: '/*', hold: 'off' } } } },
  ])('stands in for $trouble', async ({ handler, route, listener }, t) => {
    const routes = [{ path: '/items', fallback, ...route }];
    const { url } = await proxied(t, handler, { listener: { routes, ...listener } });
    const reply = await send(url, '/items');
    expect(reply).toMatchObject({ status: 200, body: fallback.body });
    expect(reply.headers).toMatchObject({
      'content-type': 'application/json',
      'cache-control': 'no-store',
      'weirgate-state': 'degraded',
      'x-tag': 'a, b',
    });
    expect(reply.headers).not.toHaveProperty('weirgate-refused');
    expect(await send(url, '/items', { method: 'HEAD' })).toMatchObject({ status: 200, body: '' });
  });

  it("does not replace a node's own error", async (t) => {
    const { url } = await proxied(t, answer(500), { listener: { routes: [{ path: '/*', fallback }] } });
    expect(await send(url)).toMatchObject({ status: 500, body: '500' });
  });
});
