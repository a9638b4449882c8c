/** Drops clients that stand still. One sweep does it, because Node's own limits set two timers for every request. */
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Timer } from '../policy/clock.js';
import { cutShort } from '../transport/http/forward/http1.js';
import type { ServerConnections } from '../transport/http/server/connections.js';
import { Http1Downstream } from '../transport/http/server/http1/downstream.js';
import { realClock } from '../runtime/clock.js';
import type { IdleStreams } from './idle-streams.js';
import type { Limits } from './limits.js';
import { answerOurselves } from './own-answers.js';

const MAX_SWEEP_MS = 1000;

/** A client that moves less than this from one sweep to the next is slow. */
const MIN_BYTES = 1024;

interface Mark {
  readonly bytes: number;
  readonly since: number;
}

export class IdleClients {
  readonly #connections: ServerConnections;
  readonly #stills = new WeakMap<Socket, Mark>();
  readonly #slows = new WeakMap<Socket, Mark>();
  readonly #streams: IdleStreams;
  #timer: Timer | undefined;

  constructor(connections: ServerConnections, streams: IdleStreams) {
    this.#streams = streams;
    this.#connections = connections;
  }

  enforce(limits: Limits): void {
    this.stop();
    const everyMs = Math.min(MAX_SWEEP_MS, limits.clientIdleMs / 4, limits.keepAliveMs / 4);
    const timer = (this.#timer = realClock.setBackgroundTimer(everyMs, () =>
      // After a stall, timers fire before what has arrived is read.
      setImmediate(() => {
        this.#sweep(limits, realClock.now());
        this.#streams.sweep(this.#connections.sessions.values(), limits, realClock.now());
        if (this.#timer === timer) this.enforce(limits);
      }),
    ));
  }

  /** Since when an upload or a download has been waiting for a client that hardly moves. */
  slowSince(socket: Socket): number | undefined {
    const slow = this.#slows.get(socket);
    return slow !== undefined && bytesOf(socket) - slow.bytes < MIN_BYTES ? slow.since : undefined;
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  #sweep({ keepAliveMs, clientIdleMs }: Limits, now: number): void {
    for (const [socket, connection] of this.#connections.open) {
      const { response, isUpgraded } = connection;
      const bytes = bytesOf(socket);
      const still = this.#stills.get(socket);
      const waits = response !== undefined && waitsForClient(response, socket);
      if (waits) this.#slows.set(socket, { bytes, since: this.slowSince(socket) ?? now });
      else this.#slows.delete(socket);
      if (isUpgraded || (response !== undefined && !waits)) this.#stills.delete(socket);
      else if (still?.bytes !== bytes) this.#stills.set(socket, { bytes, since: now });
      else if (now - still.since < (response === undefined ? keepAliveMs : clientIdleMs)) continue;
      else if (response === undefined) socket.destroy();
      else if (response.headersSent) cutShort(response);
      else
        answerOurselves(new Http1Downstream(response.req, response, connection), 408, 'the upload stood still', {
          connection: 'close',
        });
    }
  }
}

const bytesOf = (socket: Socket): number => socket.bytesRead + socket.bytesWritten - socket.writableLength;

/** Silence that is a node's doing, as in a quiet event stream, is not held against the client. */
function waitsForClient({ req: request }: ServerResponse, socket: Socket): boolean {
  return socket.writableLength > 0 || (!request.complete && request.readableLength === 0);
}
