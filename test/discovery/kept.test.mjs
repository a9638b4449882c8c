/** Kept nodes on real sockets, for each kind of cluster. */
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, test } from 'vitest';
import { createGrpcCluster } from '../../src/grpc.js';
import { createCluster } from '../../src/index.js';
import { startNode } from '../grpc/support/echo.mjs';
import { nodeFor, saying } from '../proxy/support/configs.mjs';
import { folderWith } from '../proxy/support/process.mjs';
import { sleep, together, until } from '../support/wait.mjs';

/** Its source lists these addresses, and then none. */
async function keeping(t, create, addresses, options) {
  const watch = ({ update }) => new Promise(() => [addresses, []].forEach((list) => update(list)));
  const cluster = create({ nodes: { watch }, ...options });
  t.onTestFinished(() => cluster.close());
  await new Promise((done) => cluster.on('list', done));
  return cluster;
}

/** `heard` counts the connections that it has taken, and holds the bytes that came on them. */
async function listener(t) {
  const heard = { connections: 0, text: '' };
  const server = createServer((socket) => {
    heard.connections++;
    socket.on('error', () => {}).on('data', (chunk) => (heard.text += chunk));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => void server.close();
  t.onTestFinished(stop);
  return { heard, stop, address: `127.0.0.1:${server.address().port}` };
}

describe.concurrent('an idle cluster that keeps its nodes', () => {
  test.for([
    ['bare addresses', '', {}],
    ['another protocol', 'redis://', {}],
    ['no heartbeat', 'https://', { heartbeat: false }],
  ])('with %s loses the one that stops listening, and sends the other nothing', async ([, scheme, options], t) => {
    const [a, b] = await together(2, () => listener(t));
    const cluster = await keeping(t, createCluster, [scheme + a.address, scheme + b.address], options);
    await until(() => b.heard.connections > 0);
    b.stop();
    await until(() => cluster.snapshot().kept < 2);
    t.expect(await cluster.run(({ node }) => node)).toBe(scheme + a.address);
    t.expect(a.heard.text).toBe('');
  });

  test('loses one that has no port to watch', async (t) => {
    const cluster = await keeping(t, createCluster, ['redis://127.0.0.1']);
    await until(() => cluster.snapshot().kept === 0);
  });

  test('watches through its egress proxy', async (t) => {
    const [node, proxy] = await together(2, () => listener(t));
    await keeping(t, createCluster, [node.address], { heartbeat: false, egressProxy: `http://${proxy.address}` });
    await until(() => proxy.heard.text.startsWith(`CONNECT ${node.address} `));
    t.expect(node.heard.connections).toBe(0);
  });

  test.for([{ intervalMs: 100 }, false])(
    'for gRPC with heartbeat %j loses the one that stops',
    async (heartbeat, t) => {
      const [a, b] = await together(2, () => startNode(t, {}, { guard: false }));
      const cluster = await keeping(t, createGrpcCluster, [a.address, b.address], { heartbeat });
      // So that the first heartbeat has found it unguarded.
      await sleep(300);
      b.server.forceShutdown();
      await until(() => cluster.snapshot().kept < 2);
      t.expect(cluster.snapshot().nodes).toMatchObject([{ address: `http://${a.address}` }]);
    },
  );

  test('watches a dropped node by its own check, and never by a bare connection', async (t) => {
    const [a, b, c] = await together(3, () => listener(t));
    const source = { watch: (watcher) => new Promise(() => Object.assign(source, watcher)) };
    const checked = [];
    // No heartbeat of the fleet comes within the test.
    const heartbeat = { check: ({ node }) => (checked.push(node), node !== c.address), intervalMs: 3_600_000 };
    const cluster = createCluster({ nodes: source, heartbeat });
    t.onTestFinished(() => cluster.close());
    await until(() => source.update);
    source.update([a.address, b.address, c.address]);
    source.update([a.address]);
    await until(() => b.heard.connections > 0 || checked.filter((node) => node === b.address).length > 1);
    source.update([]);
    t.expect(
      cluster
        .snapshot()
        .nodes.map(({ address }) => address)
        .sort(),
    ).toEqual([a, b].map(({ address }) => `http://${address}`).sort());
    t.expect(b.heard.connections + c.heard.connections).toBe(0);
  });

  test('loses none to a check that lacks descriptors', async (t) => {
    let checks = 0;
    const check = () => Promise.reject(new TypeError(`check ${++checks} failed`, { cause: { code: 'EMFILE' } }));
    const cluster = await keeping(t, createCluster, ['a:1'], { heartbeat: { check, intervalMs: 20 } });
    await until(() => checks > 4);
    t.expect(cluster.snapshot().nodes).toMatchObject([{ state: 'in-service' }]);
  });
});

describe.skipIf(process.platform === 'win32').concurrent('a process with no descriptor to spare', () => {
  /** Runs `body` with `starve`, which takes every descriptor and returns the function that frees them. */
  async function run(body, ...args) {
    const script = `
      const { createCluster } = require(${JSON.stringify(fileURLToPath(new URL('../..', import.meta.url)))});
      const [, ...args] = process.argv;
      const alive = setInterval(() => {}, 1000);
      const next = (cluster, name) => new Promise((done) => cluster.on(name, done));
      function starve() {
        const taken = [];
        try {
          for (;;) taken.push(fs.openSync('/dev/null'));
        } catch {
          return () => taken.forEach((each) => fs.closeSync(each));
        }
      }
      (async () => { ${body} })().then((result) => (console.log(JSON.stringify(result)), clearInterval(alive)));`;
    const command = ['-c', 'ulimit -n 128 && exec "$@"', 'sh', process.execPath, '-e', script, ...args];
    return JSON.parse((await promisify(execFile)('sh', command, { timeout: 20_000 })).stdout);
  }

  const FIRST_LIST = `
    const free = starve();
    const cluster = createCluster({ nodes: args[0], heartbeat: false });
    const list = next(cluster, 'list');
    const { reachable } = await Promise.race([next(cluster, 'registry'), list]);
    free();
    return [reachable, (await list).listed];`;

  test('takes a failed lookup for an outage, and not for an empty list', async (t) => {
    t.expect(await run(FIRST_LIST, 'dns://localhost:81?family=4')).toEqual([false, 1]);
  });

  test('reads its kubeconfig once it has some again', async (t) => {
    const items = [{ metadata: {}, ports: [{ port: 81 }], endpoints: [{ addresses: ['127.0.0.1'] }] }];
    const api = await nodeFor(t, saying(JSON.stringify({ metadata: {}, items })));
    const config = `contexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: '${api.url}'}}]`;
    const path = encodeURIComponent(join(folderWith(t, { config }), 'config'));
    t.expect(await run(FIRST_LIST, `k8s://shop/orders?context=a&kubeconfig=${path}`)).toEqual([false, 1]);
  });

  test('keeps the nodes that it cannot check', async (t) => {
    const body = `
      const watch = ({ update }) => new Promise(() => (update(args), update([])));
      const free = starve();
      const cluster = createCluster({ nodes: { watch }, heartbeat: false });
      await new Promise((done) => setTimeout(done, 1300));
      free();
      return cluster.snapshot().kept;`;
    const { address } = await listener(t);
    t.expect(await run(body, address, address.replace('127.0.0.1', 'localhost'))).toBe(2);
  });
});
