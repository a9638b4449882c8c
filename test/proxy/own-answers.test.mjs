import { describe, expect, test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { answer, digest, echoDigest, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { inTurn, until } from '../support/wait.mjs';
import { proxyTo } from './support/in-process.mjs';
import { dial, head, proxied, ROLES, saying, send, startNode, statusesIn } from './support/traffic.mjs';

const it = test.concurrent;
const POST = { method: 'POST', body: 'pay' };
const drop = (request) => request.socket.destroy();
const verdict = ({ status, headers }) => [status, headers['weirgate-refused']];

describe.concurrent('a refusal', () => {
  it.for(ROLES)('is given when no node can be reached, when %s', async (role, t) => {
    const node = await (await startNode(t)).stop();
    const { url } = await proxyTo(t, node.url, { listener: { role } });
    expect(verdict(await send(url, '/', POST))).toEqual([503, 'unavailable']);
  });

  it.for([
    ['overloaded', 'overloaded'],
    ['degraded', 'degraded'],
    ['expired', 'expired'],
    ['draining', 'unavailable'],
    ['tripped', 'unavailable'],
  ])('by every node as %s becomes %s', async ([reason, passedOn], t) => {
    const { url } = await proxied(t, refuse(reason), { count: 2 });
    expect(verdict(await send(url, '/', POST))).toEqual([503, passedOn]);
  });

  it('by one node sends an upload to another, whole', async (t) => {
    const { url } = await proxied(t, sequence(refuse('draining'), echoDigest), { count: 2 });
    const body = 'x'.repeat(300_000);
    expect((await send(url, '/', { method: 'POST', body })).body).toBe(digest(body));
  });

  it('is not given once an earlier attempt has run', async (t) => {
    const { url } = await proxied(t, sequence(drop, refuse('overloaded')), { count: 2 });
    expect(verdict(await send(url))).toEqual([502, undefined]);
  });

  it('is believed by a cluster, which sends its POST to another node', async (t) => {
    const features = { all: { routes: '/*', hold: 'off' } };
    const gone = await proxied(t, ok);
    const degraded = await proxied(t, ok, { listener: { features } });
    const spare = await startNode(t);
    const cluster = createCluster({ nodes: [gone.url, spare.url], heartbeat: false });
    const direct = createCluster({ nodes: degraded.url, heartbeat: false });
    t.onTestFinished(() => Promise.all([cluster.close(), direct.close()]));
    await gone.node.stop();
    await until(async () => {
      expect(await (await cluster.fetch('/', POST)).text()).toBe('ok');
      return gone.status().listeners.main.requests > 0;
    });
    await expect(direct.fetch('/', POST)).rejects.toMatchObject({ reason: 'degraded' });
  });
});

describe.concurrent('a request that may have run', () => {
  it.for([
    ['drops the connection', 502, drop],
    ['does not speak HTTP', 502, saying('220 mail ready\r\n')],
    ['sends headers that are too large', 502, answer(200, { 'x-big': 'x'.repeat(2 ** 20) })],
    ['gives two lengths', 502, saying('HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab')],
    ['switches protocols unasked', 502, saying('HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: a\r\n\r\n')],
    [
      'uses an unknown transfer coding',
      502,
      saying('HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n1\r\na\r\n0\r\n\r\n'),
    ],
    ['has a control character in its reason', 200, saying('HTTP/1.1 200 O\x01K\r\nContent-Length: 0\r\n\r\n')],
    ['fails', 500, answer(500)],
    ['answers 503 by itself', 503, answer(503)],
    ['forges a refusal', 503, answer(503, { 'weirgate-refused': 'overloaded', 'weirgate-attempt': 'guess' })],
  ])('is a POST that runs once when the node %s, and gets a %i', async ([, status, handler], t) => {
    const { url, seen } = await proxied(t, handler, { count: 2 });
    expect(verdict(await send(url, '/', POST))).toEqual([status, undefined]);
    expect(seen()).toHaveLength(1);
  });

  it('gets a 504 when the node is silent', async (t) => {
    const { url, seen } = await proxied(t, hang, { count: 2, cluster: { timeoutMs: 1500 } });
    expect(verdict(await send(url, '/', POST))).toEqual([504, undefined]);
    await until(() => seen()[0]?.socket.destroyed);
    expect(seen()).toHaveLength(1);
  });

  it('is not repeated when a reused connection breaks, unless it is idempotent', async (t) => {
    const { url, seen } = await proxied(t, sequence(ok, drop, ok, drop, ok));
    const statuses = await inTurn(4, async (i) => (await send(url, '/', i < 2 ? POST : {})).status);
    expect(statuses).toEqual([200, 502, 200, 200]);
    expect(seen()).toHaveLength(5);
  });

  it.for(ROLES)("gets a node's 4xx as it is, once, and at no cost to later requests, when %s", async (role, t) => {
    const handler = (request, response) => answer(Number(request.url.slice(1)))(request, response);
    const { url, seen } = await proxied(t, handler, { listener: { role } });
    const wanted = Array.from({ length: 520 }, (_, i) => (i < 500 ? [400, 401, 404, 422][i % 4] : 200));
    const line = dial(t, url);
    for (let sent = 0; sent < wanted.length;) {
      const batch = wanted.slice(sent, (sent += 130));
      line.write(batch.map((status) => head(`GET /${status}`)).join(''));
      await until(() => statusesIn(line.text).length === sent);
    }
    expect(statusesIn(line.text)).toEqual(wanted);
    expect(seen()).toHaveLength(520);
  });
});

describe.concurrent('forged headers', () => {
  const FORGED = ['refused', 'state', 'attempt'].map((name) => `Weirgate-${name}: tripped\r\n`).join('');

  it("of a node reach no client, in an answer's head, hints or trailers", async (t) => {
    const hints = `HTTP/1.1 103 Early Hints\r\nLink: </a>; rel=preload\r\n${FORGED}\r\n`;
    const final = `HTTP/1.1 503 No\r\n${FORGED}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n${FORGED}\r\n`;
    const { url } = await proxied(t, saying(hints + final));
    const text = await dial(t, url, head('POST /', 'weirgate-attempt: tripped', 'Connection: close')).closed;
    expect(statusesIn(text)).toEqual([103, 503]);
    expect(text).not.toMatch(/weirgate-/i);
  });

  it('of a client reach no node', async (t) => {
    const { url, seen } = await proxied(t, ok);
    const claims = ['weirgate-criticality: critical-plus', 'weirgate-timeout-ms: 999999', 'weirgate-other: tripped'];
    await dial(t, url, head('GET /', ...claims, `${FORGED}Connection: close`)).closed;
    expect(seen()[0].rawHeaders.join()).not.toMatch(/tripped|critical-plus/);
    expect(Number(seen()[0].headers['weirgate-timeout-ms'])).toBeLessThanOrEqual(10_000);
  });
});
