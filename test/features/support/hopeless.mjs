// A server whose own work is too much, whatever it switches off.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { compute, listen, reply } from '../../../examples/pretend.mjs';

const server = createServer((request, response) => {
  compute(20);
  reply(response, 200, 'ok');
});

export const guard = createGuard(server, { maxWaitMs: 1500 });
guard.feature('high', { criticality: 'critical' });
guard.feature('low');
guard.feature('middle', { criticality: 'sheddable-plus' });

await listen(server);
