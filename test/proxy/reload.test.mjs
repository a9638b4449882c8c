import { Agent } from 'node:http';
import { describe, test } from 'vitest';
import { readFrom } from '../support/clients.mjs';
import { answer, digest, echoDigest, ok } from '../support/nodes.mjs';
import { sparePort } from '../support/ports.mjs';
import { inTurn, rejection, sleep, together, until } from '../support/wait.mjs';
import { begin, call, nodeFor, saying, startDownload, statusAt } from './support/configs.mjs';
import { runProxy } from './support/in-process.mjs';

const NO_NOTICE = { minNoticeMs: 0, maxNoticeMs: 0 };

const configOf = (nodes, { name = 'main', listener, cluster, ...rest } = {}) => ({
  listeners: { main: { cluster: name, ...listener } },
  clusters: { [name]: { nodes: nodes.map(({ url }) => url), ...cluster } },
  ...rest,
});

describe.concurrent('a reload', () => {
  test.for(['inbound', 'outbound'])('loses no call on an %s listener, whatever changes', async (role, t) => {
    const [a, b, c] = await together(3, (i) => nodeFor(t, saying('abc'[i])));
    const listener = { role };
    const { url, follow } = await runProxy(t, configOf([a], { listener }));
    await until(async () => (await statusAt(`${url}/_weirgate/ready`)) === 200);
    const agent = new Agent({ keepAlive: true });
    const answers = [];
    let isOver = false;
    const load = together(4, async () => {
      while (!isOver)
        answers.push(await call(url, { agent, method: 'POST' }).catch((error) => ({ status: error.code })));
    });
    for (const [config, expected] of [
      [configOf([b], { listener }), 'b'],
      [configOf([b, c], { listener, cluster: { timeoutMs: 9000 } }), 'c'],
      [configOf([a], { listener, name: 'renamed' }), 'a'],
      [configOf([b], { listener: { role, maxConcurrency: 8 }, cluster: { heartbeat: { intervalMs: 500 } } }), 'b'],
      [configOf([c], { listener: { role: role === 'inbound' ? 'outbound' : 'inbound' } }), 'c'],
    ]) {
      await follow(config);
      const from = answers.length;
      await until(() => answers.slice(from).filter(({ text }) => text === expected).length >= 8);
    }
    isOver = true;
    await load;
    t.expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
    await until(() => a.sockets.size + b.sockets.size === 0);
    agent.destroy();
  });

  test('keeps what was learned about a node, under any spelling', async (t) => {
    const [good, bad, added] = await together(3, (i) => nodeFor(t, i === 1 ? answer(500) : ok));
    const cluster = { breaker: { openMs: 60_000, maxOpenMs: 60_000 }, throttle: false };
    const { url, follow, status } = await runProxy(t, configOf([good, bad], { cluster }));
    const stateOfBad = () => status().clusters.main.nodes.find(({ address }) => address === bad.url).state;
    await until(async () => (await call(url)) && stateOfBad() === 'out');
    await follow(configOf([added, { url: bad.address }, good], { cluster: { ...cluster, timeoutMs: 9000 } }));
    t.expect(stateOfBad()).toBe('out');
    t.expect(await inTurn(10, () => statusAt(url))).toEqual(Array(10).fill(200));
  });

  test("sends a node's new password, and shows neither", async (t) => {
    const node = await nodeFor(t, (request, response) => response.end(atob(request.headers.authorization.slice(6))));
    const withPassword = (password) => configOf([{ url: `http://u:${password}@${node.address}` }]);
    const { url, follow, status, logs } = await runProxy(t, withPassword('hunter1'));
    t.expect((await call(url)).text).toBe('u:hunter1');
    await follow(withPassword('hunter2'));
    t.expect((await call(url)).text).toBe('u:hunter2');
    await node.stop();
    const refusal = await call(`${url}/?key=hunter3`);
    t.expect(refusal.status).toBeGreaterThan(500);
    t.expect(JSON.stringify([refusal, logs, status()])).not.toContain('hunter');
  });

  test.for(['node', 'cluster', 'listener'])('lets a download and an upload outlive their %s', async (removed, t) => {
    let download;
    const old = await nodeFor(t, (request, response) =>
      request.method === 'PUT' ? echoDigest(request, response) : (download = response).write('first '),
    );
    const fresh = await nodeFor(t, saying('fresh'));
    const cluster = { heartbeat: { intervalMs: 200 } };
    const { url, urlOf, follow } = await runProxy(t, configOf([old], { cluster, listener: { drain: NO_NOTICE } }));
    const { whole } = await startDownload(url);
    const upload = begin(url, { method: 'PUT' });
    const uploaded = readFrom(upload);
    upload.write('one ');
    await until(() => old.requests.length === 2);

    const { listeners, clusters } = configOf([fresh], { name: removed === 'node' ? 'main' : 'other' });
    const key = removed === 'listener' ? 'next' : 'main';
    await follow({ listeners: { [key]: listeners.main }, clusters });
    t.expect((await call(urlOf(key))).text).toBe('fresh');
    download.end('last');
    upload.end('two');
    t.expect([await whole, (await uploaded).text]).toEqual(['first last', digest('one two')]);

    if (removed === 'listener') await until(async () => (await statusAt(url)) === 'ECONNREFUSED');
    await until(() => old.sockets.size === 0);
    const { connections } = old;
    await sleep(450);
    t.expect(old.connections).toBe(connections);
  });

  test('renames a listener without closing its connections', async (t) => {
    const node = await nodeFor(t, ok);
    const { listeners, clusters } = configOf([node], { listener: { listen: String(await sparePort()) } });
    const { url, follow, status } = await runProxy(t, { listeners, clusters });
    const agent = new Agent({ keepAlive: true });
    await call(url, { agent });
    await follow({ listeners: { renamed: listeners.main }, clusters });
    const again = begin(url, { agent }).end();
    t.expect([(await readFrom(again)).status, again.reusedSocket]).toEqual([200, true]);
    t.expect(Object.keys(status().listeners)).toEqual(['renamed']);
  });

  test('brings back a listener that is still draining, and one on a new port', async (t) => {
    const node = await nodeFor(t, ok);
    const [first, second] = [String(await sparePort()), String(await sparePort())].map((listen) =>
      configOf([node], { listener: { listen, drain: { minNoticeMs: 60_000 } } }),
    );
    const { url, follow, urlOf } = await runProxy(t, first);
    await follow(second);
    t.expect([await statusAt(urlOf('main')), await statusAt(`${url}/_weirgate/ready`)]).toEqual([200, 503]);
    await follow(first);
    t.expect([await statusAt(url), await statusAt(`${url}/_weirgate/ready`)]).toEqual([200, 200]);
  });

  test.for(['listener', 'admin'])("changes nothing if the %s's port is taken", async (who, t) => {
    const [a, b] = await together(2, (i) => nodeFor(t, saying('ab'[i])));
    const { url, follow, status } = await runProxy(t, configOf([a]));
    const [free, taken] = [String(await sparePort()), String(a.port)];
    const next = configOf([b], who === 'admin' ? { admin: taken } : {});
    next.listeners.opened = { cluster: 'main', listen: free };
    if (who === 'listener') next.listeners.blocked = { cluster: 'main', listen: taken };
    t.expect((await rejection(follow(next))).message).toContain('that port is taken');
    t.expect([(await call(url)).text, Object.keys(status().listeners)]).toEqual(['a', ['main']]);
    t.expect([await statusAt(`http://127.0.0.1:${free}`), b.connections]).toEqual(['ECONNREFUSED', 0]);
  });

  test('that adds a feature leaves a tripped breaker tripped', async (t) => {
    const node = await nodeFor(t, ok);
    const dependencies = { db: { probe: `tcp://127.0.0.1:${await sparePort()}`, failures: 1 } };
    const { follow, status } = await runProxy(t, configOf([node], { listener: { dependencies } }));
    await until(() => status().listeners.main.breaker.state === 'tripped');
    await follow(configOf([node], { listener: { dependencies, features: { ranking: { routes: '/ranking' } } } }));
    t.expect(status().listeners.main).toMatchObject({ breaker: { state: 'tripped' }, dependencies: [{ up: false }] });
  });

  test('that brings maxConcurrency does not count the slow uploads that run', async (t) => {
    const node = await nodeFor(t, (request, response) => request.resume().on('end', () => response.end()));
    const { url, follow } = await runProxy(t, configOf([node]));
    const upload = begin(url, { method: 'PUT' });
    const uploaded = readFrom(upload);
    upload.write('one');
    await until(() => node.requests.length === 1);
    await sleep(100);
    await follow(configOf([node], { listener: { maxConcurrency: 1 } }));
    t.expect(await statusAt(url)).toBe(200);
    upload.end();
    t.expect((await uploaded).status).toBe(200);
  });

  test('that moves a listener keeps its holds, and a drain waits for its old port', async (t) => {
    let held;
    const node = await nodeFor(t, (_, response) => (held = response));
    const [first, second] = [String(await sparePort()), String(await sparePort())].map((listen) =>
      configOf([node], { listener: { listen, drain: NO_NOTICE, features: { ranking: { routes: '/ranking' } } } }),
    );
    const { url, follow, status, proxy } = await runProxy(t, first);
    const answered = statusAt(url);
    await until(() => held);
    proxy.parts()[0].holdFeature('ranking', 'off');
    proxy.parts()[0].holdObserveOnly('on');
    await follow(second);
    t.expect(status().listeners.main).toMatchObject({ observeOnly: true, features: [{ hold: 'off' }] });
    const drained = proxy.parts()[0].drain();
    t.expect(await Promise.race([drained, sleep(300, 'waits')])).toBe('waits');
    held.end();
    await drained;
    t.expect(await answered).toBe(200);
  });

  test('applies new limits', async (t) => {
    const node = await nodeFor(t, ok);
    const { url, follow } = await runProxy(t, configOf([node]));
    const headers = { cookie: 'x'.repeat(2000) };
    t.expect(await statusAt(url, { headers })).toBe(200);
    await follow(configOf([node], { listener: { maxHeaderBytes: 1024 } }));
    t.expect(await statusAt(url, { headers })).toBe(431);
  });
});

describe.concurrent('a reload while one request runs and three wait', () => {
  async function crowded(t) {
    const held = [];
    const node = await nodeFor(t, (_, response) => held.push(response));
    const configWith = (change, timeoutMs = 50_000) =>
      configOf([node], { listener: { maxConcurrency: 1, ...change }, cluster: { timeoutMs } });
    const { url, follow, status, proxy } = await runProxy(t, configWith());
    await until(async () => (await statusAt(`${url}/_weirgate/ready`)) === 200);
    const send = () => statusAt(url, { method: 'POST' });
    const statuses = together(4, send);
    const books = () => status().listeners.main;
    await until(() => held.length === 1 && books().waiting === 3);
    const end = () => (held.forEach((response) => response.end()), statuses);
    return { held, books, send, end, proxy, reload: (...change) => follow(configWith(...change)) };
  }

  test.for([{ observeOnly: true }, { maxConcurrency: 4 }, { maxConcurrency: undefined }])(
    'starts them with %o',
    async (change, t) => {
      const { held, books, end, reload } = await crowded(t);
      await reload(change);
      await until(() => held.length === 4);
      t.expect(await end()).toEqual([200, 200, 200, 200]);
      t.expect(books()).toMatchObject({ requests: 4, started: 4 });
    },
  );

  test('refuses them by a shorter maxWaitMs, and counts that', async (t) => {
    const { books, end, reload } = await crowded(t);
    await reload({ maxWaitMs: 0 });
    await until(() => books().refused.overloaded === 3);
    t.expect((await end()).sort((a, b) => a - b)).toEqual([200, 503, 503, 503]);
  });

  test('leaves each the timeout that it came with', async (t) => {
    const { held, reload, end } = await crowded(t);
    await reload({}, 1);
    await sleep(20);
    for (let count = 2; count <= 4; count++) {
      held.at(-1).end();
      await until(() => held.length === count);
      await sleep(20);
    }
    t.expect(await end()).toEqual([200, 200, 200, 200]);
  });

  test('keeps the limit on them all, and within reach of a hold', async (t) => {
    const { held, books, send, end, reload, proxy } = await crowded(t);
    await reload({ maxWaitMs: 40_000, features: { ranking: { routes: '/ranking' } }, breaker: { latencyMs: 60_000 } });
    const fifth = send();
    await until(() => books().requests === 5);
    t.expect(books()).toMatchObject({ running: 1, waiting: 4, features: [{ name: 'ranking' }] });
    proxy.parts()[0].holdObserveOnly('on');
    await until(() => held.length === 5);
    t.expect([...(await end()), await fifth]).toEqual([200, 200, 200, 200, 200]);
  });
});

describe.concurrent('the admin endpoint', () => {
  const adminOf = (logs) => logs.findLast(({ event }) => event === 'admin').detail.url;

  test('gives status, and refuses web pages and other routes', async (t) => {
    const node = await nodeFor(t, ok);
    const { url, logs } = await runProxy(t, configOf([node], { admin: '0' }));
    const admin = adminOf(logs);
    t.expect(admin).toMatch('http://127.0.0.1:');
    const post = (headers) => statusAt(`${admin}/drain`, { method: 'POST', headers });
    t.expect(await post({ origin: 'http://localhost' })).toBe(403);
    t.expect(await post({ host: 'localhost.example.com' })).toBe(403);
    t.expect([await statusAt(`${admin}/drain`), await statusAt(`${admin}/other`)]).toEqual([405, 404]);
    t.expect(JSON.parse((await call(`${admin}/status?a`, { headers: { host: '[::1]:1' } })).text)).toMatchObject({
      guards: { main: { address: new URL(url).host, role: 'inbound', phase: 'serving' } },
      clusters: { main: { nodes: [{ address: node.url }] } },
    });
  });

  test('drains the inbound listeners only, and a reload does not undo that', async (t) => {
    const config = configOf([await nodeFor(t, ok)], { admin: '0', listener: { drain: NO_NOTICE } });
    config.listeners.out = { cluster: 'main', role: 'outbound' };
    const { url, urlOf, logs, follow } = await runProxy(t, config);
    const reports = await together(2, () => call(`${adminOf(logs)}/drain`, { method: 'POST' }));
    t.expect(reports.map(({ text }) => Object.keys(JSON.parse(text)))).toEqual([['main'], ['main']]);
    t.expect((await rejection(follow(config))).message).toContain('draining');
    t.expect([await statusAt(url), await statusAt(urlOf('out'))]).toEqual(['ECONNREFUSED', 200]);
  });

  test('moves and goes with a reload', async (t) => {
    const node = await nodeFor(t, ok);
    const { logs, follow } = await runProxy(t, configOf([node], { admin: String(await sparePort()) }));
    const before = `${adminOf(logs)}/status`;
    await follow(configOf([node], { admin: String(await sparePort()) }));
    const after = `${adminOf(logs)}/status`;
    t.expect([await statusAt(before), await statusAt(after)]).toEqual(['ECONNREFUSED', 200]);
    await follow(configOf([node]));
    t.expect(await statusAt(after)).toBe('ECONNREFUSED');
  });
});
