/**
 * One request on one connection or stream. When the response's headers arrive its owner decides what becomes of the
 * body: it is delivered, discarded, or kept back while another attempt is tried.
 */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { headerValue, type RawHeaders } from '../raw-headers.js';
import type { BodyReceiver, Head } from './receiver.js';
import type { WireBody } from './body.js';
import { errors } from './undici.js';
import { nextTurn, realTimers } from '../../../runtime/timers.js';

/**
 * The first four prove that no handler saw it. In `own-shortage` the node had no part at all, and in `unprocessed` its
 * HTTP/2 layer says so. `bad-answer` would come again from any node. `bad-request` is the caller's own mistake.
 */
export type Breakage =
  'no-connection' | 'own-shortage' | 'not-sent' | 'unprocessed' | 'lost' | 'bad-answer' | 'bad-request';

/** The owner hears one of the first three, once. */
export interface TransferOwner {
  /** `isAll` says that neither a body nor trailers follow. Only HTTP/2 tells. */
  onHead(transfer: Transfer, head: Head, isAll: boolean): void;
  onBroken(transfer: Transfer, breakage: Breakage, error: Error): void;
  /** The connection that it waited for has no place for it, or speaks HTTP/1.1. Nothing has been sent. */
  startOver(): void;
  /** The body that followed the head has ended, or the upgraded socket has. It is broken if the node cut it short. */
  onEnd?(isBroken: boolean, trailers?: RawHeaders): void;
  onInformation?(head: Head): void;
  /** The whole request has left this process. */
  onSent?(): void;
}

export interface TransferTerms {
  /** How long the body may go unread. */
  readonly idleMs: number;
  /** It keeps no process alive. */
  readonly inBackground: boolean;
}

/** A request that has been checked, for one node. */
export interface WireRequest {
  readonly method: string;
  readonly path: string;
  readonly host: string;
  /** Names and values in turn, less those that frame the message or speak of the connection. */
  readonly headers: string[];
  readonly body?: WireBody;
  /** Of a body that is streamed, if it is known. */
  readonly length?: number | undefined;
  /** Asked for once such a body has ended. */
  readonly trailers?: (() => string[]) | undefined;
  readonly upgrade?: string | undefined;
  /** Whether its connection is to be closed afterwards, if the caller has said. */
  readonly closes?: boolean | undefined;
  /** How long the answer's body may stand still. 0 is no limit. */
  readonly bodyTimeoutMs: number;
}

/** A kept response is paused past this size. A discarded one is cut instead. */
const UNWANTED_BYTES = 64 * 1024;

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

type Ending = { readonly trailers: RawHeaders } | { readonly error: Error } | { readonly socket: Duplex };

export abstract class Transfer {
  protected owner: TransferOwner;
  protected readonly terms: TransferTerms;
  protected head: Head | undefined;
  /** Told of the end, however that comes. */
  traced: { noteEnd(ending: RawHeaders | Error): void } | undefined;
  #receiver: BodyReceiver | 'nobody' | undefined;
  #kept: Buffer[] | undefined;
  #bodyBytes = 0;
  #ending: Ending | undefined;
  #isPaused = false;
  #unreadTimer: NodeJS.Timeout | undefined;

  constructor(owner: TransferOwner, terms: TransferTerms) {
    this.owner = owner;
    this.terms = terms;
  }

  abstract get socket(): Socket | undefined;
  abstract start(request: WireRequest): void;
  /** Its connection takes no further request. */
  abstract retireConnection(): void;
  /** Closes its connection, or resets its stream. */
  protected abstract cut(): void;
  /** Heartbeats and bodies that nobody reads must not keep a finished script alive. */
  protected abstract holdProcess(holds: boolean): void;
  protected abstract resumeReading(): void;

  deliverTo(receiver: BodyReceiver): void {
    const ending = this.#ending;
    this.#receiver = receiver;
    try {
      if (ending !== undefined && 'socket' in ending) return receiver.onUpgrade(this.head!, ending.socket);
      let wantsMore = receiver.onHead(this.head!, () => this.#resume()) !== false;
      if (this.#kept !== undefined)
        for (const chunk of this.#kept) if (this.#receiver === receiver) wantsMore = receiver.onData(chunk) !== false;
      this.#kept = undefined;
      // fetch misses an error that comes in the same turn as the headers, and its reader would wait for good.
      if (ending !== undefined && 'error' in ending) nextTurn(() => this.passOn(ending));
      else if (ending !== undefined) this.passOn(ending);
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
      if (this.#isPaused) this.abort();
      else this.holdProcess(false);
    } else if ('socket' in this.#ending) this.#ending.socket.destroy();
  }

  /** Ends the transfer. A receiver that has been given the headers is told `error`; the owner is told nothing. */
  abort(error: Error = new Error('The request was aborted')): void {
    if (this.#ending === undefined) {
      this.end({ error });
      this.cut();
    }
    this.passOn({ error });
  }

  /** Hands back a request of which nothing has been sent. */
  startOver(): void {
    if (this.#ending !== undefined) return;
    this.traced = undefined;
    this.abort();
    this.owner.startOver();
  }

  /** Afterwards it may be paused, or have ended. */
  protected onData(chunk: Buffer): void {
    const receiver = this.#receiver;
    this.#bodyBytes += chunk.length;
    if (receiver === undefined) (this.#kept ??= []).push(chunk);
    try {
      if (typeof receiver === 'object' ? receiver.onData(chunk) !== false : this.#bodyBytes <= UNWANTED_BYTES) return;
    } catch (error) {
      return this.abort(error as Error);
    }
    if (receiver === 'nobody') this.abort();
    else this.#pause();
  }

  protected get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  protected get isPaused(): boolean {
    return this.#isPaused;
  }

  protected end(ending: Ending, isBroken: boolean = false): void {
    // A node may give up on a reader that has stopped.
    const isNodesFault = isBroken && !this.#isPaused;
    this.#ending = ending;
    this.#unpause();
    this.traced?.noteEnd('error' in ending ? ending.error : 'trailers' in ending ? ending.trailers : []);
    if ('socket' in ending) ending.socket.once('close', () => this.owner.onEnd?.(false));
    else if (this.head !== undefined)
      this.owner.onEnd?.(isNodesFault, 'trailers' in ending ? ending.trailers : undefined);
  }

  /** Tells the owner before the head, and the receiver after it. */
  protected break(breakage: Breakage, error: Error): void {
    if (this.#ending !== undefined) return;
    this.end({ error }, breakage !== 'bad-request');
    this.cut();
    if (this.head === undefined) this.owner.onBroken(this, breakage, error);
    // The head may have come in this same turn, as in `deliverTo`.
    else nextTurn(() => this.passOn({ error }));
  }

  /** Nothing of the body has come for its whole time. */
  protected noteStill(): void {
    if (!this.#isPaused) this.break('lost', new errors.BodyTimeoutError());
  }

  protected passOn(ending: Ending): void {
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

  #pause(): void {
    if (this.#ending !== undefined) return;
    // Paused on its last byte, a whole body would count as broken if the node then closed the idle connection.
    if (this.#bodyBytes === Number(headerValue(this.head!.headers, 'content-length'))) return;
    const { idleMs } = this.terms;
    this.holdProcess(false);
    this.#isPaused = true;
    if (idleMs === Infinity) return;
    this.#unreadTimer ??= realTimers
      .setTimeout(() => this.abort(new Error(`The response's body was not read for ${idleMs} ms`)), idleMs)
      .unref();
  }

  #resume(): void {
    if (!this.#isPaused) return;
    this.#unpause();
    this.holdProcess(true);
    this.resumeReading();
  }

  #unpause(): void {
    this.#isPaused = false;
    if (this.#unreadTimer !== undefined) realTimers.clearTimeout(this.#unreadTimer);
    this.#unreadTimer = undefined;
  }
}
