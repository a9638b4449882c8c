/** The HTTP/1.1 connections to one node. */
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { HttpAddress } from '../../../../config/address.js';
import { soon } from '../../../../runtime/timers.js';
import type { Dial } from '../dialer.js';
import { Connection, type ConnectionOwner } from './connection.js';
import { IdleLimit } from './idle-limit.js';

/** `open` is for a request that can be sent again, and `lasting` for one that must not meet a closing connection. */
export type Wanted = 'open' | 'lasting' | 'new';

export class ConnectionPool implements ConnectionOwner {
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
    const connection = this.#suits(this.#idle.at(-1), wanted) ? this.#idle.pop()! : this.#connect();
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
    if (!connection.isPrivate) this.#idle.push(connection);
  }

  noteIdleEnd(idleMs: number, isByNode: boolean): void {
    if (isByNode) this.#idleLimit.noteClosedByNode(idleMs);
    else this.#idleLimit.noteClosedByUs(idleMs);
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

  closeIdle(): void {
    this.#idle.length = 0;
    for (const connection of this.#all) if (!connection.isBusy) connection.destroy();
  }

  #connect(): Connection {
    const connection = new Connection(this);
    const offered = this.#offered;
    this.#offered = undefined;
    this.#all.add(connection);
    connection.dial(
      this.#address,
      offered === undefined ? this.#dial : (_, onSocket, done) => (onSocket(offered), soon(() => done(null, offered))),
    );
    return connection;
  }

  #suits(connection: Connection | undefined, wanted: Wanted): boolean {
    if (connection === undefined || wanted === 'new') return false;
    const { idleSince, statesIdleTime } = connection;
    return wanted === 'open' || this.#idleLimit.allows(performance.now() - idleSince, statesIdleTime);
  }
}
