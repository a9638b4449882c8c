/** What takes a whole watch of 30 s to show. The registries are real, and the source's clock skips the wait. */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe } from 'vitest';
import { openNodeSource } from '../../src/discovery/targets.js';
import { addressOf, ranOn, runScript } from '../guard/support/processes.mjs';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { eventsOf, keepCalling, own, untilUsing } from './support/callers.mjs';
import { requireUsers, SIGN_IN, signedTokens } from './support/etcd-users.mjs';
import { startRelay } from './support/relays.mjs';
import { hasConsul, hasEtcd, startConsul, startEtcd } from './support/servers.mjs';
import { skippingClock } from './support/skipping-clock.mjs';

const HELD_MS = 30_000;
/** Longer than a draining node waits for callers that have gone quiet. */
const ALONE_MS = 3000;
const [etcdIsHere, consulIsHere] = [hasEtcd(), hasConsul()];

function follow(t, rig, spelling) {
  const clock = skippingClock(t);
  return { clock, cluster: rig.cluster([], { nodes: openNodeSource(spelling, [], clock) }) };
}

const countIn = (text, words) => text.split(words).length - 1;

/** Time may skip only once the source has its answer, or it would take the registry for silent. */
async function untilWatching(relay, clock, watches = 1) {
  await until(() => countIn(relay.received, '"created":true') === watches && clock.nextAt - clock.now() > HELD_MS / 2);
}

async function startProcess(t, register) {
  // The last node that callers know of gives notice for as long as calls come, so its limit must outlast the delay.
  const options = { register, drainOn: 'SIGTERM', drain: { maxNoticeMs: 2 * HELD_MS } };
  const program = runScript(
    t,
    `serve(${JSON.stringify(options)}, async (request, response) => {
      console.log('ran', await require('node:stream/consumers').text(request));
      setTimeout(() => response.end(), 20);
    });`,
  );
  return Object.assign(program, { url: `http://127.0.0.1:${(await addressOf(program)).port}` });
}

describe.concurrent('slow news', () => {
  it.skipIf(!etcdIsHere)(
    'a rolling deploy that callers hear of 30 s late loses no POST and runs none twice',
    async ({ rig, expect, onTestFinished }) => {
      const t = { onTestFinished };
      const etcd = await own(t, startEtcd());
      const relay = await startRelay(t, etcd.host);
      const register = `etcd://${etcd.host}/orders/`;
      const old = await together(3, () => startProcess(t, register));
      const { cluster, clock } = follow(t, rig, `etcd://${relay.host}/orders/`);
      await untilUsing(cluster, old);
      await untilWatching(relay, clock);
      const load = keepCalling(t, cluster, [20, 50, 300]);
      await until(() => old.every((node) => ranOn([node]).length > 0));

      const release = relay.holdAnswers();
      const fresh = [];
      for (const node of old) {
        fresh.push(await startProcess(t, register));
        await until(async () => (await etcd.pairs('/orders/')).some(({ value }) => value === fresh.at(-1).url));
        node.child.kill('SIGTERM');
        if (node !== old.at(-1)) expect(await node.exited).toBe(0);
      }
      clock.advance(HELD_MS);
      await sleep(ALONE_MS);
      expect(ranOn(fresh)).toEqual([]);
      release();

      expect(await old.at(-1).exited).toBe(0);
      await untilUsing(cluster, fresh);
      await until(() => fresh.every((node) => ranOn([node]).length > 0));
      expect(await load.stop()).toEqual([]);
      await until(() => ranOn([...old, ...fresh]).length >= load.sent.length);
      expect(ranOn([...old, ...fresh]).sort((a, b) => a - b)).toEqual(load.sent);
    },
  );

  it.skipIf(!consulIsHere)(
    'a Consul whose index falls with a restored snapshot is followed',
    async ({ rig, onTestFinished }) => {
      const [server, [a, b]] = await Promise.all([
        own({ onTestFinished }, startConsul({ keepsData: true })),
        rig.nodes(2),
      ]);
      const catalog = ({ host, port }) =>
        server.ask('PUT', '/v1/catalog/register', {
          Node: 'other',
          Address: host,
          Service: { ID: `${port}`, Service: 'orders', Port: port },
        });
      const file = join(server.folder, 'saved');
      const snapshot = (verb) => promisify(execFile)('consul', ['snapshot', verb, `-http-addr=${server.host}`, file]);
      await catalog(a);
      await snapshot('save');
      await catalog(b);
      // A query that waits for the later index has to run out first.
      const relay = await startRelay({ onTestFinished }, server.host, { shorten: { 'wait=30000ms': 'wait=01000ms' } });
      const cluster = rig.cluster(`consul://${relay.host}/orders`);
      await untilUsing(cluster, [a, b]);
      await snapshot('restore');
      await until(() => cluster.snapshot().listed === 1);
      await catalog(b);
      await until(() => cluster.snapshot().listed === 2);
    },
  );

  const REGISTRIES = [
    {
      kind: 'etcd',
      isHere: etcdIsHere,
      start: startEtcd,
      add: (etcd, { port, url }) => etcd.put(`/orders/${port}`, url),
    },
    { kind: 'consul', isHere: consulIsHere, start: startConsul, add: (consul, node) => consul.add('orders', node) },
  ];

  for (const { kind, isHere, start, add } of REGISTRIES) {
    it.skipIf(!isHere)(
      `a frozen ${kind} is reported, costs no call, and is followed again`,
      async ({ rig, expect, onTestFinished }) => {
        const [server, [a, b, c]] = await Promise.all([own({ onTestFinished }, start()), rig.nodes(3)]);
        await add(server, a);
        const { cluster, clock } = follow({ onTestFinished }, rig, `${kind}://${server.host}/orders`);
        const events = eventsOf(cluster, 'registry');
        await untilUsing(cluster, [a]);
        await add(server, b);
        await untilUsing(cluster, [a, b]);
        const load = keepCalling({ onTestFinished }, cluster, [200]);
        // A watch that breaks as soon as it has begun is reported at once, which is another case.
        await load.more(7);
        server.signal('SIGSTOP');
        await until(() => (clock.advance(1000), events.length > 0));
        expect(events[0].error.message).toContain('gave no answer');
        server.signal('SIGCONT');
        await add(server, c);
        await untilUsing(cluster, [a, b, c]);
        expect(await load.stop()).toEqual([]);
        expect(events.map(({ reachable }) => reachable)).toEqual([false, true]);
      },
    );
  }

  it.skipIf(!etcdIsHere)(
    'tokens that expire under a watch and a lease cause no event',
    async ({ rig, expect, onTestFinished }) => {
      const t = { onTestFinished };
      const etcd = await own(t, startEtcd({ flags: signedTokens(t, '3s') }));
      await requireUsers(etcd);
      const [relay, leaseRelay] = await together(2, () => startRelay(t, etcd.host));
      const signIns = ({ sent }) => countIn(sent, '/v3/auth/authenticate');
      const guard = { register: `etcd://${SIGN_IN}${leaseRelay.host}/orders/` };
      const { cluster, clock } = follow(t, rig, `etcd://${SIGN_IN}${relay.host}/orders/`);
      await untilWatching(relay, clock);
      const a = await rig.node(ok, { guard });
      const events = [eventsOf(cluster, 'registry'), eventsOf(a.guard, 'registry')];
      await untilUsing(cluster, [a]);
      // The watch's token is the older one, so it has expired too.
      await until(() => signIns(leaseRelay) > 1);
      clock.advance(HELD_MS);
      await until(() => signIns(relay) > 1);
      const b = await rig.node(ok, { guard });
      await untilUsing(cluster, [a, b]);
      expect(events).toEqual([[], []]);
    },
  );

  it.skipIf(!etcdIsHere)(
    'a quiet watch is renewed with no event and no new list, though history is compacted',
    async ({ rig, expect, onTestFinished }) => {
      const [etcd, [a, b]] = await Promise.all([own({ onTestFinished }, startEtcd()), rig.nodes(2)]);
      await etcd.put('/orders/a', a.url);
      const relay = await startRelay({ onTestFinished }, etcd.host);
      const count = (path) => countIn(relay.sent, path);
      const release = relay.holdRequest('/v3/watch');
      const { cluster, clock } = follow({ onTestFinished }, rig, `etcd://${relay.host}/orders/`);
      const events = eventsOf(cluster, 'registry');
      await until(() => count('/v3/watch') === 1);
      await together(3, () => etcd.put('/other', 'x'));
      release();
      await untilWatching(relay, clock);
      clock.advance(HELD_MS / 2);
      const { header } = await etcd.ask('POST', '/v3/kv/range', etcd.under('/orders/'));
      await etcd.ask('POST', '/v3/kv/compaction', { revision: header.revision });
      clock.advance(HELD_MS / 2);
      await untilWatching(relay, clock, 2);
      await etcd.put('/orders/b', b.url);
      await untilUsing(cluster, [a, b]);
      expect({ lists: count('/v3/kv/range'), events }).toEqual({ lists: 1, events: [] });
    },
  );
});
