import { describe, expect, it } from 'vitest';
import { TrustedProxies } from '../../src/proxy/trusted-proxies.js';
import { hang, ok } from '../support/nodes.mjs';
import { proxyTo } from './support/in-process.mjs';
import { startProxy } from './support/process.mjs';
import { proxied, ROLES, send, startNode } from './support/traffic.mjs';

const CLAIMS = {
  'x-forwarded-for': '198.51.100.7',
  'x-forwarded-proto': 'https',
  'x-forwarded-host': 'bank.test',
  'x-forwarded-prefix': '/a',
  'x-real-ip': '198.51.100.7',
  forwarded: 'for=198.51.100.7',
};
const claimsIn = ({ headers }) => Object.keys(CLAIMS).filter((name) => headers[name]?.startsWith(CLAIMS[name]));

describe.concurrent('forwarded headers', () => {
  it('are believed from loopback and private addresses by default', () => {
    const trusted = ['127.8.0.1', '::1', '10.1.2.3', '172.31.0.1', '::ffff:192.168.0.9', 'fd00::1'];
    const strangers = ['172.32.0.1', '198.51.100.7', '::ffff:203.0.113.1', '2001:db8::1', '100.64.0.1', undefined];
    const proxies = new TrustedProxies();
    expect([...trusted, ...strangers].filter((remoteAddress) => proxies.has({ remoteAddress }))).toEqual(trusted);
  });

  it.for([
    [undefined, true],
    [['203.0.113.0/24', '127.0.0.1'], true],
    ['private, Loopback', true],
    ['127.0.0.2/31', false],
    ['none', false],
    [[], false],
  ])('with trustedProxies %j are believed: %s', async ([trustedProxies, isBelieved], t) => {
    const { url, seen } = await proxied(t, ok, { listener: { trustedProxies } });
    await send(url, '/', { headers: CLAIMS });
    expect(claimsIn(seen()[0])).toEqual(isBelieved ? Object.keys(CLAIMS) : []);
    expect(seen()[0].headers['x-forwarded-for']).toMatch(/127\.0\.0\.1$/);
  });

  it.for(['10.0.0.0/33', '10.0.0', '010.0.0.1', 'edge.test', 'privat', 'none,loopback'])(
    'refuse the entry %s',
    (entry, t) =>
      expect(proxyTo(t, '127.0.0.1:1', { listener: { trustedProxies: entry } })).rejects.toThrow(/trustedProxies/),
  );

  it('follow the flag --trusted-proxies', async (t) => {
    const node = await startNode(t);
    const { url } = await startProxy(t, ['--listen', '0', '--to', node.url, '--trusted-proxies', 'none']);
    await send(url, '/', { headers: CLAIMS });
    expect(claimsIn(node.requests[0])).toEqual([]);
  });
});

describe.concurrent.for(ROLES)("a client's deadline, when %s,", (role) => {
  const within = (ms) => ({ headers: { 'weirgate-timeout-ms': ms } });

  it.for([true, false])('is passed on only if trusted: %s', async (trust, t) => {
    const { url, seen } = await proxied(t, ok, { listener: { role, trust }, cluster: { timeoutMs: 60_000 } });
    await send(url, '/', within(20_000));
    expect(seen()[0].headers['weirgate-timeout-ms'] <= 20_000).toBe(trust);
  });

  it('ends its own request, and counts as no failure', async (t) => {
    const { url, status } = await proxied(t, hang, { listener: { role } });
    expect([503, 504]).toContain((await send(url, '/', within(100))).status);
    expect(status().listeners.main.outcomes.failure).toBe(0);
  });
});
