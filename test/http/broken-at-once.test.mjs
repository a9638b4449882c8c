import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'vitest';
import { createCluster } from '../../src/index.js';

const ANSWER = 'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\nno chunk\r\n\r\n';

test.for([
  ['cluster.fetch', (cluster) => cluster.fetch('/')],
  ['the dispatcher', ({ dispatcher }) => fetch('http://orders/', { dispatcher })],
])('a body that breaks in the packet of its head fails its reader, through %s', async ([, call], t) => {
  const server = createServer((socket) => socket.on('error', () => {}).on('data', () => socket.write(ANSWER)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cluster = createCluster({ nodes: [`127.0.0.1:${server.address().port}`], heartbeat: false });
  t.onTestFinished(() => cluster.close().then(() => void server.close()));
  await t.expect(call(cluster).then((response) => response.text())).rejects.toThrow('terminated');
});
