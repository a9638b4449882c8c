/**
 * Keeps HTTP/2 clients from holding what they do not use. One connection carries many streams, so its bytes say nothing
 * of any one of them.
 */
import { cancel, STREAM_WINDOW_BYTES } from '../transport/http/http2.js';
import type { StreamConnection } from '../transport/http/server/connections.js';
import type { Http2Downstream } from '../transport/http/server/http2/downstream.js';
import type { Limits } from './limits.js';

/** For all of a listener's streams that stand still. */
const MAX_STALLED_BYTES = 256 * 1024 * 1024;
/** A client that has been asked to leave, and does not even read that, is not waited for. */
const LEAVING_MS = 5000;

interface Mark {
  readonly moves: number;
  readonly since: number;
}

/** The streams of one connection that have not moved since the last sweep. */
interface Stalled {
  readonly streams: Http2Downstream[];
  bytes: number;
}

export class IdleStreams {
  readonly #marks = new WeakMap<Http2Downstream, Mark>();
  readonly #onCut: (streams: number) => void;

  /** `onCut` is told of streams that were cut for the memory that they held. */
  constructor(onCut: (streams: number) => void) {
    this.#onCut = onCut;
  }

  sweep(connections: Iterable<StreamConnection>, { keepAliveMs, clientIdleMs }: Limits, now: number): void {
    const stalled: Stalled[] = [];
    for (const connection of connections) {
      const idleMs = now - connection.activeAt;
      if (!connection.isIdle) stalled.push(this.#stalledOn(connection, clientIdleMs, now));
      else if (idleMs >= keepAliveMs + LEAVING_MS) connection.cut();
      else if (idleMs >= keepAliveMs) connection.leave();
    }
    this.#relieve(stalled);
  }

  #stalledOn({ streams }: StreamConnection, clientIdleMs: number, now: number): Stalled {
    const stalled: Stalled = { streams: [], bytes: 0 };
    const overdue: Http2Downstream[] = [];
    for (let place = streams.oldest; place !== undefined; place = place.newer) {
      const stream = place.item;
      const mark = this.#marks.get(stream);
      const bytes = heldBy(stream);
      const awaitsClient = waitsForClient(stream);
      if (bytes === 0 && !awaitsClient) this.#marks.delete(stream);
      else if (mark?.moves !== stream.moves) this.#marks.set(stream, { moves: stream.moves, since: now });
      else if (awaitsClient && now - mark.since >= clientIdleMs) overdue.push(stream);
      else if (bytes > 0) stalled.bytes += (stalled.streams.push(stream), bytes);
    }
    for (const { body } of overdue) cancel(body);
    return stalled;
  }

  /** The connection that holds the most gives way, so that the others do not notice. */
  #relieve(stalled: Stalled[]): void {
    let excess = stalled.reduce((sum, { bytes }) => sum + bytes, 0) - MAX_STALLED_BYTES;
    if (excess <= 0) return;
    let count = 0;
    for (const stream of stalled.sort((a, b) => b.bytes - a.bytes).flatMap(({ streams }) => streams.reverse())) {
      if (excess <= 0) break;
      excess -= heldBy(stream);
      cancel(stream.body);
      count++;
    }
    this.#onCut(count);
  }
}

/** A download that is held up has a window of the node's behind it. */
function heldBy({ body }: Http2Downstream): number {
  return body.readableLength + body.writableLength + (body.writableNeedDrain ? STREAM_WINDOW_BYTES : 0);
}

/** Silence that is a node's doing is not held against the client, and either end of a gRPC stream may take its time. */
function waitsForClient({ body, isComplete, isGrpc }: Http2Downstream): boolean {
  return !isGrpc && (body.writableLength > 0 || (!isComplete && body.readableLength === 0));
}
