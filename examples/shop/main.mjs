// `npm run shop` opens the shop, sends a rush through it, and leaves it open. With REDIS_URL, its jobs are durable.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMemoryQueue } from 'weirgate';
import { listen } from '../pretend.mjs';
import { createShop } from './shop.mjs';

async function openQueue(connection) {
  if (!connection) return createMemoryQueue();
  const { createBullQueue } = await import('weirgate/bullmq');
  return createBullQueue({ name: 'shop-receipts', connection });
}

const { server, guard, books } = createShop(await openQueue(process.env.REDIS_URL));
guard.on('feature', ({ name, enabled, hold, causes }) => {
  console.log(`  ${name} is ${enabled ? 'on' : `off (${hold === 'off' ? 'by hand' : causes.join(', ')})`}`);
});

// Any free port, unless PORT names one.
const url = await listen(server, process.env.PORT ?? 0);
await once(fork(new URL('crowd.mjs', import.meta.url), [url]), 'exit');
const isRecovering = () => guard.snapshot().features.some(({ causes }) => causes.length > 0);
while (isRecovering() || books.receipts < books.orders) await sleep(100);

console.log(`
Recovered: ${books.orders} orders taken, ${books.receipts} receipts sent. The shop stays open until Ctrl-C. Try:
  curl ${url}/products/teapot
  curl -X POST ${url}/orders
  curl -X POST ${url}/admin/sale && curl -i -X POST ${url}/refunds
  curl ${url}/admin/status`);
