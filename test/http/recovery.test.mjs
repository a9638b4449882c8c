import { describe, expect } from 'vitest';
import { createBreaker } from '../../src/index.js';
import { resultOf } from '../support/clients.mjs';
import { answer, hang, ok, refuse } from '../support/nodes.mjs';
import { it, states } from '../support/rig.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';

const POST = { method: 'POST' };

async function callUntil(cluster, condition) {
  await until(async () => {
    await resultOf(cluster, POST);
    return condition();
  });
}

describe.concurrent('a breaker', () => {
  const call = (breaker, cluster, path = '/') =>
    breaker.run(async () => {
      const result = await resultOf(cluster, POST, path);
      if (result !== 200) throw new Error(`Got ${result}`);
      return result;
    });
  const plainClient = (rig, node) => rig.cluster(node, { breaker: false, heartbeat: false });
  async function open(breaker, cluster) {
    while (breaker.snapshot().state !== 'open') await rejection(call(breaker, cluster));
  }

  it('lets only its trials through when a crowd arrives', async ({ rig }) => {
    const node = await rig.node(answer(500));
    const [breaker, cluster] = [createBreaker(), plainClient(rig, node)];
    await open(breaker, cluster);
    await until(() => breaker.snapshot().state === 'half-open');
    node.requests.length = 0;
    node.handler = (request, response) => setTimeout(answer(500), 300, request, response);
    const errors = await together(100, () => rejection(call(breaker, cluster)));
    expect(errors.filter(({ reason }) => reason === 'open')).toHaveLength(97);
    expect([node.requests.length, breaker.snapshot().state]).toEqual([3, 'open']);
  });

  it('gives late results to their callers, and is not moved by them', async ({ rig }) => {
    const held = {};
    const node = await rig.node((request, response) => {
      if (request.url === '/') answer(500)(request, response);
      else held[request.url] = response;
    });
    const [breaker, cluster] = [createBreaker(), plainClient(rig, node)];
    const changes = [];
    breaker.on('state', ({ to, cause }) => changes.push(`${to} ${cause}`));
    const late = [call(breaker, cluster, '/good'), rejection(call(breaker, cluster, '/bad'))];
    await until(() => held['/good'] && held['/bad']);
    await open(breaker, cluster);
    held['/good'].end();
    held['/bad'].writeHead(502).end();
    expect(await Promise.all(late)).toEqual([200, new Error('Got 502')]);
    node.handler = ok;
    await until(() => breaker.snapshot().state === 'half-open');
    await inTurn(3, () => call(breaker, cluster));
    expect(changes).toEqual(['open consecutive-failures', 'half-open open-time-over', 'closed trials-passed']);
  });
});

describe.concurrent('a healed node returns to full service', () => {
  async function breakOnlyNode(rig, options) {
    const node = await rig.node(answer(500));
    const cluster = rig.cluster(node, options);
    await callUntil(cluster, () => states(cluster)[0] === 'out');
    await until(() => states(cluster)[0] === 'trial');
    return { node, cluster };
  }

  async function expectFullService(cluster) {
    await callUntil(
      cluster,
      () => states(cluster).includes('in-service') && cluster.snapshot().refusalRate.critical === 0,
    );
    // A call waits for room only for a share of its timeout, and how fast the burst is served is not the point.
    expect(await together(20, () => resultOf(cluster, { ...POST, timeoutMs: 30_000 }))).toEqual(Array(20).fill(200));
  }

  it('after its first trials were cancelled', async ({ rig }) => {
    const { node, cluster } = await breakOnlyNode(rig);
    await inTurn(5, async () => {
      const controller = new AbortController();
      node.handler = () => controller.abort();
      expect(await resultOf(cluster, { signal: controller.signal })).toBe('AbortError');
    });
    node.handler = ok;
    await expectFullService(cluster);
  });

  it('after its first trials never settled', async ({ rig }) => {
    const { node, cluster } = await breakOnlyNode(rig, { timeoutMs: 1000 });
    node.handler = ok;
    const errors = await together(2, () => rejection(cluster.run(() => new Promise(hang))));
    expect(errors.map(({ name }) => name)).toEqual(['TimeoutError', 'TimeoutError']);
    await expectFullService(cluster);
  });

  it('after its trials were throttled and refused', async ({ rig }) => {
    const node = await rig.node(refuse('overloaded'));
    // A short memory, so that the test does not spend its time waiting for the throttle to forget.
    const cluster = rig.cluster(node, { throttle: { windowMs: 1000 } });
    await callUntil(cluster, () => cluster.snapshot().refused.throttled > 0);
    await node.stop();
    await callUntil(cluster, () => states(cluster)[0] === 'out');
    await node.start();
    const admitsAt = performance.now() + 3000;
    await callUntil(cluster, () => performance.now() > admitsAt);
    expect(states(cluster)).toEqual(['trial']);
    node.handler = ok;
    await expectFullService(cluster);
  });

  it.for([0, 1])('when it is node %i of two that both died', async (index, { rig }) => {
    const nodes = await rig.nodes(2);
    const cluster = rig.cluster(nodes);
    await inTurn(10, () => resultOf(cluster));
    await Promise.all(nodes.map((node) => node.stop()));
    await callUntil(cluster, () => states(cluster).join() === 'out,out');
    await nodes[index].start();
    await until(async () => (await resultOf(cluster)) === 200, 3000);
    await expectFullService(cluster);
    expect(states(cluster)[1 - index]).toBe('out');
  });
});
