/**
 * A server's connections, as a drain needs them. `server.close()` will not do: it closes idle connections just as a
 * request may be on its way, goes on serving busy ones, and cuts a response that has been ended but not yet sent.
 */
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import type { Cut, DrainTarget } from '../../../guard/drain.js';
import { keepIdleConnections } from '../node-patches.js';
import { ServerConnection, SILENCE_MS } from './connection.js';
import { socketsOf } from './sockets.js';

export class ServerConnections implements DrainTarget {
  readonly #servers = new Set<Server>();
  readonly #now: () => number;
  readonly #open = new Map<Socket, ServerConnection>();
  /** The TCP sockets under a TLS server, which are all there is of a connection until its handshake ends. */
  readonly #underTls = new Map<Socket, number>();

  constructor(server: Server, now: () => number) {
    this.#now = now;
    this.add(server);
  }

  get open(): ReadonlyMap<Socket, ServerConnection> {
    return this.#open;
  }

  /** When each was made. */
  get underTls(): ReadonlyMap<Socket, number> {
    return this.#underTls;
  }

  /** Takes on a server with the connections that it has. Returns whether it is new. */
  add(server: Server): boolean {
    if (this.#servers.has(server)) return false;
    this.#servers.add(server);
    if (server instanceof TlsServer) {
      server.on('secureConnection', (socket: Socket) => this.of(socket));
      server.on('connection', (socket: Socket) => {
        this.#underTls.set(socket, this.#now());
        socket.once('close', () => this.#underTls.delete(socket));
      });
    } else server.on('connection', (socket: Socket) => this.of(socket));
    const { parsed, upgraded } = socketsOf(server);
    for (const socket of parsed) this.of(socket);
    for (const socket of upgraded) this.of(socket).isUpgraded = true;
    return true;
  }

  of(socket: Socket): ServerConnection {
    let connection = this.#open.get(socket);
    if (connection === undefined) {
      connection = new ServerConnection(socket, this.#now);
      if (!socket.destroyed) this.#open.set(socket, connection);
      socket.once('close', () => this.#open.delete(socket));
    }
    return connection;
  }

  stopListening(): void {
    for (const server of this.#servers) {
      if (!server.listening) continue;
      // Which connections are idle is for closeIdle to say.
      keepIdleConnections(server);
      server.close();
    }
  }

  closeIdle(heardUntil: number): boolean {
    // A server that was still starting when the drain began may have come up since.
    this.stopListening();
    for (const connection of this.#open.values()) connection.closeIfIdle(heardUntil);
    if (this.#open.size > 0) return false;
    return [...this.#underTls.values()].every((connectedAt) => heardUntil - connectedAt >= SILENCE_MS);
  }

  cutAll(): Cut {
    const cut = { requests: 0, upgrades: 0 };
    for (const connection of this.#open.values()) {
      cut.requests += connection.cut();
      if (connection.isUpgraded) cut.upgrades++;
    }
    for (const socket of this.#underTls.keys()) socket.destroy();
    for (const server of this.#servers) delete (server as Partial<Server>).closeIdleConnections;
    return cut;
  }
}
