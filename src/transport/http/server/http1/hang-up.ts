/**
 * When a client hangs up, Node destroys its requests, bodies and all. A bare server has started their handlers by then.
 * One that makes them wait must keep the news from Node until it has.
 */
import type { Socket } from 'node:net';
import { nextTurn } from '../../../../runtime/timers.js';
import { interceptHangUp } from '../../node-patches.js';

export class HangUp {
  hasHappened = false;
  readonly #mustWait: () => boolean;
  /** What Node would have done. */
  #heldBack: (() => void) | undefined;

  constructor(socket: Socket, mustWait: () => boolean) {
    this.#mustWait = mustWait;
    interceptHangUp(socket, (passOn) => this.#holdsBack(passOn));
  }

  /** For when `mustWait` may have changed. A handler that has just started gets a turn to read its request. */
  reconsider(): void {
    if (this.#heldBack === undefined) return;
    nextTurn(() => {
      const passOn = this.#heldBack;
      if (passOn === undefined || this.#mustWait()) return;
      this.#heldBack = undefined;
      passOn();
    });
  }

  #holdsBack(passOn: () => void): boolean {
    this.hasHappened = true;
    this.#heldBack = this.#mustWait() ? passOn : undefined;
    return this.#heldBack !== undefined;
  }
}
