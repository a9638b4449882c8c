import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { openStore } from '../../src/discovery/targets.js';
import { send } from '../guard/support/clients.mjs';
import { holding, READY } from '../guard/support/servers.mjs';
import { nodeFor, statusAt } from '../proxy/support/configs.mjs';
import { runProxy } from '../proxy/support/in-process.mjs';
import { ok } from '../support/nodes.mjs';
import { sparePort } from '../support/ports.mjs';
import { sum } from '../support/sum.mjs';
import { rejection, together, until } from '../support/wait.mjs';
import { hasEtcd, hasKubernetes } from './support/servers.mjs';
import { NAMESPACE, PASSWORD, startConfigMapStore, startEtcdStore, wayTo } from './support/switch-stores.mjs';
import { followingCluster, followingGuard, OFF, ON, record, runNode, runSwitch } from './support/switch-users.mjs';

const STORES = [
  { kind: 'etcd', isInstalled: hasEtcd(), start: startEtcdStore },
  { kind: 'a ConfigMap', isInstalled: hasKubernetes(), start: startConfigMapStore },
];
const LIBRARY = fileURLToPath(new URL('../../dist/index.js', import.meta.url));
const HOUR_MS = 3_600_000;
const FAILED = { code: 1, stdout: '' };

const isReady = ({ guard }) => guard.snapshot().ready;
const reachability = ({ events }) => events.registry.map(({ reachable }) => reachable);

const proxyConfig = (switches, node, listener) => ({
  switches,
  listeners: {
    in: { name: 'shop', role: 'outbound', cluster: 'app', features: { refunds: { routes: '/refunds' } }, ...listener },
  },
  clusters: { app: { nodes: node.url } },
});

for (const { kind, isInstalled, start } of STORES) {
  describe.skipIf(!isInstalled).concurrent(`fleet switches in ${kind}`, () => {
    let store;
    beforeAll(async () => void (store = await start()), 120_000);
    afterAll(() => store?.server.close());

    test('the command sets, lists and removes switches, and a guard follows', async (context) => {
      const { expect } = context;
      const place = store.place();
      const run = (...args) => runSwitch(place.spelling, ...args);
      const node = await followingGuard(context, place.spelling, { name: 'checkout' });
      expect(await run()).toEqual({ code: 0, stdout: 'No switch is set.\n', stderr: '' });

      const before = Date.now();
      const off = await run('refunds', 'off', '--for', '2h');
      const { until: end, ...rest } = JSON.parse(await place.stored('refunds'));
      expect(rest).toEqual({ version: 1, hold: 'off' });
      expect(Date.parse(end) - 2 * HOUR_MS).toSatisfy((setAt) => setAt >= before && setAt <= Date.now());
      expect(off).toEqual({ code: 0, stdout: `refunds is off for all services, until ${end}.\n`, stderr: '' });
      await until(() => !node.refunds.enabled);
      expect((await send(node.at, '/refunds')).headers['weirgate-refused']).toBe('degraded');

      await run('refunds', 'on', '--service', 'checkout');
      await until(() => node.refunds.enabled);
      expect(JSON.parse((await run('--json')).stdout).switches).toEqual([
        { name: 'refunds', service: null, hold: 'off', until: end },
        { name: 'refunds', service: 'checkout', hold: 'on', until: null },
      ]);

      expect((await run('refunds', 'auto')).stdout).toBe(
        'refunds is auto for all services.\nIt stays on for checkout.\n',
      );
      expect(await place.stored('refunds')).toBeUndefined();
    });

    test('odd names reach their feature alone, and are printed as text', async (context) => {
      const { expect } = context;
      const { spelling } = store.place();
      const [name, service] = ['退款.v2_\u001b[2J\u009b\u202e/..', 'a.b'];
      const { guard } = await followingGuard(context, spelling, { name: service });
      const [odd, lookalike] = [guard.feature(name), guard.feature(`${name}.a`)];
      const set = await runSwitch(spelling, name, 'off', '--service', service);
      await until(() => !odd.enabled);
      expect(lookalike.enabled).toBe(true);

      const [table, json] = await Promise.all([runSwitch(spelling), runSwitch(spelling, '--json')]);
      expect(JSON.parse(json.stdout).switches).toEqual([{ name, service, hold: 'off', until: null }]);
      for (const { stdout } of [set, table, json]) expect(stdout).toContain('退款.v2_\\u001b[2J\\u009b\\u202e/..');
      expect(table.stdout).toMatch(/^SWITCH +SERVICE +HOLD +UNTIL\n\S+ +a\.b +off +further notice\n$/);
    });

    test('the command fails with 1 if the store is down, is silent or refuses', async (context) => {
      const { expect } = context;
      const place = store.place();
      const silence = await wayTo(context, store.port, 'silent');
      const spellings = [place.spellingAt(await sparePort()), place.spellingAt(silence.port), place.refused];
      const [down, silent, refused] = await Promise.all(spellings.map((each) => runSwitch(each, 'refunds', 'off')));
      expect(down).toEqual({ ...FAILED, stderr: expect.stringMatching(/^error: \w+:\/\/.*ECONNREFUSED.*\n$/) });
      expect(silent).toEqual({ ...FAILED, stderr: expect.stringContaining('gave no answer') });
      expect(refused).toEqual({ ...FAILED, stderr: expect.stringMatching(/answered 4\d\d/) });
      expect(refused.stderr).not.toContain(PASSWORD);
    });

    test('a proxy that is refused serves, and keeps the secret out of its log and status', async (context) => {
      const proxy = await runProxy(context, proxyConfig(store.place().refused, await nodeFor(context, ok)));
      await until(() => proxy.logs.some(({ event, msg }) => event === 'registry' && /answered 4\d\d/.test(msg)));
      context.expect(await statusAt(proxy.url + READY)).toBe(200);
      context.expect(JSON.stringify([proxy.logs, proxy.status()])).not.toContain(PASSWORD);
    });

    test("a hold in the process outranks the service's switch, which outranks that for all", async (context) => {
      const { expect } = context;
      const place = store.place();
      const [checkout, search] = await together(2, (i) =>
        followingGuard(context, place.spelling, { name: ['checkout', 'search'][i] }),
      );
      await place.put('refunds.checkout', ON);
      await place.put('refunds', OFF);
      await until(() => !search.refunds.enabled);
      expect(checkout.guard.snapshot().features).toMatchObject([{ hold: 'on', enabled: true }]);

      checkout.refunds.hold('off');
      search.refunds.hold('on');
      expect([await checkout.statusOf('/refunds'), await search.statusOf('/refunds')]).toEqual([503, 200]);
      for (const { refunds } of [checkout, search]) refunds.hold('auto');
      expect([await checkout.statusOf('/refunds'), await search.statusOf('/refunds')]).toEqual([200, 503]);

      await place.put('refunds.checkout', record('on', { until: '2020-01-01T00:00:00Z' }));
      await until(() => !checkout.refunds.enabled);
    });

    test('observe-only starts the requests that wait in a guard', async (context) => {
      const place = store.place();
      const { held, handler } = holding();
      const node = await followingGuard(context, place.spelling, { handler, maxConcurrency: 1 });
      const statuses = [node.statusOf('/first'), node.statusOf('/second')];
      await until(() => node.guard.snapshot().requests === 2 && node.guard.snapshot().waiting === 1);
      await place.put('observe-only', ON);
      await until(() => held['/first'] && held['/second']);
      for (const response of Object.values(held)) response.end();
      context.expect(await Promise.all(statuses)).toEqual([200, 200]);
    });

    test('observe-only counts what a guard would refuse, and refusals return with its end', async (context) => {
      const { expect } = context;
      const place = store.place();
      const { held, handler } = holding();
      const node = await followingGuard(context, place.spelling, { handler, maxConcurrency: 1, maxWaitMs: 0 });
      const first = node.statusOf('/first');
      await until(() => held['/first']);
      expect(await node.statusOf('/early')).toBe(503);

      // They keep coming until the switch has arrived.
      const answers = [];
      const stream = setInterval(() => answers.push(node.statusOf(`/${answers.length}`)), 20);
      await place.put('observe-only', ON);
      await until(() => node.guard.snapshot().observed.overloaded > 0).finally(() => clearInterval(stream));
      await until(() => node.guard.snapshot().requests === answers.length + 2 && node.guard.snapshot().waiting === 0);
      await place.remove('observe-only');
      await until(() => node.events.observing.length === 2);
      expect(await node.statusOf('/late')).toBe(503);

      for (const response of Object.values(held)) response.end();
      const statuses = await Promise.all([first, ...answers]);
      const served = statuses.filter((status) => status === 200).length;
      const { requests, started, waiting, left, refused, observed } = node.guard.snapshot();
      expect({ started, refused, observed }).toEqual({
        started: served,
        refused: { overloaded: statuses.length - served + 2 },
        observed: { overloaded: served - 1 },
      });
      expect(requests).toBe(started + waiting + left + sum(refused));
      expect(node.events.observing).toEqual([
        { active: true, message: 'observe-only mode is on' },
        { active: false, message: 'observe-only mode is off' },
      ]);
    });

    test('observe-only sends the calls that wait in a cluster, and refusals return with its end', async (context) => {
      const { expect } = context;
      const place = store.place();
      // Its node has yet to pass a heartbeat, and the calls wait for that.
      const node = await nodeFor(context, ok);
      node.server.removeAllListeners('request');
      const heartbeat = { service: 'orders', intervalMs: 60_000 };
      const options = { name: 'orders', nodes: node.url, heartbeat, timeoutMs: 50_000, maxWaiting: 3 };
      const { cluster, events } = followingCluster(context, place.spelling, options);
      const calls = together(3, () => cluster.run(() => 'sent').catch(({ reason }) => reason));
      expect(cluster.snapshot().waiting).toBe(3);

      await place.put('observe-only.orders', ON);
      await until(() => events.observing.length === 1);
      expect(cluster.snapshot()).toMatchObject({ waiting: 0, observed: { unavailable: 3 } });
      expect(await calls).toEqual(['sent', 'sent', 'sent']);

      await place.put('observe-only.orders', OFF);
      await until(() => events.observing.length === 2);
      expect((await rejection(cluster.run(() => 'sent', { timeoutMs: 50 }))).reason).toBe('unavailable');
      expect(cluster.snapshot()).toMatchObject({
        calls: 4,
        pending: 0,
        outcomes: { success: 3 },
        refused: { unavailable: 1 },
      });
    });

    test('observe-only gives back a feature that a signal has off, but not one that is held', async (context) => {
      const place = store.place();
      const node = await followingGuard(context, place.spelling);
      const ranking = node.guard.feature('ranking', { routes: '/ranking', offWhen: () => true });
      const state = async () => [ranking.enabled, await node.statusOf('/ranking'), node.refunds.enabled];
      await place.put('refunds', OFF);
      await until(() => !ranking.enabled && !node.refunds.enabled);
      const told = [];
      node.guard.on('feature', ({ name, enabled }) => told.push([name, enabled]));
      await place.put('observe-only', ON);
      await until(() => told.length === 1);
      context.expect(await state()).toEqual([true, 200, false]);
      await place.remove('observe-only');
      await until(() => told.length === 2);
      context.expect(await state()).toEqual([false, 503, false]);
      context.expect(told).toEqual([
        ['ranking', true],
        ['ranking', false],
      ]);
    });

    test('observe-only off outranks the option, for the named service alone', async (context) => {
      const place = store.place();
      const followers = [];
      for (const name of ['orders', 'search']) {
        followers.push((await followingGuard(context, place.spelling, { name, observeOnly: true })).guard);
        followers.push(followingCluster(context, place.spelling, { name, observeOnly: true }).cluster);
      }
      const modes = () => followers.map((each) => each.snapshot().observeOnly);
      await place.put('observe-only.orders', OFF);
      await until(() => modes().includes(false));
      context.expect(modes()).toEqual([false, false, true, true]);
      await place.remove('observe-only.orders');
      await until(() => !modes().includes(false));
    });

    test('a proxy follows, and no reload lets a request past a switch or makes it unready', async (context) => {
      const { expect } = context;
      const place = store.place();
      const node = await nodeFor(context, ok);
      const [first, second] = [await wayTo(context, store.port), await wayTo(context, store.port, 'silent')];
      const proxy = await runProxy(context, proxyConfig(false, node));
      const state = async () => [await statusAt(`${proxy.url}/refunds`), await statusAt(proxy.url + READY)];
      await place.put('refunds.shop', OFF);
      await place.put('observe-only.app', ON);

      await proxy.follow(proxyConfig(place.spellingAt(first.port), node));
      expect(proxy.status().listeners.in.ready).toBe(true);
      await until(() => proxy.status().clusters.app.observeOnly);
      await proxy.follow(proxyConfig(place.spellingAt(first.port), node, { maxConcurrency: 50 }));
      expect(await state()).toEqual([503, 200]);

      // As when a password is rotated: the same store by another spelling, which has not answered yet.
      await proxy.follow(proxyConfig(place.spellingAt(second.port), node));
      await proxy.follow(proxyConfig(place.spellingAt(second.port), node, { maxConcurrency: 60 }));
      expect(await state()).toEqual([503, 200]);
      expect(proxy.status().clusters.app.observeOnly).toBe(true);
      second.open();
      await until(() => first.sockets.size === 0);
      await place.remove('refunds.shop');
      await until(async () => (await statusAt(`${proxy.url}/refunds`)) === 200);

      await proxy.follow(proxyConfig(false, node));
      expect(proxy.status().clusters.app.observeOnly).toBe(false);
      await until(() => second.sockets.size === 0);
    });

    test('a node that starts later, even with a long stall, knows the switches when it is ready', async ({
      expect,
    }) => {
      const place = store.place();
      await place.put('refunds', OFF);
      const script = `
        const { createGuard, createCluster } = require(${JSON.stringify(LIBRARY)});
        const guard = createGuard(require('node:http').createServer());
        const refunds = guard.feature('refunds');
        createCluster({ nodes: '127.0.0.1:1', heartbeat: false });
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
        // On a busy machine the store may really take its 2 s.
        const givesUpAt = performance.now() + 1500;
        const look = () => {
          if (!refunds.enabled) console.log('ready:', guard.snapshot().ready);
          else if (guard.snapshot().ready && performance.now() < givesUpAt) console.log('ready too soon');
          else setTimeout(look, 5);
        };
        look();`;
      // It closes nothing, so its exit also shows that a watch keeps no script alive.
      expect(await runNode(['-e', script], place.spelling)).toEqual({ code: 0, stdout: 'ready: true\n', stderr: '' });
    });

    test.for(['broken', 'silent'])(
      'a node whose store is %s starts, and follows once it can',
      async (mode, context) => {
        const place = store.place();
        await place.put('refunds', OFF);
        const way = await wayTo(context, store.port, mode);
        const node = await followingGuard(context, place.spellingAt(way.port));
        if (mode === 'silent') context.expect(isReady(node)).toBe(false);
        await until(() => isReady(node));
        context.expect([await node.statusOf(READY), await node.statusOf('/refunds')]).toEqual([200, 200]);
        way.open();
        await until(() => !node.refunds.enabled);
      },
    );

    test('operators who write at once lose nothing, also in a place that does not exist yet', async ({ expect }) => {
      const place = store.place();
      const write = (key, text) => openStore(place.spelling, []).write(key, text);
      await write('never-set', undefined);
      for (const textOf of [() => OFF, (i) => [undefined, ON][i % 2]]) {
        await together(12, (i) => write(`f${i}`, textOf(i)));
        expect(await together(12, (i) => place.stored(`f${i}`))).toEqual(await together(12, textOf));
      }
    });

    test('a record that cannot be read is reported once, and changes nothing', async (context) => {
      const { expect } = context;
      const place = store.place();
      const node = await followingGuard(context, place.spelling);
      const [ranking, last] = [node.guard.feature('ranking'), node.guard.feature('last')];
      await place.put('refunds', OFF);
      await until(() => !node.refunds.enabled);
      await place.put('refunds', record('on', { version: 2 }));
      await place.put('ranking', 'off');
      await place.put('last', OFF);
      await until(() => !last.enabled);
      expect([node.refunds.enabled, ranking.enabled]).toEqual([false, true]);

      const problems = [
        'The switch "ranking" is not JSON',
        'The switch "refunds" has version 2, and this release reads 1',
      ];
      const latecomer = followingCluster(context, place.spelling);
      const listed = await runSwitch(place.spelling, '--json');
      for (const { events } of [node, latecomer])
        expect(events.unreadable.map(({ problem }) => problem).sort((a, b) => a.localeCompare(b))).toEqual(problems);
      expect(listed).toMatchObject({
        code: 0,
        stderr: problems.map((each) => `warning: ${each}. It is ignored.\n`).join(''),
      });
      expect(JSON.parse(listed.stdout).switches).toMatchObject([{ name: 'last' }]);
    });

    test('a process has one watch for a store, which ends with its last follower', async (context) => {
      const place = store.place();
      const way = await wayTo(context, store.port);
      const spelling = place.spellingAt(way.port);
      const nodes = await together(5, () => followingGuard(context, spelling));
      const clusters = nodes.map(() => followingCluster(context, spelling).cluster);
      await until(() => nodes.every(isReady));
      await place.put('observe-only', ON);
      await until(() => [...clusters, ...nodes.map(({ guard }) => guard)].every((each) => each.snapshot().observeOnly));
      await until(() => way.sockets.size === 1);

      for (const { server } of nodes) server.close();
      await Promise.all(clusters.slice(1).map((each) => each.close()));
      await place.remove('observe-only');
      await until(() => !clusters[0].snapshot().observeOnly);
      await clusters[0].close();
      await until(() => way.sockets.size === 0);
    });

    if (start === startConfigMapStore) {
      test("the docs' roles let a service follow and an operator set, and no more", async (context) => {
        const { expect } = context;
        const { ask, kubeconfigFor } = store.server;
        const doc = readFileSync(new URL('../../docs/reference/switches.md', import.meta.url), 'utf8');
        const roles = parseAllDocuments(/^```yaml\n(.*?)^```/ms.exec(doc)[1]).map((each) => each.toJS());
        const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${NAMESPACE}`;
        const accounts = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts`;
        const spellingWith = async (role) => {
          const { name } = role.metadata;
          await ask('POST', `${rbac}/roles`, role);
          await ask('POST', accounts, { metadata: { name } });
          const subjects = [{ kind: 'ServiceAccount', name, namespace: NAMESPACE }];
          await ask('POST', `${rbac}/rolebindings`, { metadata: { name }, roleRef: { kind: 'Role', name }, subjects });
          const { status } = await ask('POST', `${accounts}/${name}/token`, { spec: {} });
          const spelling = `k8s://${NAMESPACE}/switches?kubeconfig=${kubeconfigFor(name, { token: status.token })}`;
          // A binding takes a moment to reach the authoriser.
          await until(async () => (await runSwitch(spelling)).code === 0);
          return spelling;
        };
        const [service, operator] = await Promise.all(roles.map(spellingWith));
        const node = await followingGuard(context, service);
        await until(() => isReady(node));
        expect((await runSwitch(operator, 'refunds', 'off')).code).toBe(0);
        await until(() => !node.refunds.enabled);
        await openStore(operator, []).write('refunds', undefined);
        await until(() => node.refunds.enabled);
        expect(node.events.registry).toEqual([]);
        expect((await rejection(openStore(service, []).write('refunds', OFF))).status).toBe(403);
      });
    }

    test(
      'while the store is dead the state holds and ends on time, and later changes arrive',
      { concurrent: false, timeout: 150_000 },
      async (context) => {
        const { expect } = context;
        const place = store.place();
        const node = await followingGuard(context, place.spelling);
        const ranking = node.guard.feature('ranking');
        await place.put('refunds', OFF);
        await until(() => !node.refunds.enabled);
        const changes = [];
        node.guard.on('feature', ({ enabled }) => changes.push({ enabled, at: Date.now() }));
        let end;
        // A busy machine may take longer to pass the switch on than it lasts.
        for (let forMs = 1500; changes.length === 0; forMs *= 2) {
          end = Date.now() + forMs;
          await place.put('ranking', record('off', { until: new Date(end) }));
          await until(() => changes.length > 0 || Date.now() > end);
        }

        await store.server.kill();
        await until(() => ranking.enabled && reachability(node).length > 0);
        expect(changes[1].at).toBeGreaterThanOrEqual(end);
        expect([await node.statusOf('/refunds'), await node.statusOf(READY)]).toEqual([503, 200]);

        await store.server.start();
        await until(() => reachability(node).at(-1));
        expect(changes.map(({ enabled }) => enabled)).toEqual([false, true]);
        await place.remove('refunds');
        await until(() => node.refunds.enabled);
      },
    );
  });
}
