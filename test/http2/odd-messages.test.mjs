/** Messages that HTTP/1.1 carries and HTTP/2 does not, or not as they are. Each may cost its own request at most. */
import { once } from 'node:events';
import { createServer as createHttp1Server, request as http1Request } from 'node:http';
import { constants } from 'node:http2';
import { connect, createServer } from 'node:net';
import { describe, test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { together, until } from '../support/wait.mjs';
import { ask, clientOf, holding, listening, ok, startNode } from './support/peers.mjs';

const TWICE = 'te: trailers\r\nte: trailers\r\n';
const OK = 'HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok';
const NO_HEARTBEAT = { listener: { role: 'outbound' }, cluster: { heartbeat: false } };

const nodeThatSays = (t, text) =>
  listening(
    t,
    createServer((socket) => socket.on('error', () => {}).on('data', () => socket.write(text))),
    'http',
  );

describe.concurrent('a client of HTTP/2', () => {
  test.for([
    ['te twice in its head', `HTTP/1.1 200 OK\r\n${TWICE}content-length: 2\r\n\r\nok`, 200],
    [
      'te twice in its trailers',
      `HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n${TWICE}\r\n`,
      200,
    ],
    ['a hint with a length', `HTTP/1.1 103 Early Hints\r\n${TWICE}content-length: 0\r\n\r\n${OK}`, 200],
    ['a body after 205', 'HTTP/1.1 205 Reset\r\ncontent-length: 2\r\n\r\nok', 205],
    ['the status 099', `HTTP/1.1 099 X\r\n\r\n${OK}`, 502],
    ['a header of 70 kB', `HTTP/1.1 200 OK\r\nx: ${'x'.repeat(70_000)}\r\ncontent-length: 0\r\n\r\n`, 502],
  ])('gets a whole answer when the node’s has %s', async ([, text, status], t) => {
    const client = clientOf(t, await proxyTo(t, (await nodeThatSays(t, text)).url, NO_HEARTBEAT));
    t.expect(await ask(client)).toMatchObject({ status, reset: constants.NGHTTP2_NO_ERROR });
    t.expect(client.goaways).toEqual([]);
  });
});

describe.concurrent('a node of HTTP/2', () => {
  test('gets a request with te twice in its trailers', async (t) => {
    const node = await startNode(t, (stream) => stream.on('end', () => ok(stream)).resume());
    const socket = connect(new URL((await proxyTo(t, node.url)).url).port, '127.0.0.1');
    t.onTestFinished(() => void socket.destroy());
    socket.write(`POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n${TWICE}\r\n`);
    t.expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 200/);
  });

  test('that ends a connection for a large head costs no other request, and is not blamed', async (t) => {
    const held = holding();
    const node = await startNode(t, (stream, { cookie = '' }) =>
      cookie.length > 10_000 ? stream.session.destroy(constants.NGHTTP2_ENHANCE_YOUR_CALM) : held.handler(stream),
    );
    const proxy = await proxyTo(t, node.url, NO_HEARTBEAT);
    const post = (length) =>
      fetch(proxy.url, { method: 'POST', headers: { cookie: 'c'.repeat(length) } }).then(({ status }) => status);
    const others = together(5, () => post(1));
    await until(() => node.streams.length === 5);
    t.expect(await post(12_000)).toBe(400);
    held.release();
    t.expect(await others).toEqual(Array(5).fill(200));
    t.expect(proxy.status().clusters.main.outcomes.failure).toBe(0);
  });

  test('that has taken a large head gets the next on the shared connection', async (t) => {
    const node = await startNode(t);
    const cluster = createCluster({ nodes: [node.url], heartbeat: false });
    t.onTestFinished(() => cluster.close());
    for (let i = 0; i < 5; i++)
      await (await cluster.fetch('/', { headers: { authorization: 'a'.repeat(6000) } })).text();
    t.expect(node.sessions).toHaveLength(2);
  });

  test('that exits after a whole answer leaves it to be read', async (t) => {
    const sent = [];
    const node = await startNode(t, (stream) => sent.push(once(stream.end(Buffer.alloc(200_000)), 'close')));
    const cluster = createCluster({ nodes: [node.url], heartbeat: false });
    t.onTestFinished(() => cluster.close());
    const response = await cluster.fetch('/');
    await Promise.all(sent);
    await until(() => cluster.snapshot().nodes[0].streams === 0);
    node.stop();
    await until(() => node.sockets.size === 0);
    t.expect((await response.arrayBuffer()).byteLength).toBe(200_000);
  });
});

test('a node gets the head of an upload whose first piece is slow, and so keeps its connection', async (t) => {
  const node = await listening(t, createHttp1Server(), 'http');
  const upload = http1Request((await proxyTo(t, node.url, NO_HEARTBEAT)).url, { method: 'POST', agent: false });
  upload.flushHeaders();
  const [request, response] = await once(node.server, 'request');
  upload.end('late');
  response.end(Buffer.concat(await request.toArray()));
  const [answer] = await once(upload, 'response');
  t.expect(String(await answer.toArray())).toBe('late');
});
