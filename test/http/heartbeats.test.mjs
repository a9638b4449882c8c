import { describe, expect } from 'vitest';
import { resultOf } from '../support/clients.mjs';
import { answer, ok } from '../support/nodes.mjs';
import { it, removals, states } from '../support/rig.mjs';
import { inTurn, sleep, until } from '../support/wait.mjs';

const causes = (cluster) => cluster.snapshot().nodes.map((node) => node.cause);
const heartbeat = { intervalMs: 100 };

const GUARDED_NODE = `
  const server = require('node:http').createServer((request, response) => response.end('ok'));
  weirgate.createGuard(server);
  server.listen(0, '127.0.0.1', () => console.log(server.address().port));`;

describe.concurrent('heartbeats', () => {
  it('find a dead node with no call, and earn it a trial and no more when it is back', async ({ rig }) => {
    const node = await rig.node(ok, { guard: {} });
    const cluster = rig.cluster(node, { heartbeat });
    await until(() => node.connections > 0);
    await node.stop();
    await until(() => states(cluster)[0] === 'out');
    await node.start();
    await until(() => states(cluster)[0] === 'trial');
    await sleep(300);
    expect([states(cluster), node.requests]).toEqual([['trial'], []]);
    await until(async () => (await resultOf(cluster)) === 200 && states(cluster)[0] === 'in-service');
  });

  it.skipIf(process.platform === 'win32')('find a frozen process, and notice when it thaws', async ({ rig }) => {
    const script = rig.script(GUARDED_NODE);
    await until(() => script.stdout.endsWith('\n'));
    const cluster = rig.cluster([`http://127.0.0.1:${script.stdout.trim()}`, await rig.node()], { heartbeat });
    script.child.kill('SIGSTOP');
    await until(() => causes(cluster)[0] === 'silent');
    expect(await inTurn(20, () => resultOf(cluster, { method: 'POST' }))).toEqual(Array(20).fill(200));
    script.child.kill('SIGCONT');
    await until(async () => (await resultOf(cluster)) === 200 && states(cluster)[0] === 'in-service');
  });

  it('keep calls from a node that is starting or draining', async ({ rig }) => {
    let becomeReady;
    const ready = new Promise((resolve) => (becomeReady = resolve));
    const node = await rig.node(ok, { guard: { ready, drain: { minNoticeMs: 60_000 } } });
    const cluster = rig.cluster([node, await rig.node()], { heartbeat });
    await until(() => causes(cluster)[0] === 'starting');
    await inTurn(10, () => resultOf(cluster));
    expect(node.requests).toEqual([]);
    becomeReady();
    await until(() => states(cluster)[0] === 'trial');
    void node.guard.drain();
    await until(() => causes(cluster)[0] === 'draining');
  });

  it('leave an unguarded node alone after the first', async ({ rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(node, { heartbeat });
    await until(() => node.heartbeats.length > 0);
    await sleep(1000);
    expect([node.heartbeats.length, states(cluster)]).toEqual([1, ['in-service']]);
  });

  it('always poll a named path, which must answer 2xx', async ({ rig }) => {
    let status = 204;
    const node = await rig.node((request, response) =>
      answer(request.url === '/health' ? status : 200)(request, response),
    );
    const cluster = rig.cluster(`${node.url}/v1`, { heartbeat: { ...heartbeat, path: '/health' } });
    await until(() => node.requests.length >= 3);
    expect(removals(cluster)).toBe(0);
    status = 302;
    await until(async () => (await resultOf(cluster)) === 'unavailable');
    expect(causes(cluster)).toEqual(['unready']);
    status = 200;
    await until(async () => (await resultOf(cluster)) === 200);
    expect(node.heartbeats).toEqual([]);
  });

  it('send no call, not even the first, to a node of another service', async ({ rig }) => {
    const right = await rig.node(ok, { guard: { name: 'pedidos ñ' } });
    const wrong = [await rig.node(ok, { guard: { name: 'billing' } }), await rig.node()];
    const cluster = rig.cluster([right, ...wrong], { heartbeat: { service: 'pedidos ñ' } });
    expect(await inTurn(20, () => resultOf(cluster))).toEqual(Array(20).fill(200));
    expect(right.requests).toHaveLength(20);
    await until(() => causes(cluster).join() === ',other-service,other-service');
  });

  it.for([
    ['returns false', () => false],
    ['throws', () => JSON.parse('')],
    ['never settles', () => new Promise(() => {})],
  ])("take a node out while the user's check %s", async ([, failing], { rig }) => {
    let isDown = true;
    const check = ({ node }) => (isDown && node === 'db-1:5432' ? failing() : undefined);
    const cluster = rig.cluster(['db-1:5432', 'db-2:5432'], { timeoutMs: 500, heartbeat: { intervalMs: 50, check } });
    await until(() => states(cluster)[0] === 'out');
    expect(await inTurn(10, () => cluster.run(({ node }) => node))).toEqual(Array(10).fill('db-2:5432'));
    isDown = false;
    await until(() => states(cluster)[0] === 'trial');
  });

  it('can be turned off with our headers, so that a third party sees only its own calls', async ({ rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(node, { heartbeat: false, sendHeaders: false });
    await resultOf(cluster, { criticality: 'sheddable', timeoutMs: 5000 });
    await node.stop();
    await until(async () => (await resultOf(cluster)) === 'unavailable');
    await node.start();
    await until(async () => (await resultOf(cluster)) === 200);
    expect(node.heartbeats).toEqual([]);
    expect(node.requests.flatMap(({ rawHeaders }) => rawHeaders).join()).not.toMatch(/weirgate/i);
  });

  it('send no HTTP to a bare host:port until a call has', async ({ rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(node.address, { heartbeat });
    expect(await cluster.run((context) => context.node)).toBe(node.address);
    await sleep(500);
    expect(node.connections).toBe(0);
    expect(await resultOf(cluster)).toBe(200);
    await until(() => node.heartbeats.length > 0);
  });
});
