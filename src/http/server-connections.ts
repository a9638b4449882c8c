/**
 * A server's connections, as a drain needs them. `server.close()` will not do: it closes idle connections just as a
 * request may be on its way, goes on serving busy ones, and cuts a response that has been ended but not yet sent.
 */
import type { Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import type { Cut, Listener } from '../guard/drain.js';
import { CLUSTER_IDLE_MS } from './wire.js';

/** How long a connection must have been silent before it is closed. Its first request may be on its way. */
const SILENCE_MS = 250;
/**
 * A cluster sends a refused call elsewhere, but cannot repeat a POST that met a closing connection. So its connections
 * stay open, and refuse, until it would have closed them itself.
 */
const CLUSTER_SILENCE_MS = CLUSTER_IDLE_MS + 500;

interface Use {
  responses: number;
  isUpgraded: boolean;
  isFromCluster: boolean;
  activeAt: number;
  /** `bytesRead` when the last sweep looked. More means that a request is arriving. */
  bytesSeen: number | undefined;
}

export class ServerConnections implements Listener {
  readonly #server: Server;
  readonly #now: () => number;
  readonly #uses = new Map<Socket, Use>();
  /** The TCP sockets under a TLS server, which are all there is of a connection until its handshake ends. */
  readonly #underTls = new Map<Socket, number>();

  constructor(server: Server, now: () => number) {
    this.#server = server;
    this.#now = now;
    if (server instanceof TlsServer) {
      server.on('secureConnection', (socket: Socket) => this.#useOf(socket));
      server.on('connection', (socket: Socket) => {
        this.#underTls.set(
          socket.once('close', () => this.#underTls.delete(socket)),
          now(),
        );
      });
    } else server.on('connection', (socket: Socket) => this.#useOf(socket));
  }

  noteRequest(socket: Socket, response: ServerResponse, isFromCluster: boolean): void {
    const use = this.#useOf(socket);
    use.responses++;
    use.isFromCluster = isFromCluster;
    // 'close' comes once the last byte has gone to the kernel, or the client has left.
    response.on('close', () => {
      use.responses--;
      use.activeAt = this.#now();
    });
  }

  noteUpgrade(socket: Socket): void {
    this.#useOf(socket).isUpgraded = true;
  }

  stopListening(): void {
    const server = this.#server as Partial<Server>;
    if (!this.#server.listening) return;
    // close() would call this at once. Which connections are idle is for closeIdle to say.
    server.closeIdleConnections = () => {};
    this.#server.close();
    delete server.closeIdleConnections;
  }

  closeIdle(now: number): boolean {
    // A server that was still starting when the drain began may have come up since.
    this.stopListening();
    for (const [socket, use] of this.#uses) {
      if (use.responses > 0 || use.isUpgraded) continue;
      if (socket.bytesRead !== (use.bytesSeen ?? socket.bytesRead)) use.activeAt = now;
      use.bytesSeen = socket.bytesRead;
      if (now - use.activeAt >= (use.isFromCluster ? CLUSTER_SILENCE_MS : SILENCE_MS)) socket.destroy();
    }
    if (this.#uses.size > 0) return false;
    return [...this.#underTls.values()].every((connectedAt) => now - connectedAt >= SILENCE_MS);
  }

  cutAll(): Cut {
    const cut = { requests: 0, upgrades: 0 };
    for (const [socket, use] of this.#uses) {
      cut.requests += use.responses;
      if (use.isUpgraded) cut.upgrades++;
      // To a client that reads until the connection closes, a plain close would make a cut body look whole.
      if (use.responses > 0) reset(socket);
      socket.destroy();
    }
    for (const socket of this.#underTls.keys()) socket.destroy();
    return cut;
  }

  /** Also adopts a connection that was made before the guard was. */
  #useOf(socket: Socket): Use {
    let use = this.#uses.get(socket);
    if (use === undefined) {
      use = { responses: 0, isUpgraded: false, isFromCluster: false, activeAt: this.#now(), bytesSeen: undefined };
      if (!socket.destroyed)
        this.#uses.set(
          socket.once('close', () => this.#uses.delete(socket)),
          use,
        );
    }
    return use;
  }
}

function reset(socket: Socket): void {
  try {
    socket.resetAndDestroy();
  } catch {
    // Only a plain TCP socket can be reset.
  }
}
