/** One node, as a process of its own. Arguments: the set-up and the port. */
import { createServer } from 'node:http';
import { createGuard } from '../../index.js';
import { HOST, SERVICE_MS, WORKERS } from './service.js';

const [setUp, port] = process.argv.slice(2);

/**
 * Books the worker that is free first, which makes a FIFO queue with no bound. As in most servers, the work is done
 * even if its caller has given up. Booking ahead keeps a late timer from costing capacity.
 */
const workersFreeAt = Array.from({ length: WORKERS }, () => 0);
function work(done: () => void): void {
  const now = performance.now();
  const doneAt = Math.max(now, workersFreeAt.shift() ?? now) + SERVICE_MS;
  workersFreeAt.push(doneAt);
  setTimeout(done, doneAt - now);
}

const server = createServer((request, response) => {
  request.resume();
  work(() => response.end('done'));
});

if (setUp === 'weirgate') createGuard(server, { drainOn: ['SIGTERM'] });
else process.on('SIGTERM', () => server.close(() => process.exit()));

// The channel closes however the parent ends, even by SIGKILL.
process.on('disconnect', () => process.exit());
// Ctrl-C reaches the whole process group, and a node that died first would look like a fault to the parent.
process.on('SIGINT', () => {});
process.on('message', (message) => message === 'SIGTERM' && process.emit('SIGTERM', 'SIGTERM'));

const tellParent = (message: string): unknown => process.send?.(message, (error: unknown) => error && process.exit());
server.on('error', (error) => tellParent(error.message));
server.listen(Number(port), HOST, () => tellParent('listening'));
