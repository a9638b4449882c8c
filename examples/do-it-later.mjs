// Under pressure, answer 202 and send the receipt later. Try POST /7.
// Set REDIS_URL for jobs that outlive the process.
import { createServer } from 'node:http';
import { createGuard, createMemoryQueue } from 'weirgate';
import { compute, listen, reply } from './pretend.mjs';

async function openQueue(connection) {
  if (!connection) return createMemoryQueue();
  const { createBullQueue } = await import('weirgate/bullmq');
  return createBullQueue({ name: 'receipts', connection });
}

// A queued job can run twice. Real code would give `id` to the mail service as an idempotency key.
function sendReceipt({ order }, { id }) {
  compute(20);
  console.log(`Sent the receipt for order ${order} as ${id}`);
}

const server = createServer(async (request, response) => {
  try {
    const { deferred, id } = await receipt.run({ order: request.url.slice(1) });
    reply(response, deferred ? 202 : 200, { id });
  } catch {
    reply(response, 503, { error: 'The receipt could not be sent or queued' });
  }
});

export const guard = createGuard(server, { drainOn: 'SIGTERM', cleanUp: () => receipt.close() });
export const receipts = guard.feature('receipts');
const receipt = receipts.defer(sendReceipt, { queue: await openQueue(process.env.REDIS_URL) });

await listen(server);
