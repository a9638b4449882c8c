import dns from 'node:dns';
import { get } from 'node:http';
import { networkInterfaces } from 'node:os';
import { describe, expect, vi } from 'vitest';
import { CLIENTS, ENTRY_POINTS, read, readFrom, resultOf } from '../support/clients.mjs';
import { answer, digest, echoDigest, ok, refuse, sequence } from '../support/nodes.mjs';
import { it, removals, states } from '../support/rig.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';

const hasIpv6 = Object.values(networkInterfaces()).some((list) => list.some(({ address }) => address === '::1'));
const urlsSeenBy = (node) => node.requests.map((request) => request.url);
const redirectTo = (location, status = 302) => answer(status, { location });

describe.concurrent('an address', () => {
  it.for(ENTRY_POINTS)('adds its base path and credentials to calls through %s', async (entry, { rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(` HTTP://me:p%40ss@${node.address}/v1/ `);
    await CLIENTS[entry](cluster, '/orders?id=7');
    await CLIENTS[entry](cluster, '/', { headers: { Authorization: 'Bearer own', host: 'elsewhere' } });
    await until(() => node.heartbeats.length > 0);
    const basic = `Basic ${btoa('me:p@ss')}`;
    expect(
      [...node.requests, node.heartbeats[0]].map(({ url, headers }) => [url, headers.authorization, headers.host]),
    ).toEqual([
      ['/v1/orders?id=7', basic, node.address],
      ['/v1/', 'Bearer own', node.address],
      ['/_weirgate/ready', basic, node.address],
    ]);
    expect(JSON.stringify(cluster.snapshot())).not.toMatch(/p%40ss|p@ss/);
  });

  it.skipIf(!hasIpv6).for(ENTRY_POINTS)('can be IPv6, through %s', async (entry, { rig }) => {
    const node = await rig.node(ok, { host: '::1' });
    expect((await CLIENTS[entry](rig.cluster(node.address), '/')).text).toBe('ok');
    rig.cluster(node);
    await until(() => node.heartbeats.length > 0);
    expect([node.requests[0], node.heartbeats[0]].map(({ headers }) => headers.host)).toEqual(
      Array(2).fill(`[::1]:${node.port}`),
    );
  });

  it('of another protocol can be called only with run', async ({ rig }) => {
    const cluster = rig.cluster('redis://me:secret@cache-1:6379');
    expect(await cluster.run(({ node }) => node)).toBe('redis://me:secret@cache-1:6379');
    await expect(cluster.fetch('/')).rejects.toThrow('redis://cache-1:6379 is not an HTTP address');
  });

  // Only Linux has more than one IPv4 loopback address by default.
  it.runIf(process.platform === 'linux')('follows its name to a new host', async ({ rig }) => {
    const node = await rig.node();
    const { lookup } = dns;
    const stub = vi
      .spyOn(dns, 'lookup')
      .mockImplementation((name, ...rest) => lookup(name === 'orders.test' ? node.host : name, ...rest));
    const cluster = rig.cluster(`orders.test:${node.port}`);
    expect(await resultOf(cluster)).toBe(200);
    await node.stop();
    await until(async () => (await resultOf(cluster)) === 'unavailable');
    node.host = '127.0.0.2';
    await node.start();
    await until(async () => (await resultOf(cluster)) === 200);
    expect(node.requests.at(-1).socket.localAddress).toBe('127.0.0.2');
    expect(await inTurn(20, () => resultOf(cluster))).toEqual(Array(20).fill(200));
    await cluster.close();
    stub.mockRestore();
  });
});

describe.concurrent('one address with many processes behind it', () => {
  it.for(['draining', 'tripped'])('loses no POST when one of them is %s', async (reason, { rig }) => {
    const leaving = new Set();
    const node = await rig.node((request, response) =>
      (leaving.has(request.socket) ? refuse(reason) : ok)(request, response),
    );
    const cluster = rig.cluster(node, { heartbeat: false });
    await together(5, () => resultOf(cluster));
    for (const socket of node.sockets) leaving.add(socket);
    expect(await together(10, () => resultOf(cluster, { method: 'POST', body: 'order' }))).toEqual(Array(10).fill(200));
    expect(cluster.snapshot().nodes[0].outcomes[reason]).toBeGreaterThan(0);
    expect([states(cluster), removals(cluster)]).toEqual([['in-service'], 0]);
    const refusing = node.requests.slice(5).filter(({ socket }) => leaving.has(socket));
    await until(() => refusing.every(({ socket }) => socket.destroyed), 3000);
  });

  it('retires the connection on which a notice came', async ({ rig }) => {
    const notice = (request, response) => {
      const headers = { 'weirgate-state': 'draining', 'weirgate-attempt': request.headers['weirgate-attempt'] };
      answer(200, headers)(request, response);
    };
    const node = await rig.node(sequence(notice, ok));
    const cluster = rig.cluster(node, { heartbeat: false });
    expect(await inTurn(3, () => resultOf(cluster))).toEqual([200, 200, 200]);
    expect([node.connections, removals(cluster)]).toEqual([2, 0]);
  });
});

describe.concurrent('a path never leaves the list', () => {
  it('through fetch', async ({ rig }) => {
    const [node, other] = await rig.nodes(2);
    const cluster = rig.cluster(`${node.url}/v1`);
    const at = other.address;
    const paths = [
      `//${at}/x`,
      `@${at}`,
      `\\\\${at}/x`,
      `/\\${at}`,
      `:${other.port}/x`,
      at,
      '/../x',
      '/%2e%2e/x',
      '?a',
      '',
    ];
    for (const path of paths) expect(await resultOf(cluster, {}, path)).toBe(200);
    for (const url of [other.url, ` ${other.url}/x`, new URL(other.url), new Request(other.url), `${node.url}/v2`]) {
      await expect(cluster.fetch(url)).rejects.toThrow(/is not in this cluster/);
    }
    expect(urlsSeenBy(node).filter((url) => url.startsWith('/v1/'))).toHaveLength(paths.length);
    expect(other.connections).toBe(0);
  });

  it('through the dispatcher or the agent', async ({ rig }) => {
    const [node, other] = await rig.nodes(2);
    const cluster = rig.cluster(node);
    const { agent, dispatcher } = cluster;
    await read(fetch(`${other.url}/a`, { dispatcher }));
    await readFrom(get(`${other.url}/b`, { agent }));
    await CLIENTS.agent(cluster, `//${other.address}/c`);
    await expect(CLIENTS.agent(cluster, `${other.url}/d`)).rejects.toThrow(/must start with a slash/);
    await expect(dispatcher.request({ path: `@${other.address}`, method: 'GET' })).rejects.toThrow(/slash/);
    expect(urlsSeenBy(node)).toEqual(['/a', '/b', `//${other.address}/c`]);
    expect(other.connections).toBe(0);
  });
});

describe.concurrent('a redirect', () => {
  it.for(['fetch', 'dispatcher'])('within the cluster is followed through %s', async (entry, { rig }) => {
    const node = await rig.node();
    const hops = [redirectTo('b', 307), redirectTo('/v1/c?d', 308), redirectTo(`${node.url}/v1/e`, 307)];
    node.handler = sequence(...hops, echoDigest);
    const { text } = await CLIENTS[entry](rig.cluster(`${node.url}/v1`), '/x/a', { method: 'POST', body: 'order' });
    expect(text).toBe(digest('order'));
    expect(urlsSeenBy(node)).toEqual(['/v1/x/a', '/v1/x/b', '/v1/c?d', '/v1/e']);
  });

  it.for(['fetch', 'dispatcher'])('to another host is not followed through %s', async (entry, { rig }) => {
    const other = await rig.node();
    const node = await rig.node(redirectTo(`//${other.address}/file?id=7`));
    const cluster = rig.cluster(node);
    const error = await rejection(CLIENTS[entry](cluster, '/'));
    expect((error.cause ?? error).message).toContain(`redirected to ${other.address}`);
    const { headers } = await CLIENTS[entry](cluster, '/', { redirect: 'manual' });
    expect(headers.location).toBe(`${other.url}/file?id=7`);
    expect([urlsSeenBy(node), other.connections]).toEqual([['/', '/'], 0]);
  });

  it('out of the base path is not followed, however the call named the node', async ({ rig }) => {
    const node = await rig.node(redirectTo('/login'));
    for (const input of ['/a', new Request(`${node.url}/v1/b`)]) {
      await expect(rig.cluster(`${node.url}/v1`).fetch(input)).rejects.toThrow(/outside the cluster's addresses/);
    }
    expect(urlsSeenBy(node)).toEqual(['/v1/a', '/v1/b']);
  });

  it('whose next hop is refused does not claim that no handler ran', async ({ rig }) => {
    const node = await rig.node(sequence(redirectTo('/receipt', 303), refuse('degraded')));
    const error = await rejection(rig.cluster(node).fetch('/', { method: 'POST', body: 'order' }));
    expect(error).toMatchObject({ name: 'TypeError', cause: { reason: 'degraded' } });
  });
});
