/**
 * One request on one connection. When the response's headers arrive its owner decides what becomes of the body: it is
 * delivered, discarded, or kept back while another attempt is tried.
 */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Connection } from './connections.js';
import { endWithTrailers } from '../node-patches.js';
import { hasNoBody } from './undici-mends.js';
import { headerValue, type RawHeaders } from '../raw-headers.js';
import type { DispatchOptions, Handler } from './undici.js';
import { nextTurn, realTimers, soon } from '../../../runtime/timers.js';
import { isOwnShortage } from '../../../runtime/descriptors.js';

export interface Head {
  readonly status: number;
  readonly statusText: string;
  headers: RawHeaders;
}

/**
 * The first three prove that the node saw nothing, and in `own-shortage` it had no part at all. `bad-answer` would come
 * again from any node. `bad-request` is the caller's own mistake.
 */
export type Breakage = 'no-connection' | 'own-shortage' | 'not-sent' | 'lost' | 'bad-answer' | 'bad-request';

/** The owner hears `onHead` or `onBroken`, once. */
export interface TransferOwner {
  onHead(transfer: Transfer, head: Head): void;
  onBroken(transfer: Transfer, breakage: Breakage, error: Error): void;
  /** The body that followed the head has ended, or the upgraded socket has. It is broken if the node cut it short. */
  onEnd?(isBroken: boolean): void;
  onInformation?(head: Head): void;
  /** The whole request has been handed to the socket. */
  onSent?(socket: Socket): void;
}

/** A kept response is paused past this size. A discarded one loses its connection instead. */
const UNWANTED_BYTES = 64 * 1024;

const CONTENT_TOO_LARGE = 413;

const CALLERS_MISTAKES = new Set([
  'UND_ERR_INVALID_ARG',
  'UND_ERR_NOT_SUPPORTED',
  'UND_ERR_REQ_CONTENT_LENGTH_MISMATCH',
]);

export function isCallersMistake(error: Error): boolean {
  // Sockets and parsers raise neither of these classes. They come from reading a body, such as a form or a file's Blob.
  if (error instanceof TypeError || error instanceof DOMException) return true;
  return CALLERS_MISTAKES.has((error as NodeJS.ErrnoException).code ?? '');
}

/** An answer that does not even begin as HTTP is rather one node's fault than the handler's. */
function isBadAnswer({ name, message }: Error): boolean {
  if (name === 'HTTPParserError') return !message.includes('Expected HTTP/');
  return name === 'HeadersOverflowError' || name === 'ResponseContentLengthMismatchError' || message === 'bad upgrade';
}

function isFramed({ headers }: Head): boolean {
  return (headerValue(headers, 'content-length') ?? headerValue(headers, 'transfer-encoding')) !== undefined;
}

type Ending = { readonly trailers: RawHeaders } | { readonly error: Error } | { readonly socket: Duplex };

export class Transfer implements Handler {
  readonly connection: Connection;
  #owner: TransferOwner;
  readonly #idleMs: number;
  readonly #inBackground: boolean;
  #options!: DispatchOptions;
  #isSent = false;
  #isWritten = false;
  #isDispatching = false;
  #head: Head | undefined;
  #resumeParser: (() => void) | undefined;
  #receiver: Handler | 'nobody' | undefined;
  #kept: Buffer[] | undefined;
  #bodyBytes = 0;
  #ending: Ending | undefined;
  #unreadTimer: NodeJS.Timeout | undefined;

  constructor(connection: Connection, owner: TransferOwner, idleMs: number, inBackground: boolean) {
    this.connection = connection;
    this.#owner = owner;
    this.#idleMs = idleMs;
    this.#inBackground = inBackground;
  }

  start(options: DispatchOptions): void {
    this.connection.holdProcess(!this.#inBackground);
    this.#options = options;
    // The node may have closed a connection that was used before, or sent what would pass for this request's answer.
    if (this.connection.socket === undefined) this.#dispatch();
    else nextTurn(this.#dispatch);
  }

  /** Whether the node has all of the request, and has not answered. */
  get awaitsHead(): boolean {
    return this.#isWritten && this.#head === undefined && this.#ending === undefined;
  }

  /**
   * As `abort`, but closes only our side. The node sees a client that has left, and we still see when it is done: it
   * answers or closes. The owner is told nothing more.
   */
  hangUp(onEnd: () => void): void {
    this.#owner = { onHead: () => (this.discard(), this.abort()), onBroken: () => {} };
    this.connection.holdProcess(false);
    this.connection.socket!.once('close', onEnd).end();
  }

  deliverTo(receiver: Handler): void {
    const { status, headers, statusText } = this.#head!;
    const ending = this.#ending;
    this.#receiver = receiver;
    try {
      if (ending !== undefined && 'socket' in ending) return receiver.onUpgrade?.(status, headers, ending.socket);
      receiver.onResponseStarted?.();
      let wantsMore = receiver.onHeaders(status, headers, this.#resume, statusText) !== false;
      for (const chunk of this.#kept ?? [])
        if (this.#receiver === receiver) wantsMore = receiver.onData(chunk) !== false;
      this.#kept = undefined;
      // fetch misses an error that comes in the same turn as the headers, and its reader would wait for good.
      if (ending !== undefined && 'error' in ending) nextTurn(() => this.#passOn(ending));
      else if (ending !== undefined) this.#passOn(ending);
      else if (wantsMore) this.#resume();
      else this.#pause();
    } catch (error) {
      this.abort(error as Error);
    }
  }

  /** Reads a small body to its end so that the connection can be used again. */
  discard(): void {
    this.#receiver = 'nobody';
    this.#kept = undefined;
    if (this.#ending === undefined) {
      if (this.#unreadTimer === undefined) this.connection.holdProcess(false);
      else this.abort();
    } else if ('socket' in this.#ending) this.#ending.socket.destroy();
  }

  /** Ends the transfer. A receiver that has been given the headers is told `error`; the owner is told nothing. */
  abort(error: Error = new Error('The request was aborted')): void {
    if (this.#ending === undefined) {
      this.#end({ error });
      this.connection.destroy();
    }
    this.#passOn({ error });
  }

  // The rest is what undici calls.

  onConnect(abort: (error?: Error) => void): void {
    // undici queues a request again after some kinds of reset. Only the call may decide to send again.
    if (this.#isSent) return abort(new Error('The connection was reset'));
    this.#isSent = true;
    this.connection.dropRepeatsOf(this.#options.headers as unknown[]);
    if (this.#inBackground) this.connection.holdProcess(false);
  }

  onRequestSent(): void {
    const socket = this.connection.socket!;
    const trailers = this.#options.trailerLines?.();
    this.#isWritten = true;
    if (trailers) endWithTrailers(socket, trailers);
    this.#owner.onSent?.(socket);
  }

  onHeaders(_: number, headers: RawHeaders, resume: () => void, statusText: string): boolean {
    const { status } = this.connection;
    const head = { status, headers, statusText };
    if (status < 200) this.#owner.onInformation?.(head);
    else {
      // If it does send the body that it declares, that must not pass for the next answer.
      if (hasNoBody(status) && isFramed(head) && headerValue(headers, 'content-length') !== '0')
        this.connection.retire();
      this.#head = head;
      this.#resumeParser = resume;
      this.#owner.onHead(this, head);
    }
    return this.#unreadTimer === undefined;
  }

  onUpgrade(status: number, headers: RawHeaders, socket: Duplex): void {
    this.#head = { status, headers, statusText: 'Switching Protocols' };
    this.#end({ socket });
    this.connection.detach();
    this.#owner.onHead(this, this.#head);
  }

  onData(chunk: Buffer): boolean {
    const receiver = this.#receiver;
    this.#bodyBytes += chunk.length;
    if (typeof receiver === 'object') return receiver.onData(chunk) !== false || !this.#pause();
    if (receiver === undefined) (this.#kept ??= []).push(chunk);
    if (this.#bodyBytes <= UNWANTED_BYTES) return true;
    if (receiver === undefined) return !this.#pause();
    this.abort();
    return false;
  }

  onComplete(trailers: RawHeaders): void {
    if (this.#ending !== undefined) return;
    // undici takes a reset for the end of a body that has no framing, though the reset may have overtaken a part of it.
    const { error } = this.connection;
    if (error !== undefined && this.#mayBeCut(this.#head!)) return this.onError(error);
    this.#end({ trailers });
    if (error !== undefined) this.connection.retire();
    // The node has answered without the whole body. It may yet read the rest, or reset the connection.
    else if (this.connection.socket!.writableLength > 0 || this.#head!.status === CONTENT_TOO_LARGE)
      this.connection.end();
    this.connection.release();
    this.#passOn({ trailers });
  }

  onError(error: Error): void {
    if (this.#ending !== undefined) return;
    this.#end({ error }, !isCallersMistake(error));
    // We may be inside the client's own bookkeeping.
    soon(() => this.connection.destroy());
    if (this.#head === undefined) this.#owner.onBroken(this, this.#breakageOf(error), error);
    else this.#passOn({ error });
  }

  readonly #dispatch = (): void => {
    if (this.#ending !== undefined) return;
    this.#isDispatching = true;
    this.connection.dispatch(this.#options, this);
    this.#isDispatching = false;
  };

  /** A node that turns an upload down without reading it always ends with a reset, so there that shows no loss. */
  #mayBeCut(head: Head): boolean {
    const { method, body } = this.#options;
    return !isFramed(head) && !hasNoBody(head.status) && method !== 'HEAD' && (body == null || head.status < 400);
  }

  #breakageOf(error: Error): Breakage {
    const { dialError } = this.connection;
    if (dialError !== undefined) return isOwnShortage(dialError) ? 'own-shortage' : 'no-connection';
    if (isBadAnswer(error)) return 'bad-answer';
    if (isCallersMistake(error)) return 'bad-request';
    return this.#isSent ? 'lost' : this.#isDispatching ? 'bad-request' : 'not-sent';
  }

  #end(ending: Ending, isBroken: boolean = false): void {
    // A node may give up on a reader that has stopped.
    const isNodesFault = isBroken && this.#unreadTimer === undefined;
    this.#ending = ending;
    this.#stopUnreadTimer();
    if ('socket' in ending) ending.socket.once('close', () => this.#owner.onEnd?.(false));
    else if (this.#head !== undefined) this.#owner.onEnd?.(isNodesFault);
  }

  #passOn(ending: Ending): void {
    const receiver = this.#receiver;
    if (typeof receiver !== 'object') return;
    this.#receiver = 'nobody';
    if ('error' in ending) return receiver.onError(ending.error);
    try {
      if ('trailers' in ending) receiver.onComplete(ending.trailers);
    } catch (error) {
      // undici's retry interceptor throws here on purpose, and acts when the error comes back.
      receiver.onError(error as Error);
    }
  }

  /** Returns whether it paused. */
  #pause(): boolean {
    if (this.#ending !== undefined) return false;
    // Paused on its last byte, a whole body would count as broken if the node then closed the idle connection.
    if (this.#bodyBytes === Number(headerValue(this.#head!.headers, 'content-length'))) return false;
    this.connection.holdProcess(false);
    this.#unreadTimer ??= realTimers
      .setTimeout(() => {
        this.abort(new Error(`The response's body was not read for ${this.#idleMs} ms`));
      }, this.#idleMs)
      .unref();
    return true;
  }

  readonly #resume = (): void => {
    if (this.#unreadTimer === undefined) return;
    this.#stopUnreadTimer();
    this.connection.holdProcess(true);
    // Not at once: we may be inside another response's callback, and undici's parser cannot be entered twice.
    soon(() => {
      if (this.#ending === undefined && this.#unreadTimer === undefined) this.#resumeParser!();
    });
  };

  #stopUnreadTimer(): void {
    realTimers.clearTimeout(this.#unreadTimer);
    this.#unreadTimer = undefined;
  }
}
