import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, test } from 'vitest';
import { runScript } from '../guard/support/processes.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { ask, clusterOf, deadNode, fields, grpc, holding, plainClient, PROTO, startNode } from './support/echo.mjs';

const HELLO = { text: 'hello' };

describe.concurrent('over gRPC', () => {
  test("credentials are made in their own caller's context, also while a node is dialled", async (t) => {
    const storage = new AsyncLocalStorage();
    const node = await startNode(t);
    const { client } = clusterOf(t, [await deadNode(t), node], { heartbeat: false });
    const credentials = grpc.credentials.createFromMetadataGenerator((_, done) =>
      done(null, fields({ user: String(storage.getStore()) })),
    );
    await together(10, (id) => storage.run(id, () => ask(client, 'unary', String(id), { credentials })));
    t.expect(node.calls).toHaveLength(10);
    for (const { metadata, request } of node.calls) t.expect(metadata.get('user')).toEqual([request.text]);
  });

  test("a stranger's deadline does not pass to the handler's calls", async (t) => {
    const last = await startNode(t);
    const { client } = clusterOf(t, [last], { timeoutMs: 60_000 });
    const first = await startNode(t, { unary: ({ request }, answer) => client.unary(request, answer) });
    await ask(plainClient(t, first), 'unary', 'hello', { deadline: Date.now() + 20_000 });
    t.expect(last.calls[0].getDeadline() - Date.now()).toBeGreaterThan(25_000);
  });

  test('a refusal that a service with no guard relays does not make a call run twice', async (t) => {
    const last = await startNode(t, {}, { guard: { dependencies: { db: { probe: () => false, failures: 1 } } } });
    await until(() => last.guard.snapshot().breaker.trips > 0);
    const onward = plainClient(t, last);
    const relay = { unary: ({ request, metadata }, answer) => onward.unary(request, metadata, answer) };
    const services = await together(2, () => startNode(t, relay, { guard: false }));
    const error = await ask(clusterOf(t, services, { heartbeat: false }).client, 'unary');
    t.expect([error.code, error.metadata.get('weirgate-refused')]).toEqual([grpc.status.UNAVAILABLE, []]);
    t.expect(services.flatMap(({ calls }) => calls)).toHaveLength(1);
  });

  test("a guard's own refusal is believed under an authority of the caller's choice", async (t) => {
    const node = await startNode(t);
    node.guard.feature('all', { routes: '*' }).hold('off');
    const { client } = clusterOf(t, [node], { channelOptions: { 'grpc.default_authority': 'Orders.test' } });
    t.expect((await ask(client, 'unary')).metadata.get('weirgate-refused')).toEqual(['degraded']);
  });

  test('a complete call runs though its caller left while it waited, and hears of that', async (t) => {
    const cancelled = [];
    const download = (call) => {
      call.on('cancelled', () => cancelled.push(call.request.text));
      // Each start uses up a slice, so that the others are still waiting when the cancellations are read.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    };
    const node = await startNode(t, { download });
    const client = plainClient(t, node);
    await ask(client, 'unary');
    const calls = Array.from({ length: 20 }, () => client.download(HELLO).on('error', () => {}));
    await until(() => node.guard.snapshot().requests === 21);
    for (const call of calls) call.cancel();
    await until(() => cancelled.length + node.guard.snapshot().left === 20);
    t.expect(cancelled).toHaveLength(20);
  });

  test('a script stays alive while its stream waits for a connection', async (t) => {
    const { address } = await startNode(t);
    const { lines, exited } = runScript(
      t,
      `
      const { Echo } = require('@grpc/grpc-js').loadPackageDefinition(require('@grpc/proto-loader').loadSync(${JSON.stringify(PROTO)})).test;
      const cluster = require('./dist/grpc.js').createGrpcCluster({ nodes: '${address}', heartbeat: false });
      cluster.client(Echo).download({ text: 'ab' }).on('data', ({ text }) => console.log(text));
    `,
    );
    t.expect([await exited, lines]).toEqual([0, ['a', 'b']]);
  });

  test('the drain waits for a handler whose caller has left', async (t) => {
    const { handler, release } = holding();
    const node = await startNode(t, { unary: handler }, { guard: { drain: { maxNoticeMs: 0 } } });
    const call = plainClient(t, node).unary(HELLO, () => {});
    await until(() => node.calls.length === 1);
    call.cancel();
    const drained = node.guard.drain();
    await sleep(300);
    t.expect(node.guard.snapshot().phase).toBe('finish');
    release();
    t.expect((await drained).durationMs).toBeLessThan(15_000);
  });
});
