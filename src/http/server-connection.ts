/** One connection to a guarded server, and when it can be closed without losing anything. */
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { CLUSTER_IDLE_MS } from './wire.js';

/** How long a connection must have been silent before it is closed. Its first request may be on its way. */
export const SILENCE_MS = 250;
/**
 * A cluster sends a refused call elsewhere, but cannot repeat a POST that met a closing connection. So its connections
 * stay open, and refuse, until it would have closed them itself.
 */
const CLUSTER_SILENCE_MS = CLUSTER_IDLE_MS + 500;
/** How long bytes that no handler awaits, such as slow headers or a refused upload, can keep a connection open. */
const TRICKLE_MS = 2000;

export class ServerConnection {
  /** Those that have not been sent in full. There are several when the client pipelines. */
  responses = 0;
  isUpgraded = false;
  /** Whether an answer with our `Connection: close` has been written. */
  isClosing = false;
  readonly #socket: Socket;
  readonly #now: () => number;
  #latest: ServerResponse | undefined;
  #isFromCluster = false;
  #activeAt: number;
  /** `bytesRead` when the last sweep looked. More means that something is arriving. */
  #bytesSeen = 0;
  #tricklesSince: number | undefined;

  constructor(socket: Socket, now: () => number) {
    this.#socket = socket;
    this.#now = now;
    this.#activeAt = now();
  }

  noteRequest(response: ServerResponse, isFromCluster: boolean): void {
    this.responses++;
    this.#latest = response;
    this.#isFromCluster = isFromCluster;
    // 'close' comes once the last byte has gone to the kernel, or the client has left.
    response.on('close', () => {
      if (--this.responses === 0) this.#latest = undefined;
      this.#activeAt = this.#now();
      this.#tricklesSince = undefined;
    });
  }

  /** Returns whether this response may say `Connection: close`. It may not if that would lose answers behind it. */
  closeAfter(response: ServerResponse): boolean {
    if (response !== this.#latest) return false;
    this.isClosing = true;
    // Node calls this once the response is sent. Closing on an unread upload sends a reset, which can overtake it.
    const close = this.#socket.destroySoon.bind(this.#socket);
    this.#socket.destroySoon = () => (response.req.complete ? close() : void response.req.once('end', close));
    return true;
  }

  closeIfIdle(heardUntil: number): void {
    if (this.responses > 0 || this.isUpgraded) return;
    if (this.#socket.bytesRead !== this.#bytesSeen) {
      this.#bytesSeen = this.#socket.bytesRead;
      const now = this.#now();
      if (now - (this.#tricklesSince ??= now) < TRICKLE_MS) this.#activeAt = now;
    }
    if (heardUntil - this.#activeAt >= (this.#isFromCluster ? CLUSTER_SILENCE_MS : SILENCE_MS)) this.#socket.destroy();
  }

  cut(): void {
    try {
      // To a client that reads until the connection closes, a plain close would make a cut body look whole.
      if (this.responses > 0) this.#socket.resetAndDestroy();
    } catch {
      // Only a plain TCP socket can be reset.
    }
    this.#socket.destroy();
  }
}
