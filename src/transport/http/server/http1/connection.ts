/** One connection to a guarded server, and when it can be closed without losing anything. */
import { errorMonitor } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Permit } from '../../../../guard/request.js';
import { interceptClose } from '../../node-patches.js';
import { CLUSTER_IDLE_MS } from '../../../wire.js';
import type { ServedRequest } from '../downstream.js';
import { HangUp } from './hang-up.js';
import type { AcceptedSocket } from '../sockets.js';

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
  readonly hangUp: HangUp;
  /** Those that have not been sent in full. There are several when the client pipelines. */
  responses = 0;
  isUpgraded = false;
  /** Whether an answer with our `Connection: close` has been written. */
  isClosing = false;
  readonly #socket: AcceptedSocket;
  readonly #now: () => number;
  /** Oldest first. A `Map` would keep finished responses in its former tables. */
  readonly #watchers: { readonly served: ServedRequest; readonly response: ServerResponse }[] = [];
  /** How many of the first watchers are known to wait no longer. */
  #passed = 0;
  #latest: ServerResponse | undefined;
  #upload: IncomingMessage | undefined;
  #outlastsUploads = false;
  #isFromCluster = false;
  #activeAt: number;
  /** `bytesRead` when the last sweep looked. More means that something is arriving. */
  #bytesSeen = 0;
  #tricklesSince: number | undefined;

  constructor(socket: Socket, now: () => number) {
    this.#socket = socket;
    this.#now = now;
    this.#activeAt = now();
    this.hangUp = new HangUp(socket, () => this.#watchers.some(({ served }) => served.outlastsCaller()));
    // Node tells only the first of several pipelined responses that their caller has left, and that a turn or two late.
    const onGone = (): void => this.#watchers.splice(0).forEach(({ served }) => served.onOver());
    socket.on('close', onGone).on(errorMonitor as never, onGone);
    socket.on('end', () => socket.writable || onGone());
  }

  /** The newest that has not been sent in full. */
  get response(): ServerResponse | undefined {
    return this.#latest;
  }

  /** The one whose answer is due next. */
  get oldest(): ServedRequest | undefined {
    return this.#watchers[0]?.served;
  }

  /** When it was made, or its last response ended. */
  get activeAt(): number {
    return this.#activeAt;
  }

  noteRequest(response: ServerResponse, isFromCluster: boolean): void {
    this.responses++;
    this.#latest = response;
    // It has ended, or this request could not have been read.
    this.#upload = undefined;
    this.#isFromCluster = isFromCluster;
    // 'close' comes once the last byte has gone to the kernel, or the client has left.
    response.on('close', () => {
      if (--this.responses === 0) this.#latest = undefined;
      this.#activeAt = this.#now();
      this.#tricklesSince = undefined;
      this.#tellWatcher(response);
    });
  }

  watch(served: ServedRequest, response: ServerResponse): void {
    this.#watchers.push({ served, response });
  }

  firstWaiting(): Permit | undefined {
    const watchers = this.#watchers;
    while (this.#passed < watchers.length && !watchers[this.#passed]!.served.permit.isWaiting) this.#passed++;
    return watchers[this.#passed]?.served.permit;
  }

  /** Returns whether this response may say `Connection: close`. It may not if that would lose answers behind it. */
  closeAfter(response: ServerResponse): boolean {
    if (response !== this.#latest) return false;
    this.isClosing = true;
    this.outlastUpload(response);
    return true;
  }

  /** Closing on an unread upload sends a reset, which can overtake the answer. So a close waits for the upload's end. */
  outlastUpload({ req: request }: ServerResponse): void {
    this.#upload = request;
    if (this.#outlastsUploads) return;
    this.#outlastsUploads = true;
    const socket = this.#socket;
    interceptClose(socket, (close) => {
      if (this.#upload === undefined || this.#upload.complete) return close();
      this.#upload.once('end', close);
      // A client that has been refused need not send the rest. In a drain, `closeIfIdle` sees to that.
      if (!this.isClosing) socket.setTimeout(TRICKLE_MS, close);
    });
  }

  closeIfIdle(heardUntil: number): void {
    this.#noteEarlierResponse();
    if (this.responses > 0 || this.isUpgraded) return;
    if (this.#socket.bytesRead !== this.#bytesSeen) {
      this.#bytesSeen = this.#socket.bytesRead;
      const now = this.#now();
      if (now - (this.#tricklesSince ??= now) < TRICKLE_MS) this.#activeAt = now;
    }
    if (heardUntil - this.#activeAt >= (this.#isFromCluster ? CLUSTER_SILENCE_MS : SILENCE_MS)) this.#socket.destroy();
  }

  /** Returns how many responses it has cut. */
  cut(): number {
    this.#noteEarlierResponse();
    const { responses } = this;
    if (responses > 0) reset(this.#socket);
    else this.#socket.destroy();
    return responses;
  }

  /** Its request came before the guard was made. */
  #noteEarlierResponse(): void {
    const response = this.#socket._httpMessage;
    if (response && this.responses === 0 && !this.isUpgraded && !response.destroyed) this.noteRequest(response, false);
  }

  #tellWatcher(response: ServerResponse): void {
    const watchers = this.#watchers;
    this.#passed = Math.max(0, this.#passed - 1);
    if (watchers[0]?.response === response) return watchers.shift()!.served.onOver();
    const index = watchers.findIndex((each) => each.response === response);
    if (index >= 0) watchers.splice(index, 1)[0]!.served.onOver();
  }
}

/** To a client that reads until the connection closes, a plain close would make a cut body look whole. */
export function reset(socket: Socket): void {
  // Node cannot reset a socket whose shutdown is under way, and having tried, it never closes it.
  const isShuttingDown = socket.writableEnded && !socket.writableFinished && socket.writableLength === 0;
  try {
    if (!isShuttingDown) socket.resetAndDestroy();
  } catch {
    // Only a plain TCP socket can be reset. Under TLS, the missing goodbye tells the same.
  }
  socket.destroy();
}
