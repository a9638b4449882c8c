/**
 * The connections to one node, each an undici client with one socket. undici's own pool cannot retire a given
 * connection, promise a new one, or stop a request that is still connecting.
 */
import type { Socket } from 'node:net';
import type { HttpAddress } from '../core/address.js';
import { runInContext } from '../runtime/context.js';
import type { Dial } from './dialer.js';
import { Client, type DispatchOptions, type Handler } from './undici.js';
import { CLUSTER_IDLE_MS } from '../runtime/wire.js';

export class Connection {
  /** Set when no connection could be made. */
  dialError: Error | undefined;
  /** Kept by its pool. A flag, since moving between two sets for each request is dearer. */
  isBusy = false;
  readonly #pool: ConnectionPool;
  readonly #client: InstanceType<typeof Client>;
  #socket: Socket | undefined;
  #holdsProcess = true;
  #isDestroyed = false;

  constructor(pool: ConnectionPool, address: HttpAddress, dial: Dial) {
    this.#pool = pool;
    this.#client = new Client(address.origin, {
      // The call's own timer is exact. undici's would fire up to a second late.
      headersTimeout: 0,
      keepAliveTimeout: CLUSTER_IDLE_MS,
      keepAliveMaxTimeout: CLUSTER_IDLE_MS,
      connect: (_, done) => {
        const adopt = (socket: Socket): void => {
          this.#socket = socket;
          if (this.#isDestroyed) socket.destroy();
          else if (!this.#holdsProcess) socket.unref();
        };
        const onDialed: Parameters<Dial>[2] = (error, socket) => {
          if (socket !== undefined) return done(null, socket);
          this.dialError = error!;
          done(error!, null);
        };
        // The socket outlives the request that opens it, and its events must not run in that one's context.
        runInContext(undefined, () => dial(address, adopt, onDialed));
      },
    });
    this.#client.on('disconnect', () => pool.dropIfIdle(this));
  }

  get isNew(): boolean {
    return this.#socket === undefined;
  }

  get bytesRead(): number {
    return this.#socket?.bytesRead ?? 0;
  }

  /** What broke the socket, if anything has. */
  get error(): Error | undefined {
    return this.#socket?.errored ?? undefined;
  }

  dispatch(options: DispatchOptions, handler: Handler): void {
    this.#client.dispatch(options, handler as object);
  }

  /** Heartbeats and bodies that nobody reads must not keep a finished script alive. */
  holdProcess(holds: boolean): void {
    // undici also refs and unrefs the socket, so letting go is never skipped.
    if (!holds) this.#socket?.unref();
    else if (!this.#holdsProcess) this.#socket?.ref();
    this.#holdsProcess = holds;
  }

  release(): void {
    if (!this.#isDestroyed) this.#pool.giveBack(this);
  }

  /** After an upgrade, the socket belongs to the caller. */
  detach(): void {
    this.#socket = undefined;
    this.destroy();
  }

  destroy(error: Error | null = null): void {
    if (this.#isDestroyed) return;
    this.#isDestroyed = true;
    this.#pool.forget(this);
    this.#client.destroy(error, () => {});
    this.#socket?.destroy();
  }
}

export class ConnectionPool {
  readonly #address: HttpAddress;
  readonly #dial: Dial;
  /** The most recently used is taken first, so that spare connections go idle and close. */
  readonly #idle: Connection[] = [];
  readonly #all = new Set<Connection>();
  /** Set once the pool has been retired. */
  #onEmpty: (() => void) | undefined;

  constructor(address: HttpAddress, dial: Dial) {
    this.#address = address;
    this.#dial = dial;
  }

  get busy(): Connection[] {
    return [...this.#all].filter(({ isBusy }) => isBusy);
  }

  take(fresh: boolean): Connection {
    let connection = fresh ? undefined : this.#idle.pop();
    if (connection === undefined) this.#all.add((connection = new Connection(this, this.#address, this.#dial)));
    connection.isBusy = true;
    return connection;
  }

  giveBack(connection: Connection): void {
    // Not at once: we are inside the client's own bookkeeping.
    if (this.#onEmpty !== undefined) return queueMicrotask(() => connection.destroy());
    connection.isBusy = false;
    this.#idle.push(connection);
  }

  forget(connection: Connection): void {
    this.#all.delete(connection);
    if (this.#all.size === 0) this.#onEmpty?.();
  }

  /** Closes each connection once its response is over. */
  retire(onEmpty: () => void): void {
    this.closeIdle();
    this.#onEmpty = onEmpty;
    if (this.#all.size === 0) onEmpty();
  }

  dropIfIdle(connection: Connection): void {
    const index = connection.isBusy ? -1 : this.#idle.indexOf(connection);
    if (index >= 0) this.#idle.splice(index, 1)[0]!.destroy();
  }

  closeIdle(): void {
    for (const connection of this.#idle.splice(0)) connection.destroy();
  }
}
