/** One node, as a process of its own. Arguments: the set-up, the port, and the milliseconds that a call takes. */
import { createServer } from 'node:http';
import { createGuard } from '../index.js';
import { type Condition, HOST, WORKERS } from './service.js';

const [setUp, port, serviceMs] = process.argv.slice(2);
let condition: Condition = { serviceMs: Number(serviceMs), isBroken: false };

/**
 * Books the worker that is free first, which makes a FIFO queue with no bound. As in most servers, the work is done
 * even if its caller has given up. Booking ahead keeps a late timer from costing capacity.
 */
const workersFreeAt = Array.from({ length: WORKERS }, () => 0);
function work(done: () => void): void {
  const now = performance.now();
  const doneAt = Math.max(now, workersFreeAt.shift() ?? now) + condition.serviceMs;
  workersFreeAt.push(doneAt);
  workersFreeAt.sort((a, b) => a - b);
  setTimeout(done, doneAt - now);
}

const server = createServer((request, response) => {
  request.resume();
  if (condition.isBroken) response.writeHead(500).end('broken');
  else work(() => response.end('done'));
});

if (setUp === 'weirgate') createGuard(server, { drainOn: ['SIGTERM'] });
else process.on('SIGTERM', () => server.close(() => process.exit()));

// The channel closes however the parent ends, even by SIGKILL.
process.on('disconnect', () => process.exit());
// Ctrl-C reaches the whole process group, and a node that died first would look like a fault to the parent.
process.on('SIGINT', () => {});
process.on('message', (message: Condition | 'SIGTERM') => {
  if (message === 'SIGTERM') process.emit('SIGTERM', 'SIGTERM');
  else condition = message;
});

const tellParent = (message: string): unknown => process.send?.(message, (error: unknown) => error && process.exit());
server.on('error', (error) => tellParent(error.message));
server.listen(Number(port), HOST, () => tellParent('listening'));
