/** Writes an answer over HTTP/1.1 whose head has been set. */
import type { ServerResponse } from 'node:http';
import { atEndOfTurn } from '../../../runtime/end-of-turn.js';
import { MAX_HELD_BYTES } from './passage.js';

export class AnswerWriter {
  readonly #response: ServerResponse;
  /** In latin1, which keeps every byte, and which Node joins to the head. `undefined` once it has been written. */
  #held: string | undefined = '';
  #isEnded = false;

  constructor(response: ServerResponse) {
    this.#response = response;
    atEndOfTurn(this);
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
