/**
 * Changes as server-sent events. Nothing is queued for a viewer: each has only its place in the histories, and one that
 * does not read is passed over until it does.
 */
import type { ServerResponse } from 'node:http';
import { realClock } from '../runtime/clock.js';
import { MAX_CHANGES } from '../telemetry/event-log.js';
import { changesSince } from './status.js';
import type { Watched } from './watched.js';

const POLL_MS = 200;
/** Proxies close a connection that stays silent, and a viewer that has vanished shows only on a write. */
const POLLS_PER_COMMENT = 50;

export function streamChanges(response: ServerResponse, watched: Watched, afterId: number): void {
  let lastId = afterId;
  let polls = 0;
  const poll = (): void => {
    if (response.writableEnded || response.destroyed) return;
    realClock.setBackgroundTimer(POLL_MS, poll);
    if (response.writableNeedDrain) return;
    const changes = changesSince(watched(), lastId, MAX_CHANGES);
    lastId = changes.at(-1)?.id ?? lastId;
    const text = changes.map((change) => `id: ${change.id}\ndata: ${JSON.stringify(change)}\n\n`).join('');
    if (polls++ % POLLS_PER_COMMENT === 0 || text !== '') response.write(text || ':\n\n');
  };
  poll();
}
