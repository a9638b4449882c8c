// What happens after an answer's head: it is load on its node until it ends, and a failure if the node breaks it.
import { once } from 'node:events';
import { get } from 'node:http';
import { describe, expect } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { CLIENTS, ENTRY_POINTS, readFrom, responseTo } from '../support/clients.mjs';
import { ok } from '../support/nodes.mjs';
import { it, removals, states, streams } from '../support/rig.mjs';
import { sum } from '../support/sum.mjs';
import { inTurn, rejection, sleep, together, until } from '../support/wait.mjs';

const endless = (_, response) => void response.write('first');
const breaking = (_, response) => response.write('first', () => response.destroy());
const failures = (cluster) => sum(cluster.snapshot().nodes.map(({ outcomes }) => outcomes.failure));
const allEnded = (cluster) => until(() => sum(streams(cluster)) === 0);

/** A node on trial takes calls by another rule than load. */
const warmUp = (owner, call) =>
  until(async () => (await together(3, call), states(owner).every((state) => state === 'in-service')));

describe.concurrent('a body that its node breaks', () => {
  it.for(ENTRY_POINTS)('takes that node out, through %s, and is not sent again', async (entry, { rig }) => {
    const [broken, healthy] = [await rig.node(breaking), await rig.node()];
    const cluster = rig.cluster([broken, healthy], {
      heartbeat: false,
      breaker: { openMs: 60_000, maxOpenMs: 60_000 },
    });
    const results = [];
    await until(async () => {
      results.push(
        await CLIENTS[entry](cluster, '/').then(
          ({ text }) => text,
          () => 'broken',
        ),
      );
      return states(cluster)[0] === 'out';
    });
    expect(cluster.snapshot().nodes[0].cause).toMatch(/^(failing|no-success)$/);
    expect(results.filter((result) => result === 'broken')).toHaveLength(broken.requests.length);
    expect(results.filter((result) => result === 'ok')).toHaveLength(healthy.requests.length);
  });

  it('is a failure also when it had lasted long enough to count as a success', async ({ rig }) => {
    const node = await rig.node(endless);
    const cluster = rig.cluster(node);
    const response = await cluster.fetch('/');
    const error = rejection(response.text());
    await sleep(1200);
    node.requests[0].socket.destroy();
    await error;
    expect([failures(cluster), streams(cluster)]).toEqual([1, [0]]);
  });
});

describe.concurrent('nobody is blamed for a body', () => {
  it('that its caller aborts', async ({ rig }) => {
    const cluster = rig.cluster(await rig.nodes(2, endless));
    await inTurn(40, async () => (await cluster.fetch('/')).body.cancel());
    await allEnded(cluster);
    expect([failures(cluster), removals(cluster), states(cluster).includes('out')]).toEqual([0, 0, false]);
  });

  it('that its caller leaves unread', async ({ rig }) => {
    const large = Buffer.alloc(2 ** 20);
    const cluster = rig.cluster(await rig.nodes(2, (_, response) => response.write(large)), { bodyIdleMs: 300 });
    const responses = await inTurn(20, () => cluster.fetch('/'));
    await allEnded(cluster);
    for (const response of responses) await rejection(response.text());
    expect([failures(cluster), removals(cluster), states(cluster).includes('out')]).toEqual([0, 0, false]);
  });

  it('that outlasts the timeout and ends well', async ({ rig }) => {
    const held = [];
    const node = await rig.node((_, response) => held.push(response) && response.write('first'));
    const cluster = rig.cluster(node, { timeoutMs: 2000 });
    const response = await cluster.fetch('/');
    await sleep(2200);
    expect([states(cluster), streams(cluster)]).toEqual([['in-service'], [1]]);
    held[0].end(' and last');
    expect(await response.text()).toBe('first and last');
    expect([failures(cluster), states(cluster), streams(cluster)]).toEqual([0, ['in-service'], [0]]);
  });
});

async function openSocket(url, options) {
  const socket = new WebSocket(url, options);
  await once(socket, 'open');
  return () => socket.terminate();
}

async function openBody(...target) {
  const response = await responseTo(get(...target));
  return () => response.destroy();
}

/** Each opens something that stays open, and resolves to the function that closes it. */
const OPENERS = {
  'bodies through fetch': async ({ cluster }) => {
    // fetch cancels an unread body once its Response has been collected.
    const response = await cluster.fetch('/events');
    return () => response.body.cancel();
  },
  'bodies through the dispatcher': async ({ cluster }) => {
    const { body } = await cluster.dispatcher.request({ origin: 'http://orders', method: 'GET', path: '/events' });
    return () => body.on('error', () => {}).destroy();
  },
  'bodies through the agent': ({ cluster }) => openBody('http://orders/events', { agent: cluster.agent }),
  'bodies through the proxy': ({ url }) => openBody(`${url}/events`, { agent: false }),
  'upgrades through the dispatcher': async ({ cluster }) => {
    const headers = { 'sec-websocket-key': Buffer.alloc(16).toString('base64'), 'sec-websocket-version': '13' };
    const { socket } = await cluster.dispatcher.upgrade({ path: '/events', protocol: 'websocket', headers });
    socket.on('error', () => {}).resume();
    return () => socket.destroy();
  },
  'WebSockets through the agent': ({ cluster }) => openSocket('ws://orders/events', { agent: cluster.agent }),
  'WebSockets through the proxy': ({ url }) => openSocket(`${url}/events`),
};

describe('what stays open is load', () => {
  it.for(Object.keys(OPENERS))(
    'so %s go where the fewest are, and are all released',
    async (kind, { rig, onTestFinished }) => {
      const enders = [[], []];
      const nodes = await together(2, async (index) => {
        const node = await rig.node((request, response) => {
          if (request.url === '/') return ok(request, response);
          enders[index].push(() => response.end());
          endless(request, response);
        });
        const sockets = new WebSocketServer({ server: node.server });
        sockets.on('connection', (socket) => enders[index].push(() => socket.terminate()));
        return node;
      });
      const urls = nodes.map(({ url }) => url);
      const proxy = kind.endsWith('proxy') && (await proxyTo({ onTestFinished }, urls, { cluster: { ramp: false } }));
      const cluster = proxy ? { snapshot: () => proxy.status().clusters.main } : rig.cluster(nodes, { ramp: false });
      const open = () => OPENERS[kind]({ cluster, url: proxy.url });
      await warmUp(cluster, () => (proxy ? readFrom(get(proxy.url, { agent: false })) : CLIENTS.fetch(cluster, '/')));

      const first = await inTurn(100, open);
      expect(streams(cluster)).toEqual(enders.map(({ length }) => length));
      // The gap is made wide, so that a node that was slow by chance is still the less busy one.
      const emptied = enders[0].length < enders[1].length ? 0 : 1;
      for (const end of enders[emptied].splice(0)) end();
      await until(() => streams(cluster)[emptied] === 0);
      const later = await inTurn(8, open);
      expect(enders[emptied]).toHaveLength(8);

      for (const close of [...first, ...later]) await close();
      await allEnded(cluster);
      expect(failures(cluster)).toBe(0);
      if (proxy) await Promise.all(nodes.map((node) => node.stop()));
    },
  );
});
