/** One HTTP/2 connection to a guarded server, and how it is closed without losing a stream. */
import { constants, type ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { Line, type Place } from '../../../../policy/queue/line.js';
import { realTimers } from '../../../../runtime/timers.js';
import { socketUnder } from '../../node-patches.js';

const MAX_STREAM_ID = 2 ** 31 - 1;
/** How long the second GOAWAY waits for the answer to a ping. */
const PING_MS = 1000;
/** How long a client that has been sent everything may take to close its side. */
const LINGER_MS = 2000;
/**
 * Past 1000 in a burst, Node ends a connection with all that it carries, and callers that time out in an overload can
 * get there honestly. So after this many the client is asked to use a new one.
 */
const MAX_RESETS = 500;

export class Http2Connection<Stream> {
  readonly socket: Socket;
  /** Those that have not closed. */
  readonly streams = new Line<Stream>();
  /** When it was made, or its last stream closed. */
  activeAt: number;
  readonly #session: ServerHttp2Session;
  readonly #now: () => number;
  #count = 0;
  #resets = 0;
  #isLeaving = false;

  constructor(session: ServerHttp2Session, now: () => number) {
    this.socket = socketUnder(session);
    this.#session = session;
    this.#now = now;
    this.activeAt = now();
  }

  get isIdle(): boolean {
    return this.#count === 0;
  }

  add(stream: Stream): Place<Stream> {
    this.#count++;
    return this.streams.add(stream);
  }

  remove(place: Place<Stream>): void {
    this.streams.remove(place);
    if (--this.#count === 0) this.activeAt = this.#now();
  }

  noteReset(): void {
    if (++this.#resets === MAX_RESETS) this.leave();
  }

  /**
   * RFC 9113, section 6.8. The first GOAWAY stops new streams. A round trip later the second names the last that was
   * taken, so the client knows that any others did not run. The connection closes once its streams have ended.
   */
  leave(): void {
    const [session, { socket }] = [this.#session, this];
    if (this.#isLeaving) return;
    this.#isLeaving = true;
    const linger = (): void => void realTimers.setTimeout(() => socket.destroy(), LINGER_MS).unref();
    if (socket.writableFinished) linger();
    else socket.once('finish', linger);
    if (session.closed || session.destroyed) return;
    session.goaway(constants.NGHTTP2_NO_ERROR, MAX_STREAM_ID);
    const timer = realTimers.setTimeout(() => session.close(), PING_MS).unref();
    session.ping(() => (realTimers.clearTimeout(timer), session.close()));
  }

  /** Returns how many streams it has cut. */
  cut(): number {
    const count = this.#count;
    // Node would pass an error on to every stream, and not every handler listens for one.
    this.socket.destroy();
    return count;
  }
}
