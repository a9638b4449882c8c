/** A grpc-js server that tells a guard what it serves and where, and that a drain can stop. */
import type { AddressInfo } from 'node:net';
import type { deserialize, serialize, Server, ServerCredentials } from '@grpc/grpc-js';
import type { Cut, DrainTarget } from '../../../guard/drain.js';
import { uninstrumented } from '../../instrumented.js';
import { grpc } from '../peer.js';
import { HEALTH_SERVICE } from '../wire.js';

export class GuardedServer extends grpc.Server {
  readonly #paths = new Set<string>();
  #address: AddressInfo | string | null = null;
  /** Called when it has bound a port, and when it has been shut down. */
  onListening: (isListening: boolean) => void = () => {};

  get listening(): boolean {
    return this.#address !== null;
  }

  /** The first that was bound. */
  address(): AddressInfo | string | null {
    return this.#address;
  }

  hasService(name: string): boolean {
    return [...this.#paths].some((path) => path.split('/')[1] === name);
  }

  override register<Request, Response>(
    path: string,
    handler: Parameters<typeof Server.prototype.register<Request, Response>>[1],
    serialize: serialize<Response>,
    deserialize: deserialize<Request>,
    type: string,
  ): boolean {
    this.#paths.add(path);
    if (!path.startsWith(HEALTH_SERVICE)) return super.register(path, handler, serialize, deserialize, type);
    // OpenTelemetry would start a trace for each heartbeat.
    return uninstrumented(grpc.Server.prototype, 'register').bind(this)(path, handler, serialize, deserialize, type);
  }

  override unregister(path: string): boolean {
    this.#paths.delete(path);
    return super.unregister(path);
  }

  override bindAsync(
    where: string,
    credentials: ServerCredentials,
    done: (error: Error | null, port: number) => void,
  ): void {
    super.bindAsync(where, credentials, (error, port) => {
      if (error === null && !this.listening) {
        const host = /^(?:dns:\/*)?\[?(.*?)\]?:\d+$/.exec(where)?.[1];
        this.#address =
          host === undefined ? where : { address: host, port, family: host.includes(':') ? 'IPv6' : 'IPv4' };
        this.onListening(true);
      }
      done(error, port);
    });
  }

  override tryShutdown(done: (error?: Error) => void): void {
    this.#address = null;
    super.tryShutdown((error) => {
      this.onListening(false);
      done(error);
    });
  }

  override forceShutdown(): void {
    this.#address = null;
    super.forceShutdown();
    this.onListening(false);
  }
}

/** grpc-js sends GOAWAY, and a call that crosses it on the way is refused before the server reads it. */
export function drainable(server: () => Server, openCalls: () => number): DrainTarget {
  let isShutDown = false;
  return {
    stopListening: () => server().tryShutdown(() => (isShutDown = true)),
    closeIdle: () => isShutDown,
    cutAll(): Cut {
      const requests = isShutDown ? 0 : openCalls();
      server().forceShutdown();
      return { requests, upgrades: 0 };
    },
  };
}
