// A fixed answer stands in for the personalised one. Send more than 50 requests a second to see it.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { compute, listen, reply } from './pretend.mjs';

const bestSellers = ['kettle', 'teapot'];

function personalised() {
  compute(20);
  return ['oolong', 'strainer'];
}

const server = createServer(async (request, response) => {
  reply(response, 200, await ranking.run(personalised, () => bestSellers));
});

export const guard = createGuard(server);
export const ranking = guard.feature('ranking', { criticality: 'sheddable' });

await listen(server);
