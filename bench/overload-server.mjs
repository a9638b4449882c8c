// One Fastify server for bench/overload.mjs. Arguments: the protection, the handler and the version of HTTP.
import underPressure from '@fastify/under-pressure';
import Fastify from 'fastify';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGuard } from '../dist/index.js';

const CPU_MS = 5;
const POOL_SIZE = 8;
const QUERY_MS = 40;

const waiting = [];
let busy = 0;

const HANDLERS = {
  cpu() {
    for (const until = performance.now() + CPU_MS; performance.now() < until;);
    return 'ok';
  },
  async pool() {
    if (busy === POOL_SIZE) await new Promise((resolve) => waiting.push(resolve));
    else busy++;
    await sleep(QUERY_MS * (0.5 + Math.random()));
    if (waiting.length > 0) waiting.shift()();
    else busy--;
    return 'ok';
  },
};

const [protection, handler, version] = process.argv.slice(2);
const app = Fastify({ http2: version === '2' });
if (protection === 'weirgate') createGuard(app.server);
// Its README suggests a delay of 1000 ms, which is past these callers' timeout. This setting serves it better.
if (protection === 'under-pressure') await app.register(underPressure, { maxEventLoopDelay: 100, sampleInterval: 100 });
app.get('/', async () => HANDLERS[handler]());
await app.listen({ host: '127.0.0.1', port: 0, backlog: 4096 });
process.on('disconnect', () => process.exit());
process.send(app.server.address().port);
