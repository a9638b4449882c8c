/** A cluster whose nodes speak HTTP/2. */
import { setMaxListeners } from 'node:events';
import { constants } from 'node:http2';
import { createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import { beforeAll, describe } from 'vitest';
import { makeCertificates } from '../support/certificates.mjs';
import { CLIENTS, resultOf } from '../support/clients.mjs';
import { it, removals, streams, tally } from '../support/rig.mjs';
import { inTurn, rejection, sleep, together, until } from '../support/wait.mjs';
import * as raw from './support/frames.mjs';
import { echo, holding, listening, ok, reply, startNode } from './support/peers.mjs';

const { NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR, NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = constants;
const POST = { method: 'POST', body: 'charge' };
const textOf = async (answer) => (await answer).text();
/** The first attempt goes to the first node. */
const inOrder = (first, second) => [
  { address: first.url, weight: 1e6 },
  { address: second.url, weight: 0.001 },
];

let certificates;
beforeAll(async () => void (certificates = await makeCertificates()));

describe.concurrent('a node at h2c://', () => {
  it('gets many calls on one connection, with their headers', async ({ rig, expect, onTestFinished }) => {
    const node = await startNode({ onTestFinished }, (stream) => reply(stream, 'ok', { 'set-cookie': ['a=1', 'b=2'] }));
    const cluster = rig.cluster(`${node.url}/base`);
    const answers = await together(50, () => cluster.fetch('/orders?id=7', { headers: { 'X-Plan': 'free' } }));
    expect(await Promise.all(answers.map(textOf))).toEqual(Array(50).fill('ok'));
    expect(answers[0].headers.getSetCookie()).toEqual(['a=1', 'b=2']);
    expect(node.streams[0]).toMatchObject({
      ':path': '/base/orders?id=7',
      ':authority': `127.0.0.1:${node.port}`,
      'x-plan': 'free',
    });
    expect(node.sessions).toHaveLength(1);
    expect(cluster.snapshot().nodes[0].address).toBe(`${node.url}/base`);
  });

  const form = new FormData();
  form.set('name', 'payload');
  it.for([
    ['text', 'payload'],
    ['bytes', new TextEncoder().encode('payload').buffer],
    ['a Blob', new Blob(['pay', 'load'])],
    ['a form', form],
    ['pieces', ['pay', 'load']],
    ['a large body', `${'x'.repeat(3e6)}payload`],
  ])('is sent %s whole', async ([, body], { rig, expect, onTestFinished }) => {
    const cluster = rig.cluster(await startNode({ onTestFinished }, echo));
    const answer = await cluster.dispatcher.request({ origin: 'http://orders', path: '/', method: 'POST', body });
    expect(await answer.body.text()).toContain(typeof body === 'string' ? body : 'payload');
  });

  it('is reached through the agent', async ({ rig, expect, onTestFinished }) => {
    const cluster = rig.cluster(await startNode({ onTestFinished }, echo));
    expect(await CLIENTS.agent(cluster, '/', POST)).toMatchObject({ status: 200, text: 'charge' });
  });

  it.for([
    ['a line break in a header', { headers: { 'x-note': 'a\r\nx-admin: 1' } }],
    ['a pseudo-header', { headers: { ':path': '/admin' } }],
    ['a space in the path', { path: '/a b' }],
    ['a wrong length', { method: 'POST', body: 'abc', headers: { 'content-length': '5' } }],
  ])('is not blamed for %s, and is sent nothing', async ([, mistake], { rig, expect, onTestFinished }) => {
    const node = await startNode({ onTestFinished });
    const cluster = rig.cluster(node);
    const error = await rejection(
      cluster.dispatcher.request({ origin: 'http://orders', path: '/', method: 'GET', ...mistake }),
    );
    expect(error.code).toMatch(/INVALID_ARG|LENGTH_MISMATCH/);
    expect(tally(cluster.snapshot())).toEqual({});
    expect(node.streams).toEqual([]);
  });

  it('gets no more streams on a connection than it allows, and none waits', async ({ rig, expect, onTestFinished }) => {
    const { handler, held, release } = holding();
    const node = await startNode({ onTestFinished }, handler, { settings: { maxConcurrentStreams: 4 } });
    const cluster = rig.cluster(node, { heartbeat: false });
    const answers = together(18, () => textOf(cluster.fetch('/', POST)));
    await until(() => held.length === 18);
    expect(node.sessions).toHaveLength(5);
    release();
    expect(await answers).toEqual(Array(18).fill('ok'));
  });

  it('does not take an overload of timeouts for an attack', async ({ rig, expect, onTestFinished }) => {
    const { handler, held, release } = holding();
    const node = await startNode(
      { onTestFinished },
      (stream, { ':path': path }) => path === '/long' && handler(stream),
    );
    const cluster = rig.cluster(node, { windows: false, breaker: false, timeoutMs: 50_000 });
    const long = textOf(cluster.fetch('/long', POST));
    await until(() => held.length === 1);
    for (let sent = 50; sent <= 1500; sent += 50) {
      const leaving = new AbortController();
      setMaxListeners(0, leaving.signal);
      const calls = together(50, () =>
        rejection(cluster.dispatcher.request({ origin: 'http://a', path: '/', method: 'GET', signal: leaving.signal })),
      );
      await until(() => node.streams.length === sent + 1);
      leaving.abort();
      await calls;
    }
    release();
    expect(await long).toBe('ok');
  });

  it('is explained if it speaks only HTTP/1.1', async ({ rig, expect }) => {
    const node = await rig.node();
    const error = await rejection(rig.cluster(`h2c://${node.address}`).fetch('/', POST));
    expect(error).toMatchObject({ reason: 'unavailable', cause: { message: expect.stringMatching(/HTTP\/2/) } });
  });

  it('is explained if it was listed as http://', async ({ rig, expect, onTestFinished }) => {
    const cluster = rig.cluster(`http://127.0.0.1:${(await startNode({ onTestFinished })).port}`);
    await until(() => removals(cluster) > 0);
    const error = await rejection(cluster.fetch('/'));
    expect(error.cause.message).toMatch(/h2c:\/\//);
  });

  it('is held back by a reader that has stopped, and no other stream is', async ({ rig, expect, onTestFinished }) => {
    let written = 0;
    const flood = (stream) => {
      const pour = () => {
        while (!stream.destroyed && (written += 16_384) && stream.write(Buffer.alloc(16_384)));
      };
      stream.on('drain', pour).respond();
      pour();
    };
    const node = await startNode({ onTestFinished }, (stream, headers) =>
      (headers[':path'] === '/flood' ? flood : ok)(stream),
    );
    const cluster = rig.cluster(node);
    const response = await cluster.fetch('/flood');
    expect(await inTurn(100, () => textOf(cluster.fetch('/')))).toEqual(Array(100).fill('ok'));
    expect(written).toBeLessThan(2 ** 20);
    await response.body.cancel();
  });

  it('gets no more time for an upload by being slow to connect', async ({ rig, expect, onTestFinished }) => {
    const node = await startNode({ onTestFinished }, (stream) => setTimeout(() => ok(stream), 700));
    const slow = createServer((socket) => setTimeout(() => node.server.emit('connection', socket), 700));
    const cluster = rig.cluster(await listening({ onTestFinished }, slow), { heartbeat: false, timeoutMs: 1000 });
    const call = cluster.dispatcher.request({ origin: 'http://a', path: '/', method: 'POST', body: ['a', 'b'] });
    expect((await rejection(call)).name).toBe('TimeoutError');
  });

  it('does not keep a finished script alive', async ({ rig, expect, onTestFinished }) => {
    const node = await startNode({ onTestFinished });
    const script = rig.script(
      `console.log(await (await weirgate.createCluster({ nodes: '${node.url}' }).fetch('/')).text());`,
    );
    expect(await script.exited).toBe(0);
    expect(script.stdout).toBe('ok\n');
  });

  it('gets a new connection in place of one that has gone dead', async ({ rig, expect, onTestFinished }) => {
    let dead;
    const node = await raw.rawNode({ onTestFinished }, ({ type, id }, socket) => {
      if (type === raw.HEADERS && socket !== (dead ??= socket))
        socket.write(raw.frame(raw.HEADERS, raw.END_HEADERS | raw.END_STREAM, id, raw.block({ ':status': '204' })));
    });
    const cluster = rig.cluster(node, { heartbeat: false, timeoutMs: 300, breaker: false, windows: false });
    expect((await rejection(cluster.fetch('/'))).name).toBe('TimeoutError');
    await until(async () => (await resultOf(cluster)) === 204);
  });
});

describe.concurrent('an unsafe call', () => {
  const onHead =
    (answer) =>
    ({ type, id }, socket) =>
      type === raw.HEADERS && socket.write(answer(id));
  const goaway = (lastStreamId, code) => raw.frame(raw.GOAWAY, 0, 0, raw.words(lastStreamId, code));
  const reset = (id, code) => raw.frame(raw.RST_STREAM, 0, id, raw.words(code));
  const head = (id) => raw.frame(raw.HEADERS, raw.END_HEADERS, id, raw.block({ ':status': '200' }));

  it.for([
    ['REFUSED_STREAM', (id) => reset(id, NGHTTP2_REFUSED_STREAM)],
    ['a GOAWAY that leaves it out', () => goaway(0, NGHTTP2_NO_ERROR)],
    ['such a GOAWAY with an error', () => goaway(0, NGHTTP2_INTERNAL_ERROR)],
  ])('goes to another node after %s', async ([, answer], { rig, expect, onTestFinished }) => {
    const [first, second] = [
      await raw.rawNode({ onTestFinished }, onHead(answer)),
      await startNode({ onTestFinished }, echo),
    ];
    const cluster = rig.cluster(inOrder(first, second), { heartbeat: false });
    expect(await textOf(cluster.fetch('/', POST))).toBe('charge');
    expect(first.frames.filter(({ type }) => type === raw.HEADERS)).toHaveLength(2);
    expect(second.streams).toHaveLength(1);
  });

  it.for([
    ['a reset', (id) => reset(id, NGHTTP2_INTERNAL_ERROR)],
    ['a reset with no error', (id) => reset(id, NGHTTP2_NO_ERROR)],
    ['a GOAWAY that covers it', (id) => goaway(id, NGHTTP2_INTERNAL_ERROR)],
    ['a GOAWAY that covers it, with the code of a refusal', (id) => goaway(id, NGHTTP2_REFUSED_STREAM)],
    ['REFUSED_STREAM behind a head', (id) => Buffer.concat([head(id), reset(id, NGHTTP2_REFUSED_STREAM)])],
  ])('fails, and is not sent again, after %s', async ([, answer], { rig, expect, onTestFinished }) => {
    const [first, second] = [
      await raw.rawNode({ onTestFinished }, onHead(answer)),
      await startNode({ onTestFinished }),
    ];
    const cluster = rig.cluster(inOrder(first, second), { heartbeat: false });
    expect((await rejection(textOf(cluster.fetch('/', POST)))).name).not.toBe('RefusedError');
    expect(first.frames.filter(({ type }) => type === raw.HEADERS)).toHaveLength(1);
    expect(second.streams).toEqual([]);
  });

  it('is not lost to a node that ends each connection after a while', async ({ rig, expect, onTestFinished }) => {
    const node = await startNode({ onTestFinished }, (stream) => {
      if (stream.id === 41) stream.session.close();
      echo(stream);
    });
    const cluster = rig.cluster(node, { heartbeat: false });
    const texts = await together(8, (lane) =>
      inTurn(50, (i) => textOf(cluster.fetch('/', { method: 'POST', body: `${lane} ${i}` }))),
    );
    expect(new Set(texts.flat()).size).toBe(400);
    expect([node.streams.length, removals(cluster)]).toEqual([400, 0]);
    expect(node.sessions.length).toBeGreaterThan(10);
  });

  it.for([
    ['no error', NGHTTP2_NO_ERROR],
    ['CANCEL', NGHTTP2_CANCEL],
  ])(
    'has a broken body, and a failed node, after a reset with %s',
    async ([, code], { rig, expect, onTestFinished }) => {
      const part = (id) => Buffer.concat([head(id), raw.frame(raw.DATA, 0, id, Buffer.from('part')), reset(id, code)]);
      const cluster = rig.cluster(await raw.rawNode({ onTestFinished }, onHead(part)), { heartbeat: false });
      await expect(textOf(cluster.fetch('/', POST))).rejects.toThrow();
      expect(cluster.snapshot().nodes[0].outcomes.failure).toBe(1);
      expect(streams(cluster)).toEqual([0]);
    },
  );

  it('whose upload breaks is reset, and never ended', async ({ rig, expect, onTestFinished }) => {
    const node = await raw.rawNode({ onTestFinished }, () => {});
    const body = new PassThrough();
    body.write('part');
    const call = rejection(
      rig
        .cluster(node, { heartbeat: false })
        .dispatcher.request({ origin: 'http://a', path: '/', method: 'POST', body }),
    );
    await until(() => node.frames.some(({ type }) => type === raw.DATA));
    body.destroy(new Error('the disk failed'));
    expect((await call).message).toBe('the disk failed');
    await until(() => raw.resetOf(node.frames, 1) !== undefined);
    expect([raw.resetOf(node.frames, 1), raw.hasEnded(node.frames, 1)]).toEqual([NGHTTP2_CANCEL, false]);
  });

  it('goes elsewhere when a guard refuses it', async ({ rig, expect, onTestFinished }) => {
    const [first, second] = await together(2, () => startNode({ onTestFinished }, echo, { guard: {} }));
    first.guard.feature('all', { routes: '*' });
    const cluster = rig.cluster(inOrder(first, second));
    expect(await textOf(cluster.fetch('/', POST))).toBe('charge');
    await first.guard.drain();
    expect(await inTurn(5, () => textOf(cluster.fetch('/', POST)))).toEqual(Array(5).fill('charge'));
    expect(first.streams.length + second.streams.length).toBe(6);
  });
});

describe.concurrent('a node at https://', () => {
  const tls = () => ({ tls: { ca: certificates.ca } });
  const both = (t) => startNode(t, () => {}, { tls: certificates.server, allowHTTP1: true });
  const withVersions = async (t) => {
    const node = await both(t);
    node.server.removeAllListeners('stream').on('request', ({ httpVersion }, response) => response.end(httpVersion));
    return node;
  };

  it('is spoken to in HTTP/2 if it offers that, unless the option says no', async ({ rig, expect, onTestFinished }) => {
    const node = await withVersions({ onTestFinished });
    expect(await textOf(rig.cluster(node, tls()).fetch('/'))).toBe('2.0');
    expect(await textOf(rig.cluster(node, { ...tls(), http2: false }).fetch('/'))).toBe('1.1');
  });

  it('is spoken to in HTTP/1.1 if it does not, on the connection that asked', async ({ rig, expect }) => {
    const node = await rig.node(undefined, { tls: certificates.server });
    expect(await textOf(rig.cluster(node, { ...tls(), heartbeat: false }).fetch('/', POST))).toBe('ok');
    expect(node.connections).toBe(1);
    const cluster = rig.cluster(node, tls());
    expect(await together(20, () => textOf(cluster.fetch('/', POST)))).toEqual(Array(20).fill('ok'));
    expect(node.requests).toHaveLength(21);
  });

  it('gets an upgrade over HTTP/1.1', async ({ rig, expect, onTestFinished }) => {
    const node = await withVersions({ onTestFinished });
    node.server.on('upgrade', (_, socket) =>
      socket.end('HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: chat\r\n\r\nhi'),
    );
    const cluster = rig.cluster(node, tls());
    expect(await textOf(cluster.fetch('/'))).toBe('2.0');
    const { socket } = await cluster.dispatcher.upgrade({ origin: 'http://a', path: '/', protocol: 'chat' });
    expect((await socket.toArray()).join('')).toBe('hi');
  });

  it('is not taken out by an upgrade that it cannot take', async ({ rig, expect, onTestFinished }) => {
    const cluster = rig.cluster(await startNode({ onTestFinished }, ok, { tls: certificates.server }), tls());
    await rejection(cluster.dispatcher.upgrade({ origin: 'http://a', path: '/', protocol: 'chat' }));
    await sleep(0);
    expect(removals(cluster)).toBe(0);
    expect(await textOf(cluster.fetch('/'))).toBe('ok');
  });
});
