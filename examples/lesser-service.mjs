// Writes are refused while reads are slow, and come back by themselves. Each POST /comments slows reads for a second.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGuard } from 'weirgate';
import { listen, reply } from './pretend.mjs';

let indexingUntil = 0;

const server = createServer(async (request, response) => {
  if (request.method === 'POST') indexingUntil = performance.now() + 1000;
  else if (performance.now() < indexingUntil) await sleep(300);
  reply(response, 200, 'ok');
});

export const guard = createGuard(server);
guard.feature('writes', { routes: 'POST /comments', offWhen: { routes: 'GET *', latencyMs: 200 } });

await listen(server);
