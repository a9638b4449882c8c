/** An address that changes hands while the registry is gone, on real sockets. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, test } from 'vitest';
import { createGrpcCluster } from '../../src/grpc.js';
import { createCluster, createGuard } from '../../src/index.js';
import { startNode } from '../grpc/support/echo.mjs';
import { sparePort } from '../support/ports.mjs';
import { until } from '../support/wait.mjs';

/** Each starts a server with a guard of this name, or with none, and returns the function that kills it. */
async function startHttp(t, port, name) {
  const server = createServer((_, response) => response.end());
  if (name !== null) createGuard(server, { name });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const kill = () => server.close().closeAllConnections();
  t.onTestFinished(kill);
  return kill;
}

async function startGrpc(t, port, name) {
  const { server } = await startNode(t, {}, { port, guard: name !== null && { name } });
  return () => server.forceShutdown();
}

describe.concurrent.for([
  ['HTTP', createCluster, startHttp],
  ['gRPC', createGrpcCluster, startGrpc],
])('a dead %s node, while the registry is gone,', ([, create, start]) => {
  test.for([
    ['orders', 'heartbeat'],
    ['billing', 'other-service'],
    [null, 'other-service'],
  ])('is followed by the guard %s, which gives the cause %s', async ([heir, cause], t) => {
    const port = await sparePort();
    let isUp = true;
    const watch = async ({ update }) =>
      isUp ? update([`http://127.0.0.1:${port}`]) : Promise.reject(new Error('down'));
    const cluster = create({ nodes: { watch }, heartbeat: { intervalMs: 50 } });
    t.onTestFinished(() => cluster.close());
    const causes = [];
    cluster.on('node', (event) => causes.push(event.cause));
    const state = () => cluster.snapshot().nodes[0]?.state;
    // It starts late, so that its return shows that it has answered a heartbeat.
    await until(() => state() === 'out');
    const kill = await start(t, port, 'orders');
    await until(() => state() !== 'out');
    isUp = false;
    await until(() => !cluster.snapshot().registry.reachable);
    kill();
    await until(() => state() === 'out');
    causes.length = 0;
    await start(t, port, heir);
    await until(() => causes.length > 0);
    t.expect(causes[0]).toBe(cause);
    isUp = true;
    await until(() => state() !== 'out');
  });
});
