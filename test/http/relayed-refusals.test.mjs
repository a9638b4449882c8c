import { request } from 'node:http';
import { describe, expect } from 'vitest';
import { CLIENTS, ENTRY_POINTS, resultOf } from '../support/clients.mjs';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';

const POST = { method: 'POST', body: 'card' };

async function refusingGuard(rig) {
  const node = await rig.node(ok, { guard: { drain: { maxNoticeMs: 0 } } });
  node.guard.feature('all', { routes: '*' }).hold('off');
  return node;
}

/** Passes all headers on in both directions, with whatever `change` gives. */
const relayTo =
  ({ url }, change = () => ({})) =>
  (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const onAnswer = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    incoming.pipe(request(url, { method, path, headers, agent: false, ...change(incoming) }, onAnswer));
  };

/** A `TestNode` keeps heartbeats from its handler. */
async function relayingAll(rig, handler) {
  const node = await rig.node();
  node.server.removeAllListeners('request').on('request', handler);
  return node;
}

describe.concurrent('a refusal that a service with no guard relays', () => {
  it.for(ENTRY_POINTS)('is not believed through %s, though host and path are the same', async (entry, { rig }) => {
    const service = await rig.node(relayTo(await refusingGuard(rig)));
    const { status, headers } = await CLIENTS[entry](rig.cluster(service.address), '/pay', POST);
    expect([status, headers['weirgate-refused']]).toEqual([503, undefined]);
  });

  it.for([
    ['path', ({ url }) => ({ path: url.replace('/pay', '/ship') })],
    ['host', ({ headers }) => ({ headers: { ...headers, host: 'shipping' } })],
  ])('is not believed when it passes heartbeats on too, but changes the %s', async ([, change], { rig }) => {
    const service = await relayingAll(rig, relayTo(await refusingGuard(rig), change));
    expect(await resultOf(rig.cluster(service), POST, '/pay')).toBe(503);
  });

  it.for([{}, false])('does not make a POST run twice, with the heartbeat %j', async (heartbeat, { rig }) => {
    const tripped = await rig.node(ok, { guard: { dependencies: { db: { probe: () => false, failures: 1 } } } });
    await new Promise((done) => (tripped.guard.snapshot().breaker.trips ? done() : tripped.guard.on('breaker', done)));
    const services = await rig.nodes(2, relayTo(tripped));
    expect(await resultOf(rig.cluster(services, { heartbeat }), POST)).toBe(503);
    expect(services.flatMap(({ requests }) => requests)).toHaveLength(1);
  });
});

describe.concurrent("a guard's own refusal", () => {
  it.for([{}, false])('is believed through a balancer, with the heartbeat %j', async (heartbeat, { rig }) => {
    const balancer = await relayingAll(rig, relayTo(await refusingGuard(rig)));
    const cluster = rig.cluster(`${balancer.url}/base`, { heartbeat });
    expect(await resultOf(cluster, POST, '/pay?card=1')).toBe('degraded');
  });

  it('is believed with no heartbeat at all where nothing stands between', async ({ rig }) => {
    const node = await refusingGuard(rig);
    expect(await resultOf(rig.cluster(node, { heartbeat: false }), POST)).toBe('degraded');
    expect(node.connections).toBe(1);
  });
});
