import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect } from 'vitest';
import { RefusedError, TimeoutError } from '../../src/index.js';
import { CLIENTS, ENTRY_POINTS, read, resultOf } from '../support/clients.mjs';
import { after, answer, digest, echoDigest, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { it, received, removals, states, tally } from '../support/rig.mjs';
import { warnings } from '../support/warnings.mjs';
import { inTurn, rejection, sleep, together, until } from '../support/wait.mjs';

describe.concurrent('the terms of one call', () => {
  it("replace the cluster's timeout, in either direction", async ({ rig }) => {
    const node = await rig.node(after(300, ok));
    await expect(rig.cluster(node).fetch('/', { timeoutMs: 30 })).rejects.toMatchObject({ timeoutMs: 30 });
    expect(await resultOf(rig.cluster(node, { timeoutMs: 30 }), { timeoutMs: 10_000 })).toBe(200);
  });

  it('refuse a call that has no time at all', async ({ rig }) => {
    const node = await rig.node();
    expect(await resultOf(rig.cluster(node), { timeoutMs: 0 })).toBe('expired');
    expect(node.requests).toEqual([]);
  });

  it.for(ENTRY_POINTS)('can be set by headers through %s, and reach the node', async (entry, { rig }) => {
    const node = await rig.node();
    const headers = { 'Weirgate-Criticality': 'sheddable', 'weirgate-timeout-ms': '5000', 'weirgate-attempt': 'old' };
    await CLIENTS[entry](rig.cluster(node), '/', { method: 'POST', body: 'order', headers });
    const sent = node.requests[0].headers;
    expect(sent['weirgate-criticality']).toBe('sheddable');
    expect(Number(sent['weirgate-timeout-ms'])).toSatisfy((leftMs) => leftMs > 0 && leftMs <= 5000);
    expect(sent['weirgate-attempt']).toMatch(/^[\w-]{10,}$/);
  });

  it('are checked, with the name of the wrong one', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(), { fallback: () => 'hidden' });
    await expect(cluster.fetch('/', { criticality: 'high' })).rejects.toThrow(/criticality/);
    await expect(cluster.run(ok, { timeout: 5 })).rejects.toThrow(/timeout/);
    expect(cluster.snapshot().calls).toBe(0);
  });

  it('let the more critical of the waiting calls go first', async ({ rig }) => {
    const { cluster, release } = await withNoRoom(rig);
    const order = [];
    const criticalities = ['sheddable', 'critical-plus', 'critical'];
    const calls = criticalities.map((criticality) => cluster.run(() => order.push(criticality), { criticality }));
    await release();
    await Promise.all(calls);
    expect(order).toEqual(['critical-plus', 'critical', 'sheddable']);
  });

  it('send a run again only if it is declared idempotent', async ({ rig }) => {
    const cluster = rig.cluster(['db-1:5432', 'db-2:5432']);
    const tried = [];
    const work = ({ node }) => (tried.push(node) < 3 ? Promise.reject(new Error(`try ${tried.length}`)) : 'rows');
    await expect(cluster.run(work)).rejects.toThrow('try 1');
    expect(await cluster.run(work, { idempotent: true })).toBe('rows');
    expect(new Set(tried.slice(1))).toEqual(new Set(['db-1:5432', 'db-2:5432']));
  });
});

/** A one-node cluster on trial, with every place taken until `release`. */
async function withNoRoom(rig) {
  const node = await rig.stoppedNode();
  const cluster = rig.cluster(node, { heartbeat: false, timeoutMs: 60_000, breaker: { openMs: 1 } });
  await resultOf(cluster);
  await node.start();
  await until(() => states(cluster)[0] === 'trial');
  let open;
  const gate = new Promise((resolve) => (open = resolve));
  const holders = [];
  while (cluster.snapshot().waiting === 0) holders.push(cluster.run(() => gate));
  return { node, cluster, release: () => (open(), Promise.all(holders)) };
}

describe.concurrent('a caller that gives up', () => {
  it('gets its own reason, and costs the nodes nothing', async ({ rig }) => {
    // The nodes hold their answers and the timeout is long, so that an abort comes first however busy the machine is.
    const held = [];
    const nodes = await rig.nodes(2, (request, response) => held.push(response));
    const cluster = rig.cluster(nodes, { timeoutMs: 5000 });
    await inTurn(10, (batch) =>
      together(20, async (i) => {
        const controller = new AbortController();
        const pending = rejection(cluster.fetch(`/${batch}/${i}`, { signal: controller.signal }));
        await sleep(20);
        controller.abort(i % 2 === 0 ? undefined : 'changed my mind');
        expect(await pending).toBe(controller.signal.reason);
      }),
    );
    expect(tally(cluster.snapshot())).toEqual({ cancelled: 200 });
    await until(() => held.every((response) => response.destroyed));
    const urls = nodes.flatMap((node) => node.requests.map((request) => request.url));
    expect(new Set(urls).size).toBe(urls.length);

    for (const node of nodes) node.handler = after(200, ok);
    expect(await together(20, () => resultOf(cluster))).toEqual(Array(20).fill(200));
    expect(removals(cluster)).toBe(0);
  });

  it('beforehand makes no call and gets no fallback', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(), { fallback: () => 'hidden' });
    const signal = AbortSignal.abort('too late');
    await expect(cluster.fetch('/', { signal })).rejects.toBe('too late');
    await expect(cluster.run(ok, { signal })).rejects.toBe('too late');
    expect(cluster.snapshot().calls).toBe(0);
  });

  it.for(ENTRY_POINTS)('while it waits leaves the queue, through %s', async (entry, { rig }) => {
    const { node, cluster, release } = await withNoRoom(rig);
    const controller = new AbortController();
    const pending = rejection(CLIENTS[entry](cluster, '/', { signal: controller.signal }));
    await until(() => cluster.snapshot().waiting === 2);
    controller.abort();
    expect((await pending).name).toBe('AbortError');
    await until(() => cluster.snapshot().waiting === 1);
    await release();
    expect(node.connections).toBe(0);
  });

  it('while it connects closes the socket', async ({ rig }) => {
    // It never answers the TLS handshake.
    const silent = createServer().listen(0, '127.0.0.1');
    await once(silent, 'listening');
    const cluster = rig.cluster(`https://127.0.0.1:${silent.address().port}`, { heartbeat: false });
    const controller = new AbortController();
    const pending = rejection(cluster.fetch('/', { signal: controller.signal }));
    const [socket] = await once(silent, 'connection');
    silent.close();
    socket.on('error', () => {}).resume();
    controller.abort('enough');
    expect(await pending).toBe('enough');
    await until(() => socket.destroyed, 3000);
    expect(tally(cluster.snapshot().nodes[0])).toEqual({ cancelled: 1 });
  });

  it.for(ENTRY_POINTS)('while it reads closes the connection, through %s', async (entry, { rig }) => {
    const node = await rig.node((_, response) => response.write('a part'));
    const cluster = rig.cluster(node);
    const controller = new AbortController();
    const pending = rejection(CLIENTS[entry](cluster, '/', { signal: controller.signal }));
    await until(() => cluster.snapshot().outcomes.success === 1);
    controller.abort();
    expect(await pending).toBeInstanceOf(Error);
    await until(() => node.requests[0].socket.destroyed);
  });

  it("aborts a run's signal, as a timeout does", async ({ rig }) => {
    const cluster = rig.cluster('db-1:5432');
    const controller = new AbortController();
    const signals = [];
    const work = ({ signal }) => new Promise(() => signals.push(signal));
    const calls = [cluster.run(work, { signal: controller.signal }), cluster.run(work, { timeoutMs: 10 })];
    controller.abort('enough');
    const reasons = await Promise.all(calls.map(rejection));
    expect(reasons).toEqual(['enough', expect.any(TimeoutError)]);
    expect(signals.map((signal) => signal.reason)).toEqual(reasons);
  });
});

describe.concurrent('a fallback', () => {
  it('is told why the call failed, and is not used for an answer', async ({ rig }) => {
    const node = await rig.node(sequence(refuse('degraded'), (request) => request.socket.destroy(), answer(500), hang));
    const cluster = rig.cluster(node, { retry: false, fallback: (error) => error });
    expect(await cluster.fetch('/')).toBeInstanceOf(RefusedError);
    expect(await cluster.fetch('/')).toMatchObject({ cause: { code: 'UND_ERR_SOCKET' } });
    expect((await read(cluster.fetch('/'))).status).toBe(500);
    expect(await cluster.fetch('/', { timeoutMs: 50 })).toBeInstanceOf(TimeoutError);
  });

  it("of the call outranks the cluster's, and its own error reaches the caller", async ({ rig }) => {
    const cluster = rig.cluster('db-1:5432', { fallback: () => 'shared' });
    const failing = () => Promise.reject(new Error('down'));
    expect(await cluster.run(failing)).toBe('shared');
    expect(await cluster.run(failing, { fallback: ({ message }) => message })).toBe('down');
    await expect(cluster.run(failing, { fallback: () => Promise.reject(new Error('worse')) })).rejects.toThrow('worse');
  });
});

describe.concurrent('watching a cluster', () => {
  it("tells of a node's whole life, in spite of a listener that throws", async ({ rig }) => {
    const node = await rig.stoppedNode();
    const cluster = rig.cluster(node, { heartbeat: { intervalMs: 50 }, ramp: { steps: [0.5], stepMs: 0 } });
    const heard = [];
    const removed = () => heard.push('a listener that was removed');
    cluster
      .on('node', (event) => event.missing.field)
      .on('node', removed)
      .off('node', removed);
    cluster.on('node', ({ address, to, cause }) => heard.push(`${address} ${to} ${cause}`));
    for (const name of ['unavailable', 'available']) cluster.on(name, () => heard.push(name));

    expect(await inTurn(3, () => resultOf(cluster))).toEqual(Array(3).fill('unavailable'));
    await node.start();
    await until(async () => (await resultOf(cluster)) === 200 && states(cluster)[0] === 'in-service');
    expect(heard.map((line) => line.replace(node.url, 'node'))).toEqual([
      'node out unreachable',
      'unavailable',
      'node trial heartbeat',
      'node ramping successes',
      'available',
      'node in-service successes',
    ]);
    expect(warnings.splice(0).map(({ message }) => message)).toEqual([expect.stringMatching(/listener for "node"/)]);
  });

  it('gives a snapshot that is plain JSON, and whose counts add up', async ({ rig }) => {
    const node = await rig.node(sequence(ok, answer(500), answer(429), refuse('degraded'), hang));
    const cluster = rig.cluster(node, { name: 'orders', retry: false });
    await inTurn(4, () => resultOf(cluster));
    const controller = new AbortController();
    const pending = resultOf(cluster, { signal: controller.signal });
    await until(() => node.requests.length === 5);
    const snapshot = cluster.snapshot();
    controller.abort();
    await pending;
    expect(JSON.parse(JSON.stringify(snapshot))).toStrictEqual(snapshot);
    expect(snapshot).toMatchObject({ name: 'orders', calls: 5, pending: 1, refused: { degraded: 1 } });
    expect(tally(snapshot)).toEqual({ success: 1, failure: 1, 'over-quota': 1 });
    expect(snapshot.nodes).toMatchObject([{ address: node.url, running: 1, outcomes: { degraded: 1 } }]);
  });
});

describe.concurrent('close', () => {
  it.for(ENTRY_POINTS)(
    'lets a call that was just made through %s end, and refuses later ones',
    async (entry, { rig }) => {
      const nodes = [await rig.node(after(50, echoDigest))];
      const cluster = rig.cluster(nodes);
      const pending = CLIENTS[entry](cluster, '/', { method: 'POST', body: 'order' });
      const closed = [cluster.close(), cluster.close()];
      const later = [resultOf(cluster), cluster.run(ok, { fallback: ({ reason }) => reason })];
      expect(await Promise.all(later)).toEqual(['closed', 'closed']);
      expect((await pending).text).toBe(digest('order'));
      await Promise.all(closed);
      expect(received(nodes)).toBe(1);
    },
  );
});
