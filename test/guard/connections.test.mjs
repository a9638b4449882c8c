import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import http from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, it } from 'vitest';
import { createGuard } from '../../src/index.js';
import { reset } from '../../src/transport/http/server/http1/connection.js';
import { until } from '../support/wait.mjs';
import { answersIn, connect, head, NOTICE, REFUSAL, send } from './support/clients.mjs';
import { connectionsOf, guarded, holding, listen, NOTHING_CUT, noticeOf, READY } from './support/servers.mjs';

const WELL_BEFORE_THE_DEADLINE_MS = 15_000;

/** Starts a drain that is past its notice at once, with a connection that it keeps open as a cluster's. */
async function connectThenFinish({ at, guard }) {
  const client = await connect(at);
  client.write(head(`GET ${READY}`, 'weirgate-attempt: a1'));
  await until(() => client.received.endsWith('ready\n'));
  client.received = '';
  return { client, drained: guard.drain() };
}

describe.concurrent('pipelined requests', () => {
  it.for([
    ['the notice', {}],
    ['the finish', noticeOf(0)],
  ])('that were running are all answered in %s, and the last answer closes', async ([, options], t) => {
    const { held, handler } = holding();
    const { at, guard, seen } = await guarded(t, { handler, options });
    const client = await connect(at);
    client.write(head('POST /1') + head('POST /2') + head('POST /3'));
    await until(() => seen.length === 3);
    const drained = guard.drain();
    for (const url of ['/2', '/1', '/3']) held[url].end(url);
    t.expect(await client.closed).toBeUndefined();
    t.expect(answersIn(client.received)).toMatchObject([
      { body: '/1', headers: { 'weirgate-state': 'draining', connection: 'keep-alive' } },
      { body: '/2', headers: { 'weirgate-state': 'draining', connection: 'keep-alive' } },
      { body: '/3', headers: NOTICE },
    ]);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  // Both are answered while their connection is being read, before the request behind them has been seen.
  it.for(['/exempt', READY])('do not run behind an answer to %s that closes the connection', async (path, t) => {
    const handler = (_, response) => response.end();
    const { at, guard, seen } = await guarded(t, { handler, options: { exempt: '/exempt' } });
    const client = await connect(at);
    void guard.drain();
    client.write(head(`GET ${path}`) + head('POST /2'));
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ headers: { connection: 'close' } }]);
    t.expect(seen).not.toContain('/2');
  });

  it('are all answered when they were read together, and only the last answer closes the connection', async (t) => {
    const { at, guard, seen } = await guarded(t, { handler: (_, response) => response.end() });
    const client = await connect(at);
    void guard.drain();
    client.write(head('GET /1') + head('POST /2'));
    await client.closed;
    t.expect(answersIn(client.received).map(({ headers }) => headers.connection)).toEqual(['keep-alive', 'close']);
    t.expect(seen).toEqual(['/1', '/2']);
  });

  it('are refused after the notice, behind the answer to one that was running', async (t) => {
    const { held, handler } = holding();
    const { at, guard, server, seen } = await guarded(t, { handler, options: noticeOf(0) });
    const client = await connect(at);
    client.write(head('POST /1'));
    await until(() => held['/1']);
    const drained = guard.drain();
    client.write(head('POST /2'));
    await until(() => held['/1'].socket.bytesRead === client.socket.bytesWritten);
    held['/1'].end('done');
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 200, body: 'done' }, REFUSAL]);
    t.expect([seen, server.listening, (await drained).refused]).toEqual([['/1'], false, 1]);
  });
});

describe.concurrent.each(['without', 'with'])('"Expect: 100-continue" %s a checkContinue listener', (listener) => {
  const ASKING = head('POST /', 'expect: 100-continue', 'content-length: 2');

  async function start(t, options) {
    const node = await guarded(t, { options });
    if (listener === 'with') {
      node.server.on('checkContinue', (request, response) => {
        response.writeContinue();
        node.server.emit('request', request, response);
      });
    }
    return node;
  }

  it.for(['serving', 'notice'])('is served while %s', async (phase, t) => {
    const { at, guard, seen } = await start(t);
    const client = await connect(at);
    if (phase === 'notice') void guard.drain();
    client.write(ASKING);
    await until(() => client.received);
    client.write('hi');
    await until(() => client.received.endsWith('ok'));
    const headers = phase === 'notice' ? NOTICE : { connection: 'keep-alive' };
    t.expect(answersIn(client.received)).toMatchObject([{ status: 100 }, { status: 200, headers }]);
    t.expect(seen).toEqual(['/']);
  });

  it('is refused after the notice, with no hang and no reset', async (t) => {
    const node = await start(t, noticeOf(0));
    const { client, drained } = await connectThenFinish(node);
    client.write(ASKING);
    await until(() => client.received.endsWith('draining\n'));
    client.write('hi');
    t.expect(await client.closed).toBeUndefined();
    // With no listener, Node says 100 before the guard sees the request.
    t.expect(answersIn(client.received)).toMatchObject(listener === 'with' ? [REFUSAL] : [{ status: 100 }, REFUSAL]);
    t.expect(node.seen).toEqual([]);
    t.expect(await drained).toMatchObject({ refused: 1, cut: NOTHING_CUT });
  });
});

describe.concurrent('a request that a checkContinue listener let in', () => {
  it('is not refused when the listener passes it on after the notice', async (t) => {
    const { at, guard, server } = await guarded(t, { options: noticeOf(0) });
    server.on('checkContinue', (request, response) => {
      void guard.drain();
      response.writeContinue();
      server.emit('request', request, response);
    });
    const answer = await send(at, '/', { method: 'POST', headers: { expect: '100-continue' }, body: 'hi' });
    t.expect(answer).toMatchObject({ status: 200, headers: NOTICE });
  });
});

describe.concurrent('an upload', () => {
  const SIZE = 8 * 2 ** 20;

  /** As blocking clients do, it fails if it cannot write the whole body, whatever answer is waiting. */
  async function uploadWhole(client) {
    client.socket.pause().write(head('POST /', `content-length: ${SIZE}`));
    const error = await new Promise((resolve) => client.socket.write(Buffer.alloc(SIZE), resolve));
    client.socket.resume();
    return { error: error?.code ?? (await client.closed), answers: answersIn(client.received) };
  }

  it('that began before the drain may end after the notice', async (t) => {
    const { at, guard, seen } = await guarded(t, { options: noticeOf(0) });
    const [client, idle] = [await connect(at), await connect(at)];
    client.write(head('POST /', 'content-length: 2') + 'h');
    await until(() => seen.length === 1);
    const drained = guard.drain();
    await idle.closed;
    client.write('i');
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 200, headers: NOTICE }]);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  it('is served in the notice', async (t) => {
    const { at, guard } = await guarded(t);
    const client = await connect(at);
    void guard.drain();
    t.expect(await uploadWhole(client)).toMatchObject({
      error: undefined,
      answers: [{ status: 200, headers: NOTICE }],
    });
  });

  it('is not reset in the notice when the handler answers without reading it', async (t) => {
    const { at, guard } = await guarded(t, { handler: (_, response) => response.writeHead(401).end() });
    const client = await connect(at);
    void guard.drain();
    t.expect(await uploadWhole(client)).toMatchObject({
      error: undefined,
      answers: [{ status: 401, headers: NOTICE }],
    });
  });

  it('that the handler gives up on halfway still gets its answer, and does not hold the drain', async (t) => {
    const handler = async (request, response) => {
      for await (const chunk of request) if (chunk.length > 0) break;
      response.writeHead(413).end();
    };
    const { at, guard } = await guarded(t, { handler });
    const client = await connect(at);
    const drained = guard.drain();
    client.write(head('POST /', `content-length: ${SIZE}`) + 'x');
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 413, headers: NOTICE }]);
    t.expect((await drained).durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
  });

  it('is refused after the notice without a reset', async (t) => {
    const node = await guarded(t, { options: noticeOf(0) });
    const { client, drained } = await connectThenFinish(node);
    t.expect(await uploadWhole(client)).toMatchObject({ error: undefined, answers: [REFUSAL] });
    t.expect(node.seen).toEqual([]);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  it('that is refused and never ends does not hold the drain', async (t) => {
    const { client, drained } = await connectThenFinish(await guarded(t, { options: noticeOf(0) }));
    client.write(head('POST /', 'transfer-encoding: chunked'));
    const timer = setInterval(() => client.write('1\r\nx\r\n'), 20);
    const report = await drained.finally(() => clearInterval(timer));
    t.expect(answersIn(client.received)).toMatchObject([REFUSAL]);
    t.expect(report.durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
  });
});

describe.concurrent.each([
  ['upgrade', head('GET /', 'connection: upgrade', 'upgrade: echo', 'weirgate-attempt: a2')],
  ['connect', head('CONNECT test:1', 'weirgate-attempt: a2')],
])('the %s event', (event, asking) => {
  async function start(t, options) {
    const node = await guarded(t, { options });
    node.server.on(event, (request, socket) => {
      node.seen.push(request.rawHeaders.join());
      socket.write('HTTP/1.1 101 Switching Protocols\r\n\r\n');
      socket.pipe(socket);
    });
    return node;
  }

  it.for(['serving', 'notice'])('fires while %s, and its connection outlives the notice', async (phase, t) => {
    const { at, guard, seen } = await start(t);
    const [client, idle] = [await connect(at), await connect(at)];
    if (phase === 'notice') void guard.drain();
    client.write(asking);
    await until(() => client.received);
    const drained = guard.drain();
    await idle.closed;
    client.socket.end('echo');
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 101, body: 'echo' }]);
    t.expect(seen).toEqual([t.expect.not.stringContaining('a2')]);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  it('is refused after the notice', async (t) => {
    const node = await start(t, noticeOf(0));
    const { client, drained } = await connectThenFinish(node);
    client.write(asking);
    t.expect(await client.closed).toBeUndefined();
    t.expect(answersIn(client.received)).toMatchObject([REFUSAL]);
    t.expect(client.received).toContain('weirgate-attempt: a2');
    t.expect(node.seen).toEqual([]);
    t.expect(await drained).toMatchObject({ refused: 1, cut: NOTHING_CUT });
  });
});

describe.concurrent('a client that trickles its headers', () => {
  async function trickleIntoTheFinish(t) {
    const node = await guarded(t, { options: noticeOf(500) });
    const client = await connect(node.at);
    client.write('GET / HTTP/1.1\r\nhost: test\r\nx-slow: ');
    const timer = setInterval(() => client.write('x'), 20);
    t.onTestFinished(() => clearInterval(timer));
    return { ...node, client, timer, drained: node.guard.drain() };
  }

  it('is refused, and not dropped, when they end just after the notice', async (t) => {
    const { guard, client, timer, seen } = await trickleIntoTheFinish(t);
    await until(() => guard.signal.aborted);
    clearInterval(timer);
    client.write('\r\n\r\n');
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([REFUSAL]);
    t.expect(seen).toEqual([]);
  });

  it('cannot hold the drain until its deadline', async (t) => {
    const { server, at, guard } = await guarded(t, { options: noticeOf(0) });
    const client = await connect(at);
    await until(async () => (await connectionsOf(server)) === 1);
    client.write('GET / HTTP/1.1\r\nx-slow: ');
    const timer = setInterval(() => client.write('x'), 20);
    const report = await guard.drain().finally(() => clearInterval(timer));
    await client.closed;
    t.expect(report.durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
  });
});

describe.concurrent('connections made before the guard', () => {
  async function guardLate(t, options) {
    const { held, handler } = holding();
    const server = http.createServer(handler);
    // As Fastify has it: far too long to wait for.
    server.keepAliveTimeout = 72_000;
    const client = await connect(await listen(t, server));
    client.write(head('GET /early'));
    await until(() => held['/early']);
    return { held, client, guard: createGuard(server, options) };
  }

  it('are guarded from their next request', async (t) => {
    const { held, client, guard } = await guardLate(t);
    held['/early'].end();
    const drained = guard.drain();
    client.write(head(`GET ${READY}`));
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 200 }, REFUSAL]);
    t.expect((await drained).durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
  });

  it('hold the drain while their request runs, and are closed once idle', async (t) => {
    const { held, client, guard } = await guardLate(t, noticeOf(0));
    const drained = guard.drain();
    // Well past the time after which an idle connection is closed.
    await sleep(600);
    t.expect(guard.snapshot().phase).toBe('finish');
    held['/early'].end('done');
    t.expect((await drained).durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
    await until(() => client.socket.closed);
    t.expect(answersIn(client.received)).toMatchObject([{ body: 'done' }]);
  });

  it('are cut at the deadline', async (t) => {
    const { client, guard } = await guardLate(t, noticeOf(0, { deadlineMs: 300 }));
    t.expect((await guard.drain()).durationMs).toBeGreaterThanOrEqual(300);
    await until(() => client.socket.closed);
  });
});

describe.concurrent('HTTP/1.0', () => {
  it('gets heartbeats, and the notice', async (t) => {
    const { at, guard } = await guarded(t);
    const ask = async (request) => {
      const client = await connect(at);
      client.write(request);
      await client.closed;
      return answersIn(client.received);
    };
    t.expect(await ask(`GET ${READY} HTTP/1.0\r\n\r\n`)).toMatchObject([{ status: 200, body: 'ready\n' }]);
    void guard.drain();
    t.expect(await ask('GET / HTTP/1.0\r\nconnection: keep-alive\r\n\r\n')).toMatchObject([
      { body: 'ok', headers: NOTICE },
    ]);
  });

  it('sees a reset where a plain close would make a cut body look whole', async (t) => {
    const handler = (_, response) => response.write('half');
    const { at, guard } = await guarded(t, { handler, options: noticeOf(0, { deadlineMs: 0 }) });
    const client = await connect(at);
    client.write('GET / HTTP/1.0\r\n\r\n');
    await until(() => client.received.endsWith('half'));
    t.expect((await guard.drain()).cut.requests).toBe(1);
    t.expect(await client.closed).toBe('ECONNRESET');
  });
});

it('a connection that is cut just as it is being ended gives its descriptor back', async (t) => {
  const server = http.createServer();
  const at = await listen(t, server);
  const [[socket]] = await Promise.all([once(server, 'connection'), connect(at)]);
  const seen = [];
  for (const event of ['error', 'close']) socket.on(event, () => seen.push(event));
  socket.end();
  await new Promise((done) => process.nextTick(done));
  reset(socket);
  await until(() => seen.length > 0);
  t.expect(seen).toEqual(['close']);
});

describe.concurrent('a Unix socket', () => {
  it('drains as a port does, to the cut', async (t) => {
    if (process.platform === 'win32') t.skip('Windows has named pipes instead');
    const folder = mkdtempSync(join(tmpdir(), 'guard-'));
    t.onTestFinished(() => rmSync(folder, { recursive: true }));
    const handler = (request, response) => (request.url === '/stream' ? response.write('half') : response.end('ok'));
    const where = { path: join(folder, 'socket') };
    const { at, guard } = await guarded(t, { handler, where, options: { drain: { deadlineMs: 4000 } } });
    t.expect((await send(at, READY)).status).toBe(200);
    const drained = guard.drain();
    const stream = send(at, '/stream').catch((error) => error);
    t.expect(await send(at)).toMatchObject({ body: 'ok', headers: NOTICE });
    t.expect((await drained).cut).toEqual({ requests: 1, upgrades: 0 });
    t.expect(await stream).toMatchObject({ code: 'ECONNRESET' });
    await t.expect(send(at)).rejects.toMatchObject({ code: 'ENOENT' });
  });
});
