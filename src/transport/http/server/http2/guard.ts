/** Puts a guard in front of the streams of a `node:http2` server. Both of Node's APIs begin with their event. */
import type { ServerHttp2Session, ServerHttp2Stream } from 'node:http2';
import type { Server } from 'node:net';
import { interceptEvents } from '../../node-patches.js';
import type { Guarded } from '../guarded.js';
import { Handler } from '../handler.js';
import { receive } from '../receive.js';
import { Http2Downstream } from './downstream.js';

type StreamEvent = [ServerHttp2Stream, Record<string, string>, flags: number, raw: string[]];

export function guardStreams(server: Server, guarded: Guarded): void {
  const { connections, drain } = guarded;
  /** While a stream is being given to its listeners, on which it passes the server. */
  let isHandingOver = false;

  function admit(session: ServerHttp2Session, args: StreamEvent, emit: () => void): void {
    const [stream, headers, , raw] = args;
    const downstream = Http2Downstream.of(stream, headers, raw, connections.ofSession(session));
    if (downstream === undefined) return;
    const start = (): void => {
      // A stream for HEAD shows a reset only later.
      if (downstream.isGone) return;
      const { trailers } = downstream;
      const hadEnded = stream.readableEnded;
      downstream.dropsUnread = false;
      isHandingOver = true;
      try {
        emit();
      } finally {
        isHandingOver = false;
      }
      // What it missed while it waited.
      if (trailers !== undefined) stream.emit('trailers', ...trailers);
      if (hadEnded) process.nextTick(() => stream.emit('end'));
    };
    receive(guarded, downstream, new Handler(start, drain));
  }

  // A handler may listen on the session, which passes each stream on to the server.
  function watch(session: ServerHttp2Session): void {
    connections.ofSession(session);
    interceptEvents(session, (emit, event, args) => {
      if (event !== 'stream') return emit(event, ...args);
      admit(session, args as StreamEvent, () => emit(event, ...args));
      return true;
    });
  }

  interceptEvents(server, (emit, event, args) => {
    if (event === 'session') watch(args[0] as ServerHttp2Session);
    else if (event === 'stream' && !isHandingOver) {
      // Its connection is older than the guard.
      const session = (args[0] as ServerHttp2Stream).session as ServerHttp2Session | undefined;
      if (session === undefined) return emit(event, ...args);
      watch(session);
      admit(session, args as StreamEvent, () => emit(event, ...args));
      return true;
    }
    return emit(event, ...args);
  });
}
