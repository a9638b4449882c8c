import { expect, test } from 'vitest';
import { digest, echoDigest, hang, ok, sequence } from '../support/nodes.mjs';
import { sleep, until } from '../support/wait.mjs';
import { dial, flood, head, open, proxied, readWhole, send, statusesIn } from './support/traffic.mjs';

const it = test.concurrent;

it.for([
  [1024, 500, 2000],
  [undefined, 15_000, 17_000],
])('refuses headers past a limit of %s bytes', async ([maxHeaderBytes, fits, tooMany], t) => {
  const { url } = await proxied(t, ok, { listener: { maxHeaderBytes } });
  const statusFor = async (bytes) => (await send(url, '/', { headers: { cookie: 'x'.repeat(bytes) } })).status;
  expect([await statusFor(tooMany), await statusFor(fits)]).toEqual([431, 200]);
});

it('closes a connection past the limit, and takes one again when there is room', async (t) => {
  const { url, seen } = await proxied(t, sequence(hang, hang, ok), { listener: { maxConnections: 2 } });
  const lines = [dial(t, url, head('GET /')), dial(t, url, head('GET /'))];
  await until(() => seen().length === 2);
  expect(await dial(t, url, head('GET /')).closed).toBe('');
  lines[0].socket.destroy();
  await until(async () => (await dial(t, url, head('GET /', 'Connection: close')).closed).endsWith('ok'));
});

it('closes a connection that pipelines too many requests', async (t) => {
  const { url, seen } = await proxied(t, hang);
  expect(await dial(t, url, head('GET /').repeat(300)).closed).toBe('');
  expect(seen().length).toBeLessThanOrEqual(1);
});

it('cuts off headers that trickle, and gives 408 to those that never begin', async (t) => {
  const { url } = await proxied(t, ok, { listener: { headersTimeoutMs: 200 } });
  const [trickling, silent] = [dial(t, url, 'GET / HTTP/1.1\r\nX-Slow: '), dial(t, url)];
  const timer = setInterval(() => trickling.write('x'), 70);
  t.onTestFinished(() => clearInterval(timer));
  await trickling.closed;
  expect(statusesIn(await silent.closed)).toEqual([408]);
});

it('closes an idle connection', async (t) => {
  const { url } = await proxied(t, ok, { listener: { keepAliveMs: 1000 } });
  expect(statusesIn(await dial(t, url, head('GET /')).closed)).toEqual([200]);
});

it.for([10, 100_000])('gives 408 to an upload of %i bytes that stands still', async (length, t) => {
  const { url, seen, status } = await proxied(t, echoDigest, { listener: { clientIdleMs: 500 } });
  const text = await dial(t, url, `${head('POST /', `Content-Length: ${length}`)}half`).closed;
  expect(statusesIn(text)).toEqual([408]);
  await until(() => seen().every(({ destroyed }) => destroyed) && status().listeners.main.running === 0);
  expect(status().clusters.main).toMatchObject({ pending: 0, outcomes: { failure: 0, timeout: 0 } });
});

it.for([
  { fate: 'is refused', status: 503, fields: [], listener: { features: { all: { routes: '/*', hold: 'off' } } } },
  { fate: 'cannot be passed on', status: 400, fields: ['Host: second'], listener: {} },
])('closes the connection of an upload that $fate and then stands still', async ({ status, fields, listener }, t) => {
  const { url } = await proxied(t, ok, { listener: { ...listener, keepAliveMs: 600_000 } });
  const line = dial(t, url, `${head('POST /', 'Content-Length: 8', ...fields)}half`);
  expect(statusesIn(await line.closed)).toEqual([status]);
});

it('keeps the connection of a refused upload that is sent to its end', async (t) => {
  const { url } = await proxied(t, ok, { listener: { features: { pay: { routes: '/pay', hold: 'off' } } } });
  const line = dial(t, url, `${head('POST /pay', 'Content-Length: 8')}half`);
  await until(() => statusesIn(line.text).length === 1);
  line.write('rest');
  await sleep(2500);
  line.write(head('GET /', 'Connection: close'));
  expect(statusesIn(await line.closed)).toEqual([503, 200]);
});

it('lets an upload that keeps moving outlast the timeout and the idle limit', async (t) => {
  const limits = { listener: { clientIdleMs: 2000, headersTimeoutMs: 2000 }, cluster: { timeoutMs: 2000 } };
  const { url } = await proxied(t, echoDigest, limits);
  const { outgoing, response } = open(url, '/', { method: 'POST' });
  for (let i = 0; i < 24; i++) await (outgoing.write('x'), sleep(100));
  outgoing.end();
  expect((await readWhole(await response)).body).toBe(digest('x'.repeat(24)));
});

it.for([[[]], [['Connection: Upgrade', 'Upgrade: chat']]])(
  'cuts off a client that reads nothing, and frees the node, after %j',
  async ([headers], t) => {
    const { url, seen } = await proxied(t, (_, response) => flood(response), { listener: { clientIdleMs: 500 } });
    dial(t, url, head('GET /', ...headers)).socket.pause();
    await until(() => seen()[0]?.socket.destroyed, 8000);
    expect(seen()).toHaveLength(1);
  },
);

it('does not hold the silence of a node against its client', async (t) => {
  const handler = async (_, response) => {
    await sleep(700);
    response.write('one');
    await sleep(700);
    response.end('two');
  };
  const { url } = await proxied(t, handler, { listener: { clientIdleMs: 500 } });
  const text = await dial(t, url, head('GET /') + head('GET /', 'Connection: close')).closed;
  expect(text.match(/one|two/g)).toEqual(['one', 'two', 'one', 'two']);
});
