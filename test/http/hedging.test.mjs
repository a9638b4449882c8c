// Hedges and keys through each way of calling, on real sockets.
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { describe } from 'vitest';
import { readRequest } from '../../src/transport/http/client/request.js';
import { resultOfHedging } from '../support/hedging.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, until } from '../support/wait.mjs';

const bodyOf = async (answer) => (await answer).text();

const WAYS = {
  fetch: (cluster, key) => bodyOf(cluster.fetch('/', { key })),
  dispatcher: async (cluster, key) =>
    (await cluster.dispatcher.request({ origin: 'http://orders', method: 'GET', path: '/', key })).body.text(),
  agent: (cluster, key) =>
    new Promise((done, fail) =>
      get('http://orders/', { agent: cluster.agent, affinityKey: key }, (answer) => done(text(answer))).on(
        'error',
        fail,
      ),
    ),
  run: (cluster, key) =>
    cluster.run(
      ({ node, signal }) =>
        new Promise((done, fail) =>
          get(node, { signal, agent: false }, (answer) => done(text(answer))).on('error', fail),
        ),
      { idempotent: true, key },
    ),
};

it.for([
  ['PUT', {}, false],
  ['DELETE', {}, false],
  ['PUT', { idempotent: true }, true],
  ['GET', { upgrade: 'websocket' }, false],
  ['GET', {}, true],
])('a %s with %j may have two attempts under way: %s', ([method, options, mayOverlap], { expect }) => {
  expect(readRequest({ method, path: '/', ...options }, {}, 1000).mayOverlap).toBe(mayOverlap);
});

describe.concurrent.for(Object.keys(WAYS))('through %s', (way) => {
  it('a call that stalls is answered by another node, and hung up on', async ({ rig, expect }) => {
    const { result, stalled } = await resultOfHedging(async (handle) => {
      const nodes = await rig.nodes(2, (_, response) => handle(response, () => response.end('ok')));
      const cluster = rig.cluster(nodes, { hedge: true, timeoutMs: 60_000, heartbeat: false });
      return () => WAYS[way](cluster);
    });
    expect(result).toBe('ok');
    await until(() => stalled.closed);
  });

  it('a key keeps to its node', async ({ rig, expect }) => {
    const cluster = rig.cluster(await rig.nodes(4, ({ socket }, response) => response.end(String(socket.localPort))));
    expect(new Set(await inTurn(12, () => WAYS[way](cluster, 'user-7'))).size).toBe(1);
  });
});
