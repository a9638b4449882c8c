import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { describe, test } from 'vitest';
import { createBreaker, createCluster, createGuard } from '../../src/index.js';
import { ask, clusterOf, grpc, startNode as startGrpcNode } from '../grpc/support/echo.mjs';
import { after, answer, hang, ok, refuse, sequence, TestNode } from '../support/nodes.mjs';
import { rejection, until } from '../support/wait.mjs';

/** As they would be stored. */
function recordsOf(part) {
  const records = [];
  part.on('request', (record) => records.push(JSON.parse(JSON.stringify(record))));
  return Object.assign(records, { upTo: (count) => until(() => records.length >= count).then(() => [...records]) });
}

async function startNode({ onTestFinished }, handler, guard) {
  const node = await new TestNode(handler, { guard }).start();
  onTestFinished(() => node.stop());
  return node;
}

function clusterOn({ onTestFinished }, nodes, options) {
  const cluster = createCluster({ name: 'orders', nodes: nodes.map(({ url }) => url), ...options });
  onTestFinished(() => cluster.close());
  return cluster;
}

const numbers = ({ expect }) => ({
  time: expect.stringMatching(/^\d{4}-.*\.\d{3}Z$/),
  waitMs: expect.any(Number),
  durationMs: expect.any(Number),
});

describe.concurrent('a guard’s record', () => {
  test('of a request that the drain cuts says so, before the drain is over', async (t) => {
    const node = await startNode(t, hang, { drain: { minNoticeMs: 0, maxNoticeMs: 0, deadlineMs: 100 } });
    const records = recordsOf(node.guard);
    const cut = rejection(fetch(node.url));
    await until(() => node.requests.length === 1);
    await node.guard.drain();
    t.expect([...records]).toMatchObject([{ outcome: 'timeout', error: "The drain's deadline cut it" }]);
    await cut;
  });

  test('of a response that its handler breaks is a failure', async (t) => {
    const node = await startNode(t, (_, response) => response.destroy(new Error('broken')), {});
    const records = recordsOf(node.guard);
    await rejection(fetch(node.url));
    t.expect(await records.upTo(1)).toMatchObject([{ outcome: 'failure' }]);
  });

  test('of a gRPC answer with no status is a failure', async (t) => {
    const server = createServer().on('stream', (stream) => (stream.respond(), stream.resume().end()));
    const records = recordsOf(createGuard(server));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const session = connect(`http://127.0.0.1:${server.address().port}`);
    t.onTestFinished(() => (session.destroy(), void server.close()));
    session.request({ ':method': 'POST', ':path': '/a.B/C', 'content-type': 'application/grpc' }).resume().end();
    t.expect(await records.upTo(1)).toMatchObject([{ status: 200, outcome: 'failure' }]);
  });

  test('says what was asked and answered, with no id, query or secret', async (t) => {
    const node = await startNode(t, answer(201), { name: 'shop', tenant: ({ headers }) => headers.authorization });
    const records = recordsOf(node.guard);
    const before = Date.now();
    await fetch(`${node.url}/_weirgate/ready`);
    await fetch(`${node.url}/orders/1234?key=secret`, {
      method: 'POST',
      headers: { authorization: 'secret-of-acme', 'x-request-id': 'r1' },
    });
    t.expect(await records.upTo(1)).toEqual([
      {
        ...numbers(t),
        name: 'shop',
        route: 'POST /orders/:id',
        status: 201,
        outcome: 'success',
        criticality: 'critical',
        tenant: t.expect.stringMatching(/^\w{12}-acme$/),
        attempts: [],
        requestId: 'r1',
      },
    ]);
    t.expect(Date.parse(records[0].time)).toSatisfy((time) => time >= before && time <= Date.now());
  });

  test('tells a refusal from a caller that left', async (t) => {
    const node = await startNode(t, hang, { maxConcurrency: 1, maxWaitMs: 50 });
    const records = recordsOf(node.guard);
    const leaving = new AbortController();
    const first = rejection(fetch(node.url, { signal: leaving.signal }));
    await until(() => node.requests.length === 1);
    await fetch(node.url);
    leaving.abort();
    await first;
    const [refused, left] = await records.upTo(2);
    t.expect(refused).toMatchObject({
      status: 503,
      outcome: 'refused',
      refused: 'overloaded',
      waitMs: refused.durationMs,
    });
    t.expect([left.outcome, left.status, left.refused]).toEqual(['cancelled', undefined, undefined]);
  });

  test('says what observe-only mode would have done', async (t) => {
    const node = await startNode(t, ok, { observeOnly: true, trust: true });
    const records = recordsOf(node.guard);
    await fetch(node.url, { headers: { 'weirgate-timeout-ms': '0' } });
    t.expect(await records.upTo(1)).toMatchObject([{ status: 200, outcome: 'success', observed: 'expired' }]);
  });

  test('has the status of a stream of HTTP/2', async (t) => {
    const server = createServer((_, response) => response.writeHead(500).end());
    const records = recordsOf(createGuard(server));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const session = connect(`http://127.0.0.1:${server.address().port}`);
    t.onTestFinished(() => void (session.destroy(), server.close()));
    session.request({ ':path': '/a' }).resume();
    t.expect(await records.upTo(1)).toMatchObject([{ route: 'GET /a', status: 500, outcome: 'failure' }]);
  });

  test('has the code of a gRPC call, as has the cluster’s', async (t) => {
    const node = await startGrpcNode(t, { safe: (_, done) => done({ code: grpc.status.NOT_FOUND }) });
    const { cluster, client } = clusterOf(t, [node]);
    const both = [recordsOf(node.guard), recordsOf(cluster)];
    await ask(client, 'unary');
    await ask(client, 'safe');
    for (const records of both) {
      t.expect(await records.upTo(2)).toMatchObject([
        { route: '/test.Echo/Unary', grpcStatus: 0, outcome: 'success' },
        { route: '/test.Echo/Safe', grpcStatus: grpc.status.NOT_FOUND },
      ]);
    }
  });
});

describe.concurrent('a cluster’s record', () => {
  test('has each attempt, with its node and its outcome', async (t) => {
    const handler = sequence(refuse('overloaded'), after(20, ok));
    const nodes = [await startNode(t, handler), await startNode(t, handler)];
    const cluster = clusterOn(t, nodes);
    const records = recordsOf(cluster);
    await cluster.fetch('/orders/7?key=secret', { timeoutMs: 20_000, criticality: 'sheddable' });
    const [{ attempts, ...record }] = await records.upTo(1);
    t.expect(record).toEqual({
      ...numbers(t),
      name: 'orders',
      route: 'GET /orders/:id',
      status: 200,
      outcome: 'success',
      criticality: 'sheddable',
      timeoutMs: 20_000,
    });
    t.expect(attempts).toMatchObject([
      { outcome: 'overloaded', status: 503 },
      { outcome: 'success', status: 200 },
    ]);
    t.expect(attempts.map(({ node }) => node).sort()).toEqual(
      cluster
        .snapshot()
        .nodes.map(({ address }) => address)
        .sort(),
    );
    t.expect(attempts[1].startMs + attempts[1].durationMs).toBeCloseTo(record.durationMs, 1);
  });

  test('says why no attempt had an answer', async (t) => {
    const [dead, silent] = [await (await startNode(t, ok)).stop(), await startNode(t, hang)];
    const clusters = [clusterOn(t, [dead], { heartbeat: false }), clusterOn(t, [silent], { timeoutMs: 50 })];
    const records = clusters.map(recordsOf);
    await Promise.all(clusters.map((cluster) => rejection(cluster.fetch('/'))));
    t.expect(await records[0].upTo(1)).toMatchObject([
      { outcome: 'refused', refused: 'unavailable', attempts: [{ outcome: 'unsent', error: 'ECONNREFUSED' }] },
    ]);
    t.expect(await records[1].upTo(1)).toMatchObject([{ outcome: 'timeout', attempts: [{ outcome: 'timeout' }] }]);
  });

  test('comes only while somebody listens', async (t) => {
    const cluster = clusterOn(t, [await startNode(t, ok)]);
    const heard = [];
    const listener = ({ route }) => heard.push(route);
    await cluster.run(() => 1, { route: 'before' });
    await cluster.on('request', listener).run(() => 1, { route: 'during' });
    await cluster.off('request', listener).run(() => 1, { route: 'after' });
    t.expect(heard).toEqual(['during']);
    t.expect(() => createBreaker().on('request', listener)).toThrow(/event/);
  });
});
