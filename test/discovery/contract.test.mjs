import { afterAll, beforeAll, describe } from 'vitest';
import { read, resultOf } from '../support/clients.mjs';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, until } from '../support/wait.mjs';
import { eventsOf, inUse, keepCalling, newName, untilUsing } from './support/callers.mjs';
import { SOURCES } from './support/sources.mjs';

const START_MS = 120_000;

const nodeIn = (cluster, { url }) => cluster.snapshot().nodes.find(({ address }) => address === url);

for (const { title, isHere, hasOnePort, open } of SOURCES) {
  describe.skipIf(!isHere).concurrent(`nodes from ${title}`, () => {
    let source;
    beforeAll(async () => void (source = await open()), START_MS);
    afterAll(() => source?.close());

    /** Two nodes, of which the first `count` are listed. */
    async function service(rig, count) {
      const name = newName();
      const [a, b] = await Promise.all([rig.node(), rig.node(ok, hasOnePort && { host: '::1' })]);
      if (hasOnePort) await Object.assign(await b.stop(), { port: a.port }).start();
      const list = (...nodes) => source.list(name, nodes);
      await list(...[a, b].slice(0, count));
      return { name, a, b, list, spelling: source.spell(name, a) };
    }

    describe.concurrent('while it runs', () => {
      it('a call waits for the first list, a new node ramps, and one that stays keeps its state', async ({
        rig,
        expect,
        onTestFinished,
      }) => {
        const { a, b, list, spelling } = await service(rig, 1);
        const cluster = rig.cluster(spelling);
        const [changes, outages] = [eventsOf(cluster, 'node'), eventsOf(cluster, 'registry')];
        expect(inUse(cluster)).toEqual([]);
        expect(await inTurn(3, () => resultOf(cluster))).toEqual([200, 200, 200]);

        const before = nodeIn(cluster, a);
        changes.length = 0;
        await list(a, b);
        await untilUsing(cluster, [a, b]);
        expect(before.outcomes.success).toBe(3);
        expect(nodeIn(cluster, a)).toEqual(before);
        expect(changes).toMatchObject([{ address: b.url, to: 'ramping', cause: 'listed' }]);
        expect(nodeIn(cluster, b).share).toBeLessThan(1);

        const load = keepCalling({ onTestFinished }, cluster);
        await until(() => b.requests.length > 0);
        expect(await load.stop()).toEqual([]);
        expect(outages).toEqual([]);
      });

      it('a removed node finishes its call, and then its sockets close', async ({ rig, expect }) => {
        const { a, b, list, spelling } = await service(rig, 1);
        const cluster = rig.cluster(spelling, { timeoutMs: 50_000 });
        let held;
        a.handler = (_, response) => (held = response);
        const call = read(cluster.fetch('/', { method: 'POST' }));
        await until(() => held);
        await list(b);
        await untilUsing(cluster, [b]);
        expect(await inTurn(3, () => resultOf(cluster))).toEqual([200, 200, 200]);

        held.end('finished');
        expect(await call).toMatchObject({ status: 200, text: 'finished' });
        // An idle connection would close by itself after 4 s.
        await until(() => a.sockets.size === 0, 3500);
        expect(a.requests).toHaveLength(1);
      });

      it('an empty list keeps the nodes that answer', async ({ rig, expect, onTestFinished }) => {
        const { a, b, list, spelling } = await service(rig, 2);
        const cluster = rig.cluster(spelling);
        await untilUsing(cluster, [a, b]);
        const load = keepCalling({ onTestFinished }, cluster);
        await list();
        await until(() => cluster.snapshot().listed === 0);
        await load.more(10);
        expect(await load.stop()).toEqual([]);
        expect(cluster.snapshot()).toMatchObject({ listed: 0, kept: 2 });

        await b.stop();
        await until(async () => (await resultOf(cluster)) && cluster.snapshot().kept === 1);
        expect(inUse(cluster)).toEqual([a.url]);
        expect(await resultOf(cluster)).toBe(200);
      });

      it('closing the cluster ends the watch', async ({ rig, expect, onTestFinished }) => {
        const { name, a, b, list, spelling } = await service(rig, 1);
        const observed = await source.observe({ onTestFinished }, name, a);
        const cluster = rig.cluster(observed.spelling);
        await untilUsing(cluster, [a]);
        await list(a, b);
        await untilUsing(cluster, [a, b]);
        await cluster.close();
        await observed.untilLeft();

        const witness = rig.cluster(spelling);
        await untilUsing(witness, [a, b]);
        await list(b);
        await untilUsing(witness, [b]);
        expect(cluster.snapshot().listed).toBe(2);
      });
    });

    describe.sequential('when it is killed and comes back', () => {
      it(
        'no call fails, an event tells of each, and later changes arrive',
        { timeout: START_MS },
        async ({ rig, expect, onTestFinished }) => {
          const { a, b, list, spelling } = await service(rig, 1);
          const cluster = rig.cluster(spelling);
          const events = eventsOf(cluster, 'registry');
          const load = keepCalling({ onTestFinished }, cluster);
          await load.more(5);

          await source.kill();
          await until(() => events.length > 0);
          await load.more(10);
          const registry = spelling.split('?')[0];
          const message = expect.stringContaining(`${registry} cannot be followed: `);
          expect(events).toEqual([{ registry, reachable: false, error: expect.any(Error), message }]);
          expect(cluster.snapshot().registry).toEqual({ name: registry, reachable: false });
          const late = rig.cluster(spelling, { timeoutMs: START_MS });
          const waiting = resultOf(late);
          const impatient = await rig
            .cluster(spelling, { timeoutMs: 500 })
            .fetch('/')
            .catch((error) => error);
          expect(impatient.reason).toBe('unavailable');

          await source.start();
          await until(() => events.length > 1);
          await list(a, b);
          await until(() => cluster.snapshot().listed === 2);
          // Before a name goes, since an SRV record and its target are asked for one after the other.
          expect(await waiting).toBe(200);
          await list(b);
          await untilUsing(cluster, [b]);
          await load.more(5);
          expect(await load.stop()).toEqual([]);
          expect(events.slice(1)).toEqual([{ registry, reachable: true, message: `${registry} is followed again` }]);
        },
      );
    });
  });
}
