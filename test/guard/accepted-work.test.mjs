import dns from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import fastify from 'fastify';
import { beforeAll, describe, it, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { createGuard, createMemoryQueue } from '../../src/index.js';
import { makeCertificates } from '../support/certificates.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { connect, head, NOTICE, send } from './support/clients.mjs';
import { loadFrameworks, SERVERS } from './support/frameworks.cjs';
import { guarded, holding, listen, NOTHING_CUT, noticeOf, READY } from './support/servers.mjs';

beforeAll(loadFrameworks);

/** Checks that the drain goes on, and that it ends once `end` has been called. */
async function expectDrainToAwait(t, guard, end) {
  const drained = guard.drain();
  await sleep(400);
  t.expect(guard.snapshot().phase).toBe('finish');
  await end();
  const report = await drained;
  t.expect(report.cut).toEqual(NOTHING_CUT);
  t.expect(report.durationMs).toBeLessThan(15_000);
}

describe.concurrent('a complete request whose sender has left', () => {
  const post = (id) => `${head('POST /', 'content-type: application/json', 'content-length: 8')}{"id":${id}}`;

  it.for(Object.keys(SERVERS))('runs with its body on %s, though it had to wait', async (name, t) => {
    const ids = [];
    const server = await SERVERS[name](async (_, { id }) => (ids.push(id), 'ok'));
    const guard = createGuard(server);
    if (!server.listening) await once(server, 'listening');
    const client = await connect(await listen(t, server));
    // Read in one piece with the hang-up, and each start uses up a slice.
    server.prependListener('request', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3));
    client.socket.end([0, 1, 2, 3, 4, 5, 6, 7].map(post).join(''));
    await client.closed;
    await until(() => ids.length + guard.snapshot().left === 8, 5000);
    t.expect(ids).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  });

  it.for([
    ['an ordinary route', {}],
    ['an exempt route', { exempt: '/' }],
    ['observe-only mode', { observeOnly: true }],
  ])('is awaited by the drain, in %s', async ([, options], t) => {
    const { held, handler } = holding();
    const { at, guard } = await guarded(t, { handler, options: { ...options, ...noticeOf(0) } });
    const client = await connect(at);
    client.write(head('POST /'));
    await until(() => held['/']);
    held['/'].writeHead(202);
    client.socket.resetAndDestroy();
    await expectDrainToAwait(t, guard, () => held['/'].end());
  });

  it('is awaited no longer than a handler that looked `end` up before it left', async (t) => {
    let finish;
    const handler = async (_, response) => response.end(await new Promise((resolve) => (finish = resolve)));
    const { at, guard } = await guarded(t, { handler, options: noticeOf(0) });
    const client = await connect(at);
    client.write(head('POST /'));
    await until(() => finish);
    client.socket.resetAndDestroy();
    await expectDrainToAwait(t, guard, () => finish('done'));
  });

  it.for([
    ['pipes a stream that has yet to give anything', (response) => new PassThrough().pipe(response)],
    [
      'pipes a stream once its client has left',
      (response) => response.on('close', () => new PassThrough().pipe(response)),
    ],
    ['has begun a stream', (response) => response.write('event')],
    ['has closed the connection itself', (response) => response.socket.destroy()],
  ])('holds up no drain if its handler %s', async ([, act], t) => {
    const { at, guard, seen } = await guarded(t, { handler: (_, response) => act(response), options: noticeOf(0) });
    const client = await connect(at);
    client.write(head('GET /'));
    await until(() => seen.length === 1);
    client.socket.destroy();
    t.expect((await guard.drain()).durationMs).toBeLessThan(15_000);
  });
});

it.concurrent('pipelined requests start in their order, whatever their criticality', async (t) => {
  const classify = ({ url }) => (url === '/read' ? 'critical-plus' : 'sheddable');
  const { at, seen } = await guarded(t, { options: { classify } });
  const client = await connect(at);
  client.write(head('PUT /write') + head('DELETE /remove') + head('GET /read', 'connection: close'));
  await client.closed;
  t.expect(seen).toEqual(['/write', '/remove', '/read']);
});

describe.concurrent('observe-only mode', () => {
  it("leaves a stranger's deadline in the request", async (t) => {
    const handler = ({ headers }, response) => response.end(headers['weirgate-timeout-ms']);
    const { at } = await guarded(t, { handler, options: { observeOnly: true } });
    t.expect((await send(at, '/', { headers: { 'weirgate-timeout-ms': 7 } })).body).toBe('7');
  });

  it('starts each handler as its request is read, in order', async (t) => {
    const order = [];
    const server = http.createServer((request, response) => (order.push(`ran ${request.url}`), response.end()));
    const classify = ({ url }) => (url === '/b' ? 'critical-plus' : 'sheddable');
    createGuard(server, { observeOnly: true, maxConcurrency: 1, classify });
    const emit = server.emit.bind(server);
    server.emit = (event, ...rest) => (emit(event, ...rest), event === 'request' && order.push('read'), true);
    const client = await connect(await listen(t, server));
    client.socket.end(head('GET /a', 'weirgate-timeout-ms: 0') + head('GET /b'));
    await client.closed;
    t.expect(order).toEqual(['ran /a', 'read', 'ran /b', 'read']);
  });
});

describe.concurrent('deferrable work that runs at once', () => {
  async function running(t) {
    const { guard } = await guarded(t, { options: noticeOf(0) });
    let finish;
    const work = () => new Promise((done) => (finish = done));
    const job = guard.feature('receipts').defer(work, { queue: createMemoryQueue() });
    void job.run({});
    return { guard, job, finish };
  }

  it('is awaited by the drain', async (t) => {
    const { guard, finish } = await running(t);
    await expectDrainToAwait(t, guard, finish);
  });

  it('is awaited by close', async (t) => {
    const { job, finish } = await running(t);
    t.expect(await Promise.race([job.close(), sleep(50, 'open')])).toBe('open');
    finish();
    await job.close();
  });
});

describe.concurrent.for(['http', 'https'])('a guard that comes after connections over %s', (scheme) => {
  async function serving(t, handler) {
    const { ca, server: identity } = scheme === 'https' ? await makeCertificates() : {};
    const server = ca ? https.createServer(identity, handler) : http.createServer(handler);
    return { server, at: { ...(await listen(t, server)), ca } };
  }

  it('sends a response that has been ended to its last byte', async (t) => {
    const size = 32 * 2 ** 20;
    const { server, at } = await serving(t, (_, response) => response.end(Buffer.alloc(size)));
    const [response] = await once((at.ca ? https : http).get({ ...at, agent: false }), 'response');
    await expectDrainToAwait(t, createGuard(server, noticeOf(0)), async () =>
      t.expect(await response.reduce((bytes, chunk) => bytes + chunk.length, 0)).toBe(size),
    );
  });

  it('cuts and reports what is left at the deadline', async (t) => {
    const { held, handler } = holding();
    const { server, at } = await serving(t, handler);
    const sockets = new WebSocketServer({ server });
    t.onTestFinished(() => sockets.close());
    const socket = new WebSocket(`${at.ca ? 'wss' : 'ws'}://${at.host}:${at.port}`, { ca: at.ca }).on(
      'error',
      () => {},
    );
    const answer = send(at).catch(({ code }) => code);
    await Promise.all([once(socket, 'open'), until(() => held['/'])]);
    const closed = once(socket, 'close');
    t.expect((await createGuard(server, noticeOf(0, { deadlineMs: 100 })).drain()).cut).toEqual({
      requests: 1,
      upgrades: 1,
    });
    t.expect([await answer, (await closed)[0]]).toEqual(['ECONNRESET', 1006]);
  });
});

describe('Fastify on a localhost with two addresses', () => {
  it.for(['before', 'after'])('is guarded on both, by a guard that is made %s it listens', async (when, t) => {
    const { lookup } = dns;
    const both = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
    const mock = vi.spyOn(dns, 'lookup').mockImplementation((name, ...rest) => {
      if (name !== 'localhost') return lookup(name, ...rest);
      process.nextTick(rest.at(-1), null, ...(rest[0].all ? [both] : [both[0].address, 4]));
    });
    t.onTestFinished(() => mock.mockRestore());
    let answer;
    const app = fastify().get('/', () => new Promise((done) => (answer = done)));
    const options = { name: 'shop', ...noticeOf(0) };
    const early = when === 'before' && createGuard(app.server, options);
    await app.listen({ port: 0 });
    const at = { host: '127.0.0.2', port: app.server.address().port };
    const pending = send(at);
    await until(() => answer);
    const guard = early || createGuard(app.server, options);
    t.expect((await send(at, READY)).headers['weirgate-service']).toBe('shop');
    await expectDrainToAwait(t, guard, () => answer('done'));
    t.expect(await pending).toMatchObject({ body: 'done', headers: early ? NOTICE : {} });
    await t.expect(send(at)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  });
});

describe.concurrent('under maxConcurrency, slow uploads', () => {
  it('leave their places to others, and end one at a time', async (t) => {
    const working = [];
    const handler = (request, response) =>
      text(request).then((body) => (body ? working.push(response) : response.end()));
    const { at, guard } = await guarded(t, { handler, options: { maxConcurrency: 1 } });
    const clients = [];
    await until(async () => {
      const client = await connect(at);
      client.write(`${head('POST /', 'content-length: 2')}a`);
      await sleep(150);
      return guard.snapshot().running > clients.length && clients.push(client) === 3;
    });
    await until(async () => (await send(at)).status === 200);
    await together(3, (i) => clients[i].write('b'));
    for (let ended = 1; ended <= 3; ended++) {
      await until(() => working.length >= ended);
      await sleep(30);
      t.expect(working).toHaveLength(ended);
      working.at(-1).end();
    }
    await until(() => guard.snapshot().running === 0);
  });
});
