// One node for bench/healthy.mjs. Its argument is JSON: `isGuarded`, and its case's `places` and `coldMs`.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGuard } from '../../dist/index.js';

const { isGuarded, places = Infinity, coldMs = 0 } = JSON.parse(process.argv[2]);
const waiting = [];
let busy = 0;
let warmedUp;

async function work(ms) {
  await (warmedUp ??= sleep(coldMs));
  if (busy === places) await new Promise((resolve) => waiting.push(resolve));
  else busy++;
  await sleep(ms);
  if (waiting.length > 0) waiting.shift()();
  else busy--;
}

const server = createServer(async (request, response) => {
  const ms = Number(request.headers['work-ms'] ?? 0);
  if (ms > 0) await work(ms);
  response.end('ok');
});
// A connection that is closed just as it is reused would lose a call in any set-up.
server.keepAliveTimeout = 60_000;
if (isGuarded) createGuard(server);
process.on('disconnect', () => process.exit());
server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () => process.send(server.address().port));
