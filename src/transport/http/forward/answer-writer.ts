/**
 * Writes an answer whose head has been set. Its first bytes wait until the event loop has read all that was ready. Then
 * a small answer leaves in one write, and the writes of many come back to back, so that their reader is woken once.
 * Waking it for each costs more than all the rest of passing on a small answer.
 */
import type { ServerResponse } from 'node:http';
import { nextTurn } from '../../../runtime/timers.js';

/** Past this, copying a body to join it to the head costs more than the write that it saves. */
const MAX_HELD_BYTES = 8192;

let due: AnswerWriter[] = [];

function flushAll(): void {
  const writers = due;
  due = [];
  for (const writer of writers) writer.flush();
}

export class AnswerWriter {
  readonly #response: ServerResponse;
  /** In latin1, which keeps every byte, and which Node joins to the head. `undefined` once it has been written. */
  #held: string | undefined = '';
  #isEnded = false;

  constructor(response: ServerResponse) {
    this.#response = response;
    if (due.push(this) === 1) nextTurn(flushAll);
  }

  /** Returns whether the reader keeps up. */
  write(chunk: Buffer): boolean {
    if (this.#held === undefined || this.#held.length + chunk.length > MAX_HELD_BYTES) {
      this.flush();
      return this.#response.write(chunk);
    }
    this.#held += chunk.toString('latin1');
    return true;
  }

  end(): void {
    if (this.#held === undefined) this.#response.end();
    this.#isEnded = true;
  }

  flush(): void {
    const held = this.#held;
    if (held === undefined) return;
    this.#held = undefined;
    const response = this.#response;
    const { socket } = response;
    if (this.#isEnded && response.chunkedEncoding) return void response.end(held, 'latin1');
    // `end(held)` would add an empty piece, which makes Node take its slower way of writing.
    socket?.cork();
    // Even when empty, this sends the head. `flushHeaders` would encode its bytes a second time, as UTF-8.
    response.write(held, 'latin1');
    socket?.uncork();
    if (this.#isEnded) response.end();
  }
}
