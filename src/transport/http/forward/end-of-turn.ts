/**
 * An answer's first bytes wait until the event loop has read all that was ready. Then a small answer leaves in one
 * write, and the writes of many come back to back, so that their reader is woken once. Waking it for each costs more
 * than all the rest of passing on a small answer.
 */
import { nextTurn } from '../../../runtime/timers.js';

/** Past this, copying a body to join it to the head costs more than the write that it saves. */
export const MAX_HELD_BYTES = 8192;

interface Held {
  flush(): void;
}

let due: Held[] = [];

function flushAll(): void {
  const answers = due;
  due = [];
  for (const answer of answers) answer.flush();
}

export function flushAtEndOfTurn(answer: Held): void {
  if (due.push(answer) === 1) nextTurn(flushAll);
}
