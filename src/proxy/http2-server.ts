/** A listener's side for HTTP/2. It listens on no port, and is given the connections that speak that version. */
import { createServer, type Http2Server, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { CONNECTION_WINDOW_BYTES, SESSION_OPTIONS } from '../transport/http/http2.js';
import type { ServerConnections } from '../transport/http/server/connections.js';
import { Http2Downstream } from '../transport/http/server/http2/downstream.js';

export function createStreamServer(
  connections: ServerConnections,
  onStream: (downstream: Http2Downstream) => void,
): Http2Server {
  return createServer(SESSION_OPTIONS).on('session', (session) => {
    const connection = connections.ofSession(session);
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    // Node's types leave out the raw headers.
    session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _: number, raw?: string[]) => {
      const downstream = Http2Downstream.of(stream, headers, raw!, connection);
      if (downstream !== undefined) onStream(downstream);
    });
  });
}
