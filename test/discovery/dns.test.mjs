import { Resolver } from 'node:dns/promises';
import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { sparePort } from '../support/ports.mjs';
import { until } from '../support/wait.mjs';
import { listenTo } from './support/listening.mjs';
import { hasDnsmasq, newFolder, startServer } from './support/servers.mjs';

/** It knows the names under `.test`, and refuses all others. `change` restarts it with other records. */
async function startDnsmasq(records) {
  const folder = newFolder();
  const port = await sparePort();
  const config = join(folder, 'config');
  const usual = `keep-in-foreground pid-file= no-resolv no-hosts bind-interfaces listen-address=127.0.0.1 port=${port}
    local=/test/ local-ttl=1 host-record=ready.test,127.0.0.1 log-facility=-`.split(/\s+/);
  const save = (lines) => writeFileSync(config, [...usual, `user=${userInfo().username}`, ...lines].join('\n'));
  save(records);
  const address = `127.0.0.1:${port}`;
  const server = await startServer('dnsmasq', ['-C', config], folder, () => {
    const resolver = new Resolver({ timeout: 200, tries: 1 });
    resolver.setServers([address]);
    return resolver.resolve4('ready.test');
  });
  return Object.assign(server, {
    address,
    async change(lines) {
      await server.kill();
      save(lines);
      await server.start();
    },
  });
}

const MANY = Array.from({ length: 300 }, (_, i) => `10.2.${i >> 8}.${i & 255}`);

describe.skipIf(!hasDnsmasq()).concurrent('DNS', () => {
  let dnsmasq;
  const listen = (t, spelling, { address } = dnsmasq) =>
    listenTo(t, `${spelling}${spelling.includes('?') ? '&' : '?'}server=${address}`);

  async function ownServer(t, records) {
    const server = await startDnsmasq(records);
    t.onTestFinished(() => server.close());
    return server;
  }

  beforeAll(async () => {
    dnsmasq = await startDnsmasq([
      'host-record=both.test,10.1.0.1,fd00::1',
      'host-record=both.test,10.1.0.2',
      'host-record=four.test,10.1.0.4',
      'host-record=six.test,fd00::6',
      'host-record=four.elsewhere,10.1.0.7',
      'cname=alias.test,four.test',
      'host-record=zero.test,10.1.0.1,0',
      'host-record=short.test,10.1.0.1,1',
      'host-record=long.test,10.1.0.1,200',
      'srv-host=_http._tcp.ranked.test,four.test,81,10,0',
      'srv-host=_http._tcp.ranked.test,six.test,82,10,90',
      'srv-host=_http._tcp.ranked.test,both.test,83,20,10',
      'srv-host=_http._tcp.ranked.test,four.test,81,30,0',
      'srv-host=_http._tcp.stale.test,four.test,81',
      'srv-host=_http._tcp.stale.test,gone.test,81',
      'srv-host=_http._tcp.stale.test,refused.elsewhere,81',
      'srv-host=_http._tcp.backup.test,gone.test,81,10',
      'srv-host=_http._tcp.backup.test,four.test,82,20',
      'srv-host=_http._tcp.refused.test,refused.elsewhere,81',
      'srv-host=_http._tcp.none.test',
      ...MANY.flatMap((ip, i) => [
        `host-record=many.test,n${i}.test,${ip}`,
        `srv-host=_http._tcp.many.test,n${i}.test,80`,
      ]),
    ]);
  });
  afterAll(() => dnsmasq?.close());

  test.for([
    ['dns://both.test:80', ['10.1.0.1', '10.1.0.2', '[fd00::1]']],
    ['dns://Both.test.:81?family=4', ['10.1.0.1:81', '10.1.0.2:81']],
    ['dns://both.test:81?family=6&scheme=https', ['https://[fd00::1]:81']],
    ['dns://six.test:81', ['[fd00::6]:81']],
    ['dns://alias.test:81', ['10.1.0.4:81']],
    ['dns://four.elsewhere:81', ['10.1.0.7:81']],
    ['dns://many.test:80', MANY],
    ['dns://unknown.test:81', []],
    ['dns+srv://_http._tcp.stale.test', ['10.1.0.4:81']],
    ['dns+srv://_http._tcp.backup.test', ['10.1.0.4:82']],
    ['dns+srv://_http._tcp.many.test', MANY],
    ['dns+srv://_http._tcp.none.test', []],
    ['dns+srv://_http._tcp.unknown.test', []],
  ])('reads %s', async ([spelling, expected], t) => {
    const heard = listen(t, spelling);
    await heard.toList(expected);
    t.expect([heard.lists[0].length, heard.events, heard.problems]).toEqual([expected.length, [], []]);
  });

  test('gives each SRV target its best priority', async (t) => {
    const heard = listen(t, 'dns+srv://_http._tcp.ranked.test');
    await until(() => heard.lists.length > 0);
    t.expect(Object.fromEntries(heard.entries.map(({ listed, priority }) => [listed, priority]))).toEqual({
      '10.1.0.4:81': 10,
      '[fd00::6]:82': 10,
      '10.1.0.1:83': 20,
      '10.1.0.2:83': 20,
      '[fd00::1]:83': 20,
    });
  });

  test('gives it the weight of that record, where 0 means rarely', async (t) => {
    const heard = listen(t, 'dns+srv://_http._tcp.ranked.test');
    await until(() => heard.lists.length > 0);
    t.expect(Object.fromEntries(heard.entries.map(({ listed, weight }) => [listed, weight]))).toMatchObject({
      '10.1.0.4:81': 0.01,
      '[fd00::6]:82': 90,
      '10.1.0.1:83': 10,
    });
  });

  test('asks again when the records expire, and at most once a second', async (t) => {
    const startedAt = performance.now();
    const [short, long, zero] = ['short', 'long', 'zero'].map((name) => listen(t, `dns://${name}.test:80`));
    await until(() => short.lists.length >= 3 && long.lists.length > 0);
    t.expect(long.lists).toHaveLength(1);
    t.expect(zero.lists.length).toBeLessThan(2 + (performance.now() - startedAt) / 1000);
  });

  test.for(['dns://refused.elsewhere:80', 'dns+srv://_http._tcp.elsewhere', 'dns+srv://_http._tcp.refused.test'])(
    'takes the refusal of %s for an outage, and not for an empty list',
    async (spelling, t) => {
      const heard = listen(t, spelling);
      t.expect((await heard.outage()).code).toBe('EREFUSED');
      t.expect(heard.lists).toEqual([]);
    },
  );

  test('takes a dead server for an outage, and turns to a second one', async (t) => {
    const address = `127.0.0.1:${await sparePort()}`;
    const heard = listen(t, 'dns://four.test:81', { address });
    t.expect((await heard.outage()).code).toBe('ECONNREFUSED');
    t.expect(heard.lists).toEqual([]);
    await listen(t, 'dns://four.test:81', { address: `${address},${dnsmasq.address}` }).toList(['10.1.0.4:81']);
  });

  test('keeps the addresses of a target that can no longer be looked up', async (t) => {
    const targets = ['srv-host=_http._tcp.a.test,a.test,81', 'srv-host=_http._tcp.a.test,b.elsewhere,81'];
    const server = await ownServer(t, [...targets, 'host-record=a.test,10.1.0.1', 'host-record=b.elsewhere,10.1.0.2']);
    const heard = listen(t, 'dns+srv://_http._tcp.a.test', server);
    await heard.toList(['10.1.0.1:81', '10.1.0.2:81']);
    await server.change([...targets, 'host-record=a.test,10.1.0.3']);
    await heard.toList(['10.1.0.2:81', '10.1.0.3:81']);
    t.expect(heard.entries.filter(({ isStale }) => isStale)).toMatchObject([{ listed: '10.1.0.2:81' }]);
  });

  test('finds the first AAAA record of a name that had none', async (t) => {
    const server = await ownServer(t, ['host-record=a.test,10.1.0.1']);
    const heard = listen(t, 'dns://a.test:81', server);
    await heard.toList(['10.1.0.1:81']);
    await server.change(['host-record=a.test,10.1.0.1,fd00::1']);
    await heard.toList(['10.1.0.1:81', '[fd00::1]:81']);
  });
});
