import { request } from 'node:http';
import { Readable } from 'node:stream';
import { describe, expect } from 'vitest';
import { IdleLimit } from '../../src/transport/http/client/http1/idle-limit.js';
import { CLIENTS, ENTRY_POINTS, readFrom, resultOf } from '../support/clients.mjs';
import { answer, hang, ok, sequence } from '../support/nodes.mjs';
import { it, tally } from '../support/rig.mjs';
import { inTurn, rejection, sleep, until } from '../support/wait.mjs';

const writing = (bytes) => (incoming) => incoming.socket.write(bytes, 'latin1');
const OK = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok';

describe.concurrent.for(ENTRY_POINTS)("a node's answer reaches the caller through %s", (entry) => {
  it('after interim answers of any kind', async ({ rig }) => {
    const interim = [100, 102, 100, 199].map((status) => `HTTP/1.1 ${status} Wait\r\nContent-Length: 3\r\n\r\n`);
    const cluster = rig.cluster(await rig.node(writing(`${interim.join('')}HTTP/1.0 100 Continue\r\n\r\n${OK}`)));
    expect(await CLIENTS[entry](cluster, '/', { method: 'POST', body: 'x' })).toMatchObject({
      status: 200,
      text: 'ok',
    });
  });

  it.for([
    [204, 'Content-Length: 4'],
    [204, 'Transfer-Encoding: chunked'],
    [304, 'Content-Length: 4000'],
    [304, 'Transfer-Encoding: gzip, chunked'],
  ])('as a %i with %s, and spoils no later one', async ([status, header], { rig }) => {
    const node = await rig.node(sequence(writing(`HTTP/1.1 ${status} None\r\n${header}\r\n\r\n`), ok));
    const cluster = rig.cluster(node);
    expect(await CLIENTS[entry](cluster, '/')).toMatchObject({ status, text: '' });
    expect((await CLIENTS[entry](cluster, '/')).text).toBe('ok');
    expect(tally(cluster.snapshot())).toEqual({ success: 2 });
  });

  it('with 200 kB of headers', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(answer(200, { 'x-big': 'x'.repeat(200_000) })));
    const { headers } = await CLIENTS[entry](cluster, '/', { maxHeaderSize: 2 ** 20 });
    expect(headers['x-big']).toHaveLength(200_000);
  });

  it.for([201, 202, 401])("with the node's address out of the Location of a %i", async (status, { rig }) => {
    const node = await rig.node((_, response) => response.writeHead(status, { location: `${node.url}/v1/a?b` }).end());
    expect((await CLIENTS[entry](rig.cluster(`${node.url}/v1`), '/')).headers.location).toBe('/a?b');
  });

  it.for(['/a?', '/a%7Eb~|^', '/caf\xe9', '/a?b=\xc3\xa9 c#d'])(
    'but no redirect to %s elsewhere',
    async (path, { rig }) => {
      const node = await rig.node(sequence(answer(307, { location: `http://other.test:80${path}` }), ok));
      const cluster = rig.cluster(node);
      const { location } = (await CLIENTS[entry](cluster, '/', { redirect: 'manual' })).headers;
      await rejection(readFrom(request(location, { agent: cluster.agent }).end()));
      await rejection(fetch(location, { dispatcher: cluster.dispatcher }));
      expect(node.requests).toHaveLength(1);
    },
  );
});

describe.concurrent('an answer that comes before the upload has been read', () => {
  it.for([
    ['with a length', '413 No\\r\\nContent-Length: 3\\r\\n\\r\\nbig'],
    ['that ends with its connection', '401 No\\r\\n\\r\\nbig'],
  ])('is heard %s, though the node resets the connection', async ([, rest], { rig }) => {
    const script = rig.script(`
      const onData = (socket) => socket.once('data', () => socket.write('HTTP/1.1 ${rest}', () => socket.resetAndDestroy()));
      const server = require('node:net').createServer((socket) => onData(socket.on('error', () => {})));
      server.listen(0, '127.0.0.1', () => console.log(server.address().port));
    `);
    await until(() => script.stdout.endsWith('\n'));
    const cluster = rig.cluster(`127.0.0.1:${script.stdout.trim()}`, { heartbeat: false });
    const pieces = Array(200).fill(Buffer.alloc(32 * 1024));
    const texts = await inTurn(20, async (i) => {
      const body = i % 2 === 0 ? Readable.from(pieces) : Buffer.concat(pieces);
      return (await cluster.dispatcher.request({ method: 'POST', path: '/', body })).body.text();
    });
    expect(texts).toEqual(Array(20).fill('big'));
  });
});

it.concurrent('a connection on which an upload was turned down is closed at once', async ({ rig }) => {
  const node = await rig.node(answer(413));
  const cluster = rig.cluster(node, { heartbeat: false });
  expect(await resultOf(cluster, { method: 'POST', body: 'a'.repeat(1000) })).toBe(413);
  await until(() => node.sockets.size === 0, 2500);
});

describe.concurrent('a GET is sent again', () => {
  it.for([
    ['not after headers that are too large', 1, answer(200, { 'x-big': 'x'.repeat(2 ** 20) })],
    ['not after a header that cannot be read', 1, writing('HTTP/1.1 200 OK\r\nA b: c\r\n\r\n')],
    ['not after two lengths', 1, writing('HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab')],
    [
      'not after an upgrade that it did not ask for',
      1,
      writing('HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: a\r\n\r\n'),
    ],
    ['after an answer that is no HTTP', 3, writing('220 mail ready\r\n')],
  ])('%s', async ([, runs, handler], { rig }) => {
    const node = await rig.node(handler);
    expect(await resultOf(rig.cluster(node))).toBe('TypeError');
    expect(node.requests).toHaveLength(runs);
  });
});

describe.concurrent('a node that closes idle connections without saying when', () => {
  it('is sent no POST on one that it may be closing', async ({ rig }) => {
    // It closes at the worst moment: as the request comes.
    const node = await rig.node((incoming, response) => {
      const { socket } = incoming;
      if (performance.now() - socket.idleSince > 2000) return socket.destroy();
      response.setHeader('connection', 'keep-alive').end('ok', () => (socket.idleSince = performance.now()));
    });
    const cluster = rig.cluster(node, { heartbeat: false });
    expect(await resultOf(cluster, { method: 'POST' })).toBe(200);
    await sleep(2100);
    expect(await resultOf(cluster, { method: 'POST' })).toBe(200);
  });

  it('has its connections used for as long as they have been seen to last', () => {
    const limit = new IdleLimit();
    const allowed = (isTimeStated) => [50, 900, 1900, 2900].filter((idleMs) => limit.allows(idleMs, isTimeStated));
    expect([allowed(false), allowed(true)]).toEqual([[50], [50, 900, 1900, 2900]]);
    limit.noteClosedByNode(2000);
    expect([allowed(false), allowed(true)]).toEqual([
      [50, 900],
      [50, 900],
    ]);
    limit.noteClosedByUs(4000);
    expect(allowed(false)).toEqual([50, 900, 1900, 2900]);
  });
});

describe.concurrent("undici's headersTimeout", () => {
  const ask = (cluster, headersTimeout) => cluster.dispatcher.request({ method: 'GET', path: '/', headersTimeout });

  it("shortens a call's time", async ({ rig }) => {
    const error = await rejection(ask(rig.cluster(await rig.node(hang)), 30));
    expect([error.name, Math.round(error.timeoutMs)]).toEqual(['TimeoutError', 30]);
  });

  it('lengthens it', async ({ rig }) => {
    const node = await rig.node((_, response) => void sleep(100).then(() => response.end('ok')));
    expect(await (await ask(rig.cluster(node, { timeoutMs: 20 }), 30_000)).body.text()).toBe('ok');
  });
});

it.concurrent('fetch gives the 421 of a POST, and does not send it again', async ({ rig }) => {
  const node = await rig.node(answer(421));
  const response = await rig.cluster(node).fetch('/', { method: 'POST', body: 'card' });
  expect([response.clone().status, response.ok, await response.text()]).toEqual([421, false, '421']);
  expect(node.requests).toHaveLength(1);
});

it.concurrent('closing a cluster waits for a body that is being read, though its node pauses', async ({ rig }) => {
  const node = await rig.node((_, response) => response.write('a', () => sleep(900).then(() => response.end('b'))));
  const cluster = rig.cluster(node, { timeoutMs: 30_000 });
  const response = await cluster.fetch('/');
  expect((await Promise.all([response.text(), cluster.close()]))[0]).toBe('ab');
});
