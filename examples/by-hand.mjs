// POST /admin/sale?ms=60000 turns refunds off for a minute. DELETE /admin/sale ends the sale early.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { listen, reply } from './pretend.mjs';

const server = createServer((request, response) => {
  const [path, query] = request.url.split('?');
  if (path !== '/admin/sale') return reply(response, 200, 'ok');
  // A real service would check who is asking.
  const forMs = Number(new URLSearchParams(query).get('ms') ?? 60_000);
  if (!(forMs >= 1 && forMs <= 86_400_000)) return reply(response, 400, { error: 'ms must be from 1 to 86400000' });
  if (request.method === 'POST') refunds.hold('off', { forMs });
  if (request.method === 'DELETE') refunds.hold('auto');
  return reply(response, 200, guard.snapshot().features);
});

export const guard = createGuard(server, { exempt: '/admin/*' });
const refunds = guard.feature('refunds', { routes: '/refunds/*', offWhen: [] });

await listen(server);
