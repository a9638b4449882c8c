// Takes logs from other services. Past 50 lines a second it stops indexing them, and its answers say "degraded".
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { compute, listen, reply } from '../pretend.mjs';

const server = createServer((request, response) => {
  request.resume().on('end', () => {
    if (indexing.enabled) compute(20);
    reply(response, 200, 'stored');
  });
});

export const guard = createGuard(server, { name: 'log-centre' });
export const indexing = guard.feature('indexing', { quietMs: 2000 });
// An operator can stop the intake altogether. Callers heed a refusal as they do "degraded".
export const intake = guard.feature('intake', { routes: 'POST /logs', offWhen: [] });

await listen(server, process.env.PORT ?? 3001);
