import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { answer, digest, echoDigest, hang, ok } from '../support/nodes.mjs';
import { inTurn, rejection, sleep, together, until } from '../support/wait.mjs';
import { dial, flood, head, open, proxied, readWhole, ROLES, saying, send, statusesIn } from './support/traffic.mjs';

const it = test.concurrent;
const UPGRADE = ['Connection: Upgrade', 'Upgrade: chat'];
const SWITCHED = `HTTP/1.1 101 Switching Protocols\r\n${UPGRADE.join('\r\n')}\r\n\r\n`;
const firstEvent = (_, response) =>
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');

describe.concurrent('streaming', () => {
  it('carries both bodies at once, piece by piece', async (t) => {
    const { url } = await proxied(t, (request, response) => request.pipe(response));
    const { outgoing, response } = open(url, '/', { method: 'POST' });
    for (const word of ['one', 'two', 'three']) {
      outgoing.write(word);
      expect(String(await once(await response, 'data'))).toBe(word);
    }
    outgoing.end();
    await once(await response, 'end');
  });

  it.for(['download', 'upload'])(
    'holds back the sender of an unread %s, and goes on when it is read',
    async (way, t) => {
      let progress, reader;
      const { url } = await proxied(t, (request, response) => {
        if (way === 'download') progress = flood(response);
        else reader = request;
      });
      const { outgoing, response } = open(url, '/', { method: 'POST' });
      if (way === 'upload') progress = flood(outgoing);
      else reader = await (outgoing.end(), response);
      // Far more than the buffers of four sockets hold.
      const tooMuch = 100 * 2 ** 20;
      await until(() => reader && (performance.now() - progress.movedAt > 300 || progress.bytes > tooMuch));
      const heldAt = progress.bytes;
      expect(heldAt).toBeLessThan(tooMuch);
      reader.resume();
      await until(() => progress.bytes > heldAt);
      outgoing.destroy();
    },
  );

  it.for(ROLES)('closes the event streams that clients leave, and blames no node, when %s', async (role, t) => {
    const { url, node, status } = await proxied(t, firstEvent, { listener: { role } });
    const listen = async () => {
      const { outgoing, response } = open(url);
      outgoing.end();
      expect(String(await once(await response, 'data'))).toBe('data: 1\n\n');
      return response;
    };
    await together(50, async () => (await listen()).destroy());
    await until(() => node.requests.every(({ socket }) => socket.destroyed));
    await until(() => status().listeners.main.running === 0);
    expect(status().clusters.main.nodes[0]).toMatchObject({ removals: 0, outcomes: { success: 50, failure: 0 } });
    const broken = rejection(readWhole(await listen()));
    await node.stop();
    expect((await broken).code).toBe('ECONNRESET');
  });

  it('sends headers before any body, and lets a download outlast the timeout', async (t) => {
    let download;
    const handler = (_, response) => (download = response).flushHeaders();
    const { url } = await proxied(t, handler, { cluster: { timeoutMs: 2000 } });
    const { outgoing, response } = open(url);
    outgoing.end();
    const whole = readWhole(await response);
    await sleep(2100);
    download.end('late');
    expect((await whole).body).toBe('late');
  });
});

describe.concurrent('a broken body', () => {
  const CHUNKED = 'Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n';
  it.for([
    ['Content-Length: 8\r\n\r\nhalf', 'end'],
    ['Connection: close\r\nContent-Length: 8\r\n\r\nhalf', 'end'],
    [CHUNKED, 'end'],
    [`Connection: close\r\n${CHUNKED}`, 'end'],
    [`Connection: close\r\n${CHUNKED}`, 'resetAndDestroy'],
    ['Connection: close\r\n\r\nhalf', 'resetAndDestroy'],
  ])('fails the download %j after %s', async ([rest, ending], t) => {
    const { url, seen } = await proxied(t, ({ socket }) => socket.write(`HTTP/1.1 200 OK\r\n${rest}`));
    const { outgoing, response } = open(url);
    outgoing.end();
    const broken = rejection(readWhole(await response));
    seen()[0].socket[ending]();
    expect((await broken).code).toBe('ECONNRESET');
    expect(seen()).toHaveLength(1);
  });

  it('is a reset to an HTTP/1.0 client, which would take a close for the end', async (t) => {
    const { url, seen } = await proxied(t, firstEvent);
    const line = dial(t, url, 'GET / HTTP/1.0\r\n\r\n');
    await until(() => line.text.includes('data: 1'));
    seen()[0].socket.destroy();
    await line.closed;
    expect(line.error?.code).toBe('ECONNRESET');
  });

  it('is not what a body that ends with its connection is', async (t) => {
    const { url } = await proxied(t, saying('HTTP/1.0 200 OK\r\n\r\nwhole'));
    expect((await send(url)).body).toBe('whole');
  });

  it.for([
    ['Content-Length: 100000', 'half', (line) => line.socket.end()],
    ['Transfer-Encoding: chunked', '4\r\nhalf\r\n', (line) => line.socket.end()],
    ['Transfer-Encoding: chunked', '4\r\nhalf\r\n', (line) => line.write('no chunk\r\n')],
  ])('fails the upload with %s at the node (%$)', async ([framing, part, breakOff], t) => {
    const { url, seen, status } = await proxied(t, echoDigest);
    const line = dial(t, url, head('PUT /', framing) + part);
    await until(() => seen().length > 0);
    breakOff(line);
    await until(() => seen()[0].destroyed && status().listeners.main.running === 0);
    expect(seen().map(({ complete }) => complete)).toEqual([false]);
    expect(status().clusters.main.nodes[0].outcomes.failure).toBe(0);
  });
});

describe.concurrent('an upload', () => {
  const body = Buffer.alloc(2_000_000, 'upload');
  async function askFirst(url, headers) {
    const all = { expect: '100-continue', 'content-length': body.length, ...headers };
    const { outgoing, response } = open(url, '/', { method: 'POST', headers: all });
    let continues = 0;
    outgoing.on('continue', () => continues++ === 0 && outgoing.end(body));
    return { ...(await readWhole(await response)), continues };
  }

  it('that asks first gets one 100 and arrives whole', async (t) => {
    const { url, status } = await proxied(t, echoDigest);
    const expected = { status: 200, continues: 1, body: digest(body) };
    for (const reply of await inTurn(50, () => askFirst(url))) expect(reply).toMatchObject(expected);
    expect(status().clusters.main.nodes[0]).toMatchObject({ state: 'in-service', removals: 0 });
  });

  it('that asks first is refused without a 100 by a listener that is full', async (t) => {
    const { url, seen } = await proxied(t, hang, { listener: { maxConcurrency: 1, maxWaitMs: 100 } });
    dial(t, url, head('GET /'));
    await until(() => seen().length > 0);
    expect(await askFirst(url)).toMatchObject({
      status: 503,
      continues: 0,
      headers: { 'weirgate-refused': 'overloaded' },
    });
  });

  it("that asks first hears the refusal of a node's guard", async (t) => {
    const refusing = (request, response) => {
      const headers = { 'weirgate-refused': 'overloaded', 'weirgate-attempt': request.headers['weirgate-attempt'] };
      response.writeHead(503, headers).end();
    };
    const { url } = await proxied(t, refusing);
    expect(await askFirst(url)).toMatchObject({ status: 503, headers: { 'weirgate-refused': 'overloaded' } });
  });

  it.for([[[]], [['Connection: close']]])('can be finished after an early answer, with %j', async ([extra], t) => {
    const { url } = await proxied(t, answer(413, { 'content-length': 3 }));
    const line = dial(t, url, `${head('POST /', `Content-Length: ${body.length + 1}`, ...extra)}x`);
    await until(() => line.text.endsWith('\r\n\r\n413'));
    await new Promise((resolve) => line.socket.write(body.subarray(0, 1000), resolve));
    await sleep(20);
    expect(line.socket.readyState).toBe('open');
    line.write(body.subarray(1000));
    if (extra.length === 0) line.write(head('GET /', 'Connection: close'));
    expect(statusesIn(await line.closed)).toEqual(extra.length === 0 ? [413, 413] : [413]);
    expect(line.error).toBeUndefined();
  });
});

describe.concurrent('an upgrade', () => {
  it.for(ROLES)(
    'carries a WebSocket past every idle limit, with its protocol and close code, when %s',
    async (role, t) => {
      const { url, node } = await proxied(t, ok, {
        listener: { role, clientIdleMs: 500 },
        cluster: { bodyIdleMs: 500 },
      });
      new WebSocketServer({ server: node.server }).on('connection', (peer) => {
        peer.send('hello');
        peer.on('message', (data) => (data.length > 3 ? peer.send(data) : peer.close(4001, 'done')));
      });
      const client = new WebSocket(url.replace('http', 'ws'), 'chat');
      expect(String((await once(client, 'message'))[0])).toBe('hello');
      expect(client.protocol).toBe('chat');
      await sleep(1600);
      const message = Buffer.alloc(500_000, 'frame');
      client.send(message);
      expect(digest((await once(client, 'message'))[0])).toBe(digest(message));
      client.send('bye');
      expect((await once(client, 'close')).map(String)).toEqual(['4001', 'done']);
    },
  );

  it('opens a tunnel with no warning of a leak', async (t) => {
    const warnings = [];
    const note = ({ name }) => warnings.push(name);
    process.on('warning', note);
    t.onTestFinished(() => void process.off('warning', note));
    const { url, node } = await proxied(t, ok);
    node.server.on('upgrade', (_, socket) => socket.end(SWITCHED));
    await dial(t, url, head('GET /', ...UPGRADE)).closed;
    expect(warnings).not.toContain('MaxListenersExceededWarning');
  });

  it('keeps early bytes, and lets one side finish before the other', async (t) => {
    const { url, node } = await proxied(t, ok);
    node.server.on('upgrade', (_, socket) => {
      let heard = '';
      socket.write(`${SWITCHED}first `);
      socket.on('data', (more) => (heard += more)).on('end', () => socket.end(`heard ${heard}`));
    });
    const line = dial(t, url, `${head('GET /', ...UPGRADE)}early `);
    await until(() => line.text.includes('first'));
    line.socket.end('late');
    expect(await line.closed).toMatch(/\r\n\r\nfirst heard early late$/);
  });

  it.for(['client', 'node'])('ends at the other side when the %s is reset', async (side, t) => {
    const { url, node } = await proxied(t, ok);
    const line = dial(t, url, head('GET /', ...UPGRADE));
    const [, socket] = await once(node.server, 'upgrade');
    socket.on('end', () => socket.end()).resume();
    socket.write(SWITCHED);
    await until(() => line.text !== '');
    (side === 'client' ? line.socket : socket).resetAndDestroy();
    await until(() => socket.destroyed && line.socket.destroyed);
    expect(statusesIn(line.text)).toEqual([101]);
  });

  it('that the node declines gets its answer, and no tunnel', async (t) => {
    const { url, seen } = await proxied(t, answer(403));
    const text = await dial(t, url, head('GET /', ...UPGRADE) + head('GET /hidden')).closed;
    expect(statusesIn(text)).toEqual([403]);
    expect(seen()).toHaveLength(1);
  });

  it('is given up when its client leaves before the answer', async (t) => {
    const { url, seen, status } = await proxied(t, hang, { cluster: { timeoutMs: 50_000 } });
    const line = dial(t, url, head('GET /', ...UPGRADE));
    await until(() => seen().length > 0);
    line.socket.destroy();
    await until(() => seen()[0].socket.destroyed, 8000);
    expect(status().clusters.main.outcomes.cancelled).toBe(1);
  });
});
