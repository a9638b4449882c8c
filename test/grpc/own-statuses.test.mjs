// Statuses that grpc-js makes by itself, and handlers that give the same ones.
import { once } from 'node:events';
import { constants, createServer } from 'node:http2';
import { createServer as createTcpServer } from 'node:net';
import { gzipSync } from 'node:zlib';
import { describe, test } from 'vitest';
import { inTurn, together } from '../support/wait.mjs';
import { ask, clusterOf, Echo, grpc, plainClient, startNode, upload } from './support/echo.mjs';

const { status } = grpc;
const {
  NGHTTP2_ENHANCE_YOUR_CALM,
  NGHTTP2_INADEQUATE_SECURITY,
  NGHTTP2_INTERNAL_ERROR,
  NGHTTP2_NO_ERROR,
  NGHTTP2_REFUSED_STREAM,
} = constants;
const PLAIN = { guard: false };
const QUIET = { heartbeat: false, timeoutMs: 30_000 };
const HEAD = { ':status': 200, 'content-type': 'application/grpc' };
const CALLS = 20;

const outcomesOf = (cluster) =>
  Object.fromEntries(Object.entries(cluster.snapshot().outcomes).filter(([, count]) => count > 0));

async function listen({ onTestFinished }, server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return `127.0.0.1:${server.address().port}`;
}

/** A bare HTTP/2 server. `calls` holds each stream that it was sent. */
async function rawNode(t, onStream) {
  const calls = [];
  const server = createServer().on(
    'stream',
    (stream) => (calls.push(stream.on('error', () => {})), onStream(stream, server)),
  );
  return { calls, address: await listen(t, server) };
}

/** Answers each connection's first stream with a GOAWAY whose last id is 0, which Node's own server cannot send. */
async function leavingNode(t, code) {
  const [PREFACE_BYTES, FRAME_HEAD_BYTES, HEADERS, SETTINGS, GOAWAY] = [24, 9, 1, 4, 7];
  const frame = (type, ...body) => Buffer.of(0, 0, body.length, type, 0, 0, 0, 0, 0, ...body);
  const calls = [];
  const server = createTcpServer((socket) => {
    let [read, at] = [Buffer.alloc(0), PREFACE_BYTES];
    socket.write(frame(SETTINGS));
    socket.on('data', (bytes) => {
      read = Buffer.concat([read, bytes]);
      for (; at + FRAME_HEAD_BYTES <= read.length; at += FRAME_HEAD_BYTES + read.readUIntBE(at, 3)) {
        if (read[at + 3] === HEADERS) calls.push(socket.write(frame(GOAWAY, 0, 0, 0, 0, 0, 0, 0, code)));
      }
    });
  });
  return { calls, address: await listen(t, server) };
}

const refusingNode = (t) => rawNode(t, (stream) => stream.close(NGHTTP2_REFUSED_STREAM));

describe.concurrent('an unsafe call that HTTP/2 left unprocessed', () => {
  const NODES = {
    REFUSED_STREAM: refusingNode,
    'a graceful GOAWAY': (t) => leavingNode(t, NGHTTP2_NO_ERROR),
    'a GOAWAY with an error': (t) => leavingNode(t, NGHTTP2_INTERNAL_ERROR),
  };
  const SENDS = { call: (client) => ask(client, 'unary'), upload: (client) => upload(client, ['hel', 'lo']) };
  const CASES = Object.keys(NODES).flatMap((word) => Object.keys(SENDS).map((kind) => [word, kind]));

  test.for(CASES)('runs once on another node after %s: %s', async ([word, kind], t) => {
    const [bad, good] = [await NODES[word](t), await startNode(t, {}, PLAIN)];
    const { client } = clusterOf(t, [bad, good], QUIET);
    let sent = 0;
    for (; sent < CALLS || bad.calls.length === 0; sent++)
      t.expect(await SENDS[kind](client)).toEqual({ text: 'hello' });
    t.expect(good.calls).toHaveLength(sent);
  });

  test('is refused if there is no other node, which stays in use', async (t) => {
    const { cluster, client } = clusterOf(t, [await refusingNode(t)], QUIET);
    const { code, metadata } = await ask(client, 'unary');
    t.expect([code, metadata.get('weirgate-refused')]).toEqual([status.UNAVAILABLE, ['unavailable']]);
    t.expect(cluster.snapshot().nodes[0].state).toBe('in-service');
  });
});

describe.concurrent('an unsafe call that may have run is not sent again', () => {
  async function expectOneRun(t, start) {
    const nodes = await together(2, start);
    const error = await ask(clusterOf(t, nodes, QUIET).client, 'unary');
    t.expect(error).toBeInstanceOf(Error);
    t.expect(nodes.flatMap(({ calls }) => calls)).toHaveLength(1);
    return error;
  }

  test.for([false, true])('when its handler relays a refused stream, with a head first: %s', async (hasHead, t) => {
    const downstream = plainClient(t, await refusingNode(t));
    async function unary(call, answer) {
      if (hasHead) call.sendMetadata(new grpc.Metadata());
      answer(await ask(downstream, 'unary'));
    }
    const error = await expectOneRun(t, () => startNode(t, { unary }, PLAIN));
    t.expect(error).toMatchObject({ code: status.UNAVAILABLE, details: 'Stream refused by server' });
  });

  test.for(
    Object.entries({
      'gives the same status with no metadata at all': (stream) =>
        stream.respond(
          { 'grpc-status': status.UNAVAILABLE, 'grpc-message': 'Stream refused by server' },
          { endStream: true, sendDate: false },
        ),
      'refuses the stream after its head': (stream) => {
        stream.respond(HEAD, { waitForTrailers: true });
        stream.session.ping(() => stream.close(NGHTTP2_REFUSED_STREAM));
      },
      'sends a GOAWAY that covers it': (stream) => stream.session.goaway(NGHTTP2_INTERNAL_ERROR, stream.id),
      'stops listening, and sends a GOAWAY that covers it with the code REFUSED_STREAM': (stream, server) => {
        server.close();
        stream.session.goaway(NGHTTP2_REFUSED_STREAM, stream.id);
      },
    }),
  )('when its node %s', ([, onStream], t) => expectOneRun(t, () => rawNode(t, onStream)));
});

describe.concurrent('a reset is a failure', () => {
  test.for([
    ['RESOURCE_EXHAUSTED', NGHTTP2_ENHANCE_YOUR_CALM],
    ['PERMISSION_DENIED', NGHTTP2_INADEQUATE_SECURITY],
  ])('although grpc-js calls it %s', async ([name, reset], t) => {
    const { cluster, client } = clusterOf(t, [await rawNode(t, (stream) => stream.close(reset))], QUIET);
    t.expect((await ask(client, 'unary')).code).toBe(status[name]);
    t.expect(outcomesOf(cluster)).toEqual({ failure: 1 });
  });
});

describe.concurrent("the caller's own fault is no failure and no quota", () => {
  const LONG = 'x'.repeat(5000);
  const RECEIVE_LIMIT = { 'grpc.max_receive_message_length': 1000 };

  test.for([
    ['send', { 'grpc.max_send_message_length': 1000 }],
    ['receive', RECEIVE_LIMIT],
  ])('a message over its limit to %s', async ([, channelOptions], t) => {
    const { cluster, client } = clusterOf(t, [await startNode(t)], { ...QUIET, channelOptions });
    await inTurn(CALLS, async () => t.expect((await ask(client, 'safe', LONG)).code).toBe(status.RESOURCE_EXHAUSTED));
    t.expect(await ask(client, 'safe')).toEqual({ text: 'hello' });
    t.expect(outcomesOf(cluster)).toEqual({ cancelled: CALLS, success: 1 });
  });

  test('an answer that is over the limit once decompressed', async (t) => {
    const packed = gzipSync(LONG);
    const node = await rawNode(t, (stream) => {
      stream.respond({ ...HEAD, 'grpc-encoding': 'gzip' });
      stream.write(Buffer.of(1, 0, 0, 0, packed.length, ...packed));
    });
    const { cluster, client } = clusterOf(t, [node], { ...QUIET, channelOptions: RECEIVE_LIMIT });
    t.expect((await ask(client, 'safe')).details).toMatch('decompresses');
    t.expect(outcomesOf(cluster)).toEqual({ cancelled: 1 });
  });

  test.for([
    ['requestSerialize', 'cancelled'],
    ['responseDeserialize', 'success'],
  ])('a %s that throws', async ([step, outcome], t) => {
    const { cluster } = clusterOf(t, [await startNode(t)], QUIET);
    const safe = { ...Echo.service.Safe, [step]: () => JSON.parse('') };
    const client = cluster.client(grpc.makeGenericClientConstructor({ safe }, 'Echo'));
    t.expect((await ask(client, 'safe')).code).toBe(status.INTERNAL);
    t.expect(outcomesOf(cluster)).toEqual({ [outcome]: 1 });
  });

  test("but a handler's status in the same words is the node's", async (t) => {
    const safe = (_, answer) =>
      answer({ code: status.RESOURCE_EXHAUSTED, details: 'Received message larger than max (2 vs 1)' });
    const { cluster, client } = clusterOf(t, [await startNode(t, { safe }, PLAIN)], QUIET);
    await ask(client, 'safe');
    t.expect(outcomesOf(cluster)).toEqual({ 'over-quota': 1 });
  });
});
