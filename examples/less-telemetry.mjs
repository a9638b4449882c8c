// Under pressure, log one request in ten. If that is not enough, log none.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { listen, reply } from './pretend.mjs';

let requests = 0;

const server = createServer((request, response) => {
  const oneIn = fullLog.enabled ? 1 : 10;
  if (anyLog.enabled && ++requests % oneIn === 0) console.log(JSON.stringify({ url: request.url, oneIn }));
  reply(response, 200, 'ok');
});

export const guard = createGuard(server);
export const fullLog = guard.feature('full-log', { criticality: 'sheddable' });
export const anyLog = guard.feature('any-log', { criticality: 'sheddable-plus' });

await listen(server);
