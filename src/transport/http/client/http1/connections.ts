/**
 * The HTTP/1.1 connections to one node, each an undici client with one socket. undici's own pool cannot retire a given
 * connection, promise a new one, or stop a request that is still connecting.
 */
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { HttpAddress } from '../../../../config/address.js';
import { detached } from '../../../../runtime/context.js';
import { nextTurn, soon } from '../../../../runtime/timers.js';
import { CLUSTER_IDLE_MS } from '../../../wire.js';
import { MAX_HEADER_BYTES } from '../../http2.js';
import type { Dial } from '../dialer.js';
import { IdleLimit } from './idle-limit.js';
import { readPastWriteErrors } from '../../node-patches.js';
import { dispatchNow, dropRepeatsOfTracers, mendParser } from './undici-mends.js';
import { Client, type DispatchOptions, type Handler } from '../undici.js';

export class Connection {
  /** Set when no connection could be made. */
  dialError: NodeJS.ErrnoException | undefined;
  /** Kept by its pool. A flag, since moving between two sets for each request is dearer. */
  isBusy = false;
  /** It may be signed in, or still be sending, so no other request may find it in the pool. */
  isPrivate = false;
  idleSince = 0;
  /** Of the last head that was read. */
  status = 0;
  statesIdleTime = false;
  readonly #pool: ConnectionPool;
  readonly #client: InstanceType<typeof Client>;
  #socket: Socket | undefined;
  #writeError: Error | undefined;
  #restoreWrites: (() => void) | undefined;
  #holdsProcess = true;
  #isRetired = false;
  #isDestroyed = false;

  constructor(pool: ConnectionPool, address: HttpAddress, dial: Dial) {
    this.#pool = pool;
    this.#client = new Client(address.origin, {
      // The call's own timer is exact. undici's would fire up to a second late.
      headersTimeout: 0,
      keepAliveTimeout: CLUSTER_IDLE_MS,
      keepAliveMaxTimeout: CLUSTER_IDLE_MS,
      maxHeaderSize: MAX_HEADER_BYTES,
      connect: (_, done) => {
        const onDialed: Parameters<Dial>[2] = (error, socket) => {
          if (socket !== undefined) return done(null, socket);
          this.dialError = error!;
          done(error!, null);
        };
        detached(() => dial(address, (socket) => this.#adopt(socket), onDialed));
      },
    });
    this.#client.on('connect', () => this.#mend(this.#socket!));
    this.#client.on('disconnect', (_, __, error) => this.isBusy || pool.noteIdleEnd(this, error));
  }

  /** `undefined` until it is first used. */
  get socket(): Socket | undefined {
    return this.#socket;
  }

  get isOpen(): boolean {
    return !this.#isDestroyed && !this.#isRetired && this.#socket?.writableEnded !== true;
  }

  /** Whether somebody waits for what it brings. Nobody does for a heartbeat, or a body that is not being read. */
  get isAwaited(): boolean {
    return this.#holdsProcess;
  }

  /** What broke the socket, if anything has. */
  get error(): Error | undefined {
    return this.#writeError ?? this.#socket?.errored ?? undefined;
  }

  dispatch(options: DispatchOptions, handler: Handler): void {
    dispatchNow(this.#client, this.#socket, options, handler);
  }

  /** For when the request is about to be written. */
  dropRepeatsOf(headers: readonly unknown[]): void {
    dropRepeatsOfTracers(this.#client, headers);
  }

  /** Heartbeats and bodies that nobody reads must not keep a finished script alive. */
  holdProcess(holds: boolean): void {
    // undici also refs and unrefs the socket, so letting go is never skipped.
    if (!holds) this.#socket?.unref();
    else if (!this.#holdsProcess) this.#socket?.ref();
    this.#holdsProcess = holds;
  }

  release(): void {
    // Not at once: we are inside the client's own bookkeeping.
    if (this.#isRetired) soon(() => this.destroy());
    else if (!this.#isDestroyed) this.#pool.giveBack(this);
  }

  /** Closes it once its response is over. */
  retire(): void {
    this.#isRetired = true;
    if (!this.isBusy) this.destroy();
  }

  /** Sends what is left of its request, and carries no other. */
  end(): void {
    this.isPrivate = true;
    this.#socket?.end();
  }

  /** After an upgrade, the socket belongs to the caller. */
  detach(): void {
    this.#restoreWrites?.();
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

  #adopt(socket: Socket): void {
    this.#socket = socket;
    if (this.#isDestroyed) socket.destroy();
    else if (!this.#holdsProcess) socket.unref();
  }

  #mend(socket: Socket): void {
    this.#writeError = undefined;
    this.#restoreWrites = readPastWriteErrors(socket, (error) => (this.#writeError = error));
    mendParser(socket, (status, statesIdleTime) => {
      this.status = status;
      this.statesIdleTime = statesIdleTime;
    });
  }
}

/** `open` is for a request that can be sent again, and `lasting` for one that must not meet a closing connection. */
export type Wanted = 'open' | 'lasting' | 'new';

export class ConnectionPool {
  readonly #address: HttpAddress;
  readonly #dial: Dial;
  /** The most recently used is taken first, so that spare connections go idle and close. */
  readonly #idle: Connection[] = [];
  readonly #all = new Set<Connection>();
  readonly #idleLimit = new IdleLimit();
  readonly #onForgotten: () => void;
  #offered: Socket | undefined;

  constructor(address: HttpAddress, dial: Dial, onForgotten: () => void) {
    this.#address = address;
    this.#dial = dial;
    this.#onForgotten = onForgotten;
  }

  get isEmpty(): boolean {
    return this.#all.size === 0;
  }

  get busy(): Connection[] {
    return [...this.#all].filter(({ isBusy }) => isBusy);
  }

  take(wanted: Wanted): Connection {
    let connection = this.#suits(this.#idle.at(-1), wanted) ? this.#idle.pop() : undefined;
    if (connection === undefined) this.#all.add((connection = new Connection(this, this.#address, this.#nextDial())));
    connection.isBusy = true;
    return connection;
  }

  /** The next new connection that `use` takes is made of this socket, which spares it a handshake. */
  offer(socket: Socket, use: () => void): void {
    this.#offered = socket;
    use();
    this.#offered?.destroy();
    this.#offered = undefined;
  }

  giveBack(connection: Connection): void {
    connection.isBusy = false;
    connection.idleSince = performance.now();
    if (!connection.isPrivate) this.#idle.push(connection);
  }

  forget(connection: Connection): void {
    const index = connection.isBusy ? -1 : this.#idle.indexOf(connection);
    if (index >= 0) this.#idle.splice(index, 1);
    this.#all.delete(connection);
    this.#onForgotten();
  }

  /** Closes each connection once its response is over. */
  retire(): void {
    for (const connection of this.#all) connection.retire();
  }

  /** `error` is undici's account of why. Its own reasons share one code, and all but one follow an answer at once. */
  noteIdleEnd(connection: Connection, { code, message }: NodeJS.ErrnoException): void {
    if (!connection.isOpen) return connection.destroy();
    const idleMs = performance.now() - connection.idleSince;
    if (code !== 'UND_ERR_INFO') this.#idleLimit.noteClosedByNode(idleMs);
    else if (message.includes('idle')) this.#idleLimit.noteClosedByUs(idleMs);
    connection.destroy();
  }

  closeIdle(): void {
    this.#idle.length = 0;
    for (const connection of this.#all) if (!connection.isBusy) connection.destroy();
  }

  #nextDial(): Dial {
    let offered = this.#offered;
    this.#offered = undefined;
    if (offered === undefined) return this.#dial;
    // A request that undici turns down never asks for it.
    nextTurn(() => offered?.destroy());
    return (address, onSocket, done) => {
      const socket = offered?.ref();
      offered = undefined;
      if (socket === undefined || socket.destroyed) return this.#dial(address, onSocket, done);
      onSocket(socket);
      soon(() => done(null, socket));
    };
  }

  #suits(connection: Connection | undefined, wanted: Wanted): boolean {
    if (connection === undefined || wanted === 'new') return false;
    const { idleSince, statesIdleTime } = connection;
    return wanted === 'open' || this.#idleLimit.allows(performance.now() - idleSince, statesIdleTime);
  }
}
