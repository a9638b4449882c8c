/** The servers that a framework opens beside the one that it shows. */
import { channel } from 'node:diagnostics_channel';
import type { Server, Socket } from 'node:net';
import { isLoopback } from '../../../config/endpoint.js';
import { type AcceptedSocket, acceptedSockets } from './sockets.js';

const ACCEPTED = channel('net.server.socket');

function loopbackPortOf(server: Server): number | undefined {
  const address = server.address();
  return typeof address === 'object' && address !== null && isLoopback(address.address) ? address.port : undefined;
}

/**
 * Where `localhost` has two addresses, Fastify serves the second with a server of its own, to which it gives no way.
 * That is known by its port and its handler, once it has a connection. `onSibling` is told with each.
 */
export function watchForSiblings(server: Server, onSibling: (sibling: Server) => unknown): void {
  let port: number | undefined;
  const look = (socket: AcceptedSocket): void => {
    const other = socket.server;
    if (other === undefined || other === server || socket.localPort !== port || !isLoopback(socket.localAddress!))
      return;
    if (other.listeners('request').some((each) => server.listeners('request').includes(each))) onSibling(other);
  };
  const onAccepted = (message: unknown): void => look((message as { socket: Socket }).socket);
  const start = (): void => {
    port = loopbackPortOf(server);
    if (port !== undefined) ACCEPTED.subscribe(onAccepted);
  };
  server.on('listening', () => (ACCEPTED.unsubscribe(onAccepted), start()));
  server.on('close', () => ACCEPTED.unsubscribe(onAccepted));
  start();
  if (port !== undefined) acceptedSockets().forEach(look);
}
