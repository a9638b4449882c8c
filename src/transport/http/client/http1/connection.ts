/** One HTTP/1.1 connection to a node. It carries one request at a time, and closes itself when it has been idle. */
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { HttpAddress } from '../../../../config/address.js';
import { detached } from '../../../../runtime/context.js';
import { realTimers } from '../../../../runtime/timers.js';
import { CLUSTER_IDLE_MS } from '../../../wire.js';
import { readPastWriteErrors } from '../../node-patches.js';
import type { Dial } from '../dialer.js';
import { type Parsed, ResponseParser } from './parser.js';

export interface ConnectionUser {
  onOpen(): void;
  onParsed(parsed: Parsed): void;
  /** `endsBody` says that a body with no other framing has ended with it. */
  onClosed(endsBody: boolean): void;
}

export interface ConnectionOwner {
  giveBack(connection: Connection): void;
  /** It had been idle for this long when its node closed it, or else when we did. */
  noteIdleEnd(idleMs: number, isByNode: boolean): void;
  forget(connection: Connection): void;
}

/** We close this long before the time that a node states. */
const IDLE_MARGIN_MS = 2000;

export class Connection {
  /** Set when no connection could be made. */
  dialError: NodeJS.ErrnoException | undefined;
  /** Kept by its pool. A flag, since moving between two sets for each request is dearer. */
  isBusy = false;
  /** It may be signed in, or still be sending, so no other request may find it in the pool. */
  isPrivate = false;
  idleSince = 0;
  statesIdleTime = false;
  /** Set once it is open. */
  parser: ResponseParser | undefined;
  readonly #owner: ConnectionOwner;
  #user: ConnectionUser | undefined;
  #socket: Socket | undefined;
  #error: Error | undefined;
  #restoreWrites: (() => void) | undefined;
  #keepAlive: string | undefined;
  #maxIdleMs = CLUSTER_IDLE_MS;
  #idleTimer: NodeJS.Timeout | undefined;
  #holdsProcess = true;
  #isRetired = false;
  #isDestroyed = false;

  constructor(owner: ConnectionOwner) {
    this.#owner = owner;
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

  /** What broke it, if anything has. */
  get error(): Error | undefined {
    return this.#error ?? this.#socket?.errored ?? undefined;
  }

  dial(address: HttpAddress, dial: Dial): void {
    const onDialed = (error: Error | null, socket?: Socket): void => {
      if (socket !== undefined) return this.#open(socket);
      this.dialError = error!;
      this.destroy(error!);
    };
    detached(() => dial(address, (socket) => this.#adopt(socket), onDialed));
  }

  /** Whatever comes before this, or after `release`, was not asked for. */
  serve(user: ConnectionUser): void {
    this.#user = user;
  }

  /** Heartbeats and bodies that nobody reads must not keep a finished script alive. */
  holdProcess(holds: boolean): void {
    if (holds === this.#holdsProcess) return;
    this.#holdsProcess = holds;
    if (holds) this.#socket?.ref();
    else this.#socket?.unref();
  }

  /** `keepAlive` is the header of that name in its last answer. */
  release(keepAlive: string | undefined): void {
    this.#user = undefined;
    if (keepAlive !== this.#keepAlive) this.#noteKeepAlive(keepAlive);
    if (this.#isRetired || this.#maxIdleMs <= 0) return this.destroy();
    if (this.#isDestroyed) return;
    this.holdProcess(false);
    this.idleSince = performance.now();
    this.#idleTimer ??= this.#checkIdleIn(this.#maxIdleMs);
    this.#owner.giveBack(this);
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

  /** After an upgrade, the socket belongs to the caller. `rest` is what came behind the head. */
  detach(rest: Buffer): Socket {
    const socket = this.#socket!;
    this.#restoreWrites!();
    socket.off('data', this.#onData).off('end', this.#onEnd).off('close', this.#onEnd);
    // As Node's own client leaves it: the next listener for data starts the flow.
    Object.assign(socket, { readableFlowing: null });
    if (rest.length > 0) socket.unshift(rest);
    this.#socket = this.#user = undefined;
    this.destroy();
    return socket;
  }

  destroy(error?: Error, endsBody: boolean = false): void {
    if (this.#isDestroyed) return;
    const user = this.#user;
    this.#isDestroyed = true;
    this.#user = undefined;
    this.#error ??= error;
    this.#owner.forget(this);
    realTimers.clearTimeout(this.#idleTimer);
    this.parser?.close();
    this.#socket?.destroy();
    user?.onClosed(endsBody);
  }

  #adopt(socket: Socket): void {
    this.#socket = socket;
    if (this.#isDestroyed) socket.destroy();
    else if (this.#holdsProcess) socket.ref();
    else socket.unref();
  }

  #open(socket: Socket): void {
    if (this.#isDestroyed) return;
    this.parser = new ResponseParser();
    this.#restoreWrites = readPastWriteErrors(socket, (error) => (this.#error = error));
    socket.on('data', this.#onData).on('end', this.#onEnd).on('close', this.#onEnd);
    this.#user!.onOpen();
  }

  readonly #onData = (bytes: Buffer): void => {
    if (this.#user === undefined) this.destroy();
    else this.#user.onParsed(this.parser!.read(bytes));
  };

  readonly #onEnd = (): void => {
    if (this.#isDestroyed) return;
    if (!this.isBusy && !this.isPrivate) this.#owner.noteIdleEnd(performance.now() - this.idleSince, true);
    this.destroy(undefined, this.#user !== undefined && this.parser!.finish());
  };

  #noteKeepAlive(header: string | undefined): void {
    const seconds = /timeout=(\d+)/.exec(header ?? '')?.[1];
    this.#keepAlive = header;
    this.statesIdleTime = seconds !== undefined;
    this.#maxIdleMs = Math.min(CLUSTER_IDLE_MS, 1000 * Number(seconds ?? Infinity) - IDLE_MARGIN_MS);
    realTimers.clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
  }

  /** It looks again when it fires, which is cheaper than setting it anew for each request. */
  #checkIdleIn(ms: number): NodeJS.Timeout {
    const check = (): void => {
      const idleMs = performance.now() - this.idleSince;
      this.#idleTimer = undefined;
      if (this.isBusy) return;
      if (idleMs < this.#maxIdleMs) return void (this.#idleTimer = this.#checkIdleIn(this.#maxIdleMs - idleMs));
      this.#owner.noteIdleEnd(idleMs, false);
      this.destroy();
    };
    return detached(() => realTimers.setTimeout(check, Math.ceil(ms)).unref());
  }
}
