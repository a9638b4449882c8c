import { Readable } from 'node:stream';
import { afterEach, expect, vi } from 'vitest';
import { CLIENTS, ENTRY_POINTS } from './support/clients.mjs';
import { digest, echoDigest, ok } from './support/nodes.mjs';
import { it, states } from './support/rig.mjs';
import { inTurn, until } from './support/wait.mjs';

afterEach(() => vi.useRealTimers());

it.for(ENTRY_POINTS)("a guard and a cluster serve through %s under Vitest's fake timers", async (entry, { rig }) => {
  vi.useFakeTimers();
  const node = await rig.node(echoDigest, { guard: { drain: { maxNoticeMs: 0 } } });
  const cluster = rig.cluster(node);
  const body = 'a'.repeat(100_000);
  const texts = await inTurn(3, async () => (await CLIENTS[entry](cluster, '/', { method: 'POST', body })).text);
  expect(texts).toEqual(Array(3).fill(digest(body)));
  const streamed = await cluster.dispatcher.request({ method: 'PUT', path: '/', body: Readable.from(['a', 'b']) });
  expect(await streamed.body.text()).toBe(digest('ab'));
  await cluster.close();
  expect((await node.guard.drain()).cut.requests).toBe(0);
});

it('heartbeats go on after fake timers', async ({ rig }) => {
  const node = await rig.node(ok, { guard: {} });
  vi.useFakeTimers();
  const cluster = rig.cluster(node, { heartbeat: { intervalMs: 20 } });
  vi.useRealTimers();
  await node.stop();
  await until(() => states(cluster)[0] === 'out', 5000);
});

it.for(['before', 'after'])(
  "both serve under node:test's, turned on %s the package is loaded",
  async (when, { rig }) => {
    const script = rig.script(`
    const { mock } = require('node:test');
    const path = Object.keys(require.cache).find((each) => /dist.index\\.js$/.test(each));
    mock.timers.enable();
    ${when === 'before' ? 'for (const each in require.cache) delete require.cache[each];' : ''}
    const { createCluster, createGuard } = require(path);
    const server = require('node:http').createServer((_, response) => response.end('ok'));
    const guard = createGuard(server, { drain: { minNoticeMs: 30, maxNoticeMs: 30 } });
    await new Promise((done) => server.listen(0, '127.0.0.1', done));
    const { dispatcher } = createCluster({ nodes: '127.0.0.1:' + server.address().port });
    for (const step of [1, 2, 3, 4]) {
      if (step === 3) mock.timers.reset();
      console.log(await (await dispatcher.request({ method: 'GET', path: '/' })).body.text());
    }
    await dispatcher.close();
    console.log((await guard.drain()).cut.requests);
  `);
    expect([await script.exited, script.stdout]).toEqual([0, `${'ok\n'.repeat(4)}0\n`]);
  },
);
