/**
 * Changes as server-sent events. Nothing is queued for a viewer: each has only its place in the histories, and one that
 * does not read is passed over until it does.
 */
import type { ServerResponse } from 'node:http';
import { realClock } from '../runtime/clock.js';
import type { NamedChange } from './status.js';

const POLL_MS = 200;
/** Proxies close a connection that stays silent, and a viewer that has vanished shows only on a write. */
const POLLS_PER_COMMENT = 50;

/** `next` gives the changes since it was last called. */
export function streamChanges(response: ServerResponse, next: () => Promise<readonly NamedChange[]>): void {
  let polls = 0;
  const poll = async (): Promise<void> => {
    if (response.writableEnded || response.destroyed) return;
    if (!response.writableNeedDrain) {
      const changes = await next().catch(() => []);
      const text = changes.map((change) => `id: ${change.id}\ndata: ${JSON.stringify(change)}\n\n`).join('');
      if (polls++ % POLLS_PER_COMMENT === 0 || text !== '') response.write(text || ':\n\n');
    }
    realClock.setBackgroundTimer(POLL_MS, () => void poll());
  };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  void poll();
}
