/** The system's lookup and every query are mocked, so nothing reaches the machine's own DNS servers. */
import dns, { Resolver } from 'node:dns/promises';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { afterEach, describe, test, vi } from 'vitest';
import { readHostsFile } from '../../src/discovery/dns/hosts-file.js';
import { searchOrder } from '../../src/discovery/dns/resolv-conf.js';
import { openNodeSource } from '../../src/discovery/targets.js';
import { folderWith } from '../proxy/support/process.mjs';
import { sleep, together } from '../support/wait.mjs';
import { listenTo } from './support/listening.mjs';

/**
 * Each map gives a name's records, an error's code, or a function of the address family that gives either. `hosts` is for
 * the system's lookup, and `zone` for DNS itself, where any other name is a stranger's. Returns what DNS is asked for.
 */
function mockSystem({ hosts = {}, services = {}, zone = HOSTS }, ndots = 5) {
  const asked = [];
  async function answer(given, family) {
    const found = (typeof given === 'function' ? await given(family) : given) ?? 'ENOTFOUND';
    if (typeof found === 'string') throw Object.assign(new Error(found), { code: found });
    return found;
  }
  vi.stubEnv('LOCALDOMAIN', 'shop.svc.test svc.test').stubEnv('RES_OPTIONS', `ndots:${ndots}`);
  vi.spyOn(dns, 'lookup').mockImplementation((name, { family }) => answer(hosts[name], family));
  vi.spyOn(Resolver.prototype, 'resolveSrv').mockImplementation((name) => (asked.push(name), answer(services[name])));
  vi.spyOn(Resolver.prototype, 'resolve4').mockImplementation(
    (name) => (asked.push(name), answer(zone[name] ?? STRANGERS)),
  );
  vi.spyOn(Resolver.prototype, 'resolve6').mockImplementation((name) => (asked.push(name), answer('ENODATA')));
  syncBuiltinESMExports();
  return asked;
}

/** Each call is one round of the source, with no wait before it. Gives its entries, or the code of its failure. */
function roundsOf(spelling) {
  const source = openNodeSource(spelling, []);
  return async () => {
    const controller = new AbortController();
    const outcome = await new Promise((updateInDetail) => {
      source.watch({ updateInDetail, signal: controller.signal }).catch(({ code }) => updateInDetail(code));
    });
    controller.abort();
    return typeof outcome === 'string'
      ? outcome
      : outcome.map(({ address, isStale }) => address + (isStale ? '?' : ''));
  };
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
    t.expect(asked).toEqual([name.concat('.shop.svc.test')]);
  });

  test.for(['EAI_AGAIN', 'EMFILE'])('is an outage while the lookup fails with %s', async (code, t) => {
    mockSystem({ hosts: { orders: code } });
    t.expect((await listenTo(t, 'dns://orders:81').outage()).code).toBe(code);
  });

  test('is searched for before it is taken for a public SRV name', async (t) => {
    const asked = mockSystem({ services: { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: TO_STRANGERS } });
    await listenTo(t, `dns+srv://${SERVICE}`).toList(['10.1.0.1:81']);
    t.expect(new Set(asked)).toEqual(new Set([`${SERVICE}.shop.svc.test`, `${SERVICE}.svc.test`, 'ours.test']));
  });

  test('is not taken for a public SRV name because a search domain fails', async (t) => {
    const services = { [`${SERVICE}.svc.test`]: 'ESERVFAIL', [SERVICE]: TO_STRANGERS };
    const asked = mockSystem({ services });
    t.expect((await listenTo(t, `dns+srv://${SERVICE}`).outage()).code).toBe('ESERVFAIL');
    t.expect(asked).not.toContain(SERVICE);
  });

  test('is not taken for a public SRV name once the service has no records', async (t) => {
    const services = { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: TO_STRANGERS };
    mockSystem({ zone: { ...HOSTS, 'ours.test': [{ ...OURS[0], ttl: 1 }] }, services });
    const heard = listenTo(t, `dns+srv://${SERVICE}`);
    await heard.toList(['10.1.0.1:81']);
    delete services[`${SERVICE}.svc.test`];
    await heard.toList([]);
  });

  test('is searched for when it has enough dots, but public names are refused', async (t) => {
    mockSystem({ services: { [`${SERVICE}.svc.test`]: TO_OURS, [SERVICE]: 'EREFUSED' } }, 1);
    await listenTo(t, `dns+srv://${SERVICE}`).toList(['10.1.0.1:81']);
  });
});

describe("the system's lookup", () => {
  const SIX = [{ address: 'fd00::1' }];

  test('is asked for one name at a time, whatever the number of sources', async (t) => {
    let [running, most] = [0, 0];
    const slowly = () => ((most = Math.max(most, ++running)), sleep(5).then(() => (running--, OURS)));
    mockSystem({ hosts: { a0: slowly, a1: slowly, a2: slowly } });
    t.expect((await together(3, (i) => roundsOf(`dns://a${i}:81`)())).flat()).toHaveLength(3);
    t.expect(most).toBe(1);
  });

  test('is left alone while DNS is silent, at any step of the search', async (t) => {
    const zone = { 'orders.shop.svc.test': 'ENOTFOUND' };
    const asked = mockSystem({ hosts: { orders: OURS }, zone });
    const round = roundsOf('dns://orders:81');
    await round();
    dns.lookup.mockClear();
    zone['orders.svc.test'] = 'ETIMEOUT';
    t.expect([await round(), dns.lookup.mock.calls]).toEqual(['ETIMEOUT', []]);
    delete zone['orders.svc.test'];
    t.expect(await round()).toEqual(['10.1.0.1:81']);
    t.expect(asked).not.toContain('orders');
  });

  test('does not begin before DNS has answered, nor after its source has stopped', async (t) => {
    let answer;
    const asked = mockSystem({ zone: { 'orders.shop.svc.test': () => new Promise((done) => (answer = done)) } });
    const heard = listenTo(t, 'dns://orders:81');
    await vi.waitUntil(() => asked.length + dns.lookup.mock.calls.length > 0, 30_000);
    heard.stop();
    answer?.(OURS);
    await sleep(0);
    t.expect(dns.lookup).not.toHaveBeenCalled();
  });

  test('is tried though DNS has never answered, but once a minute if it fails too', async (t) => {
    const hosts = { orders: 'EAI_AGAIN' };
    mockSystem({ hosts, zone: { 'orders.shop.svc.test': 'ETIMEOUT' } });
    const now = vi.spyOn(performance, 'now').mockReturnValue(0);
    const round = roundsOf('dns://orders:81');
    t.expect([await round(), await round()]).toEqual(['EAI_AGAIN', 'ETIMEOUT']);
    hosts.orders = OURS;
    now.mockReturnValue(60_000);
    t.expect([await round(), await round()]).toEqual([['10.1.0.1:81'], ['10.1.0.1:81']]);
  });

  test.for([
    ['A, with no AAAA record', OURS, { 4: 'EAI_AGAIN' }],
    ['A, while AAAA answers', [...OURS, ...SIX], { 0: SIX, 4: 'EAI_AGAIN', 6: SIX }],
    ['AAAA, with no A record', SIX, { 6: 'EAI_AGAIN' }],
  ])('is an outage when it hides a failure of %s', async ([, before, byFamily], t) => {
    const hosts = { orders: before };
    mockSystem({ hosts });
    const round = roundsOf('dns://orders:81');
    await round();
    hosts.orders = (family) => byFamily[family];
    t.expect([await round(), await round()]).toEqual(['EAI_AGAIN', 'EAI_AGAIN']);
  });

  test("takes no stranger's A record for a name that has lost its own", async (t) => {
    const hosts = { orders: [...OURS, ...SIX] };
    mockSystem({ hosts });
    const round = roundsOf('dns://orders:81');
    await round();
    hosts.orders = (family) => (family === 4 ? STRANGERS : SIX);
    t.expect(await round()).toEqual(['[fd00::1]:81']);
  });
});

describe('an SRV target', () => {
  const SPELLING = `dns+srv://${SERVICE}.`;
  const withBackup = { [`${SERVICE}.`]: [...TO_OURS, { name: 'backup.test', port: 82, priority: 10 }] };

  test('is a full name, which no search domain may answer for', async (t) => {
    mockSystem({ hosts: { 'ours.test': STRANGERS }, services: { [`${SERVICE}.`]: TO_OURS } });
    t.expect(await roundsOf(SPELLING)()).toEqual(['10.1.0.1:81']);
    t.expect(dns.lookup).not.toHaveBeenCalled();
  });

  test.skipIf(readHostsFile(4)('localhost').length === 0)('may be in the hosts file', async (t) => {
    mockSystem({ services: { [`${SERVICE}.`]: [{ name: 'localhost', port: 81, priority: 0 }] } });
    t.expect(await roundsOf(`${SPELLING}?family=4`)()).toContain('127.0.0.1:81');
  });

  test('that is a slow backup holds nobody up, and is listed once it has answered', async (t) => {
    const answers = [];
    const backup = () => new Promise((done) => answers.push(done));
    const zone = { ...HOSTS, 'backup.test': backup };
    mockSystem({ hosts: zone, services: withBackup, zone });
    const round = roundsOf(SPELLING);
    t.expect([await round(), await round(), answers.length]).toEqual([['10.1.0.1:81'], ['10.1.0.1:81'], 1]);
    answers[0]([{ address: '10.2.0.1' }]);
    await sleep(0);
    t.expect(await round()).toEqual(['10.1.0.1:81', '10.2.0.1:82']);
  });

  test('that is a backup is waited for when no better one has an address', async (t) => {
    const backup = () => sleep(300, [{ address: '10.2.0.1' }]);
    mockSystem({ services: withBackup, zone: { 'ours.test': 'ESERVFAIL', 'backup.test': backup } });
    t.expect(await roundsOf(SPELLING)()).toEqual(['10.2.0.1:82']);
  });
});

test('the hosts file is read by name, alias and family', (t) => {
  const hosts = '# 10.0.0.9 a\r\n 10.0.0.1\tA b # c\r\nfd00::1 a\nfe80::1%lo0 a\nnonsense a\n10.0.0.1 a';
  const path = join(folderWith(t, { hosts }), 'hosts');
  t.expect(['a.', 'B', 'c'].map(readHostsFile(0, path))).toEqual([['10.0.0.1', 'fd00::1'], ['10.0.0.1'], []]);
  t.expect([readHostsFile(6, path)('a'), readHostsFile(0, `${path}-missing`)('a')]).toEqual([['fd00::1'], []]);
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
