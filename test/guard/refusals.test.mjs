import { once } from 'node:events';
import http from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { beforeAll, describe, it } from 'vitest';
import { createGuard } from '../../src/index.js';
import { resultOf } from '../support/clients.mjs';
import { digest, echoDigest } from '../support/nodes.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { answersIn, connect, head, send } from './support/clients.mjs';
import { loadFrameworks, SERVERS } from './support/frameworks.cjs';
import { clusterOf, fullGuard, OVERLOADED, settled, startWorker } from './support/load.mjs';
import { addressOf, runScript } from './support/processes.mjs';
import { guarded, holding, listen, NOTHING_CUT, noticeOf } from './support/servers.mjs';

beforeAll(loadFrameworks);

const booksOf = (t, { guard }) => settled(t, () => guard.snapshot());

describe.concurrent('maxConcurrency', () => {
  it.for(['Express', 'Fastify', 'Koa', 'Hono'])(
    'refuses before %s sees the request, also in a drain',
    async (name, t) => {
      const seen = [];
      let release;
      const released = new Promise((resolve) => (release = resolve));
      const server = await SERVERS[name]((url) => (seen.push(url), released));
      const guard = createGuard(server, { maxConcurrency: 2, maxWaitMs: 100, ...noticeOf(1500) });
      if (!server.listening) await once(server, 'listening');
      const at = await listen(t, server);
      const post = (path) =>
        send(at, path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' });

      const held = [];
      await inTurn(2, () => (held.push(post('/held')), until(() => seen.length === held.length)));
      t.expect([await send(at, '/get'), await post('/post')]).toMatchObject([OVERLOADED, OVERLOADED]);
      const drained = guard.drain();
      const during = await post('/during');
      t.expect(during).toMatchObject(OVERLOADED);
      t.expect(during.headers).toMatchObject({ 'weirgate-state': 'draining', connection: 'close' });
      release('ok');
      t.expect(await Promise.all(held)).toMatchObject([{ body: 'ok' }, { body: 'ok' }]);
      t.expect((await drained).cut).toEqual(NOTHING_CUT);
      t.expect(seen).toEqual(['/held', '/held']);
      t.expect(await booksOf(t, { guard })).toMatchObject({ started: 2, refused: { overloaded: 3 } });
    },
  );

  it('never runs more than its number at once, and uses them all', async (t) => {
    const open = { now: 0, most: 0 };
    const handler = (_, response) => {
      open.most = Math.max(open.most, ++open.now);
      void until(() => open.most >= 3)
        .then(() => sleep(5))
        .then(() => (open.now--, response.end()));
    };
    const node = await guarded(t, { handler, options: { maxConcurrency: 3 } });
    const answers = await together(40, () => send(node.at));
    t.expect(open.most).toBe(3);
    t.expect((await booksOf(t, node)).started).toBe(answers.filter(({ status }) => status === 200).length);
  });

  it('counts a stream until it ends', async (t) => {
    const { held, handler } = holding();
    const { at, guard } = await guarded(t, { handler, options: { maxConcurrency: 1, maxWaitMs: 100 } });
    const stream = send(at, '/stream');
    await until(() => held['/stream']);
    held['/stream'].write('first');
    t.expect(await send(at)).toMatchObject(OVERLOADED);
    held['/stream'].end();
    await stream;
    t.expect(await booksOf(t, { guard })).toMatchObject({ started: 1 });
  });

  it('goes on after a handler has thrown', async (t) => {
    const program = runScript(
      t,
      `process.on('uncaughtException', (error) => console.log('caught', error.message));
       const { guard } = serve({ maxConcurrency: 4, exempt: '/books' }, (request, response) => {
         if (request.url === '/throw') throw new Error('boom');
         response.end(JSON.stringify(guard.snapshot()));
       });`,
    );
    const at = await addressOf(program);
    const client = await connect(at);
    client.write(head('GET /throw').repeat(3) + head('GET /behind'));
    const books = async () => JSON.parse((await send(at, '/books')).body);
    await until(async () => (await books()).started === 4 && program.lines.length === 4);
    t.expect(program.lines.slice(1)).toEqual(Array(3).fill('caught boom'));
    client.socket.destroy();
    await settled(t, books);
    t.expect((await send(at)).status).toBe(200);
  });
});

describe.concurrent('observe-only mode', () => {
  it.for([
    ['option', { observeOnly: true }, {}],
    ['environment variable', {}, { WEIRGATE_OBSERVE_ONLY: '1' }],
  ])('counts and refuses nothing, by %s', async ([, options, env], t) => {
    const { at, books } = await startWorker(t, { options: { maxConcurrency: 1, maxWaitMs: 0, ...options } }, env);
    const polls = together(4, () => send(at, '/work?poll'));
    await until(async () => (await books()).polls === 4);
    const late = await send(at, '/release', { headers: { 'weirgate-timeout-ms': '0' } });
    t.expect([late, ...(await polls)].map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
    const { observeOnly, observed, refused } = await settled(t, books);
    t.expect([observeOnly, observed, refused]).toEqual([true, { overloaded: 3, expired: 1 }, {}]);
  });
});

describe.concurrent('a refused upload', () => {
  const SIZE = 8 * 2 ** 20;

  it.for(['keep-alive', 'close'])('is heard out on a connection that asks for %s', async (connection, t) => {
    const { at, seen } = await fullGuard(t);
    const client = await connect(at, { allowHalfOpen: true });
    client.write(head('POST /upload', `content-length: ${SIZE}`, `connection: ${connection}`));
    client.write(Buffer.alloc(SIZE / 2));
    await until(() => client.received.includes('overloaded\n') || client.socket.destroyed);
    client.socket.end(Buffer.alloc(SIZE / 2));
    t.expect(await client.closed).toBeUndefined();
    t.expect([answersIn(client.received), seen]).toMatchObject([[OVERLOADED], []]);
  });

  it('that asked first gets its refusal, and the connection serves again', async (t) => {
    const { at, seen, release } = await fullGuard(t);
    const client = await connect(at);
    client.write(head('POST /upload', `content-length: ${SIZE}`, 'expect: 100-continue'));
    await until(() => client.received.includes('100 Continue'));
    client.write(Buffer.alloc(SIZE));
    await until(() => client.received.includes('overloaded\n'));
    await release();
    client.write(head('GET /next', 'connection: close'));
    t.expect(await client.closed).toBeUndefined();
    t.expect(answersIn(client.received)).toMatchObject([{ status: 100 }, OVERLOADED, { status: 200 }]);
    t.expect(seen).toEqual(['/next']);
  });

  it.for([
    ['waits to be asked', 0],
    ['sends it anyway', SIZE],
  ])('is not invited by a server that decides that itself, when the client %s', async ([, sent], t) => {
    const invited = [];
    const server = http.createServer().on('checkContinue', (request) => invited.push(request.url));
    const client = await connect((await fullGuard(t, { server })).at);
    client.write(head('POST /upload', `content-length: ${SIZE}`, 'expect: 100-continue'));
    client.write(Buffer.alloc(sent));
    t.expect(await client.closed).toBeUndefined();
    t.expect([answersIn(client.received), invited]).toMatchObject([[OVERLOADED], []]);
  });
});

describe.concurrent('a cluster whose node refuses', () => {
  it('moves a refused POST to another node, where it runs once', async (t) => {
    const [full, healthy] = [await fullGuard(t), await guarded(t)];
    const cluster = clusterOf(t, [full, healthy]);
    const served = [];
    for (let id = 0; !(full.guard.snapshot().refused.overloaded >= 2); id++) {
      const result = await resultOf(cluster, { method: 'POST', body: 'pay' }, `/${id}`);
      t.expect(result).toBe(200);
      served.push(`/${id}`);
    }
    t.expect([full.seen, healthy.seen]).toEqual([[], served]);
  });

  const bytes = Buffer.alloc(5 * 2 ** 20, 'weirgate');
  const form = new FormData();
  form.set('file', new Blob([bytes.subarray(0, 200_000)]));
  const digestOfFile = async (request, response) => {
    const sent = new Response(await buffer(request), { headers: { 'content-type': request.headers['content-type'] } });
    response.end(digest(Buffer.from(await (await sent.formData()).get('file').arrayBuffer())));
  };

  it.for([
    ['a string', () => 'text', 'text'],
    ['a buffer', () => bytes.subarray(0, 500_000), bytes.subarray(0, 500_000)],
    ['form data', () => form, bytes.subarray(0, 200_000), digestOfFile],
    ['a one-shot stream', () => Readable.from(Array(80).fill(bytes.subarray(0, 65_536))), bytes],
  ])('delivers %s whole, or says that it was refused', async ([kind, body, whole, handler = echoDigest], t) => {
    const [full, healthy] = [await fullGuard(t), await guarded(t, { handler })];
    const cluster = clusterOf(t, [full, healthy]);
    const results = [];
    await until(async () => {
      const call = cluster.fetch('/', { method: 'PUT', body: body(), duplex: 'half' });
      results.push(await call.then((response) => response.text()).catch((error) => error.reason ?? error));
      return full.guard.snapshot().refused.overloaded > 0;
    });
    const allowed = kind === 'a one-shot stream' ? [digest(whole), 'overloaded'] : [digest(whole)];
    for (const result of results) t.expect(allowed).toContain(result);
    t.expect([full.seen.length, healthy.seen.length]).toEqual([
      0,
      results.filter((each) => each !== 'overloaded').length,
    ]);
  });

  it('is pressed while refusals last, and not before or after', async (t) => {
    const full = await fullGuard(t);
    const cluster = clusterOf(t, full);
    t.expect(cluster.pressed).toBe(false);
    t.expect(await resultOf(cluster)).toBe('overloaded');
    t.expect(cluster.pressed).toBe(true);
    await full.release();
    await until(async () => (await resultOf(cluster)) === 200 && !cluster.pressed);
  });

  it("is not pressed by a handler's own errors", async (t) => {
    const cluster = clusterOf(t, await guarded(t, { handler: (_, response) => response.writeHead(503).end() }));
    t.expect(await inTurn(2, () => resultOf(cluster, { method: 'POST' }))).toEqual([503, 503]);
    t.expect(cluster.pressed).toBe(false);
  });

  it('returns to a node whose guard refused its trials', async (t) => {
    let isBroken = false;
    const held = [];
    const handler = ({ url }, response) =>
      url === '/held' ? held.push(response) : response.writeHead(isBroken ? 500 : 200).end();
    const node = await guarded(t, { handler, options: { maxConcurrency: 1, maxWaitMs: 100 } });
    const cluster = clusterOf(t, node, { timeoutMs: 1000 });
    const callUntil = (holds) =>
      until(async () => (await together(4, () => resultOf(cluster)), holds(cluster.snapshot())));
    async function fill() {
      await booksOf(t, node);
      const answer = send(node.at, '/held');
      await until(() => held.length > 0);
      return () => (held.pop().end(), answer);
    }

    let release = await fill();
    await callUntil(({ refused }) => refused.throttled > 0);
    isBroken = true;
    await release();
    await callUntil(({ nodes }) => nodes[0].state === 'out');
    release = await fill();
    isBroken = false;
    const refusedBefore = cluster.snapshot().nodes[0].outcomes.overloaded;
    await callUntil(({ nodes }) => nodes[0].outcomes.overloaded >= refusedBefore + 3);
    t.expect(cluster.snapshot().nodes[0].state).not.toBe('in-service');
    await release();
    await callUntil(({ nodes, refusalRate }) => nodes[0].state === 'in-service' && refusalRate.critical === 0);
    t.expect(await inTurn(20, () => resultOf(cluster))).toEqual(Array(20).fill(200));
  });
});
