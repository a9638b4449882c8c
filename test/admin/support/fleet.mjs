/** Fifty admin endpoints: a service that serves, callers of which two have put a node out, and five that are dead. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { startAdmin } from '../../../dist/admin.js';
import { createCluster, createGuard } from '../../../dist/index.js';
import { inTurn, together } from '../../support/wait.mjs';

export async function startFleet({ onTestFinished }) {
  async function listening(server) {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    return `127.0.0.1:${server.address().port}`;
  }
  async function adminOf(parts) {
    const admin = await startAdmin(parts, { listen: 0 });
    onTestFinished(() => admin.close());
    return { ...parts, admin, address: new URL(admin.url).host };
  }
  const servers = await together(5, async () => {
    const server = createServer((_, response) => response.end('ok'));
    const guard = createGuard(server, { name: 'orders' });
    return { ...(await adminOf({ guard })), url: `http://${await listening(server)}` };
  });
  const callers = await together(40, () => {
    const orders = createCluster({ name: 'orders', nodes: servers.map(({ url }) => url), heartbeat: false });
    onTestFinished(() => orders.close());
    return adminOf({ orders });
  });
  const doubters = callers.slice(0, 2);
  const body = JSON.stringify({ address: servers[0].url, hold: 'out' });
  for (const { admin } of doubters) await (await fetch(`${admin.url}/hold/node`, { method: 'POST', body })).json();
  await inTurn(3, async () => (await fetch(servers[1].url, { headers: { 'weirgate-timeout-ms': '0' } })).text());
  // Four close every connection, and one never answers.
  const dead = await together(5, (i) =>
    listening(createTcpServer((socket) => (i > 0 ? socket.destroy() : socket.on('error', () => {}).resume()))),
  );
  const addresses = [...servers, ...callers].map(({ address }) => address).concat(dead);
  return { servers, callers, doubters, dead, addresses };
}
