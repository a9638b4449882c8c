/** A cluster's limits belong to its routes, whose names are their users' text. */
import { expect } from 'vitest';
import { startAdmin } from '../../src/admin.js';
import { statusLines } from '../../src/cli/status/text.js';
import { createCluster } from '../../src/index.js';
import { it } from '../support/rig.mjs';
import { inTurn } from '../support/wait.mjs';
import { clusterWithWindow, HOSTILE_NAME } from './support/every-metric.mjs';
import { registryOf, scrape } from './support/scrape.mjs';

async function readerOf(onTestFinished, parts) {
  const admin = await startAdmin(parts, { listen: 0 });
  onTestFinished(() => admin.close());
  return async (path) => (await fetch(admin.url + path)).text();
}

const textOf = (status) => statusLines(status, 20, (_, text) => text).join('\n');

it("a route's window has a series under its name", async ({ rig }) => {
  const { total, valuesOf } = await scrape(registryOf({ orders: await clusterWithWindow(rig, HOSTILE_NAME) }));
  expect([...valuesOf('cluster_window', 'route')]).toEqual([HOSTILE_NAME]);
  expect([total('cluster_window'), total('node_window')]).toEqual([1, 1]);
});

it('the status lists it, and can still read a process that has no such list', async ({ rig, onTestFinished }) => {
  const read = await readerOf(onTestFinished, { orders: await clusterWithWindow(rig, 'search\x1b[2J') });
  const status = JSON.parse(await read('/status'));
  expect(textOf(status)).toMatch(/^ROUTE OF orders +WINDOW PER NODE\nsearch\\u001b\[2J +1$/m);
  delete status.clusters.orders.limits;
  expect(textOf(status)).not.toContain('ROUTE OF');
});

it("a tenant's throttle shows, and its id does not", async ({ onTestFinished }) => {
  const orders = createCluster({ nodes: ['test://node'], heartbeat: false, outcomeOf: () => 'over-quota' });
  onTestFinished(() => orders.close());
  await inTurn(50, () => orders.run(() => {}, { tenant: 'hunter2' }).catch(() => {}));
  const read = await readerOf(onTestFinished, { orders });
  const shown = (await read('/status')) + (await read('/metrics'));
  expect(shown).toContain('for one tenant, the throttle holds back');
  expect(shown).not.toContain('hunter2');
});
