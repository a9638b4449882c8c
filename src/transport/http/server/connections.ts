/**
 * A server's connections, as a drain needs them. `server.close()` will not do: it closes idle connections just as a
 * request may be on its way, goes on serving busy ones, and cuts a response that has been ended but not yet sent.
 */
import { errorMonitor } from 'node:events';
import type { Server as HttpServer } from 'node:http';
import type { Http2SecureServer, Http2Server, ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { Server as TlsServer, type TLSSocket } from 'node:tls';
import type { Cut, DrainTarget } from '../../../guard/drain.js';
import { speaksHttp2 } from '../http2.js';
import { keepIdleConnections } from '../node-patches.js';
import { ServerConnection, SILENCE_MS } from './http1/connection.js';
import { Http2Connection } from './http2/connection.js';
import type { Http2Downstream } from './http2/downstream.js';
import { socketsOf } from './sockets.js';

export type AnyServer = HttpServer | Http2Server | Http2SecureServer;

export type StreamConnection = Http2Connection<Http2Downstream>;

/** If a handler resets a socket whose shutdown is under way, Node reports an error, and never a close. */
function forgetWhenGone<Key>(socket: Socket, map: Map<Key, unknown>, key: Key): void {
  const forget = (): boolean => socket.destroyed && map.delete(key);
  socket.on('close', forget).on(errorMonitor as never, forget);
}

export class ServerConnections implements DrainTarget {
  readonly #servers = new Set<AnyServer>();
  readonly #now: () => number;
  readonly #open = new Map<Socket, ServerConnection>();
  readonly #sessions = new Map<ServerHttp2Session, StreamConnection>();
  /** The TCP sockets under a TLS server, which are all there is of a connection until its handshake ends. */
  readonly #underTls = new Map<Socket, number>();

  constructor(server: AnyServer, now: () => number) {
    this.#now = now;
    this.add(server);
  }

  /** Those of HTTP/1.1, and those that have yet to show their version. */
  get open(): ReadonlyMap<Socket, ServerConnection> {
    return this.#open;
  }

  get sessions(): ReadonlyMap<ServerHttp2Session, StreamConnection> {
    return this.#sessions;
  }

  /** When each was made. */
  get underTls(): ReadonlyMap<Socket, number> {
    return this.#underTls;
  }

  /** Takes on a server with the connections that it has. Returns whether it is new. */
  add(server: AnyServer): boolean {
    if (this.#servers.has(server)) return false;
    this.#servers.add(server);
    if (server instanceof TlsServer) {
      server.on('secureConnection', (socket: TLSSocket) => socket.alpnProtocol === 'h2' || this.of(socket));
      server.on('connection', (socket: Socket) => {
        this.#underTls.set(socket, this.#now());
        forgetWhenGone(socket, this.#underTls, socket);
      });
    } else if (!speaksHttp2(server)) server.on('connection', (socket: Socket) => this.of(socket));
    const { parsed, upgraded } = socketsOf(server);
    for (const socket of parsed) this.of(socket);
    if (!speaksHttp2(server)) for (const socket of upgraded) this.of(socket).isUpgraded = true;
    return true;
  }

  of(socket: Socket): ServerConnection {
    let connection = this.#open.get(socket);
    if (connection === undefined) {
      connection = new ServerConnection(socket, this.#now);
      if (!socket.destroyed) this.#open.set(socket, connection);
      forgetWhenGone(socket, this.#open, socket);
    }
    return connection;
  }

  ofSession(session: ServerHttp2Session): StreamConnection {
    let connection = this.#sessions.get(session);
    if (connection === undefined) {
      this.#sessions.set(session, (connection = new Http2Connection(session, this.#now)));
      this.#open.delete(connection.socket);
      forgetWhenGone(connection.socket, this.#sessions, session);
    }
    return connection;
  }

  stopListening(): void {
    // First, since from Node 24 on a server's `close` sends a last GOAWAY, with no warning before it.
    for (const connection of this.#sessions.values()) connection.leave();
    for (const server of this.#servers) {
      if (!server.listening) continue;
      // Which connections are idle is for closeIdle to say.
      keepIdleConnections(server);
      server.close();
    }
  }

  closeIdle(heardUntil: number): boolean {
    // A server that was still starting when the drain began may have come up since, and so may a handshake have ended.
    this.stopListening();
    for (const connection of this.#open.values()) connection.closeIfIdle(heardUntil);
    if (this.#open.size + this.#sessions.size > 0) return false;
    return [...this.#underTls.values()].every((connectedAt) => heardUntil - connectedAt >= SILENCE_MS);
  }

  cutAll(): Cut {
    const cut = { requests: 0, upgrades: 0 };
    for (const connection of this.#open.values()) {
      cut.requests += connection.cut();
      if (connection.isUpgraded) cut.upgrades++;
    }
    for (const connection of this.#sessions.values()) cut.requests += connection.cut();
    for (const socket of this.#underTls.keys()) socket.destroy();
    for (const server of this.#servers) delete (server as Partial<HttpServer>).closeIdleConnections;
    return cut;
  }
}
