/**
 * Puts writes off until the event loop has read all that was ready. Then those of many requests come back to back, so
 * that their reader is woken once. Waking it for each costs more than all the rest of passing on a small answer.
 */
import { detached } from './context.js';
import { nextTurn } from './timers.js';

interface Held {
  flush(): void;
}

let due: Held[] = [];

function flushAll(): void {
  const all = due;
  due = [];
  for (const held of all) held.flush();
}

export function atEndOfTurn(held: Held): void {
  if (due.push(held) === 1) detached(() => nextTurn(flushAll));
}
