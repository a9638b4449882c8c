/**
 * One HTTP/2 connection to a node. It carries no more streams than the node allows, since Node would queue the rest
 * unseen, and their wait would pass for the node's latency.
 */
import { type ClientHttp2Session, connect, constants } from 'node:http2';
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { TLSSocket } from 'node:tls';
import type { HttpAddress } from '../../../../config/address.js';
import { detached } from '../../../../runtime/context.js';
import { realTimers } from '../../../../runtime/timers.js';
import { CLUSTER_IDLE_MS } from '../../../wire.js';
import { CONNECTION_WINDOW_BYTES, MAX_HEADER_BYTES, SESSION_OPTIONS, STREAM_WINDOW_BYTES } from '../../http2.js';
import type { Dial } from '../dialer.js';

/** One who has leased a stream. It hears one of these, once. */
export interface Lessee {
  onSession(session: ClientHttp2Session): void;
  onNoSession(error: Error): void;
  startOver(): void;
}

export interface SessionOwner {
  /** The node's limit on streams, as last heard. */
  maxStreams: number;
  /** The node chose HTTP/1.1 in the handshake. `startOver` is to be called while the socket is on offer. */
  onHttp1(socket: Socket, startOver: () => void): void;
  forget(session: Session): void;
}

/** Servers take many resets for an attack, and end the connection with all that it carries. Netty does so after 200. */
const MAX_RESETS = 100;
/** One that has been silent this long when a request is given up may lead nowhere. HTTP/1.1 would close it in any case. */
const SUSPECT_SILENCE_MS = 1000;
/** Stream ids are odd, and have 31 bits. */
const MAX_LEASES = 2 ** 30 - 1;

export class Session {
  readonly #owner: SessionOwner;
  #socket: Socket | undefined;
  #session: ClientHttp2Session | undefined;
  /** Until the node's settings have come. Anything sent before could be refused, or read as HTTP/1.1. */
  #waiting: Set<Lessee> | undefined = new Set();
  #maxStreams: number;
  #streams = 0;
  #leases = 0;
  #resets = 0;
  #holders = 0;
  /** When the first request was sent that nothing has come after. */
  #silentSince: number | undefined;
  #goaway: { readonly code: number; readonly lastStreamId: number } | undefined;
  #error: Error | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #isRetired: boolean;
  #isDestroyed = false;

  constructor(owner: SessionOwner, address: HttpAddress, dial: Dial, isForOne: boolean = false) {
    this.#isRetired = isForOne;
    this.#owner = owner;
    this.#maxStreams = owner.maxStreams;
    const onDialed = (error: Error | null, socket?: Socket): void =>
      socket === undefined ? this.destroy(error!) : this.#open(address, socket);
    detached(() => dial(address, (socket) => this.#adopt(socket), onDialed, true));
  }

  get socket(): Socket | undefined {
    return this.#socket;
  }

  get isUnused(): boolean {
    return this.#waiting !== undefined;
  }

  get isBusy(): boolean {
    return this.#streams > 0;
  }

  get isAwaited(): boolean {
    return this.#holders > 0;
  }

  get hasRoom(): boolean {
    const isClosing = this.#isRetired || this.#session?.closed === true || this.#session?.destroyed === true;
    return !isClosing && this.#streams < this.#maxStreams;
  }

  /** What broke it, if anything has. */
  get error(): Error | undefined {
    return this.#error ?? this.#socket?.errored ?? undefined;
  }

  lease(lessee: Lessee): void {
    this.#streams++;
    if (++this.#leases === MAX_LEASES) this.retire();
    if (this.#waiting === undefined) lessee.onSession(this.#session!);
    else this.#waiting.add(lessee);
  }

  /** Call once for each lease. */
  release(lessee: Lessee): void {
    this.#waiting?.delete(lessee);
    if (--this.#streams > 0 || this.#isDestroyed) return;
    if (this.#isRetired || this.#waiting !== undefined) return this.destroy();
    this.#idleTimer ??= detached(() => realTimers.setTimeout(() => this.isBusy || this.destroy(), CLUSTER_IDLE_MS));
    this.#idleTimer.refresh().unref();
  }

  /** It keeps the process alive while it has any holder. */
  countHolder(by: 1 | -1): void {
    this.#holders += by;
    if (this.#holders === 0) this.#socket?.unref();
    else if (this.#holders === 1 && by === 1) this.#socket?.ref();
  }

  noteSent(): void {
    this.#silentSince ??= performance.now();
  }

  /** A head or a piece of a body has come. */
  noteHeard(): void {
    this.#silentSince = undefined;
  }

  noteReset(): void {
    const isSuspect = performance.now() - (this.#silentSince ?? Infinity) >= SUSPECT_SILENCE_MS;
    if (++this.#resets === MAX_RESETS || isSuspect) this.retire();
  }

  /** RFC 9113, section 8.7. Node also shows a GOAWAY's code as that of every open stream, which proves nothing. */
  leftUnprocessed(id: number, resetCode: number): boolean {
    if (id > (this.#goaway?.lastStreamId ?? Infinity)) return true;
    return resetCode === constants.NGHTTP2_REFUSED_STREAM && this.#goaway?.code !== resetCode;
  }

  /** Closes it once its streams are over. */
  retire(): void {
    this.#isRetired = true;
    if (!this.isBusy) this.destroy();
  }

  destroy(error?: Error): void {
    if (this.#isDestroyed) return;
    this.#isDestroyed = this.#isRetired = true;
    this.#error ??= error;
    this.#owner.forget(this);
    realTimers.clearTimeout(this.#idleTimer);
    // With no error, Node sends a GOAWAY and then closes the socket.
    this.#session?.destroy(error);
    if (this.#session === undefined || error !== undefined) this.#socket?.destroy();
    for (const lessee of this.#takeWaiting()) lessee.onNoSession(noSession(this.error, this.#session !== undefined));
  }

  #adopt(socket: Socket): void {
    this.#socket = socket;
    if (this.#isDestroyed) socket.destroy();
    else if (this.#holders === 0) socket.unref();
  }

  #open({ origin, isTls }: HttpAddress, socket: Socket): void {
    if (this.#isDestroyed) return;
    if (isTls && (socket as TLSSocket).alpnProtocol !== 'h2') {
      const waiting = this.#takeWaiting();
      this.#socket = undefined;
      this.destroy();
      return this.#owner.onHttp1(socket, () => waiting.forEach((lessee) => lessee.startOver()));
    }
    const settings = { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES, maxHeaderListSize: MAX_HEADER_BYTES };
    const session = (this.#session = connect(origin, { ...SESSION_OPTIONS, settings, createConnection: () => socket }));
    session.on('remoteSettings', ({ maxConcurrentStreams = Infinity }) => this.#onLimit(session, maxConcurrentStreams));
    session.on('goaway', (code, lastStreamId) => (this.#goaway = { code, lastStreamId }));
    session.on('error', (error: Error) => (this.#error ??= error));
    session.on('close', () => this.destroy());
    // Node would wait for the node to close its side, which a frozen one never does.
    socket.on('finish', () => socket.destroy());
  }

  #onLimit(session: ClientHttp2Session, maxStreams: number): void {
    this.#maxStreams = maxStreams;
    if (this.#waiting === undefined || session.destroyed) return;
    if (maxStreams === 0) return this.destroy(new Error('The node allows no HTTP/2 stream'));
    this.#owner.maxStreams = maxStreams;
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    const waiting = this.#takeWaiting();
    for (const lessee of waiting.slice(0, maxStreams)) lessee.onSession(session);
    for (const lessee of waiting.slice(maxStreams)) lessee.startOver();
  }

  #takeWaiting(): Lessee[] {
    const waiting = [...(this.#waiting ?? [])];
    this.#waiting = undefined;
    return waiting;
  }
}

function noSession(cause: NodeJS.ErrnoException | undefined, wasConnected: boolean): Error {
  if (!wasConnected) return cause ?? new Error('The connection was closed');
  if (cause?.code === 'ERR_HTTP2_ERROR') return new Error('The node does not speak HTTP/2', { cause });
  return cause ?? new Error('The node closed the connection before it spoke HTTP/2');
}
