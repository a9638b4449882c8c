// A shop that can serve about 50 pages a second in full, and many times that with less on them.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGuard } from 'weirgate';
import { compute, reply } from '../pretend.mjs';

const PRICES = new Map(Object.entries({ kettle: 25, teapot: 18, oolong: 7, strainer: 4 }));
const BEST_SELLERS = ['kettle', 'teapot'];
const SALE_MS = 60_000;
// Shorter than the default, so that there is less to wait for.
const quietMs = 1500;

export function createShop(queue) {
  const books = { traces: 0, orders: 0, receipts: 0 };
  const cache = new Map();

  const server = createServer((request, response) => {
    if (tracing.enabled) books.traces++;
    answer(request).then(
      ([status, body]) => reply(response, status, body),
      (error) => reply(response, 503, { error: error.message }),
    );
  });
  const guard = createGuard(server, {
    name: 'shop',
    classify: ({ url }) => (url === '/orders' ? 'critical-plus' : 'critical'),
    exempt: '/admin/*',
    drainOn: ['SIGTERM', 'SIGINT'],
    cleanUp: () => receipt.close(),
  });

  // Under pressure these go off from the top down, and only as far as is needed.
  const tracing = guard.feature('tracing', { quietMs });
  const receipts = guard.feature('instant-receipts', { quietMs });
  const ranking = guard.feature('ranking', { criticality: 'sheddable-plus', quietMs });
  const databaseReads = guard.feature('database-reads', { criticality: 'critical', quietMs });
  // These have signals of their own.
  guard.feature('new-reviews', { routes: 'POST /reviews', offWhen: { routes: 'GET *', latencyMs: 150 }, quietMs });
  const refunds = guard.feature('refunds', { routes: 'POST /refunds', offWhen: [] });

  const receipt = receipts.defer(
    () => {
      compute(2);
      books.receipts++;
    },
    { queue },
  );

  function personalised() {
    compute(20);
    return ['oolong', 'strainer'];
  }

  async function loadPrice(name) {
    cache.set(name, await sleep(10, PRICES.get(name)));
    return cache.get(name);
  }

  async function productPage(name) {
    if (!PRICES.has(name)) return [404, { error: 'No such product' }];
    const price = cache.get(name) ?? (await databaseReads.run(() => loadPrice(name)));
    if (price === undefined) return [503, { error: 'Try again shortly' }];
    return [200, { name, price, suggestions: await ranking.run(personalised, () => BEST_SELLERS) }];
  }

  async function order() {
    const { id, deferred } = await receipt.run({ item: 'kettle' });
    books.orders++;
    return [deferred ? 202 : 200, { order: id, receipt: deferred ? 'to follow' : 'sent' }];
  }

  async function answer({ method, url }) {
    if (method === 'GET' && url.startsWith('/products/')) return productPage(url.slice('/products/'.length));
    switch (`${method} ${url}`) {
      case 'POST /orders':
        return order();
      case 'POST /reviews':
      case 'POST /refunds':
        return [200, 'Thank you'];
      // A real shop would check who is asking.
      case 'POST /admin/sale':
        refunds.hold('off', { forMs: SALE_MS });
        return [200, 'Refunds are off for a minute'];
      case 'GET /admin/status':
        return [200, { ...books, features: guard.snapshot().features }];
      default:
        return [404, { error: 'No such page' }];
    }
  }

  return { server, guard, books };
}
