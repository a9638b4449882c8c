// Under pressure, serve from the cache, and on a miss leave the database alone. Try GET /kettle.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGuard } from 'weirgate';
import { listen, reply } from './pretend.mjs';

const cache = new Map();

async function load(key) {
  console.log(`Database read of ${key}`);
  const product = await sleep(20, { key, price: 25 });
  if (cache.size < 1000) cache.set(key, product);
  return product;
}

const server = createServer(async (request, response) => {
  const product = cache.get(request.url) ?? (await databaseReads.run(() => load(request.url)));
  if (product === undefined) reply(response, 503, { error: 'Try again shortly' });
  else reply(response, 200, product);
});

export const guard = createGuard(server);
export const databaseReads = guard.feature('database-reads', { criticality: 'critical' });

await listen(server);
