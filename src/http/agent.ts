/**
 * An `http.Agent` for a cluster. An agent's only job is to hand out sockets, which leaves no way to choose a node late,
 * to see a refusal or to send again. So its sockets lead to a parser inside this process, and from there the request
 * takes the same path as any other.
 */
import { Agent, createServer, type IncomingMessage, type Server } from 'node:http';
import type { HttpClient } from './client.js';
import { forward, forwardUpgrade } from './forward.js';
import { MemorySocket } from './memory-socket.js';

/** The nodes have limits of their own. This one only has to be out of their way. */
const MAX_HEADER_BYTES = 1024 * 1024;

export class ClusterAgent extends Agent {
  /** With no protocol, the agent suits `http` and `https` URLs alike. The node's address decides about TLS. */
  protocol = undefined;
  readonly #parser: Server;

  constructor(client: HttpClient) {
    super({ keepAlive: true });
    const failFor = (request: IncomingMessage) => (error: Error) => {
      (request.socket as unknown as MemorySocket).peer.destroy(error);
    };
    this.#parser = createServer({ keepAliveTimeout: 0, requireHostHeader: false, maxHeaderSize: MAX_HEADER_BYTES })
      .on('request', (request, response) => forward(client, request, response, failFor(request)))
      .on('upgrade', (request, socket, head) => forwardUpgrade(client, request, socket, head, failFor(request)));
  }

  /** All sockets lead to the same place, so they share one pool whatever host a request names. */
  override getName(): string {
    return 'cluster';
  }

  override createConnection(): MemorySocket {
    const [callersEnd, parsersEnd] = MemorySocket.pair();
    callersEnd.allowHalfOpen = false;
    this.#parser.emit('connection', parsersEnd);
    return callersEnd;
  }
}
