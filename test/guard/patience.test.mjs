// A request waits for as long as its caller does, unless `maxWaitMs` asks for a quick no.
import { channel } from 'node:diagnostics_channel';
import { createServer } from 'node:http';
import { describe, expect, it } from 'vitest';
import { createCluster, createGuard } from '../../src/index.js';
import { resultOf } from '../support/clients.mjs';
import { ok, refuse } from '../support/nodes.mjs';
import { it as rigged } from '../support/rig.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { send } from './support/clients.mjs';
import { fullGuard, keepAlive, OVERLOADED, settled, startWorker } from './support/load.mjs';
import { guarded } from './support/servers.mjs';

describe.concurrent('with no maxWaitMs, a guard', () => {
  it('keeps a request until a place comes free', async (t) => {
    const { at, guard, release } = await fullGuard(t, { options: { maxWaitMs: undefined } });
    const answer = send(at);
    await until(() => guard.snapshot().waiting === 1);
    await sleep(1500);
    await release();
    t.expect([(await answer).status, guard.snapshot().refused]).toEqual([200, {}]);
  });

  it.for([
    ['the CPU', 'block=10'],
    ['a pool', 'pool=20'],
  ])('serves the whole of a burst that is seconds of work for %s', async ([, cost], t) => {
    const { at, books } = await startWorker(t);
    const agent = keepAlive(t);
    const answers = await together(300, () => send(at, `/work?${cost}`, { agent }));
    t.expect(answers.map(({ status }) => status)).toEqual(Array(300).fill(200));
    const { refused, sheddingEvents } = await settled(t, books);
    t.expect([refused, sheddingEvents]).toEqual([{}, []]);
  });
});

describe.concurrent('maxWaitMs', () => {
  it('makes a guard refuse a request that has waited so long, whatever time its caller has', async (t) => {
    const { at, seen } = await fullGuard(t, { options: { maxWaitMs: 300 } });
    const sentAt = performance.now();
    t.expect(await send(at, '/', { headers: { 'weirgate-timeout-ms': '600000' } })).toMatchObject(OVERLOADED);
    t.expect(performance.now() - sentAt).toBeGreaterThanOrEqual(300);
    t.expect(seen).toEqual([]);
  });

  rigged('makes a cluster refuse a call that has waited so long for room', async ({ rig }) => {
    const node = await rig.node(refuse('overloaded'));
    const cluster = rig.cluster(node, { maxWaitMs: 50, timeoutMs: 600_000, throttle: false, retry: false });
    const callsAtOnce = () => together(30, () => resultOf(cluster));
    await until(async () => (await callsAtOnce(), cluster.snapshot().limits.length > 0));
    const held = [];
    node.handler = (_, response) => held.push(response);
    const before = cluster.snapshot().refused.busy ?? 0;
    const results = together(200, () => resultOf(cluster));
    await until(() => held.length + (cluster.snapshot().refused.busy ?? 0) - before === 200);
    expect(held.length).toBeLessThan(200);
    for (const response of held) ok(undefined, response);
    expect((await results).filter((result) => result !== 'busy')).toEqual(Array(held.length).fill(200));
  });

  it.for([-1, '1s', NaN])('cannot be %s', (maxWaitMs) => {
    expect(() => createGuard(createServer(), { maxWaitMs })).toThrow(/maxWaitMs/);
    expect(() => createCluster({ nodes: ['127.0.0.1:1'], maxWaitMs })).toThrow(/maxWaitMs/);
  });
});

it('an idle guard with maxWaitMs serves a request that only a pause of the process has held up', async (t) => {
  const { at } = await guarded(t, { options: { maxWaitMs: 0 } });
  // The pause comes once the request has been read, and before the scheduler's turn.
  const onRead = () => setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50));
  const read = channel('http.server.request.start');
  read.subscribe(onRead);
  t.onTestFinished(() => read.unsubscribe(onRead));
  t.expect((await send(at)).status).toBe(200);
});
