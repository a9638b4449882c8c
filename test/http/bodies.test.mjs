import { randomBytes } from 'node:crypto';
import { PassThrough, Readable, Stream } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { describe, expect } from 'vitest';
import { CLIENTS, ENTRY_POINTS, read, resultOf } from '../support/clients.mjs';
import { after, answer, digest, echoDigest, refuse, sequence } from '../support/nodes.mjs';
import { it, received, tally } from '../support/rig.mjs';
import { inTurn, rejection, sleep, until } from '../support/wait.mjs';

const KB = 1024;
const MB = 1024 * KB;

async function* inPieces(bytes, size, pauseMs) {
  for (let at = 0; at < bytes.length; at += size) {
    if (pauseMs !== undefined) await sleep(pauseMs);
    yield bytes.subarray(at, at + size);
  }
}

const put = (body) => ({ method: 'PUT', body, duplex: 'half' });
const dispatch = (cluster, options) => cluster.dispatcher.request({ path: '/', method: 'PUT', ...options });
const afterUpload = (handler) => (request, response) => request.resume().on('end', () => handler(request, response));

describe.concurrent('a request body that is needed again', () => {
  const bytes = randomBytes(5 * MB);
  const start = bytes.subarray(0, 500 * KB);
  const replayable = [
    ['a string', () => 'naïve', 'naïve'],
    ['a large buffer', () => bytes, bytes],
    ['a short stream', () => inPieces(start, 16 * KB), start],
  ];
  it.for(replayable)('arrives whole if it is %s', async ([, makeBody, whole], { rig }) => {
    const nodes = await rig.nodes(2, sequence(afterUpload(refuse('overloaded')), echoDigest));
    expect((await read(rig.cluster(nodes).fetch('/', put(makeBody())))).text).toBe(digest(whole));
  });

  it('arrives whole if it is a form', async ({ rig }) => {
    const echoFile = async (request, response) => {
      const form = await new Response(await buffer(request), { headers: request.headers }).formData();
      const { name, file } = Object.fromEntries(form);
      response.end(JSON.stringify([name, digest(Buffer.from(await file.arrayBuffer()))]));
    };
    const form = new FormData();
    form.set('name', 'report');
    form.set('file', new Blob([start]));
    const cluster = rig.cluster(await rig.nodes(2, sequence(refuse('overloaded'), echoFile)));
    expect(await (await cluster.fetch('/', put(form))).json()).toEqual(['report', digest(start)]);
  });

  it('arrives whole if it is an old-style stream, as the form-data package makes', async ({ rig }) => {
    const cluster = rig.cluster(await rig.nodes(2, sequence(afterUpload(refuse('overloaded')), echoDigest)));
    const body = new Stream();
    const pending = dispatch(cluster, { body });
    body.emit('data', start);
    body.emit('end');
    expect(await (await pending).body.text()).toBe(digest(start));
  });

  it('is refused plainly if too much of a stream has gone', async ({ rig }) => {
    const nodes = await rig.nodes(2, sequence(afterUpload(refuse('overloaded')), echoDigest));
    expect(await resultOf(rig.cluster(nodes), put(inPieces(bytes, 64 * KB)))).toBe('overloaded');
    expect(received(nodes)).toBe(1);
  });

  it('arrives whole or is refused plainly if a long stream is refused at once', async ({ rig }) => {
    const refuseThenRead = (request, response) => {
      const echo = { 'weirgate-attempt': request.headers['weirgate-attempt'] };
      response.writeHead(503, { 'weirgate-refused': 'overloaded', ...echo, 'content-length': 2 }).write('no');
      request.resume().on('end', () => response.end());
    };
    const cluster = rig.cluster(await rig.nodes(2, sequence(refuseThenRead, echoDigest)));
    const result = await read(cluster.fetch('/', put(inPieces(bytes, 64 * KB)))).catch((error) => error);
    expect([digest(bytes), 'overloaded']).toContain(result.text ?? result.reason);
  });

  it('is not used up by the first node while the call waits to be sent again', async ({ rig }) => {
    const body = new PassThrough();
    const failThenRead = (request, response) => {
      response.writeHead(503, { 'retry-after': '1' }).write('later');
      request.resume().on('end', () => response.end());
    };
    const cluster = rig.cluster(await rig.node(sequence(failThenRead, echoDigest)));
    const pending = dispatch(cluster, { body });
    body.write(start);
    await until(() => cluster.snapshot().nodes[0].outcomes.failure === 1);
    Readable.from(inPieces(bytes.subarray(start.length), 64 * KB)).pipe(body);
    expect(await (await pending).body.text()).toBe(digest(bytes));
  });
});

describe.concurrent('a slow upload', () => {
  it.for([40, 400 * KB])('of %i bytes uses up no timeout', async (size, { rig }) => {
    const bytes = randomBytes(size);
    const cluster = rig.cluster(await rig.node(echoDigest), { timeoutMs: 1000 });
    const init = { ...put(inPieces(bytes, size / 4, 400)), headers: { 'content-length': size } };
    expect((await read(cluster.fetch('/', init))).text).toBe(digest(bytes));
    expect(cluster.snapshot().nodes[0].latencyMs).toBeLessThan(1000);
  });

  it('holds no place in the window while it waits for its caller', async ({ rig }) => {
    const node = await rig.node(echoDigest);
    const cluster = rig.cluster(node);
    const body = new PassThrough();
    const pending = read(cluster.fetch('/', put(body)));
    body.write('first ');
    await until(() => node.requests.length === 1 && cluster.snapshot().nodes[0].running === 0);
    expect(cluster.snapshot().pending).toBe(1);
    body.end('last');
    expect((await pending).text).toBe(digest('first last'));
  });

  it('times out if it is the node that stops reading', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(() => {}), { timeoutMs: 300 });
    expect(await resultOf(cluster, put(inPieces(Buffer.alloc(64 * MB), 64 * KB)))).toBe('TimeoutError');
  });

  it('is given up after bodyIdleMs, with no blame for the node', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(echoDigest), { bodyIdleMs: 200 });
    const body = new PassThrough();
    body.write('and then nothing');
    await expect(dispatch(cluster, { body })).rejects.toThrow(/stood still for 200 ms/);
    expect(tally(cluster.snapshot())).toEqual({ cancelled: 1 });
    expect(body.destroyed).toBe(true);
  });
});

describe.concurrent("a caller's own mistake does not count against a node", () => {
  const mistakes = [
    ['a bad header value', () => ({ headers: { 'x-note': 'a\r\nb: c' } })],
    ['a bad header name', () => ({ headers: { 'a b': 'c' } })],
    ['a bad method', () => ({ method: 'G E T' })],
    ['a space in the path', () => ({ path: '/a b' })],
    ['a body of no known kind', () => ({ body: { a: 1 } })],
    ['a body that yields no bytes', () => ({ body: new URLSearchParams({ a: 'b' }) })],
    ['a body shorter than declared', () => ({ body: 'abc', headers: { 'content-length': '5' } })],
    ['a stream longer than declared', () => ({ body: Readable.from(['abc']), headers: { 'content-length': '2' } })],
    ['a declared stream that is empty', () => ({ body: Readable.from([]), headers: { 'content-length': '5' } })],
    ['a long stream that ends early', () => ({ body: Readable.from(['a']), headers: { 'content-length': '99999' } })],
  ];
  it.for(mistakes)('%s', async ([, makeOptions], { rig }) => {
    const node = await rig.node(echoDigest);
    const cluster = rig.cluster(node);
    await inTurn(12, () => expect(dispatch(cluster, makeOptions())).rejects.toThrow());
    expect(await resultOf(cluster)).toBe(200);
    expect(cluster.snapshot().nodes[0]).toMatchObject({ removals: 0, outcomes: { success: 1, failure: 0, unsent: 0 } });
  });

  it.for(['fetch', 'dispatcher'])('a stream that fails on its way through %s', async (entry, { rig }) => {
    const node = await rig.node(echoDigest);
    const cluster = rig.cluster(node);
    const fault = new Error('The disk is gone');
    async function* failing() {
      yield Buffer.from('a part');
      await until(() => node.requests.length === 1);
      throw fault;
    }
    const error = await rejection(
      entry === 'fetch' ? cluster.fetch('/', put(failing())) : dispatch(cluster, { body: Readable.from(failing()) }),
    );
    expect(error.cause ?? error).toBe(fault);
    await until(() => node.requests[0].destroyed);
    expect(node.requests.map((request) => request.complete)).toEqual([false]);
    expect(tally(cluster.snapshot().nodes[0])).toEqual({ cancelled: 1 });
  });
});

describe.concurrent('a response body', () => {
  const trickle = (pieces, pauseMs) => (_, response) => {
    response.flushHeaders();
    Readable.from(inPieces(Buffer.alloc(pieces, 'x'), 1, pauseMs)).pipe(response);
  };

  it.for(ENTRY_POINTS)('may take longer than the timeout through %s', async (entry, { rig }) => {
    const cluster = rig.cluster(await rig.node(trickle(16, 100)), { timeoutMs: 1000 });
    expect((await CLIENTS[entry](cluster, '/')).text).toBe('x'.repeat(16));
  });

  it('can be read after fetch or run has returned', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(trickle(3, 100)), { timeoutMs: 2000 });
    const responses = [
      await cluster.fetch('/'),
      await cluster.run(({ node, signal }) => fetch(node, { signal, headers: { connection: 'close' } })),
    ];
    await sleep(100);
    expect(await Promise.all(responses.map((response) => response.text()))).toEqual(['xxx', 'xxx']);
  });

  const framings = [{ 'content-length': 100 }, {}, { connection: 'close' }];
  const breaks = ENTRY_POINTS.flatMap((entry) =>
    framings.flatMap((headers) => ['destroy', 'resetAndDestroy'].map((how) => [entry, headers, how])),
  );
  it.for(breaks)('never ends as if whole through %s, with %j and %s', async ([entry, headers, how], { rig }) => {
    const node = await rig.node((request, response) => {
      response.writeHead(200, headers).write('a part');
      void until(() => cluster.snapshot().outcomes.success === 1).then(() => request.socket[how]());
    });
    const cluster = rig.cluster(node);
    await expect(CLIENTS[entry](cluster, '/')).rejects.toThrow();
    expect(node.requests).toHaveLength(1);
  });

  it('fails to be read if it broke while it was kept back', async ({ rig }) => {
    const broken = (request, response) => response.writeHead(500).write('a part', () => request.socket.destroy());
    const cluster = rig.cluster(await rig.nodes(2, sequence(broken, after(100, refuse('degraded')))));
    const response = await cluster.fetch('/');
    expect(response.status).toBe(500);
    await expect(response.text()).rejects.toThrow();
  });

  it('is still whole for a late reader after the node has closed the idle connection', async ({ rig }) => {
    const bytes = randomBytes(2 * KB);
    const node = await rig.node(answer(200, { 'content-length': bytes.length }, bytes));
    const cluster = rig.cluster(node, { heartbeat: false });
    const { body } = await dispatch(cluster, { method: 'GET', highWaterMark: KB });
    await until(() => body.readableLength === bytes.length);
    await node.stop();
    await sleep(100);
    expect(digest(await body.bytes())).toBe(digest(bytes));
  });

  it('is cut when the node stands still for bodyIdleMs', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node((_, response) => response.write('a part')), { bodyIdleMs: 100 });
    await expect(read(cluster.fetch('/'))).rejects.toMatchObject({ cause: { code: 'UND_ERR_BODY_TIMEOUT' } });
  });

  it('loses its connection when nobody reads it for bodyIdleMs', async ({ rig }) => {
    const node = await rig.node(answer(200, {}, Buffer.alloc(32 * MB)));
    const response = await rig.cluster(node, { bodyIdleMs: 200 }).fetch('/');
    await until(() => node.requests[0].socket.destroyed);
    await expect(response.text()).rejects.toThrow();
  });

  it('holds up neither other calls nor close when nobody reads it', async ({ rig }) => {
    const megabyte = Buffer.alloc(MB);
    const node = await rig.node((request, response) => response.end(request.url === '/large' ? megabyte : 'ok'));
    const cluster = rig.cluster(node);
    const responses = await inTurn(200, () => cluster.fetch('/large'));
    expect(await resultOf(cluster)).toBe(200);
    expect(tally(cluster.snapshot().nodes[0])).toEqual({ success: 201 });
    await cluster.close();
    await until(() => node.sockets.size === 0, 3000);
    expect(responses.map(({ status }) => status)).toEqual(Array(200).fill(200));
  });
});
