/** One client cannot take the service from the rest, and no accepted request is lost. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { ask, clientOf } from '../http2/support/peers.mjs';
import { hang, ok } from '../support/nodes.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { COMMAND, folderWith } from './support/process.mjs';
import { dial, head, proxied, ROLES, send, startNode, statusesIn } from './support/traffic.mjs';

const afterBody = (request, response) => request.resume().on('end', () => response.end('ok'));
const isServed = (url, options) =>
  send(url, '/', options).then(
    ({ status }) => status === 200,
    () => false,
  );

describe.concurrent('slow uploads', () => {
  it.for([
    ['small', 'Content-Length: 2', 'a', 'b'],
    ['large', 'Content-Length: 100001', 'a'.repeat(100_000), 'b'],
    ['chunked', 'Transfer-Encoding: chunked', '1\r\na\r\n', '0\r\n\r\n'],
  ])('that are %s leave the places under maxConcurrency to others', async ([, framing, first, rest], t) => {
    const { url } = await proxied(t, afterBody, { listener: { maxConcurrency: 1 } });
    const line = dial(t, url, head('POST /', framing, 'Connection: close') + first);
    await sleep(100);
    await until(() => isServed(url), 5000);
    line.write(rest);
    expect(statusesIn(await line.closed)).toEqual([200]);
  });
});

it.concurrent.for(ROLES)('an exempt route is served, uncounted, while an %s listener is full', async (role, t) => {
  const handler = (request, response) => (request.url === '/hang' ? hang : ok)(request, response);
  const { url, seen, status } = await proxied(t, handler, { listener: { role, maxConcurrency: 1, exempt: '/up' } });
  dial(t, url, head('GET /hang'));
  await until(() => seen().length === 1);
  expect((await send(url, '/up')).status).toBe(200);
  expect(status().listeners.main.requests).toBe(1);
});

it.concurrent("of one client's large slow uploads, a node gets one before they have come", async (t) => {
  const { url, seen, status } = await proxied(t, afterBody);
  const lines = Array.from({ length: 5 }, () =>
    dial(t, url, `${head('POST /', 'Content-Length: 100000', 'Connection: close')}a`),
  );
  await until(() => status().listeners.main.started === 5 && seen().length > 0);
  await sleep(100);
  expect(seen()).toHaveLength(1);
  for (const line of lines) line.write('a'.repeat(99_999));
  expect(statusesIn((await Promise.all(lines.map(({ closed }) => closed))).join())).toEqual(Array(5).fill(200));
});

describe.concurrent('at maxConnections, a new client takes the place', () => {
  it.for([
    ['has said nothing', ''],
    ['trickles its head', 'GET / HTTP/1.1\r\nX-Slow: a'],
    ['has been idle since its answer', head('GET /')],
    ['has stopped in its upload', `${head('POST /', 'Content-Length: 9')}a`],
  ])('of one that %s', async ([, bytes], t) => {
    const { url } = await proxied(t, afterBody, { listener: { maxConnections: 3 } });
    const lines = [dial(t, url, bytes), dial(t, url, bytes), dial(t, url, bytes)];
    await until(() => isServed(url), 8000);
    await until(() => lines.some(({ socket }) => socket.destroyed));
    expect(lines.filter(({ socket }) => socket.destroyed)).toHaveLength(1);
  });

  it('of the address that has the most, and never of one that waits for a node', async (t) => {
    const handler = (request, response) => (request.url === '/hang' ? hang : ok)(request, response);
    const { url, seen } = await proxied(t, handler, { listener: { maxConnections: 4 } });
    const agent = new Agent({ keepAlive: true, localAddress: '127.0.0.2' });
    t.onTestFinished(() => agent.destroy());
    await send(url, '/', { agent });
    const lines = [dial(t, url, head('GET /hang')), dial(t, url), dial(t, url)];
    await until(() => seen().length === 2);
    await sleep(1100);
    expect(await isServed(url)).toBe(true);
    await until(() => lines.some(({ socket }) => socket.destroyed));
    expect([lines[0].socket.destroyed, Object.values(agent.freeSockets).flat().length]).toEqual([false, 1]);
  });
});

describe.concurrent.skipIf(process.platform === 'win32')('a proxy with few descriptors', () => {
  async function start(t, handler) {
    const node = await startNode(t, handler);
    const path = join(folderWith(t), 'proxy.json');
    const clusters = { app: { nodes: node.url, timeoutMs: 60_000, heartbeat: { intervalMs: 200, path: '/up' } } };
    const name = (name) =>
      writeFileSync(path, JSON.stringify({ listeners: { in: { listen: 0, cluster: 'app', name } }, clusters }));
    name('before');
    const child = spawn('sh', [
      '-c',
      'ulimit -n 128 && exec "$@"',
      '-',
      process.execPath,
      COMMAND,
      'proxy',
      '--config',
      path,
    ]);
    t.onTestFinished(() => void child.kill('SIGKILL'));
    const run = { log: '', name };
    child.stderr.on('data', (more) => (run.log += more));
    await until(() => run.log.includes('in service'));
    return Object.assign(run, { url: /listening on (http:[^,]+)/.exec(run.log)[1] });
  }

  it('serves others while idle sockets would take them all', async (t) => {
    const { url } = await start(t, ok);
    for (let i = 0; i < 200; i++) dial(t, url);
    await until(() => isServed(url), 8000);
    expect(await together(10, () => isServed(url))).toEqual(Array(10).fill(true));
  });

  it('keeps descriptors free during a flood that is too young to count as idle', async (t) => {
    const { url } = await start(t, ok);
    await together(200, () => once(dial(t, url).socket, 'connect'));
    expect(await isServed(url)).toBe(true);
  });

  it('warns once its busy clients need more than there are', async (t) => {
    const held = [];
    const run = await start(t, (request, response) => (request.url === '/up' ? response.end() : held.push(response)));
    const hold = (count) =>
      inTurn(count, () => {
        const before = held.length;
        dial(t, run.url, head('GET /'));
        return until(() => held.length > before);
      });
    await hold(30);
    expect(run.log).not.toContain('ulimit');
    await hold(10);
    await until(() => run.log.includes('new clients may be dropped. Raise ulimit -n'));
  });

  it('blames no node when they run out, and reloads once they are back', async (t) => {
    const held = [];
    const run = await start(t, (request, response) => (request.url === '/up' ? response.end() : held.push(response)));
    // Streams cost the proxy no descriptor, so the one that it lacks is for the node. When the one that it lacks is for a
    // new client, Node closes that connection and tells nobody.
    const client = clientOf(t, run);
    const askUntilLogged = (words) => until(() => (void ask(client), run.log.includes(words)));
    await askUntilLogged('EMFILE');
    run.name('after');
    await askUntilLogged('the running config stays');
    client.destroy();
    for (const response of held) response.setHeader('connection', 'close').end();
    await until(() => run.log.includes('the config was reloaded'));
    expect(run.log).not.toMatch(/ is out/);
  });
});

describe.concurrent.for(ROLES)('a complete request whose sender leaves at once, when %s,', (role) => {
  it.for([
    ['small', 2],
    ['large', 300_000],
  ])('reaches a node whole if it is %s', async ([, bytes], t) => {
    const bodies = [];
    const { url } = await proxied(t, (request) => text(request).then((body) => bodies.push(body.length)), {
      listener: { role },
    });
    await together(10, () => dial(t, url).socket.end(head('POST /', `Content-Length: ${bytes}`) + 'a'.repeat(bytes)));
    await until(() => bodies.length === 10, 10_000);
    expect(bodies).toEqual(Array(10).fill(bytes));
  });
});

it.concurrent("the drain waits for an application's handler whose client has left", async (t) => {
  const held = [];
  const { url, node, proxy, status } = await proxied(t, (_, response) => held.push(response));
  // As most servers outside Node, it takes no notice of a client that has stopped sending.
  node.server.httpAllowHalfOpen = true;
  const line = dial(t, url, head('POST /'));
  await until(() => held.length === 1);
  line.socket.destroy();
  const drained = proxy.drain('inbound', true);
  await sleep(400);
  expect(status().listeners.main.phase).toBe('finish');
  held[0].end();
  expect((await drained).main.durationMs).toBeLessThan(15_000);
});
