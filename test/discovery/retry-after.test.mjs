import { join } from 'node:path';
import { describe } from 'vitest';
import { openRegistrar, openStore } from '../../src/discovery/targets.js';
import { folderWith } from '../proxy/support/process.mjs';
import { answer as keptAlive, ok, sequence } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, rejection, until } from '../support/wait.mjs';

/** The client would keep its connection, which the rig takes for a leak. */
const answer = (status, headers, body) => keptAlive(status, { connection: 'close', ...headers }, body);
const busy = (status, retryAfter, headers) => answer(status, { 'retry-after': retryAfter, ...headers });
const etcdList = answer(200, {}, '{"header":{"revision":"1"}}');
const NOON = 'Tue, 01 Jan 2030 12:00';

function onKubernetes(t, place, { url }) {
  const cluster = { name: 'a', cluster: { server: url } };
  const config = JSON.stringify({ contexts: [{ name: 'a', context: { cluster: 'a' } }], clusters: [cluster] });
  return `k8s://${place}?context=a&kubeconfig=${encodeURIComponent(join(folderWith(t, { config }), 'config'))}`;
}

describe.concurrent('Retry-After', () => {
  const FOLLOWERS = {
    'an etcd source': (rig, { address }) => rig.cluster(`etcd://${address}/orders/`),
    'a Consul source': (rig, { address }) => rig.cluster(`consul://${address}/orders`),
    'a Kubernetes source': (rig, registry, t) => rig.cluster(onKubernetes(t, 'shop/orders', registry)),
    'the switches': (rig, { address, url }) => rig.cluster(url, { heartbeat: false, switches: `etcd://${address}/s/` }),
    'a registration': (rig, { address }) => rig.node(ok, { guard: { register: `consul://${address}/orders` } }),
  };
  for (const [title, follow] of Object.entries(FOLLOWERS)) {
    it(`holds back ${title}`, async ({ rig, expect, onTestFinished }) => {
      const times = [];
      const registry = await rig.node((...both) => (times.push(performance.now()), busy(429, 1)(...both)));
      await follow(rig, registry, { onTestFinished });
      await until(() => times.length > 1);
      expect(times[1] - times[0]).toBeGreaterThanOrEqual(1000);
    });
  }

  it.for([
    ['in seconds', busy(429, 30), 30_000],
    ["as a date by the registry's clock", busy(503, `${NOON}:40 GMT`, { date: `${NOON}:00 GMT` }), 40_000],
    ['up to a minute', busy(503, 86_400), 60_000],
  ])('counts %s, for every request', async ([, handler, pauseMs], { rig, expect }) => {
    const registry = await rig.node(handler);
    const store = openStore(`etcd://${registry.address}/s/`, []);
    const [first] = await inTurn(3, () => rejection(store.write('a', 'b')));
    expect(first.retryAfterMs).toBeGreaterThan(pauseMs - 5000);
    expect(first.retryAfterMs).toBeLessThanOrEqual(pauseMs);
    expect(registry.requests).toHaveLength(1);
  });

  it.for(['soon', '-5', '0'])('of "%s" holds nothing back', async (value, { rig, expect }) => {
    const registry = await rig.node(sequence(busy(429, value), etcdList));
    const store = openStore(`etcd://${registry.address}/s/`, []);
    await rejection(store.write('a', 'b'));
    await expect(store.write('a', 'b')).resolves.toBeUndefined();
  });

  it('spares the server that sent it, while the others are asked', async ({ rig, expect }) => {
    const [a, b] = await Promise.all([rig.node(busy(503, 30)), rig.node(answer(503))]);
    const store = openStore(`etcd://${a.address},${b.address}/s/`, []);
    const errors = await inTurn(3, () => rejection(store.write('a', 'b')));
    expect([a.requests.length, b.requests.length, errors[2].retryAfterMs]).toEqual([1, 3, 0]);
  });

  it("counts inside a Kubernetes watch's error", async ({ rig, expect, onTestFinished }) => {
    const failure = { type: 'ERROR', object: { code: 429, message: 'busy', details: { retryAfterSeconds: 7 } } };
    const answers = [{ metadata: { resourceVersion: '1' } }, failure].map((each) =>
      answer(200, {}, JSON.stringify(each)),
    );
    const store = openStore(onKubernetes({ onTestFinished }, 'shop/s', await rig.node(sequence(...answers))), []);
    expect((await rejection(store.watch(() => {}))).retryAfterMs).toBe(7000);
  });

  it('from Consul is no sign that an entry was lost', async ({ rig, expect }) => {
    const { address } = await rig.node(busy(429, 30));
    await expect(openRegistrar(`consul://${address}/orders`, []).renew()).rejects.toThrow('429');
  });
});
