/** The system's lookup and every query are mocked, so nothing reaches the machine's own DNS servers. */
import dns, { Resolver } from 'node:dns/promises';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { afterEach, describe, test, vi } from 'vitest';
import { searchOrder } from '../../src/discovery/resolv-conf.js';
import { folderWith } from '../proxy/support/process.mjs';
import { listenTo } from './support/listening.mjs';

/** Each map gives a name's records, or an error's code. Returns the names that DNS itself is asked for. */
function mockSystem({ hosts = {}, services = {} }, ndots = 5) {
  const asked = [];
  const answer = async (found = 'ENOTFOUND') =>
    typeof found === 'string' ? Promise.reject(Object.assign(new Error(found), { code: found })) : found;
  vi.stubEnv('LOCALDOMAIN', 'shop.svc.test svc.test').stubEnv('RES_OPTIONS', `ndots:${ndots}`);
  vi.spyOn(dns, 'lookup').mockImplementation((name) => answer(hosts[name]));
  vi.spyOn(Resolver.prototype, 'resolveSrv').mockImplementation((name) => (asked.push(name), answer(services[name])));
  for (const method of ['resolve4', 'resolve6'])
    vi.spyOn(Resolver.prototype, method).mockImplementation((name) => (asked.push(name), answer(STRANGERS)));
  syncBuiltinESMExports();
  return asked;
}

afterEach(() => {
  vi.restoreAllMocks().unstubAllEnvs();
  syncBuiltinESMExports();
});

const [OURS, STRANGERS] = ['10.1.0.1', '10.9.9.9'].map((address) => [{ address, ttl: 60 }]);
const HOSTS = { 'ours.test': OURS, 'strangers.test': STRANGERS };
const [TO_OURS, TO_STRANGERS] = Object.keys(HOSTS).map((name) => [{ name, port: 81, priority: 0 }]);
const SERVICE = '_http._tcp.orders.shop';

describe('a name with no server', () => {
  test.for([
    ['orders', OURS, ['10.1.0.1:81']],
    ['orders.shop', OURS, ['10.1.0.1:81']],
    ['orders.shop', 'ENOTFOUND', []],
  ])("such as %s is what the system's lookup says, whatever DNS would", async ([name, found, expected], t) => {
    const asked = mockSystem({ hosts: { [name]: found } });
    await listenTo(t, 'dns://'.concat(name, ':81')).toList(expected);
    t.expect(asked).toEqual([]);
  });

  test.for(['EAI_AGAIN', 'EMFILE'])('is an outage while the lookup fails with %s', async (code, t) => {
    mockSystem({ hosts: { orders: code } });
    t.expect((await listenTo(t, 'dns://orders:81').outage()).code).toBe(code);
  });

  test('is searched for before it is taken for a public SRV name', async (t) => {
    const asked = mockSystem({ hosts: HOSTS, services: { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: TO_STRANGERS } });
    await listenTo(t, `dns+srv://${SERVICE}`).toList(['10.1.0.1:81']);
    t.expect(new Set(asked)).toEqual(new Set([`${SERVICE}.shop.svc.test`, `${SERVICE}.svc.test`]));
  });

  test('is not taken for a public SRV name because a search domain fails', async (t) => {
    const services = { [`${SERVICE}.svc.test`]: 'ESERVFAIL', [SERVICE]: TO_STRANGERS };
    const asked = mockSystem({ hosts: HOSTS, services });
    t.expect((await listenTo(t, `dns+srv://${SERVICE}`).outage()).code).toBe('ESERVFAIL');
    t.expect(asked).not.toContain(SERVICE);
  });

  test('is not taken for a public SRV name once the service has no records', async (t) => {
    const services = { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: TO_STRANGERS };
    mockSystem({ hosts: { ...HOSTS, 'ours.test': [{ ...OURS[0], ttl: 1 }] }, services });
    const heard = listenTo(t, `dns+srv://${SERVICE}`);
    await heard.toList(['10.1.0.1:81']);
    delete services[`${SERVICE}.svc.test`];
    await heard.toList([]);
  });

  test('is searched for when it has enough dots, but public names are refused', async (t) => {
    mockSystem({ hosts: HOSTS, services: { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: 'EREFUSED' } }, 1);
    await listenTo(t, `dns+srv://${SERVICE}`).toList(['10.1.0.1:81']);
  });
});

test.for([
  ['search x y\noptions ndots:2', 'a.b', ['a.b.x', 'a.b.y', 'a.b']],
  ['search x y\noptions ndots:2', 'a.b.c', ['a.b.c', 'a.b.c.x', 'a.b.c.y']],
  ['search x\noptions ndots:5', 'a.b.', ['a.b.']],
  ['search x', 'a.b', ['a.b', 'a.b.x']],
  ['search x\ndomain y\n# search z\n;search z', 'a', ['a.y', 'a']],
  ['search\tx.  . y\r\noptions ndots:1\r\noptions edns0 ndots:3 rotate\r\n', 'a.b', ['a.b.x', 'a.b', 'a.b.y']],
  ['search x\noptions ndots:0', 'a', ['a', 'a.x']],
])('the resolv.conf %j orders the search for %s', ([text, name, expected], t) => {
  vi.stubEnv('LOCALDOMAIN', undefined).stubEnv('RES_OPTIONS', undefined);
  t.expect(searchOrder(name, join(folderWith(t, { conf: text }), 'conf'))).toEqual(expected);
});
