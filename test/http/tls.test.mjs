import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { describe, expect } from 'vitest';
import { makeCertificates } from '../support/certificates.mjs';
import { CLIENTS, ENTRY_POINTS, resultOf } from '../support/clients.mjs';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, rejection, until } from '../support/wait.mjs';

const { ca, server, client } = await makeCertificates();

describe.concurrent('HTTPS', () => {
  it.for(ENTRY_POINTS)("uses the node's own name for Host and TLS through %s", async (entry, { rig }) => {
    const node = await rig.node(ok, { tls: server });
    const cluster = rig.cluster(`https://localhost:${node.port}`, { name: 'orders', tls: { ca } });
    expect((await CLIENTS[entry](cluster, '/')).text).toBe('ok');
    await until(() => node.heartbeats.length > 0);
    for (const { headers, socket } of [node.requests[0], node.heartbeats[0]]) {
      expect([headers.host, socket.servername]).toEqual([`localhost:${node.port}`, 'localhost']);
    }
  });

  it('checks the name that it is told to, and keeps its connection', async ({ rig }) => {
    const node = await rig.node(ok, { tls: server });
    const cluster = rig.cluster(node, { heartbeat: false, tls: { ca, servername: 'localhost' } });
    expect(await inTurn(3, () => resultOf(cluster))).toEqual([200, 200, 200]);
    expect([node.connections, node.requests[0].socket.servername]).toEqual([1, 'localhost']);
  });

  it('shows a client certificate', async ({ rig }) => {
    const greet = ({ socket }, response) => response.end(socket.getPeerCertificate().subject.CN);
    const node = await rig.node(greet, { tls: { ...server, ca, requestCert: true } });
    expect((await CLIENTS.fetch(rig.cluster(node, { tls: { ca, ...client } }), '/')).text).toBe('test-client');
    await expect(rig.cluster(node, { tls: { ca } }).fetch('/')).rejects.toMatchObject({ cause: expect.any(Error) });
    expect(node.requests).toHaveLength(1);
  });

  const faults = [
    ['from an unknown authority', undefined, 'UNABLE_TO_VERIFY_LEAF_SIGNATURE'],
    ['for another name', { ca, servername: 'billing.test' }, 'ERR_TLS_CERT_ALTNAME_INVALID'],
  ];
  it.for(faults)('says so on every call if the certificate is %s', async ([, tls, code], { rig }) => {
    const node = await rig.node(ok, { tls: server });
    const cluster = rig.cluster(node, { tls });
    for (const error of await inTurn(3, () => rejection(cluster.fetch('/')))) {
      expect(error).toMatchObject({ reason: 'unavailable', cause: { code } });
      expect(error.message).toContain(code);
      expect(error.cause.message).toMatch(/certificate/);
    }
    expect(node.requests).toEqual([]);
    expect(await resultOf(rig.cluster(node, { tls: { ...tls, rejectUnauthorized: false } }))).toBe(200);
  });
});

describe.concurrent('an egress proxy', () => {
  /** Tunnels only to `node`, and only for a caller that logs in. */
  async function startProxy(rig, node) {
    const proxy = await rig.node();
    proxy.server.on('connect', (request, socket) => {
      proxy.requests.push(request);
      if (request.headers['proxy-authorization'] !== `Basic ${btoa('me:secret')}`) {
        return socket
          .on('error', () => {})
          .resume()
          .end('HTTP/1.1 407 Who are you\r\n\r\n');
      }
      const onward = connect(node.port, node.host, () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
      pipeline(socket, onward, socket, () => {});
    });
    return proxy;
  }

  it.for(['http', 'https'])('carries the calls and heartbeats of an %s node', async (scheme, { rig }) => {
    const node = await rig.node(ok, { tls: scheme === 'https' && server });
    const proxy = await startProxy(rig, node);
    const cluster = rig.cluster(node, { tls: { ca }, egressProxy: `http://me:secret@${proxy.address}` });
    expect(await inTurn(5, () => resultOf(cluster))).toEqual(Array(5).fill(200));
    await until(() => node.heartbeats.length > 0);
    expect(proxy.requests.map(({ url }) => url)).toEqual(Array(node.connections).fill(node.address));
    expect(node.connections).toBeLessThan(5);
    expect(node.requests[0].headers).not.toHaveProperty('proxy-authorization');
  });

  it("does not stand in for the node's certificate", async ({ rig }) => {
    const node = await rig.node(ok, { tls: server });
    const cluster = rig.cluster(node, { egressProxy: `http://me:secret@${(await startProxy(rig, node)).address}` });
    expect((await rejection(cluster.fetch('/'))).cause.message).toMatch(/certificate/);
  });

  it('is never bypassed when it declines or is down', async ({ rig }) => {
    const node = await rig.node();
    const proxy = await startProxy(rig, node);
    const why = async () => (await rejection(rig.cluster(node, { egressProxy: proxy.url }).fetch('/'))).cause.message;
    expect(await why()).toMatch(/proxy answered 407/);
    await proxy.stop();
    expect(await why()).toContain(proxy.address);
    expect(node.connections).toBe(0);
  });
});
