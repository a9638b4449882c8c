import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { createCluster } from '../../src/index.js';
import { sleep, until } from '../support/wait.mjs';
import { isRunning, privatePm2 } from './support/pm2.mjs';

const CONFIG = fileURLToPath(new URL('../../examples/pm2/ecosystem.config.cjs', import.meta.url));

/** PM2 kills a worker after 1.6 s unless it is told otherwise. */
const SLOW_ORDER_MS = 2000;

function keepPosting(test, url) {
  const cluster = createCluster({ nodes: [url], timeoutMs: 30_000 });
  const [sent, failures, servedBy] = [[], [], new Set()];
  let isStopped = false;
  async function post(ms, headers) {
    const body = String(sent.length);
    sent.push(body);
    const response = await cluster.fetch(`/orders?ms=${ms}`, { method: 'POST', body, headers });
    if (response.status !== 200) throw new Error(`Status ${response.status}`);
    servedBy.add(Number(await response.text()));
  }
  const pending = [];
  const send = (ms, headers) => pending[pending.push(post(ms, headers).catch((error) => failures.push(error))) - 1];
  const callers = [0, 10, 20, 40].map(async (ms) => {
    while (!isStopped) await Promise.all([send(ms), sleep(25)]);
  });
  // So many overlap that a leaving worker takes one during its notice.
  const slowOrders = setInterval(() => send(SLOW_ORDER_MS), 100);
  const stopSlowOrders = () => clearInterval(slowOrders);
  async function stop() {
    isStopped = true;
    stopSlowOrders();
    await Promise.all([...callers, ...pending]);
    await cluster.close();
  }
  test.onTestFinished(stop);
  // A kept connection stays with its worker, so only new ones are sure to reach them all.
  const reach = (workers) =>
    until(async () => {
      await send(0, { connection: 'close' });
      return failures.length > 0 || servedBy.size === workers;
    });
  return { sent, failures, servedBy, reach, stopSlowOrders, stop };
}

it('pm2 reload loses no POST and runs none twice', async (test) => {
  const pm2 = privatePm2(test);
  await pm2.run('start', CONFIG);
  await until(() => pm2.urls().length === 2);
  const [daemon, old] = [pm2.daemon(), pm2.workers()];
  expect([daemon.length, old.length]).toEqual([1, 2]);
  const load = keepPosting(test, pm2.urls()[0]);
  await load.reach(2);
  expect(load.servedBy).toEqual(new Set(old));

  const reloaded = pm2.run('reload', 'orders');
  await Promise.race([reloaded, until(() => !old.every(isRunning), 45_000)]);
  load.stopSlowOrders();
  await reloaded;
  expect(old.filter(isRunning)).toEqual([]);
  await load.reach(4);
  await load.stop();

  expect(load.failures).toEqual([]);
  expect(pm2.lines('orders').sort((a, b) => a - b)).toEqual(load.sent);
  const exits = pm2.lines('pm2.log').flatMap((line) => /exited with code \[(\d+)\]/.exec(line)?.[1] ?? []);
  expect(exits).toEqual(['0', '0']);
  expect(pm2.lines('pm2.log').join('\n')).not.toContain('SIGKILL');

  await pm2.run('kill');
  await until(() => ![...daemon, ...load.servedBy].some(isRunning));
  expect(pm2.lines('connections')).toEqual([]);
});
