import { execFile } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { inspect, promisify } from 'node:util';
import { describe, test } from 'vitest';
import { call, nodeFor, saying } from '../proxy/support/configs.mjs';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { folderWith } from '../proxy/support/process.mjs';
import { sparePort } from '../support/ports.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';
import { clusterOn, listenTo } from './support/listening.mjs';

/** A source that lists what the test tells it to. */
function byHand() {
  const source = {
    name: 'by hand',
    watch: (watcher) => new Promise((_, fail) => Object.assign(source, watcher, { fail })),
    list: (addresses) => until(() => source.signal?.aborted === false).then(() => source.update(addresses)),
  };
  return source;
}

/** Behaves as the next of `spells` each time, and from then on as the last. */
const inTurns = (...spells) => ({ watch: (watcher) => (spells.length > 1 ? spells.shift() : spells[0])(watcher) });

const throwing = (value) => () => {
  throw value;
};

describe.concurrent('a source of your own', () => {
  test.for([
    ['throws', throwing(new Error('broken')), 'broken'],
    ['rejects with text', () => Promise.reject('broken'), 'broken'],
    ['rejects with a bare object', () => Promise.reject(Object.create(null)), 'an object'],
    ['gives no list', ({ update }) => update({ nodes: ['a:1'] }), 'but gave an object'],
    ['gives too many', ({ update }) => update(Array.from({ length: 100_001 })), 'up to 100000'],
    ['returns its list', () => ['a:1'], 'without having called update'],
    [
      'ends before it lists',
      ({ update }) => void setTimeout(() => update(['a:1']), 20),
      'without having called update',
    ],
  ])('that %s is an outage, and is called again', async ([, spell, words], t) => {
    const heard = listenTo(
      t,
      inTurns(spell, ({ update }) => update(['b:2'])),
    );
    await heard.toList(['b:2']);
    t.expect(heard.lists).toEqual([['b:2']]);
    t.expect(heard.events.map(({ reachable }) => reachable)).toEqual([false, true]);
    t.expect(heard.events[0].error.message).toContain(words);
  });

  test('that polls need not repeat its list, even after an outage', async (t) => {
    const heard = listenTo(
      t,
      inTurns(
        ({ update }) => update(['a:1']),
        throwing(new Error('broken')),
        () => {},
      ),
    );
    await until(() => heard.events.length === 2);
    t.expect(heard.events[1].reachable).toBe(true);
    t.expect(heard.lists).toEqual([['a:1']]);
  });

  test('loses only its bad entries, each of which is reported once', async (t) => {
    const source = byHand();
    const heard = listenTo(t, source);
    const entries = ['a:1', 'HTTP://A:1/', null, { host: 'b' }, '', 'ann:s3cret@c:99999', 'redis://:s3cret@d'];
    await inTurn(2, () => source.list(entries));
    t.expect(heard.lists).toEqual([['a:1'], ['a:1']]);
    t.expect(heard.problems).toHaveLength(5);
    t.expect(heard.problems.join()).not.toContain('s3cret');
  });

  test('is told to stop as its cluster closes, and is not heard after that', async (t) => {
    const source = byHand();
    const { cluster } = clusterOn(t, source, { heartbeat: false });
    await source.list(['a:1']);
    await cluster.close();
    t.expect(source.signal.aborted).toBe(true);
    source.update(['b:1', 'c:1']);
    t.expect(cluster.snapshot().listed).toBe(1);
  });
});

describe.concurrent('a cluster on a source', () => {
  test('gives `run` the addresses of another protocol as they were listed', async (t) => {
    const source = byHand();
    const { cluster, events } = clusterOn(t, source, { heartbeat: false, timeoutMs: 20_000 });
    const early = cluster.run(({ node }) => node);
    await source.list(['redis://:s3cret@a:6379/2']);
    t.expect(await early).toBe('redis://:s3cret@a:6379/2');
    t.expect(inspect([events, cluster.snapshot()], { depth: 9 })).not.toContain('s3cret');
  });

  test('tells a `fetch` that waited that the nodes speak another protocol', async (t) => {
    const source = byHand();
    const { cluster, events } = clusterOn(t, source, { heartbeat: false, timeoutMs: 20_000 });
    const early = rejection(cluster.fetch('/'));
    await until(() => cluster.snapshot().waiting === 1);
    await source.list([`redis://127.0.0.1:${await sparePort()}`]);
    t.expect((await early).message).toBe((await rejection(cluster.fetch('/'))).message);
    t.expect(cluster.snapshot().pending).toBe(0);
    t.expect(events).toEqual([{ name: 'list', listed: 1, kept: 0, message: 'the list has 1 node' }]);
  });

  test.for([false, true])('waits for the first list, with observeOnly: %s', async (observeOnly, t) => {
    const source = byHand();
    const { cluster } = clusterOn(t, source, { heartbeat: false, observeOnly, timeoutMs: 20_000 });
    const patient = cluster.run(({ node }) => node);
    t.expect(await rejection(cluster.run(() => {}, { timeoutMs: 30 }))).toMatchObject({ reason: 'unavailable' });
    await source.list(['a:1']);
    t.expect(await patient).toBe('a:1');
  });

  test('refuses the waiting calls at once when the first list is empty', async (t) => {
    const source = byHand();
    const { cluster } = clusterOn(t, source, { observeOnly: true, timeoutMs: 600_000 });
    const early = rejection(cluster.run(() => {}));
    await source.list([]);
    t.expect(await early).toMatchObject({ reason: 'unavailable' });
  });

  test('gives the latest error as the cause of a refusal', async (t) => {
    const source = inTurns(throwing(new Error('refused')), throwing(new Error('forbidden')));
    const { cluster, events } = clusterOn(t, source);
    const cause = async () => (await rejection(cluster.run(() => {}, { timeoutMs: 20 }))).cause?.message;
    await until(async () => (await cause()) === 'forbidden', 10_000);
    t.expect(events).toMatchObject([{ reachable: false, error: { message: 'refused' } }]);
    t.expect(cluster.snapshot().registry).toEqual({ name: null, reachable: false });
  });
});

describe.concurrent('a proxy', () => {
  /** Answers as Consul does: at once with the node, and then never. */
  async function registryOf(t, { port }) {
    const watches = new Set();
    const registry = await nodeFor(t, (request, response) => {
      const entries = [{ Node: { Address: '127.0.0.1' }, Service: { Address: '', Port: port } }];
      if (!/index=7/.test(request.url)) response.writeHead(200, { 'x-consul-index': 7 }).end(JSON.stringify(entries));
      else watches.add(response.on('close', () => watches.delete(response)));
    });
    return { watches, requests: registry.requests, spelling: `consul://${registry.address}/orders?token=s3cret` };
  }

  test('loses no call between lists and sources, and leaves no watch behind', async (t) => {
    const [a, b, c] = await together(3, (i) => nodeFor(t, saying('abc'[i])));
    const [ofB, ofC] = await Promise.all([registryOf(t, b), registryOf(t, c)]);
    const listener = { role: 'outbound' };
    const { url, follow, logs, status } = await proxyTo(t, [a.url], { listener });
    const use = (nodes, rest, name = 'main') =>
      follow({ listeners: { main: { cluster: name, ...listener } }, clusters: { [name]: { nodes, ...rest } } });
    const answers = [];
    let isOver = false;
    const load = together(2, async () => {
      while (!isOver) answers.push(await call(url, { method: 'POST' }).catch((error) => ({ status: error.code })));
    });
    const settles = (text, ...watches) => {
      const from = answers.length;
      const isServed = () => answers.length > from + 8 && answers.slice(-8).every((each) => each.text === text);
      return until(() => isServed() && [ofB.watches.size, ofC.watches.size].join() === watches.join());
    };
    await use(ofB.spelling);
    await settles('b', 1, 0);
    const asked = ofB.requests.length;
    await use(ofB.spelling, { timeoutMs: 9000 });
    await settles('b', 1, 0);
    t.expect(ofB.requests).toHaveLength(asked);
    await use(`consul://127.0.0.1:${await sparePort()}/orders?token=s3cret`);
    await until(() => !status().clusters.main.registry.reachable);
    await settles('b', 0, 0);
    await use(ofC.spelling);
    await settles('c', 0, 1);
    t.expect(status().clusters.main.registry.reachable).toBe(true);
    t.expect(logs.filter(({ event, detail }) => event === 'list' && detail.kept > 0)).toEqual([]);
    await use(ofB.spelling, {}, 'renamed');
    await settles('b', 1, 0);
    await use([a.url], {}, 'renamed');
    await settles('a', 0, 0);
    isOver = true;
    await load;
    t.expect(answers.filter((each) => each.status !== 200)).toEqual([]);
    t.expect(JSON.stringify([logs, status()])).not.toContain('s3cret');
  });

  test('lets no call that comes before the first list climb out of a base path', async (t) => {
    const missing = pathToFileURL(join(folderWith(t), 'nodes')).href;
    const { url } = await proxyTo(t, missing);
    t.expect((await call(url, { path: '/../admin' })).status).toBe(400);
  });
});

describe.concurrent('a finished script', () => {
  const ROOT = fileURLToPath(new URL('../..', import.meta.url));

  /** It never closes its clusters, and ends once its input does. Gives the packages that it has loaded. */
  async function runScript(t, spellings, isUnderWay) {
    const script = `
      const { createCluster } = require(${JSON.stringify(ROOT)});
      for (const nodes of process.argv.slice(1)) createCluster({ nodes, heartbeat: false });
      process.stdin.resume();
      process.on('exit', () => console.log(Object.keys(require.cache).join()));`;
    const running = promisify(execFile)(process.execPath, ['-e', script, ...spellings], { timeout: 40_000 });
    t.onTestFinished(() => void running.child.kill());
    await until(isUnderWay);
    running.child.stdin.end();
    return (await running).stdout;
  }

  async function silentServer(t) {
    const sockets = [];
    const server = createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
    t.onTestFinished(() => {
      server.close();
      for (const socket of sockets) socket.destroy();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return { sockets, port: server.address().port };
  }

  function onKubernetes(t, port, user) {
    const config = JSON.stringify({
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster: { server: `https://127.0.0.1:${port}` } }],
      users: [{ name: 'a', user }],
    });
    return `k8s://shop/orders?kubeconfig=${encodeURIComponent(join(folderWith(t, { config }), 'config'))}`;
  }

  test('exits while its registries are down or silent, and has loaded no package of the proxy', async (t) => {
    const { sockets, port } = await silentServer(t);
    const dns = createSocket('udp4').bind(0, '127.0.0.1');
    t.onTestFinished(() => void dns.close());
    await once(dns, 'listening');
    let queries = 0;
    dns.on('message', () => queries++);
    const file = pathToFileURL(join(folderWith(t, { nodes: 'a:1' }), 'nodes')).href;
    const spellings = [port, String(await sparePort())].flatMap((at) => [
      `etcd://127.0.0.1:${at}/a/`,
      `consul://127.0.0.1:${at}/a`,
    ]);
    spellings.push(file, `${file}-missing`, `dns://a.test:80?server=127.0.0.1:${dns.address().port}`);
    const loaded = await runScript(t, spellings, () => sockets.length >= 2 && queries > 0);
    t.expect(loaded).toMatch(/kubernetes.access\.js/);
    t.expect(loaded).not.toMatch(/node_modules.(yaml|pino|commander)\b/);
  });

  test('exits while the API server or a plugin is silent, and leaves no plugin behind', async (t) => {
    const [server, plugin] = await together(2, () => silentServer(t));
    const exec = { command: process.execPath, args: ['-e', `net.connect(${plugin.port}, '127.0.0.1')`] };
    const spellings = [onKubernetes(t, server.port, {}), onKubernetes(t, server.port, { exec })];
    await runScript(t, spellings, () => server.sockets.length > 0 && plugin.sockets.length > 0);
    await until(() => plugin.sockets[0].destroyed);
  });
});
