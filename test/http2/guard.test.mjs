/** A guard on a `node:http2` server. */
import { once } from 'node:events';
import { constants, createSecureServer, createServer } from 'node:http2';
import { get } from 'node:https';
import fastify from 'fastify';
import { describe, test } from 'vitest';
import { createCluster, createGuard } from '../../src/index.js';
import { makeCertificates } from '../support/certificates.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import * as raw from './support/frames.mjs';
import { abortable, answerOn, ask, clientOf, GRPC, listening, message, reply } from './support/peers.mjs';

const NO_NOTICE = { drain: { maxNoticeMs: 0 } };

async function guarded(t, server, options) {
  const guard = createGuard(server, options);
  const node = await listening(t, server);
  return { ...node, guard, client: clientOf(t, node) };
}

const read = async (readable) => (await readable.toArray()).join('');

/** Each serves with `work`, which is given the request's headers and a way to read its body, and returns the answer's. */
const KINDS = {
  'the stream API': (t, work, options) =>
    guarded(
      t,
      createServer().on('stream', async (stream, headers) => reply(stream, await work(headers, () => read(stream)))),
      options,
    ),
  "a session's streams": (t, work, options) => {
    const onStream = async (stream, headers) => reply(stream, await work(headers, () => read(stream)));
    return guarded(
      t,
      createServer().on('session', (session) => session.on('stream', onStream)),
      options,
    );
  },
  'the compatibility API': (t, work, options) =>
    guarded(
      t,
      createServer(async (request, response) => response.end(await work(request.headers, () => read(request)))),
      options,
    ),
  async Fastify(t, work, options) {
    const app = fastify({ http2: true }).all('*', ({ headers, body }) => work(headers, () => body));
    await app.ready();
    return guarded(t, app.server, options);
  },
};

function gate() {
  const waiting = [];
  return {
    waiting,
    work: () => new Promise((done) => waiting.push(done)),
    open: () => waiting.splice(0).forEach((done) => done('ok')),
  };
}

describe.concurrent.for(Object.entries(KINDS))('with %s', ([, start]) => {
  test('a request is served once, with its body, and its token is hidden', async (t) => {
    const seen = [];
    const { client, guard } = await start(t, async (headers, body) => (seen.push(headers), `got ${await body()}`));
    const answer = await ask(client, { 'content-type': 'text/plain', 'weirgate-attempt': 'a1' }, 'charge');
    t.expect(answer).toMatchObject({ status: 200, body: 'got charge' });
    t.expect(seen.map((headers) => headers['weirgate-attempt'])).toEqual([undefined]);
    await until(() => guard.snapshot().running === 0);
    t.expect(guard.snapshot()).toMatchObject({ requests: 1, outcomes: { success: 1 } });
  });

  test('a heartbeat is answered', async (t) => {
    const { client } = await start(t, () => 'handler', { name: 'shop' });
    const answer = await ask(client, { ':path': '/_weirgate/ready' });
    t.expect(answer).toMatchObject({ body: 'ready\n', headers: { 'weirgate-service': 'shop' } });
  });

  test('each stream of a connection is admitted by itself, the most critical first', async (t) => {
    const { waiting, work, open } = gate();
    const order = [];
    const classify = ({ url }) => (url === '/pay' ? 'critical-plus' : 'sheddable');
    const { client, guard } = await start(t, (headers) => (order.push(headers[':path']), work()), {
      maxConcurrency: 1,
      classify,
    });
    const first = ask(client);
    await until(() => waiting.length === 1);
    const others = ['/browse', '/pay'].map((path) => ask(client, { ':path': path }));
    await until(() => guard.snapshot().waiting === 2);
    await inTurn(3, () => until(() => waiting.length === 1).then(open));
    await Promise.all([first, ...others]);
    t.expect(order).toEqual(['/', '/pay', '/browse']);
  });

  test('a refusal is one that a cluster believes', async (t) => {
    const { waiting, work, open } = gate();
    const node = await start(t, work, { maxConcurrency: 1, maxWaitMs: 20 });
    const cluster = createCluster({ nodes: node.url, retry: false });
    t.onTestFinished(() => cluster.close());
    const first = ask(node.client);
    await until(() => waiting.length === 1);
    await t
      .expect(cluster.fetch('/', { method: 'POST', body: 'x' }))
      .rejects.toMatchObject({ name: 'RefusedError', reason: 'overloaded' });
    open();
    await first;
  });

  test('a stream that is reset keeps its permit until its handler ends', async (t) => {
    const { waiting, work, open } = gate();
    const { client, guard } = await start(t, work, { maxConcurrency: 2 });
    const started = [abortable(client, {}), abortable(client, {})];
    await until(() => waiting.length === 2);
    for (const stream of started) stream.abort();
    const storm = Array.from({ length: 20 }, () => abortable(client, {}));
    await until(() => guard.snapshot().waiting === 20);
    for (const stream of storm) stream.abort();
    await until(() => guard.snapshot().left === 20);
    t.expect([waiting.length, guard.snapshot().running]).toEqual([2, 2]);
    open();
    await sleep(0);
    t.expect(guard.snapshot()).toMatchObject({ running: 0, started: 2 });
  });

  test('a drain sends two GOAWAYs, and lets what runs finish', async (t) => {
    const { waiting, work, open } = gate();
    const node = await start(t, work, NO_NOTICE);
    const idle = clientOf(t, node);
    const running = ask(node.client, { 'weirgate-attempt': 'a1' });
    await until(() => waiting.length === 1 && node.sessions.length === 2);
    const drained = node.guard.drain();
    await until(() => node.client.goaways.length >= 2 && idle.destroyed);
    t.expect(node.client.goaways.slice(0, 2)).toEqual([2 ** 31 - 1, 1]);
    open();
    t.expect(await running).toMatchObject({ body: 'ok', headers: { 'weirgate-state': 'draining' } });
    t.expect((await drained).cut.requests).toBe(0);
  });
});

describe.concurrent('a guard', () => {
  const onStreams = (t, handler, options) => guarded(t, createServer().on('stream', handler), options);

  test.for([
    ['has answered in part', (stream) => stream.respond(), {}],
    ['lacks the end of its request', () => {}, { ':method': 'POST' }],
  ])('counts a handler that %s when its stream is reset', async ([, begin, headers], t) => {
    const held = [];
    const { client, guard } = await onStreams(t, (stream) => (begin(stream), held.push(stream)), { maxConcurrency: 1 });
    const stream = abortable(client, headers);
    await until(() => held.length === 1);
    stream.abort();
    await once(held[0], 'close');
    await sleep(0);
    t.expect(guard.snapshot().running).toBe(1);
    held[0].end();
    t.expect(guard.snapshot().running).toBe(0);
  });

  test('gives a handler the end and the trailers that came while it waited', async (t) => {
    const { waiting, work, open } = gate();
    const server = createServer((request, response) => {
      if (request.url === '/') return void work().then(() => response.end());
      request.on('end', () => response.end(`sum ${String(request.trailers['x-sum'])}`)).resume();
    });
    const { client, guard } = await guarded(t, server, { maxConcurrency: 1 });
    void ask(client);
    await until(() => waiting.length === 1);
    const trailed = client.request({ ':method': 'POST', ':path': '/upload' }, { waitForTrailers: true });
    trailed.on('wantTrailers', () => trailed.sendTrailers({ 'x-sum': '7' })).end('body');
    const answers = [answerOn(trailed), ask(client, { ':path': '/empty' }, '')];
    await until(() => guard.snapshot().waiting === 2);
    await inTurn(2, () => ask(client, { ':path': '/_weirgate/live' }));
    open();
    t.expect((await Promise.all(answers)).map(({ body }) => body)).toEqual(['sum 7', 'sum undefined']);
  });

  test('drops our headers from what a handler relays', async (t) => {
    const { client } = await onStreams(t, (stream) =>
      reply(stream, '', { ':status': 503, 'Weirgate-Refused': 'overloaded' }),
    );
    t.expect((await ask(client)).headers).not.toHaveProperty('weirgate-refused');
  });

  test('refuses a gRPC call with a status, and fails its health check in a drain', async (t) => {
    const { client, guard } = await onStreams(t, () => {}, { drain: { minNoticeMs: 600_000 } });
    guard.feature('echo', { routes: '/test.Echo/*' }).hold('off');
    const refusal = await ask(client, GRPC, message('hi'));
    t.expect(refusal).toMatchObject({
      status: 200,
      isOneFrame: true,
      headers: { 'grpc-status': '14', 'weirgate-refused': 'degraded' },
    });
    void guard.drain();
    await until(() => guard.snapshot().phase === 'notice');
    const health = await ask(client, { ...GRPC, ':path': '/grpc.health.v1.Health/Check' }, message(''));
    t.expect(health).toMatchObject({ bytes: message('\x08\x02'), trailers: { 'grpc-status': '0' } });
  });

  test('tells a stream that crosses the first GOAWAY that it did not run', async (t) => {
    let runs = 0;
    const node = await onStreams(t, (stream) => (runs++, reply(stream, 'ok')), NO_NOTICE);
    const client = raw.rawClient(t, node);
    client.write(Buffer.concat([raw.OPENING, raw.head(1)]));
    await until(() => raw.hasEnded(client.frames, 1));
    client.prependListener('data', () => client.writable && client.write(raw.head(3)));
    await node.guard.drain();
    const lastIds = client.frames
      .filter(({ type }) => type === raw.GOAWAY)
      .map(({ payload }) => payload.readUInt32BE());
    t.expect([runs, ...lastIds.slice(0, 2)]).toEqual([1, 2 ** 31 - 1, 1]);
  });

  test('cuts what is left at the deadline, so that it does not look whole', async (t) => {
    const node = await onStreams(t, (stream) => stream.write('part'), { drain: { maxNoticeMs: 0, deadlineMs: 200 } });
    const client = raw.rawClient(t, node);
    client.write(Buffer.concat([raw.OPENING, raw.head(1)]));
    await until(() => client.frames.some(({ type }) => type === raw.DATA));
    t.expect((await node.guard.drain()).cut.requests).toBe(1);
    await until(() => client.destroyed);
    t.expect(raw.hasEnded(client.frames, 1)).toBe(false);
  });

  test('asks a client that resets many streams to use a new connection, and finishes its others', async (t) => {
    const held = [];
    // These callers keep leaving, so a guard on a busy machine would shed some, and those would not be reset.
    const { client } = await onStreams(t, (stream) => held.push(stream), { observeOnly: true });
    const long = ask(client);
    for (let sent = 100; sent <= 500; sent += 100) {
      const batch = Array.from({ length: 100 }, () => abortable(client, {}));
      await until(() => held.length === sent + 1);
      for (const stream of batch) stream.abort();
      await until(() => held.at(-1).destroyed);
    }
    await until(() => client.goaways.length > 0);
    reply(held[0], 'ok');
    t.expect(await long).toMatchObject({ body: 'ok', reset: constants.NGHTTP2_NO_ERROR });
  });

  test('takes on a connection that is older than itself', async (t) => {
    const node = await listening(
      t,
      createServer((_, response) => response.end('ok')),
    );
    const client = clientOf(t, node);
    await ask(client);
    const guard = createGuard(node.server, NO_NOTICE);
    await together(3, () => ask(client));
    t.expect(guard.snapshot().requests).toBe(3);
    await guard.drain();
    t.expect(client.goaways[0]).toBe(2 ** 31 - 1);
  });

  test('guards and drains both versions on one TLS port', async (t) => {
    const { ca, server: tls } = await makeCertificates();
    const server = createSecureServer({ ...tls, allowHTTP1: true }, ({ httpVersion }, response) =>
      response.end(httpVersion),
    );
    const guard = createGuard(server, NO_NOTICE);
    const node = await listening(t, server, 'https');
    const [plain] = await once(get(node.url, { ca }), 'response');
    t.expect([await read(plain), (await ask(clientOf(t, node, { ca }))).body]).toEqual(['1.1', '2.0']);
    t.expect(guard.snapshot().requests).toBe(2);
    t.expect((await guard.drain()).cut).toEqual({ requests: 0, upgrades: 0 });
    await until(() => node.sockets.size === 0);
  });
});
