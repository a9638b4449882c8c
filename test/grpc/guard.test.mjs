import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:http2';
import { describe, test } from 'vitest';
import { createGrpcGuard } from '../../src/grpc.js';
import { createCluster, createGuard } from '../../src/index.js';
import { sleep, together, until } from '../support/wait.mjs';
import {
  ask,
  clusterOf,
  Echo,
  ending,
  fields,
  grpc,
  holding,
  plainClient,
  startNode,
  sumOf,
  textsOf,
  upload,
} from './support/echo.mjs';

const { status } = grpc;
const HELLO = { text: 'hello' };
const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];
const HEALTH = '/grpc.health.v1.Health/';

const reasonOf = (error) => error.metadata?.get('weirgate-refused')[0];
const claiming = (criticality) => fields({ 'weirgate-criticality': criticality });

async function guarded(t, guard, handlers) {
  const node = await startNode(t, handlers, { guard });
  return { ...node, client: plainClient(t, node) };
}

async function expectAtRest(t, guard, requests) {
  await until(() => guard.snapshot().running + guard.snapshot().waiting === 0);
  const snapshot = guard.snapshot();
  t.expect([snapshot.requests, snapshot.started + snapshot.left + sumOf(snapshot.refused)]).toEqual([
    requests,
    requests,
  ]);
}

const CODEC = [(name) => Buffer.concat([Buffer.of(10, name.length), Buffer.from(name)]), (bytes) => bytes[1]];
const check = (client, name = '') =>
  new Promise((done) =>
    client.makeUnaryRequest(`${HEALTH}Check`, ...CODEC, name, (error, state) => done(error ?? state)),
  );
function watch(client, name = '') {
  const states = [];
  const stream = client
    .makeServerStreamRequest(`${HEALTH}Watch`, ...CODEC, name)
    .on('data', (state) => states.push(state));
  return { states, end: ending(stream) };
}

describe.concurrent('admission', () => {
  test('past maxConcurrency every kind of call is refused before its handler, but not health or exempt routes', async (t) => {
    const { guard, client, calls } = await guarded(t, {
      maxConcurrency: 1,
      maxWaitMs: 100,
      exempt: ['/test.Echo/Safe'],
    });
    const chat = client.chat();
    chat.write(HELLO);
    await once(chat, 'readable');
    const ends = await Promise.all([
      ask(client, 'unary'),
      upload(client, ['a']),
      ending(client.download(HELLO)),
      ending(client.chat()),
    ]);
    for (const end of ends) {
      t.expect([end.code, reasonOf(end)]).toEqual([status.UNAVAILABLE, 'overloaded']);
      t.expect(end.metadata.get('grpc-retry-pushback-ms')).toEqual(['1000']);
    }
    t.expect(calls).toHaveLength(1);
    t.expect([await ask(client, 'safe'), await check(client)]).toEqual([HELLO, SERVING]);
    await textsOf(chat.end());
    await expectAtRest(t, guard, 5);
    t.expect(await ask(client, 'unary')).toEqual(HELLO);
  });

  test('with no maxWaitMs, a call waits until a place comes free', async (t) => {
    const { guard, client, calls } = await guarded(t, { maxConcurrency: 1 });
    const chat = client.chat();
    await until(() => calls.length === 1);
    const answer = ask(client, 'unary');
    await until(() => guard.snapshot().waiting === 1);
    await sleep(1200);
    await textsOf(chat.end());
    t.expect([await answer, guard.snapshot().refused]).toEqual([HELLO, {}]);
  });

  test('a cluster takes every kind of call past a full node, and none runs twice', async (t) => {
    const [full, free] = [await guarded(t, { maxConcurrency: 1, maxWaitMs: 100 }), await startNode(t)];
    const blocker = ending(full.client.chat());
    await until(() => full.calls.length === 1);
    const texts = Array.from({ length: 100 }, (_, at) => `${at}`.padEnd(3000));
    const fresh = () => clusterOf(t, [full, free], { heartbeat: false, timeoutMs: 30_000 }).client;
    await together(8, async () => {
      t.expect(await upload(fresh(), texts)).toEqual({ text: texts.join('') });
      t.expect(await textsOf(fresh().download({ text: 'ab' }))).toEqual(['a', 'b']);
      t.expect(await ask(fresh(), 'unary')).toEqual(HELLO);
    });
    t.expect([full.calls.length, free.calls.length]).toEqual([1, 24]);
    t.expect(full.guard.snapshot().refused.overloaded).toBeGreaterThan(0);
    full.calls[0].end();
    void blocker;
  });

  test('observe-only counts and serves', async (t) => {
    const { handler, release } = holding();
    const { guard, client, calls } = await guarded(
      t,
      { maxConcurrency: 1, maxWaitMs: 0, observeOnly: true },
      { unary: handler },
    );
    const answers = together(3, () => ask(client, 'unary'));
    await until(() => calls.length === 3);
    release();
    t.expect(await answers).toEqual([HELLO, HELLO, HELLO]);
    t.expect([guard.snapshot().observed, guard.snapshot().refused]).toEqual([{ overloaded: 2 }, {}]);
  });

  test('a call with no time left never reaches its handler', async (t) => {
    const { address, calls } = await startNode(t);
    const session = connect(`http://${address}`);
    t.onTestFinished(() => session.destroy());
    for (const method of ['Unary', 'Chat']) {
      const head = {
        ':method': 'POST',
        ':path': `/test.Echo/${method}`,
        'content-type': 'application/grpc',
        'grpc-timeout': '1n',
      };
      const [answer] = await once(
        session
          .on('error', () => {})
          .request(head)
          .end(Buffer.alloc(5)),
        'response',
      );
      t.expect(answer['grpc-status']).toBe(String(status.DEADLINE_EXCEEDED));
    }
    t.expect(calls).toHaveLength(0);
  });

  test.for([
    [false, 'critical-plus', undefined],
    [false, 'sheddable', 'sheddable'],
    [false, 'nonsense', undefined],
    [true, 'critical-plus', 'critical-plus'],
    [
      ({ path, metadata }) => path === '/test.Echo/Unary' && metadata instanceof grpc.Metadata,
      'critical-plus',
      'critical-plus',
    ],
  ])('with trust %s, a claim of %s leaves %s', async ([trust, claim, granted], t) => {
    const { client, calls } = await guarded(t, { trust });
    await ask(client, 'unary', 'hello', claiming(claim));
    t.expect(calls[0].metadata.get('weirgate-criticality')[0]).toBe(granted);
  });

  test('a feature that is off refuses only its routes', async (t) => {
    const { guard, client } = await guarded(t, {});
    const feature = guard.feature('extras', { routes: ['/test.Echo/Safe', '/test.Echo/Chat'] });
    feature.hold('off');
    t.expect([await ask(client, 'safe'), await ending(client.chat())].map(reasonOf)).toEqual(['degraded', 'degraded']);
    t.expect(await ask(client, 'unary')).toEqual(HELLO);
    feature.hold('auto');
    t.expect(await ask(client, 'safe')).toEqual(HELLO);
    await expectAtRest(t, guard, 4);
  });

  test('the breaker trips on failures, and not on the caller’s mistakes', async (t) => {
    const breaker = { failureRate: 0.5, forMs: 100, openMs: 60_000 };
    const failing = (code) => guarded(t, { breaker }, { unary: (call, answer) => answer({ code }) });
    const [sick, well] = [await failing(status.INTERNAL), await failing(status.NOT_FOUND)];
    do t.expect((await ask(well.client, 'unary')).code).toBe(status.NOT_FOUND);
    while (reasonOf(await ask(sick.client, 'unary')) !== 'tripped');
    t.expect([await check(sick.client), well.guard.snapshot().refused]).toEqual([SERVING, {}]);
    const { cluster, client } = clusterOf(t, [sick, well], { heartbeat: false, breaker: { openMs: 5000 } });
    while (cluster.snapshot().nodes.every(({ cause }) => cause !== 'tripped'))
      t.expect(await ask(client, 'safe')).toEqual(HELLO);
  });

  test('nothing is left running after handlers that throw', async (t) => {
    const fail = () => {
      throw new Error('broken');
    };
    const { guard, client } = await guarded(t, {}, { unary: fail, upload: fail, download: fail, chat: fail });
    const ends = await Promise.all([
      ask(client, 'unary'),
      upload(client, ['a']),
      ending(client.download(HELLO)),
      ending(client.chat()),
    ]);
    t.expect(ends.map(({ code }) => code)).toEqual(Array(4).fill(status.UNKNOWN));
    await expectAtRest(t, guard, 4);
  });

  test('a cancelled unary call counts until its handler answers, and a cancelled stream no longer', async (t) => {
    const { handler, release } = holding();
    const { guard, client, calls } = await guarded(t, {}, { unary: handler, upload() {}, download() {}, chat() {} });
    const open = [client.unary(HELLO, () => {}), client.upload(() => {}), client.download(HELLO), client.chat()];
    await until(() => calls.length === 4);
    const counts = [];
    for (const call of calls) call.on('cancelled', () => counts.push(guard.snapshot().running));
    for (const call of open) call.on('error', () => {}).cancel();
    await until(() => counts.length === 4);
    t.expect(counts.at(-1)).toBe(1);
    release();
    t.expect(guard.snapshot().running).toBe(0);
    await expectAtRest(t, guard, 4);
  });

  test('the server’s own interceptors run after the guard, and may answer or be slow', async (t) => {
    const interceptor = (method, call) =>
      new grpc.ServerInterceptingCall(call, {
        start: (next) =>
          next({
            onReceiveMetadata: (metadata, pass) =>
              setTimeout(() =>
                metadata.get('key').length > 0
                  ? pass(metadata)
                  : call.sendStatus({ code: status.UNAUTHENTICATED, details: '' }),
              ),
          }),
      });
    const { guard, client } = await guarded(t, { serverOptions: { interceptors: [interceptor] } });
    t.expect((await ending(client.chat())).code).toBe(status.UNAUTHENTICATED);
    t.expect(await ask(client, 'unary', 'hello', fields({ key: '1' }))).toEqual(HELLO);
    t.expect(await textsOf(client.chat(fields({ key: '1' })).end(HELLO))).toEqual(['hello']);
    await expectAtRest(t, guard, 3);
  });

  test.for([
    { trust: 'yes' },
    { exempt: 3 },
    { serverOptions: null },
    { maxConcurrency: 0 },
    { maxWaitMs: -1 },
    { port: 1 },
  ])('%j is refused', (options, t) => {
    t.expect(() => createGrpcGuard(options)).toThrow(Object.keys(options)[0]);
  });
});

describe.concurrent('health and the drain', () => {
  test('Check and Watch know the guard and its services, and follow readiness', async (t) => {
    let becomeReady;
    const { client, server } = await guarded(t, { name: 'echo', ready: new Promise((done) => (becomeReady = done)) });
    const [known, unknown] = [watch(client, 'test.Echo'), watch(client, 'other')];
    await until(() => known.states.length + unknown.states.length === 2);
    t.expect(await check(client)).toBe(NOT_SERVING);
    becomeReady();
    for (const name of ['', 'echo', 'test.Echo']) t.expect(await check(client, name)).toBe(SERVING);
    t.expect((await check(client, 'other')).code).toBe(status.NOT_FOUND);
    await until(() => known.states.length === 2);
    t.expect([known.states, unknown.states]).toEqual([[NOT_SERVING, SERVING], [SERVICE_UNKNOWN]]);
    server.removeService(Echo.service);
    t.expect((await check(client, 'test.Echo')).code).toBe(status.NOT_FOUND);
  });

  test('a drain ends watches, and lets running calls and streams finish', async (t) => {
    const { handler, release } = holding();
    const { guard, client, calls } = await guarded(t, { drain: { maxNoticeMs: 50 } }, { unary: handler });
    const [answer, chat, { states, end }] = [ask(client, 'unary'), client.chat(), watch(client)];
    await until(() => calls.length === 2 && states.length === 1);
    const drained = guard.drain();
    t.expect([(await end).code, states, guard.signal.aborted]).toEqual([status.OK, [SERVING, NOT_SERVING], true]);
    t.expect(guard.snapshot().phase).toBe('finish');
    release();
    t.expect([await answer, await textsOf(chat.end(HELLO))]).toEqual([HELLO, ['hello']]);
    const report = await drained;
    t.expect(report.cut.requests).toBe(0);
    t.expect(report.durationMs).toBeLessThan(25_000);
    await expectAtRest(t, guard, 2);
  });

  test('a watch whose request comes after the GOAWAY is ended too', async (t) => {
    const { guard, address } = await startNode(t, {}, { guard: { drain: { maxNoticeMs: 0 } } });
    const session = connect(`http://${address}`).on('error', () => {});
    t.onTestFinished(() => session.destroy());
    const request = (method) =>
      session.request({ ':method': 'POST', ':path': HEALTH + method, 'content-type': 'application/grpc' });
    const late = request('Watch');
    await once(request('Check').end(Buffer.alloc(5)).resume(), 'close');
    const drained = guard.drain();
    await until(() => guard.signal.aborted);
    const [trailers] = await once(late.end(Buffer.alloc(5)).resume(), 'trailers');
    t.expect(trailers['grpc-status']).toBe('0');
    await drained;
  });

  test('a stream that outlasts the deadline is cut and reported', async (t) => {
    const { guard, client, calls } = await guarded(t, { drain: { deadlineMs: 100 } });
    const end = ending(client.chat());
    await until(() => calls.length === 1);
    t.expect((await guard.drain()).cut.requests).toBe(1);
    t.expect((await end).code).not.toBe(status.OK);
    await expectAtRest(t, guard, 1);
  });

  test('a cluster leaves a draining node on its notice, and loses no call', async (t) => {
    const [leaving, staying] = [await startNode(t, {}, { guard: { drain: { maxNoticeMs: 300 } } }), await startNode(t)];
    const { cluster, client } = clusterOf(t, [leaving, staying], { timeoutMs: 30_000 });
    const causes = [];
    cluster.on('node', ({ cause }) => causes.push(cause));
    let sent = 0;
    const callers = together(4, async () => {
      for (; leaving.guard.snapshot().phase !== 'stopped'; await sleep(2)) {
        sent++;
        t.expect(await ask(client, 'unary')).toEqual(HELLO);
      }
    });
    await until(() => leaving.calls.length > 5);
    await Promise.all([leaving.guard.drain(), callers]);
    t.expect(leaving.calls.length + staying.calls.length).toBe(sent);
    t.expect(causes.length).toBeGreaterThan(0);
  });
});

describe.concurrent('criticality and deadline', () => {
  async function listen(t, handler) {
    const server = createServer(handler).listen(0, '127.0.0.1');
    t.onTestFinished(() => (server.close(), server.closeAllConnections()));
    await once(server, 'listening');
    return { server, url: `http://127.0.0.1:${server.address().port}` };
  }

  test('pass from an HTTP handler into gRPC', async (t) => {
    const node = await startNode(t);
    const { client } = clusterOf(t, [node], { timeoutMs: 60_000 });
    const { server, url } = await listen(t, async (request, response) => {
      await ask(client, 'unary');
      // From a callback of grpc-js, too.
      client.unary(HELLO, () => client.unary(HELLO, () => response.end()));
    });
    createGuard(server, { trust: true });
    await fetch(url, { headers: { 'weirgate-criticality': 'sheddable', 'weirgate-timeout-ms': '20000' } });
    t.expect(node.calls).toHaveLength(3);
    for (const call of node.calls) {
      t.expect(call.metadata.get('weirgate-criticality')).toEqual(['sheddable']);
      t.expect(call.getDeadline() - Date.now()).toBeLessThan(25_000);
    }
  });

  test.for([true, false])('pass from a gRPC handler into HTTP with context %s', async (context, t) => {
    const heads = [];
    const { url } = await listen(t, (request, response) => (heads.push(request.headers), response.end()));
    const onward = createCluster({ nodes: [url], heartbeat: false, timeoutMs: 60_000 });
    t.onTestFinished(() => onward.close());
    const relay = (answer) => onward.fetch('/').then(() => answer(null, HELLO));
    const handlers = {
      unary: (call, answer) => relay(answer),
      upload: (call, answer) => call.on('data', () => relay(answer)),
    };
    const { client } = await guarded(
      t,
      { context, trust: true, classify: ({ path }) => (path.endsWith('Unary') ? 'sheddable-plus' : undefined) },
      handlers,
    );
    const deadline = Date.now() + 20_000;
    await ask(client, 'unary', 'hello', { deadline });
    await upload(client, ['a'], claiming('sheddable'), { deadline });
    t.expect(heads.map((head) => head['weirgate-criticality'])).toEqual(
      context ? ['sheddable-plus', 'sheddable'] : [undefined, undefined],
    );
    t.expect(heads.map((head) => head['weirgate-timeout-ms'] < 25_000)).toEqual([context, context]);
  });
});
