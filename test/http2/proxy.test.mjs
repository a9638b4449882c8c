/** The proxy between the two versions of HTTP. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent, createServer as createHttp1Server, request as http1Request } from 'node:http';
import { constants, createServer } from 'node:http2';
import { get } from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { describe, test } from 'vitest';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { makeCertificates } from '../support/certificates.mjs';
import { digest } from '../support/nodes.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import * as raw from './support/frames.mjs';
import { abortable, answerOn, ask, clientOf, holding, listening, ok, startNode } from './support/peers.mjs';

const { NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR, NGHTTP2_NO_ERROR } = constants;

/** `handler` is in the style of `node:http`. */
function nodeOn(t, version, handler) {
  const listener = (request, response) =>
    request.url.startsWith('/_weirgate') ? response.writeHead(404).end() : handler(request, response);
  return version === '2' ? listening(t, createServer(listener)) : listening(t, createHttp1Server(listener), 'http');
}

/** Each begins a request, and gives its writable side and the promise of its answer. `trailers` follow its body. */
const CLIENTS = {
  1.1(_, { url }, { method = 'GET', path = '/', headers, trailers } = {}) {
    const request = http1Request(url + path, { method, headers, agent: false }).on('error', () => {});
    if (trailers) request.addTrailers(trailers);
    const answer = once(request, 'response').then(
      async ([response]) => {
        const bytes = Buffer.concat(await response.toArray().catch(() => []));
        return {
          status: response.statusCode,
          headers: response.headers,
          trailers: response.trailers,
          bytes,
          isCut: !response.complete,
        };
      },
      () => ({ isCut: true }),
    );
    return { request, answer, abort: () => request.destroy() };
  },
  2(t, proxy, { method = 'GET', path = '/', headers, trailers } = {}) {
    const aborting = new AbortController();
    const options = { signal: aborting.signal, waitForTrailers: trailers !== undefined };
    const request = clientOf(t, proxy).request({ ':method': method, ':path': path, ...headers }, options);
    request.on('wantTrailers', () => request.sendTrailers(trailers));
    const answer = answerOn(request).then((all) => ({ ...all, isCut: all.reset !== NGHTTP2_NO_ERROR }));
    return { request, answer, abort: () => aborting.abort() };
  },
};

describe.concurrent.for([
  ['2', '2'],
  ['2', '1.1'],
  ['1.1', '2'],
])('from HTTP/%s to HTTP/%s', ([from, to]) => {
  async function through(t, handler, asked, config) {
    const proxy = await proxyTo(t, (await nodeOn(t, to, handler)).url, config);
    return { proxy, ...CLIENTS[from](t, proxy, asked) };
  }

  test('headers pass both ways, less those of one hop', async (t) => {
    let seen;
    const handler = (request, response) => {
      seen = request;
      response.writeHead(201, { 'set-cookie': ['a=1', 'b=2'], 'x-name': 'caf\xe9' }).end(Buffer.from('ok'));
    };
    const headers = { cookie: ['a=1', 'b=2'], 'x-list': ['1', '2'], 'weirgate-attempt': 'a1', te: 'trailers' };
    const { request, answer, proxy } = await through(t, handler, { path: '/a%20b?c=d', headers });
    request.end();
    t.expect(await answer).toMatchObject({
      status: 201,
      headers: { 'set-cookie': ['a=1', 'b=2'], 'x-name': 'caf\xe9', via: `${to} weirgate` },
    });
    t.expect(seen.url).toBe('/a%20b?c=d');
    t.expect(seen.headers).toMatchObject({
      cookie: 'a=1; b=2',
      'x-list': '1, 2',
      via: `${from} weirgate`,
      te: 'trailers',
      'x-forwarded-for': '127.0.0.1',
    });
    t.expect(seen.headers[':authority'] ?? seen.headers.host).toBe(new URL(proxy.url).host);
    t.expect(seen.headers['weirgate-attempt']).not.toBe('a1');
    t.expect(seen.rawHeaders.filter((name) => name === 'cookie')).toHaveLength(1);
  });

  test.for([0, 10, 5e6])('%d bytes pass both ways', async (size, t) => {
    const body = randomBytes(size);
    const { request, answer } = await through(t, (incoming, response) => incoming.pipe(response), { method: 'POST' });
    request.end(body);
    t.expect(digest((await answer).bytes)).toBe(digest(body));
  });

  test('a body passes piece by piece, and its trailers follow', async (t) => {
    const handler = (request, response) => {
      request.on('data', (chunk) => response.write(chunk));
      request.on('end', () => (response.addTrailers({ 'x-sum': request.trailers['x-sum'] }), response.end()));
    };
    const { request, answer } = await through(t, handler, { method: 'POST', trailers: { 'x-sum': '7' } });
    request.write('ping');
    await once(request, 'response');
    request.end('pong');
    t.expect(await answer).toMatchObject({ bytes: Buffer.from('pingpong'), trailers: { 'x-sum': '7' }, isCut: false });
  });

  test.for([
    ['HEAD', 200],
    ['GET', 204],
    ['GET', 304],
  ])('%s gets its %d with no body', async ([method, status], t) => {
    const { request, answer } = await through(t, (_, response) => response.writeHead(status).end(), { method });
    request.end();
    t.expect(await answer).toMatchObject({ status, bytes: Buffer.alloc(0), isCut: false });
  });

  test('an answer that is cut does not look whole', async (t) => {
    let cut;
    const handler = (_, response) => (response.write('part'), (cut = () => (response.stream ?? response).destroy()));
    const { request, answer } = await through(t, handler);
    await once(request.end(), 'response');
    cut();
    t.expect((await answer).isCut).toBe(true);
  });

  test('a client that leaves stops the request on the node', async (t) => {
    let response;
    const { request, abort } = await through(t, (_, given) => (response = given));
    request.end();
    await until(() => response);
    abort();
    await t.expect(once(response, 'close')).resolves.toBeDefined();
  });

  test('an early answer to a large upload arrives', async (t) => {
    const { request, answer } = await through(t, (_, response) => response.writeHead(401).end('who?'), {
      method: 'POST',
    });
    request.end(Buffer.alloc(3e6));
    t.expect(await answer).toMatchObject({ status: 401, bytes: Buffer.from('who?') });
  });

  test('a node that is late gets a 504 in its place', async (t) => {
    const { request, answer } = await through(t, () => {}, {}, { cluster: { timeoutMs: 100 } });
    request.end();
    t.expect((await answer).status).toBe(504);
  });
});

describe.concurrent('an upload that is cut', () => {
  const begin = Buffer.concat([
    raw.OPENING,
    raw.head(1, { ':method': 'POST' }, 0),
    raw.frame(raw.DATA, 0, 1, Buffer.from('part')),
  ]);
  const CUTS = [
    ['a reset with no error', (client) => client.write(raw.frame(raw.RST_STREAM, 0, 1, raw.words(NGHTTP2_NO_ERROR)))],
    ['CANCEL', (client) => client.write(raw.frame(raw.RST_STREAM, 0, 1, raw.words(NGHTTP2_CANCEL)))],
    ['the end of its connection', (client) => client.end()],
  ];

  test.for(CUTS)('by %s is not ended on a node of HTTP/2', async ([, cut], t) => {
    const node = await raw.rawNode(t, () => {});
    const client = raw.rawClient(
      t,
      await proxyTo(t, node.url, { listener: { role: 'outbound' }, cluster: { heartbeat: false } }),
    );
    client.write(begin);
    await until(() => node.frames.some(({ type }) => type === raw.DATA));
    cut(client);
    await until(() => raw.resetOf(node.frames, 1) !== undefined);
    t.expect(raw.hasEnded(node.frames, 1)).toBe(false);
  });

  test.for(CUTS)('by %s is not ended on a node of HTTP/1.1', async ([, cut], t) => {
    let request;
    const node = await nodeOn(t, '1.1', (given) => (request = given.on('error', () => {}).resume()));
    const client = raw.rawClient(t, await proxyTo(t, node.url));
    client.write(begin);
    await until(() => request);
    cut(client);
    await until(() => request.destroyed);
    t.expect(request.complete).toBe(false);
  });
});

describe.concurrent('one port', () => {
  test('takes a preface that comes byte by byte, and a request of HTTP/1.1 that begins alike', async (t) => {
    const proxy = await proxyTo(t, (await startNode(t)).url);
    const [second, first] = [raw.rawClient(t, proxy), connect(new URL(proxy.url).port, '127.0.0.1').setNoDelay()];
    for (const byte of raw.OPENING.subarray(0, 13)) await sleep(1, second.write(Buffer.of(byte)));
    second.write(Buffer.concat([raw.OPENING.subarray(13), raw.head(1)]));
    await until(() => raw.hasEnded(second.frames, 1));
    const answer = first.toArray();
    for (const piece of ['P', 'R', 'OPFIND / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n'])
      await sleep(10, first.write(piece));
    t.expect((await answer).join('')).toMatch(/^HTTP\/1.1 200/);
  });

  test('takes both versions under TLS, and knows the certificate of a stream', async (t) => {
    const { ca, server, client } = await makeCertificates();
    const node = await startNode(t);
    const proxy = await proxyTo(t, node.url, { listener: { tls: { ...server, ca }, tenant: 'certificate' } });
    const [plain] = await once(get(proxy.url, { ca, ...client, agent: false }), 'response');
    await plain.toArray();
    t.expect((await ask(clientOf(t, proxy, { ca, ...client }))).body).toBe('ok');
    t.expect(node.streams.map((headers) => [headers.via, headers['x-forwarded-proto']])).toEqual([
      ['1.1 weirgate', 'https'],
      ['2 weirgate', 'https'],
    ]);
    t.expect(node.streams[1]['weirgate-tenant']).toBe(node.streams[0]['weirgate-tenant']);
    t.expect(node.streams[1]['weirgate-tenant']).toBeDefined();
  });
});

describe.concurrent('the streams of one connection', () => {
  test('are spread over the nodes', async (t) => {
    const { handler, held, release } = holding();
    const nodes = await together(3, () => startNode(t, handler));
    const client = clientOf(
      t,
      await proxyTo(
        t,
        nodes.map(({ url }) => url),
      ),
    );
    const answers = together(60, () => ask(client));
    await until(() => held.length === 60);
    release();
    await answers;
    for (const { streams } of nodes) t.expect(streams.length).toBeGreaterThanOrEqual(15);
  });

  test('are refused one by one', async (t) => {
    const { handler, held, release } = holding();
    const proxy = await proxyTo(t, (await startNode(t, handler)).url, {
      listener: { maxConcurrency: 1, maxWaitMs: 200 },
    });
    await until(() => proxy.status().listeners.main.ready);
    const client = clientOf(t, proxy);
    const first = ask(client);
    await until(() => held.length === 1);
    t.expect(await ask(client, {}, 'body')).toMatchObject({
      status: 503,
      headers: { 'weirgate-refused': 'overloaded' },
    });
    release();
    t.expect((await first).body).toBe('ok');
  });

  test('each go by their own route', async (t) => {
    const node = await startNode(t);
    const proxy = await proxyTo(t, node.url, {
      listener: { cluster: undefined, routes: [{ host: 'shop.example', cluster: 'main' }] },
    });
    const client = clientOf(t, proxy);
    const statusOf = async (headers) => (await ask(client, headers)).status;
    t.expect(await statusOf({ ':authority': 'shop.example' })).toBe(200);
    t.expect(await statusOf({ ':authority': 'other.example' })).toBe(404);
    t.expect(await statusOf({ ':authority': 'shop.example', host: 'admin.example' })).toBe(400);
    t.expect(await statusOf({ ':method': 'CONNECT', ':authority': 'shop.example:443' })).toBe(405);
    t.expect(node.streams).toHaveLength(1);
  });

  test('finish in a drain, between two GOAWAYs', async (t) => {
    const { handler, held, release } = holding();
    const proxy = await proxyTo(t, (await startNode(t, handler)).url);
    const client = clientOf(t, proxy);
    const running = ask(client);
    await until(() => held.length === 1);
    const drained = proxy.proxy.drain('inbound', true);
    await until(() => client.goaways.length >= 2);
    release();
    t.expect([(await running).body, ...client.goaways.slice(0, 2)]).toEqual(['ok', 2 ** 31 - 1, 1]);
    t.expect((await drained).main.cut.requests).toBe(0);
  });

  test('get hints, a fallback, and headers that HTTP/2 allows only once', async (t) => {
    const node = await nodeOn(t, '1.1', (request, response) => {
      if (request.url === '/broken') return response.destroy();
      response.writeEarlyHints({ link: '</a.css>; rel=preload' });
      response.writeHead(200, ['ETag', '"a"', 'ETag', '"a"', 'HTTP2-Settings', 'x', 'Constructor', 'y']).end();
    });
    const client = clientOf(
      t,
      await proxyTo(t, node.url, { listener: { routes: [{ path: '/broken', fallback: { body: '[]' } }] } }),
    );
    t.expect(await ask(client)).toMatchObject({
      headers: { etag: '"a"', constructor: 'y' },
      hints: [{ ':status': 103 }],
    });
    t.expect(await ask(client, { ':path': '/broken' })).toMatchObject({
      body: '[]',
      headers: { 'weirgate-state': 'degraded' },
    });
  });
});

describe.concurrent('a client past a limit', () => {
  async function limited(t, listener, handler = ok) {
    const node = await startNode(t, (stream, headers) => (headers[':path'] === '/other' ? ok : handler)(stream), {
      maxHeaderListPairs: 1000,
      maxSessionMemory: 1000,
    });
    const proxy = await proxyTo(t, node.url, { listener });
    const other = clientOf(t, proxy);
    return { node, proxy, othersAreServed: async () => (await ask(other, { ':path': '/other' })).body === 'ok' };
  }

  test('on streams has those beyond it refused', async (t) => {
    const { node, proxy, othersAreServed } = await limited(t, { maxStreams: 2 }, () => {});
    const client = raw.rawClient(t, proxy);
    client.write(Buffer.concat([raw.OPENING, raw.head(1), raw.head(3), raw.head(5)]));
    await until(() => raw.resetOf(client.frames, 5) !== undefined && node.streams.length === 2);
    t.expect(raw.resetOf(client.frames, 5)).toBe(constants.NGHTTP2_REFUSED_STREAM);
    t.expect(await othersAreServed()).toBe(true);
  });

  test('on headers is told so, and keeps its connection', async (t) => {
    const { node, proxy } = await limited(t, { maxHeaderBytes: 2048 });
    const client = clientOf(t, proxy);
    const many = Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`x${i}`, '1']));
    t.expect((await ask(client, many)).status).toBe(200);
    t.expect((await ask(client, { 'x-long': 'x'.repeat(3000) })).status).toBe(431);
    t.expect((await ask(client, { 'x-long': 'x'.repeat(20_000) })).reset).toBe(constants.NGHTTP2_ENHANCE_YOUR_CALM);
    t.expect((await ask(client)).status).toBe(200);
    t.expect(node.streams).toHaveLength(2);
  });

  test('on resets loses its connection, and none of them reaches a node', async (t) => {
    const { node, proxy, othersAreServed } = await limited(t, {});
    const client = raw.rawClient(t, proxy);
    const ids = Array.from({ length: 5000 }, (_, i) => 2 * i + 1);
    client.write(
      Buffer.concat([
        raw.OPENING,
        ...ids.flatMap((id) => [raw.head(id), raw.frame(raw.RST_STREAM, 0, id, raw.words(NGHTTP2_CANCEL))]),
      ]),
    );
    await until(() => client.destroyed);
    t.expect(await othersAreServed()).toBe(true);
    t.expect(node.streams.length).toBeLessThan(5);
  });

  test.for([
    ['an upload', { ':method': 'POST' }, () => {}],
    ['a download', {}, (stream) => stream.end(Buffer.alloc(1e6))],
  ])('on time for %s has that stream reset', async ([, headers, handler], t) => {
    const { proxy } = await limited(t, { clientIdleMs: 200 }, handler);
    const client = raw.rawClient(t, proxy);
    client.write(Buffer.concat([raw.OPENING, raw.head(1, headers, headers[':method'] ? 0 : raw.END_STREAM)]));
    await until(() => raw.resetOf(client.frames, 1) !== undefined);
    t.expect([raw.resetOf(client.frames, 1), raw.hasEnded(client.frames, 1)]).toEqual([NGHTTP2_CANCEL, false]);
  });

  test('on time with no stream is sent away', async (t) => {
    const client = clientOf(t, (await limited(t, { keepAliveMs: 1000 })).proxy);
    await ask(client);
    await until(() => client.destroyed);
    t.expect(client.goaways.length).toBeGreaterThan(0);
  });

  test('on buffered bytes loses streams, and another that reads slowly does not', async (t) => {
    // 1100 of these are past the limit of 256 MiB.
    const body = Buffer.alloc(260_000);
    const { proxy } = await limited(t, { maxStreams: 2000 }, (stream) => stream.end(body));
    const [greedy, slow] = [clientOf(t, proxy, { settings: { initialWindowSize: 0 } }), clientOf(t, proxy)];
    const kept = slow.request();
    await once(kept, 'response');
    const hoard = Array.from({ length: 1100 }, () => abortable(greedy, {}));
    await until(
      () => proxy.logs.some(({ event }) => event === 'cut') && hoard.some(({ rstCode }) => rstCode === NGHTTP2_CANCEL),
    );
    t.expect(await answerOn(kept)).toMatchObject({ bytes: { length: body.length }, reset: NGHTTP2_NO_ERROR });
  });

  test('on connections gives way if it is idle', async (t) => {
    const node = await startNode(t);
    const proxy = await proxyTo(t, node.url, { listener: { maxConnections: 1 } });
    const idle = clientOf(t, proxy);
    await ask(idle);
    await until(async () => (await ask(clientOf(t, proxy))).status === 200);
    t.expect(idle.destroyed).toBe(true);
  });
});

test('an answer that a node resets is reset with an error', async (t) => {
  const node = await startNode(t, (stream) => stream.write('part', () => stream.destroy()));
  const client = raw.rawClient(t, await proxyTo(t, node.url));
  client.write(Buffer.concat([raw.OPENING, raw.head(1)]));
  await until(() => raw.resetOf(client.frames, 1) !== undefined);
  t.expect([raw.resetOf(client.frames, 1), raw.hasEnded(client.frames, 1)]).toEqual([NGHTTP2_INTERNAL_ERROR, false]);
});

describe.concurrent('an answer of a known length whose stream stays open', () => {
  async function start(t, handler) {
    const node = await startNode(t, (stream, headers) => (headers[':path'] === '/next' ? ok : handler)(stream));
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    t.onTestFinished(() => agent.destroy());
    const proxy = await proxyTo(t, [node.url]);
    const begin = (path, method) => http1Request(proxy.url + path, { agent, method });
    async function answerTo(request) {
      const [response] = await once(request, 'response');
      return [response.statusCode, Buffer.concat(await response.toArray()).length, request.reusedSocket];
    }
    return { begin, answerTo };
  }

  test.for([
    [2, 'end'],
    [2, 'destroy'],
    [0, 'end'],
    [1e6, 'end'],
  ])('holds up no later request of HTTP/1.1, with %d bytes and a late %s', async ([size, ending], t) => {
    let open;
    const { begin, answerTo } = await start(t, (stream) => {
      (open = stream).respond({ 'content-length': size });
      stream.write(Buffer.alloc(size));
    });
    t.expect(await answerTo(begin('/').end())).toEqual([200, size, false]);
    t.expect(await answerTo(begin('/next', 'POST').end())).toEqual([200, 2, true]);
    t.expect(open.closed).toBe(false);
    await once(open[ending](), 'close');
    t.expect(await answerTo(begin('/next', 'POST').end())).toEqual([200, 2, true]);
  });

  test('lets the upload go on', async (t) => {
    let uploaded;
    const { begin, answerTo } = await start(t, (stream) => {
      stream.respond({ ':status': 202, 'content-length': 0 });
      uploaded = stream.iterator({ destroyOnReturn: false });
    });
    const request = begin('/', 'POST');
    request.write('early, ');
    t.expect(await answerTo(request)).toEqual([202, 0, false]);
    request.end('late');
    t.expect(await text(uploaded)).toBe('early, late');
  });
});
