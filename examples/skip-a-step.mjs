// With no second argument, `run` leaves the step out.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { compute, listen, reply } from './pretend.mjs';

function addReviews(page) {
  compute(20);
  page.reviews = ['Boils fast'];
}

const server = createServer(async (request, response) => {
  const page = { product: 'kettle' };
  await reviews.run(() => addReviews(page));
  reply(response, 200, page);
});

export const guard = createGuard(server);
export const reviews = guard.feature('reviews');

await listen(server);
