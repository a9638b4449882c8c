// Keeps its logs locally while the log centre is pressed. Start log-centre.mjs first.
import { createServer } from 'node:http';
import { createCluster, createGuard } from 'weirgate';
import { listen, reply } from '../pretend.mjs';

const centre = createCluster({ nodes: process.env.LOG_CENTRE ?? 'http://127.0.0.1:3001' });

function keep(line) {
  console.log(`Kept locally: ${line}`);
  return 'kept';
}

async function ship(line) {
  const answer = await centre.fetch('/logs', { method: 'POST', body: line });
  await answer.arrayBuffer();
  return answer.ok ? 'shipped' : keep(line);
}

const server = createServer(async (request, response) => {
  const line = `${request.method} ${request.url}`;
  const log = await shipping
    .run(
      () => ship(line),
      () => keep(line),
    )
    .catch(() => keep(line));
  reply(response, 200, { log });
});

export const guard = createGuard(server);
// Its own pressure too: requests that wait for a slow centre may queue here before the centre shows any distress.
export const shipping = guard.feature('log-shipping', { offWhen: [centre, 'pressure'], quietMs: 2000 });

await listen(server);
