// Defers every request's URL. With STUCK set, a job starts and never ends.
import { createServer } from 'node:http';
import { createGuard } from 'weirgate';
import { createBullQueue } from 'weirgate/bullmq';
import { listen, reply } from '../../../examples/pretend.mjs';

const server = createServer((request, response) => {
  job.run(request.url).then(
    ({ deferred, id }) => reply(response, deferred ? 202 : 200, id),
    (error) => reply(response, 503, error.message),
  );
});

async function work(url, { id }) {
  console.log(`Began ${id}`);
  if (process.env.STUCK) await new Promise(() => {});
  console.log(`Ran ${id}`);
}

export const guard = createGuard(server);
export const jobs = guard.feature('jobs', { offWhen: [] });
const job = jobs.defer(work, {
  queue: createBullQueue({ name: 'jobs', connection: process.env.REDIS_URL, lockMs: 1000 }),
});

await listen(server);
