/** gRPC through the proxy. */
import { once } from 'node:events';
import { loadSync } from '@grpc/proto-loader';
import { describe, test } from 'vitest';
import * as echo from '../grpc/support/echo.mjs';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import * as h2 from './support/peers.mjs';

const { ask, ending, grpc, holding, plainClient, textsOf, upload } = echo;
const { status } = grpc;
const { Health } = grpc.loadPackageDefinition(loadSync(echo.PROTO.replace('echo.proto', 'health.proto'))).grpc.health
  .v1;

const plainNode = (t, handlers) => echo.startNode(t, handlers, { guard: false });
const urlOf = (node) => node.url ?? `h2c://${node.address}`;

async function through(t, nodes, config) {
  const proxy = await proxyTo(t, [nodes].flat().map(urlOf), config);
  const address = new URL(proxy.url).host;
  await until(() => proxy.status().listeners.main.ready);
  return { ...proxy, address, client: plainClient(t, { address }), cluster: () => proxy.status().clusters.main };
}

describe.concurrent.for(['inbound', 'outbound'])('an %s proxy', (role) => {
  const config = { listener: { role } };

  test('passes all four kinds of call', async (t) => {
    const { client } = await through(t, await plainNode(t), config);
    t.expect(await ask(client, 'unary')).toEqual({ text: 'hello' });
    t.expect(await textsOf(client.download({ text: 'abc' }))).toEqual(['a', 'b', 'c']);
    t.expect(await upload(client, ['a', 'b'])).toEqual({ text: 'ab' });
    const chat = client.chat();
    for (const text of ['a', 'b']) t.expect((chat.write({ text }), await once(chat, 'data'))).toEqual([{ text }]);
    t.expect((await ending(chat.end())).code).toBe(status.OK);
  });

  test('lets streams be quiet, beyond the limits of HTTP, and holds none back', async (t) => {
    const calls = [];
    const node = await plainNode(t, { download: (call) => calls.push(call), chat: (call) => calls.push(call) });
    const { client } = await through(t, node, { listener: { role, clientIdleMs: 100 }, cluster: { bodyIdleMs: 100 } });
    const answers = [];
    for (let count = 20; count <= 200; count += 20) {
      for (let i = 0; i < 10; i++) answers.push(textsOf(client.download({})), textsOf(client.chat()));
      await until(() => calls.length === count, 5000);
      await sleep(100);
    }
    // The default timeout is 10 s.
    await sleep(10_000);
    for (const call of calls) call.write({ text: 'late' }, () => call.end());
    t.expect((await Promise.all(answers)).flat()).toEqual(Array(200).fill('late'));
  }, 60_000);

  test('passes a cancellation on', async (t) => {
    const node = await plainNode(t, { upload: (call) => call.on('data', () => {}) });
    const { client } = await through(t, node, config);
    const call = client.upload(() => {});
    call.write({ text: 'a' });
    await until(() => node.calls.length === 1);
    const cancelled = once(node.calls[0], 'cancelled');
    call.cancel();
    await t.expect(cancelled).resolves.toBeDefined();
  });

  test('ends a stream whose node dies as UNAVAILABLE', async (t) => {
    const node = await plainNode(t, { download: (call) => call.write({ text: 'a' }) });
    const stream = (await through(t, node, config)).client.download({});
    await once(stream, 'data');
    node.server.forceShutdown();
    t.expect((await ending(stream)).code).toBe(status.UNAVAILABLE);
  });
});

describe.concurrent('a call', () => {
  test('keeps its bytes, its repeated metadata, and an answer that is only a status', async (t) => {
    let seen;
    const node = await h2.startNode(t, async (stream, { ':path': path }, raw) => {
      if (path.endsWith('Fail')) return h2.endWithStatus(stream, 5, { 'grpc-message': 'no%20such' });
      seen = raw;
      h2.endWithMessage(stream, Buffer.concat(await stream.toArray()), {
        headers: { 'grpc-encoding': 'gzip' },
        trailers: { 'grpc-status': 0, 'x-a': ['1', '2'] },
      });
    });
    const client = h2.clientOf(t, await through(t, node));
    const sent = h2.message('squeezed', true);
    const answer = await h2.ask(client, { ...h2.GRPC, 'grpc-encoding': 'gzip', 'x-b': ['1', '2'] }, sent);
    t.expect(answer).toMatchObject({ bytes: sent, headers: { 'grpc-encoding': 'gzip' }, trailers: { 'x-a': '1, 2' } });
    t.expect(seen.join()).toMatch(/te,trailers.*grpc-encoding,gzip,x-b,1,x-b,2/);
    const failure = await h2.ask(client, { ...h2.GRPC, ':path': '/test.Echo/Fail' }, sent);
    t.expect(failure).toMatchObject({ isOneFrame: true, headers: { 'grpc-status': '5', 'grpc-message': 'no%20such' } });
  });

  test.for([
    ['90S', 80_000, 90_000],
    ['99999999H', 3.59e14, 3.6e14],
  ])(
    'with the deadline %s tells its node what is left, beyond the default timeout',
    async ([given, least, most], t) => {
      const node = await h2.startNode(t, (stream) => setTimeout(() => h2.endWithStatus(stream, 0), 20));
      const answer = await h2.ask(
        h2.clientOf(t, await through(t, node)),
        { ...h2.GRPC, 'grpc-timeout': given },
        h2.message(''),
      );
      const [, count, unit] = /^(\d{1,8})(m|H)$/.exec(node.streams[0]['grpc-timeout']);
      t.expect(answer.headers['grpc-status']).toBe('0');
      t.expect(count * { m: 1, H: 3.6e6 }[unit]).toSatisfy((ms) => ms > least && ms <= most);
    },
  );

  test.for([
    ['its deadline', { 'grpc-timeout': '100m' }, {}],
    ['a timeout that the config states', {}, { cluster: { timeoutMs: 100 } }],
  ])('is ended at %s', async ([, fields, config], t) => {
    const node = await h2.startNode(t, () => {});
    const answer = await h2.ask(
      h2.clientOf(t, await through(t, node, config)),
      { ...h2.GRPC, ...fields },
      h2.message(''),
    );
    t.expect(answer).toMatchObject({ status: 200, isOneFrame: true, headers: { 'grpc-status': '4' } });
  });

  test('is refused with a status and a pushback, and gets no fallback', async (t) => {
    const { handler, release } = holding();
    const node = await plainNode(t, { unary: handler });
    const listener = { maxConcurrency: 1, maxWaitMs: 500, routes: [{ path: '*', fallback: { body: '[]' } }] };
    const { client } = await through(t, node, { listener });
    const first = ask(client, 'unary');
    await until(() => node.calls.length === 1);
    const { code, metadata } = await ask(client, 'unary');
    t.expect([code, metadata.getMap()]).toMatchObject([
      status.UNAVAILABLE,
      { 'weirgate-refused': 'overloaded', 'grpc-retry-pushback-ms': '1000' },
    ]);
    release();
    t.expect(await first).toEqual({ text: 'hello' });
  });

  test('with no route is UNIMPLEMENTED', async (t) => {
    const listener = { cluster: undefined, routes: [{ path: '/test.Echo/Safe', cluster: 'main' }] };
    const { client } = await through(t, await plainNode(t), { listener });
    t.expect([(await ask(client, 'unary')).code, await ask(client, 'safe')]).toEqual([
      status.UNIMPLEMENTED,
      { text: 'hello' },
    ]);
  });

  test('has its status for an outcome', async (t) => {
    const node = await h2.startNode(t, (stream, headers) => {
      const code = headers[':path'].slice('/shop.v1.Orders/Get'.length);
      if (code === '13') h2.endWithMessage(stream, h2.message(''), { trailers: { 'grpc-status': code } });
      else h2.endWithStatus(stream, code);
    });
    const proxy = await through(t, node, { listener: { role: 'outbound' } });
    const client = h2.clientOf(t, proxy);
    for (const code of [5, 8, 14, 13])
      await h2.ask(client, { ...h2.GRPC, ':path': `/shop.v1.Orders/Get${code}` }, h2.message(''));
    const { nodes } = proxy.cluster();
    t.expect(nodes[0].outcomes).toMatchObject({ 'over-quota': 1, failure: 2 });
  });

  test('has its method for a route, though the name looks like an id', async (t) => {
    const node = await h2.startNode(t, (stream, { ':path': path, 'weirgate-attempt': token }) => {
      const refusal = { 'weirgate-refused': 'overloaded', 'weirgate-attempt': token };
      h2.endWithStatus(stream, ...(path.includes('v1') ? [14, refusal] : [0]));
    });
    const proxy = await through(t, node, { listener: { role: 'outbound' } });
    const client = h2.clientOf(t, proxy);
    const callBoth = () =>
      together(2, (i) => h2.ask(client, { ...h2.GRPC, ':path': `/shop.v${i + 1}.Orders/Get` }, h2.message('')));
    await until(async () => (await callBoth(), proxy.cluster().limits.length > 0));
    t.expect(proxy.cluster().limits).toMatchObject([{ route: '/shop.v1.Orders/Get' }]);
  });

  test.for([
    ['is not sent again', {}, {}, 1],
    ['is sent again if its route is idempotent', { idempotent: true }, {}, 3],
    ['is not if its node forbids that', { idempotent: true }, { 'grpc-retry-pushback-ms': '-1' }, 1],
  ])('that has failed %s', async ([, route, fields, runs], t) => {
    const nodes = await together(3, () => h2.startNode(t, (stream) => h2.endWithStatus(stream, 14, fields)));
    const { client } = await through(t, nodes, { listener: { routes: [{ path: '*', ...route }] } });
    t.expect((await ask(client, 'unary')).code).toBe(status.UNAVAILABLE);
    t.expect(nodes.flatMap(({ streams }) => streams)).toHaveLength(runs);
  });

  test('that a guard refuses goes to another node, though it is not idempotent', async (t) => {
    const [off, on] = await together(2, () =>
      echo.startNode(
        t,
        { unary: ({ request }, answer) => setTimeout(() => answer(null, request), 5) },
        { guard: { drain: { maxNoticeMs: 0 } } },
      ),
    );
    const { client } = await through(t, [off, on]);
    const calls = together(4, () => inTurn(50, () => ask(client, 'unary')));
    await until(() => off.calls.length > 5);
    await off.guard.drain();
    t.expect((await calls).flat()).toEqual(Array(200).fill({ text: 'hello' }));
    t.expect(off.calls.length + on.calls.length).toBe(200);
  });

  test('is held back by a reader that has stopped, in both directions', async (t) => {
    const note = h2.message('x'.repeat(16_000));
    const pour = (stream, counts) => {
      const more = () => {
        do counts.bytes += note.length;
        while (stream.write(note));
      };
      stream.on('drain', more).on('error', () => {});
      more();
    };
    const [up, down] = [{ bytes: 0 }, { bytes: 0 }];
    const node = await h2.startNode(t, (stream, { ':path': path }) =>
      path.endsWith('Chat') ? pour(stream, down) : h2.endWithStatus(stream, 0),
    );
    const client = h2.clientOf(t, await through(t, node));
    const chat = client.request({ ...h2.GRPC, ':path': '/test.Echo/Chat' });
    pour(chat, up);
    await until(() => down.bytes > 200_000);
    await inTurn(200, () => h2.ask(client, h2.GRPC, note));
    t.expect(Math.max(up.bytes, down.bytes)).toBeLessThan(1.5e6);
    chat.resume();
    await until(() => down.bytes > 5e6);
  });
});

describe.concurrent('health', () => {
  async function nodeWithHealth(t) {
    const node = { ...(await plainNode(t)), health: 1 };
    node.server.addService(Health.service, { check: (_, answer) => answer(null, { status: node.health }) });
    return node;
  }

  test('takes a node out while calls to it succeed, and brings it back', async (t) => {
    const nodes = await together(2, () => nodeWithHealth(t));
    const { client, cluster } = await through(t, nodes, { cluster: { heartbeat: { intervalMs: 50 } } });
    const isOut = async () => (await ask(client, 'unary'), cluster().nodes[0].state === 'out');
    nodes[0].health = 2;
    await until(isOut);
    t.expect(cluster().nodes[0].cause).toBe('unready');
    nodes[0].health = 1;
    await until(async () => !(await isOut()));
  });

  test("is the application's own, until the proxy drains", async (t) => {
    const { address, proxy } = await through(t, await nodeWithHealth(t), {
      listener: { drain: { minNoticeMs: 600_000 } },
    });
    const client = new Health(address, grpc.credentials.createInsecure());
    t.onTestFinished(() => client.close());
    const check = () => new Promise((done) => client.check({}, (error, answer) => done(error ?? answer.status)));
    t.expect(await check()).toBe(1);
    void proxy.drain('inbound', false);
    await until(async () => (await check()) === 2);
  });

  test("lets a gRPC cluster know a proxy's name, and leave it as it drains", async (t) => {
    const listener = { name: 'echo', drain: { minNoticeMs: 600_000 } };
    const proxies = await together(2, async () => through(t, await plainNode(t), { listener }));
    const { client, cluster } = echo.clusterOf(t, proxies, { heartbeat: { service: 'echo' } });
    t.expect(await ask(client, 'unary')).toEqual({ text: 'hello' });
    void proxies[0].proxy.drain('inbound', false);
    await until(async () => (await ask(client, 'unary'), cluster.snapshot().nodes[0].cause === 'draining'));
  });
});
