import { rmSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe } from 'vitest';
import { Registration } from '../../src/discovery/registration.js';
import { LEASE_MS } from '../../src/discovery/registry.js';
import { SimulatedClock } from '../../src/sim/clock.js';
import { folderWith, startProxy } from '../proxy/support/process.mjs';
import { resultOf } from '../support/clients.mjs';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { sleep, until } from '../support/wait.mjs';
import { eventsOf, keepCalling, newName, own, untilUsing } from './support/callers.mjs';
import { startRelay } from './support/relays.mjs';
import { hasConsul, hasEtcd, startConsul, startEtcd } from './support/servers.mjs';

/** An entry that nobody withdrew would last for 7 s at least. */
const BEFORE_LAPSE_MS = 6000;
const SHORT_LEASE_MS = 5000;
const AT_ONCE = { maxNoticeMs: 0 };

/** `entries` gives each entry's address, and a `version` that changes if it is ever written again or lapses. */
const REGISTRIES = [
  {
    kind: 'etcd',
    isHere: hasEtcd(),
    start: startEtcd,
    firstWrite: '/v3/kv/put',
    shortLease: { '"TTL":10': '"TTL": 5' },
    entries: async (etcd, name) =>
      (await etcd.pairs(`/${name}/`)).map(({ value, mod_revision }) => ({
        address: new URL(value).host,
        version: mod_revision,
      })),
    losses: {
      'its lease is revoked': async (etcd, name) =>
        etcd.ask('POST', '/v3/lease/revoke', { ID: (await etcd.pairs(`/${name}/`))[0].lease }),
      'its key is deleted': (etcd, name) => etcd.ask('POST', '/v3/kv/deleterange', etcd.under(`/${name}/`)),
    },
  },
  {
    kind: 'consul',
    isHere: hasConsul(),
    start: startConsul,
    firstWrite: '/service/register',
    shortLease: { '"TTL":"10000ms"': '"TTL":"05000ms"' },
    entries: async (consul, name) =>
      (await consul.instances(name)).map(({ Node, Service, Checks }) => ({
        address: `${Service.Address || Node.Address}:${Service.Port}`,
        version: Checks.filter(({ ServiceID }) => ServiceID).map(
          ({ Status, ModifyIndex }) => `${Status} ${ModifyIndex}`,
        ),
      })),
    losses: {
      'it is deregistered': async (consul, name) =>
        consul.ask('PUT', `/v1/agent/service/deregister/${(await consul.instances(name))[0].Service.ID}`),
    },
  },
];

for (const { kind, isHere, start, firstWrite, shortLease, entries, losses } of REGISTRIES) {
  describe.skipIf(!isHere).concurrent(`registering in ${kind}`, () => {
    let shared;
    beforeAll(async () => void (shared = await start()));
    afterAll(() => shared?.close());

    function service(server = shared, host = server.host) {
      const name = newName();
      const listed = async () => (await entries(server, name)).map(({ address }) => address).sort();
      const untilListed = (addresses, limitMs) =>
        until(async () => (await listed()).join() === addresses.toSorted().join(), limitMs);
      return { name, register: `${kind}://${host}/${name}`, listed, untilListed };
    }

    it('waits until it is ready', async ({ rig, expect }) => {
      const { register, listed, untilListed } = service();
      let becomeReady;
      const late = await rig.node(ok, { guard: { register, ready: new Promise((done) => (becomeReady = done)) } });
      const events = eventsOf(late.guard, 'registry');
      const prompt = await rig.node(ok, { guard: { register } });
      await untilListed([prompt.address]);
      await sleep(300);
      expect(await listed()).toEqual([prompt.address]);

      becomeReady();
      await prompt.stop();
      await untilListed([late.address], BEFORE_LAPSE_MS);
      expect(events).toEqual([]);
    });

    it('stays past the life of a lease', async ({ rig, expect, onTestFinished }) => {
      const relay = await startRelay({ onTestFinished }, shared.host, { shorten: shortLease });
      const { name, register, untilListed } = service(shared, relay.host);
      const [node, clock, events] = [await rig.node(), new SimulatedClock(), []];
      const registration = new Registration(
        node.server,
        () => false,
        (event) => events.push(event),
        clock,
      );
      onTestFinished(() => registration.use(undefined));
      await registration.use(register);
      // Only a wait that leaves time for two more tries is skipped, so with a longer one the entry would lapse.
      const skips = setInterval(() => clock.nextAt - clock.now() <= LEASE_MS / 3 && clock.advanceTo(clock.nextAt), 250);
      onTestFinished(() => clearInterval(skips));
      await untilListed([node.address]);
      expect(relay.sent).toContain(Object.keys(shortLease)[0]);

      const before = await entries(shared, name);
      await sleep(SHORT_LEASE_MS + 1000);
      expect(await entries(shared, name)).toEqual(before);
      expect(events).toEqual([]);
    });

    for (const [title, lose] of Object.entries(losses)) {
      it(`registers again when ${title}`, async ({ rig, expect }) => {
        const { name, register, untilListed } = service();
        const node = await rig.node(ok, { guard: { register: `${register}?address=orders.test`, drain: AT_ONCE } });
        await untilListed([`orders.test:${node.port}`]);
        const before = await entries(shared, name);
        await lose(shared, name);
        await untilListed([`orders.test:${node.port}`]);
        expect(await entries(shared, name)).not.toEqual(before);
        await node.guard.drain();
        await untilListed([], BEFORE_LAPSE_MS);
      });
    }

    it('gives an address of its machine when it listens on all of them', async ({ rig, expect }) => {
      const { register, listed } = service();
      const node = await rig.node(ok, { host: '0.0.0.0', guard: { register } });
      await until(async () => (await listed()).length === 1);
      const possible = Object.values(networkInterfaces())
        .flat()
        .map(({ address }) => `${address}:${node.port}`);
      expect(possible).toContain((await listed())[0]);
    });

    it('withdraws while the drain is still giving notice', async ({ rig, expect }) => {
      const { register, listed, untilListed } = service();
      const node = await rig.node(ok, { guard: { register, drain: { minNoticeMs: 4000 } } });
      await untilListed([node.address]);
      const drained = node.guard.drain();
      await untilListed([], BEFORE_LAPSE_MS);
      expect(node.guard.snapshot().phase).toBe('notice');
      await drained;
      expect(await listed()).toEqual([]);
    });

    it('leaves no entry when the drain overtakes the registration', async ({ rig, expect, onTestFinished }) => {
      const relay = await startRelay({ onTestFinished }, shared.host);
      const { register, listed, untilListed } = service(shared, relay.host);
      const release = relay.holdRequest(firstWrite);
      const node = await rig.node(ok, { guard: { register, drain: AT_ONCE } });
      await until(() => relay.sent.includes(firstWrite));
      await node.guard.drain();
      await sleep(500);
      release();
      await sleep(500);
      await untilListed([], BEFORE_LAPSE_MS);
      await sleep(500);
      expect(await listed()).toEqual([]);
    });

    it('outlives a registry that lost its data, and drains though it is frozen', async ({
      rig,
      expect,
      onTestFinished,
    }) => {
      const server = await own({ onTestFinished }, start());
      const { register, untilListed } = service(server);
      const nodes = await rig.nodes(2, ok, { guard: { register, drain: AT_ONCE } });
      const events = eventsOf(nodes[0].guard, 'registry');
      const cluster = rig.cluster(register);
      await untilUsing(cluster, nodes);
      const load = keepCalling({ onTestFinished }, cluster, [40]);
      await server.kill();
      if (server.data) rmSync(server.data, { recursive: true });
      await until(() => events.length > 0);
      await server.start();
      await untilListed(nodes.map(({ address }) => address));
      await until(() => cluster.snapshot().registry.reachable && cluster.snapshot().listed === 2 && events.length > 1);
      expect(await load.stop()).toEqual([]);
      expect(events.map(({ reachable }) => reachable)).toEqual([false, true]);

      await cluster.close();
      server.signal('SIGSTOP');
      // A request to the registry is given up after 5 s.
      const first = await Promise.race([
        nodes[0].guard.drain().then(() => 'drained'),
        sleep(4500, 'waiting', { ref: false }),
      ]);
      expect(first).toBe('drained');
    });

    it('leaves no entry when a process exits straight after its signal', async ({ rig, expect }) => {
      const { register, listed, untilListed } = service();
      const options = JSON.stringify({ register, drainOn: 'SIGTERM', drain: AT_ONCE });
      const script = rig.script(
        `weirgate.createGuard(require('node:http').createServer().listen(0, '127.0.0.1'), ${options});`,
      );
      await until(async () => (await listed()).length === 1);
      script.child.kill('SIGTERM');
      expect(await script.exited).toBe(0);
      await untilListed([], BEFORE_LAPSE_MS);
    });

    it("lists a proxy's listener while its application answers, until it drains", async ({
      rig,
      expect,
      onTestFinished,
    }) => {
      const { register, listed, untilListed } = service();
      const application = await rig.stoppedNode();
      const config = {
        listeners: {
          orders: { role: 'inbound', listen: '127.0.0.1:0', cluster: 'app', register, drain: { minNoticeMs: 1000 } },
        },
        clusters: { app: { nodes: application.url } },
      };
      const folder = folderWith({ onTestFinished }, { 'proxy.json': JSON.stringify(config) });
      const proxy = await startProxy({ onTestFinished }, ['--config', join(folder, 'proxy.json')]);
      await sleep(500);
      expect(await listed()).toEqual([]);
      await application.start();
      await untilListed([new URL(proxy.url).host]);
      const cluster = rig.cluster(register);
      expect(await resultOf(cluster)).toBe(200);
      await cluster.close();
      proxy.child.kill('SIGTERM');
      await untilListed([], BEFORE_LAPSE_MS);
      expect(await proxy.exited).toBe(0);
      expect(await listed()).toEqual([]);
    });
  });
}
