// Streams count as load and can fail, and blame goes no wider than the method or tenant that earned it.
import { once } from 'node:events';
import { describe, test } from 'vitest';
import { sum } from '../support/sum.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { ask, clusterOf, ending, fields, grpc, startNode } from './support/echo.mjs';

const { status } = grpc;
const HELLO = { text: 'hello' };
const LONG_BREAK = { breaker: { openMs: 60_000, maxOpenMs: 60_000 }, ramp: false };

const nodesOf = (cluster) => cluster.snapshot().nodes;
const streams = (cluster) => nodesOf(cluster).map((node) => node.streams);
const failures = (cluster) => sum(nodesOf(cluster).map(({ outcomes }) => outcomes.failure));
const inService = (cluster, call) =>
  until(async () => (await together(3, call), nodesOf(cluster).every(({ state }) => state === 'in-service')));

/** Resolves once the node has answered on it. */
async function openChat(client, options = {}) {
  const chat = client.chat(options);
  const end = ending(chat);
  chat.write(HELLO);
  await once(chat, 'data');
  return { chat, end };
}

describe.concurrent('a stream', () => {
  test('that its node breaks takes that node out, and is not sent again', async (t) => {
    const download = (call) => call.write(HELLO, () => call.emit('error', { code: status.INTERNAL }));
    const nodes = [await startNode(t, { download }), await startNode(t)];
    const { cluster, client } = clusterOf(t, nodes, LONG_BREAK);
    const codes = [];
    await until(async () => {
      codes.push((await ending(client.download(HELLO).resume())).code);
      return nodesOf(cluster)[0].state === 'out';
    });
    t.expect(nodesOf(cluster)).toMatchObject([
      { cause: t.expect.stringMatching(/^(failing|no-success)$/) },
      { cause: null },
    ]);
    const counts = [status.INTERNAL, status.OK].map((wanted) => codes.filter((code) => code === wanted).length);
    t.expect([counts, streams(cluster)]).toEqual([nodes.map(({ calls }) => calls.length), [0, 0]]);
  });

  test.for([
    ['its caller cancels', status.CANCELLED, ({ chat }) => chat.cancel()],
    ['lasts long and ends well', status.OK, ({ chat }) => sleep(1200).then(() => chat.end())],
    ['reaches its deadline', status.DEADLINE_EXCEEDED, () => {}, 3000],
    ['its handler turns down', status.NOT_FOUND, (_, call) => call.emit('error', { code: status.NOT_FOUND })],
  ])('that %s blames nobody, and is released', async ([, code, finish, lastsMs = 600_000], t) => {
    const node = await startNode(t);
    const { cluster, client } = clusterOf(t, [node]);
    const opened = await openChat(client, { deadline: Date.now() + lastsMs });
    t.expect(streams(cluster)).toEqual([1]);
    await finish(opened, node.calls[0]);
    t.expect((await opened.end).code).toBe(code);
    t.expect([failures(cluster), streams(cluster), nodesOf(cluster)[0].cause]).toEqual([0, [0], null]);
  });

  test('goes to the node that has the fewest', async (t) => {
    const nodes = [await startNode(t), await startNode(t)];
    const { cluster, client } = clusterOf(t, nodes, { ramp: false });
    await inService(cluster, () => ask(client, 'unary'));
    for (const { calls } of nodes) calls.length = 0;
    const first = await inTurn(100, () => openChat(client));
    // The gap is made wide, so that a node that was slow by chance is still the less busy one.
    const emptied = nodes[0].calls.length < nodes[1].calls.length ? 0 : 1;
    for (const call of nodes[emptied].calls.splice(0)) call.end();
    await until(() => streams(cluster)[emptied] === 0);
    const later = await inTurn(8, () => openChat(client));
    t.expect(nodes[emptied].calls).toHaveLength(8);
    await Promise.all([...first, ...later].map(({ chat, end }) => (chat.cancel(), end)));
    t.expect(streams(cluster)).toEqual([0, 0]);
  });
});

describe.concurrent('a route', () => {
  const fail = (_, answer) => answer({ code: status.INTERNAL });

  test.for([
    ['its method', {}, '/test.Echo/Unary'],
    ['what its call names', { route: 'reports' }, 'reports'],
  ])('is %s, and avoids the one node on which it fails', async ([, options, route], t) => {
    const { cluster, client } = clusterOf(t, [await startNode(t, { unary: fail }), await startNode(t)], LONG_BREAK);
    const avoided = [];
    cluster.on('route', (event) => avoided.push(event));
    const call = () => ask(client, 'unary', 'hello', options);
    await inService(cluster, () => ask(client, 'safe'));
    await until(async () => (await ask(client, 'safe'), await call(), avoided.length > 0));
    t.expect(await inTurn(20, call)).toEqual(Array(20).fill(HELLO));
    t.expect([avoided, nodesOf(cluster)[0]]).toMatchObject([[{ route }], { state: 'in-service', removals: 0 }]);
  });

  test.for([
    [{ route: '' }, /route.*1 to 200 characters/],
    [{ tenant: {} }, /tenant.*text or a number/],
  ])('and a tenant are checked, as %j shows', async ([options, message], t) => {
    const { client } = clusterOf(t, [await startNode(t)]);
    t.expect(() => client.unary(HELLO, options, () => {})).toThrow(message);
  });
});

describe.concurrent('RESOURCE_EXHAUSTED', () => {
  const metadata = fields({ 'grpc-retry-pushback-ms': '60000' });
  const unary = (_, answer) => answer({ code: status.RESOURCE_EXHAUSTED, metadata });

  test('holds back no call if none names a tenant', async (t) => {
    const { client } = clusterOf(t, [await startNode(t, { unary })]);
    const errors = await inTurn(100, () => ask(client, 'unary'));
    t.expect(errors.map(({ code }) => code)).toEqual(Array(100).fill(status.RESOURCE_EXHAUSTED));
  });

  test('bars the tenant that got it for as long as the node asks, and no other', async (t) => {
    const node = await startNode(t, { unary });
    const { client } = clusterOf(t, [node]);
    const as = (tenant, method) => ask(client, method, 'hello', { tenant });
    t.expect((await as('greedy', 'unary')).code).toBe(status.RESOURCE_EXHAUSTED);
    t.expect((await as('greedy', 'safe')).metadata.get('weirgate-refused')).toEqual(['throttled']);
    t.expect(await as('modest', 'safe')).toEqual(HELLO);
    t.expect(JSON.stringify(node.calls.map((call) => call.metadata))).not.toMatch(/greedy|modest/);
  });
});
