// What is heard of an application that serves out of order.
import { expect, it } from 'vitest';
import { ClusterEngine } from '../../src/api/cluster/engine.js';
import { HttpProtocol } from '../../src/api/cluster/http-protocol.js';
import { planCluster } from '../../src/api/cluster/plan.js';
import { inTurn, together } from '../support/wait.mjs';
import { proxied, send, startNode } from './support/traffic.mjs';

function skipping(response, skippedMs, token = response.req.headers['weirgate-attempt']) {
  response.writeHead(200, { 'weirgate-skipped-ms': skippedMs, 'weirgate-attempt': token }).end();
}

/** Calls a node as the proxy does, and gives what a watcher of each call is told. */
async function watched(t, handler) {
  const plan = planCluster({ nodes: (await startNode(t, handler)).url, heartbeat: false });
  const protocol = new HttpProtocol(plan);
  const engine = new ClusterEngine(plan, protocol);
  t.onTestFinished(() => engine.close().then(() => protocol.close()));
  return (path) =>
    new Promise((resolve, onError) => {
      const told = {};
      const watcher = {
        onAttempt: (isNew) => (told.isNew = isNew),
        onSkipped: (skippedMs) => (told.skippedMs = skippedMs),
        onSent() {},
      };
      const reader = {
        onConnect() {},
        onHeaders() {},
        onData() {},
        onComplete: () => resolve(told),
        onError,
      };
      protocol.client.dispatch({ method: 'GET', path }, reader, { watcher });
    });
}

it('tells a new connection to the node from an open one', async (t) => {
  const call = await watched(t, (_, response) => response.end());
  expect(await call('/')).toEqual({ isNew: true });
  expect(await together(2, () => call('/'))).toEqual([{ isNew: false }, { isNew: true }]);
});

it.for([
  ['is believed beside the token', '120', undefined, 120],
  ['is ignored beside another token', '120', 'other', undefined],
  ['is ignored if it is no time', '-5', undefined, undefined],
])('a skipped wait %s', async ([, value, token, expected], t) => {
  const call = await watched(t, (_, response) => skipping(response, value, token));
  expect((await call('/')).skippedMs).toBe(expected);
});

it('limits an application whose skipped waits grow with its load, and keeps them from the client', async (t) => {
  const held = [];
  let batch = 1;
  const handler = (_, response) => {
    if (held.push(response) < batch) return;
    held.splice(0).forEach((each, ahead) => skipping(each, 1000 * ahead));
  };
  const { url, status } = await proxied(t, handler, { cluster: { timeoutMs: 60_000 } });
  await inTurn(20, () => send(url, '/'));
  batch = 40;
  const answers = await together(batch, () => send(url, '/'));
  expect(status().listeners.main.limits).toMatchObject([{ route: 'GET /' }]);
  expect(answers.map(({ status, headers }) => [status, headers['weirgate-skipped-ms']])).toEqual(
    Array(batch).fill([200, undefined]),
  );
});
