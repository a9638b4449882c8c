/** A transfer over HTTP/1.1, which has its connection to itself. */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { isOwnShortage } from '../../../../runtime/descriptors.js';
import { nextTurn, soon } from '../../../../runtime/timers.js';
import { endWithTrailers } from '../../node-patches.js';
import { hasNoBody, headerValue, type RawHeaders } from '../../raw-headers.js';
import type { Head } from '../receiver.js';
import {
  type Breakage,
  isCallersMistake,
  Transfer,
  type TransferOwner,
  type TransferTerms,
  type WireRequest,
} from '../transfer.js';
import type { Handler } from '../undici.js';
import type { Connection } from './connections.js';

const CONTENT_TOO_LARGE = 413;
const ONLY_OTHER_PROTOCOLS = 'ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL';
const SPEAKS_HTTP2 = 'The node speaks HTTP/2. List it as h2c://host:port, or give its source ?scheme=h2c';

/** An answer that does not even begin as HTTP is rather one node's fault than the handler's. */
function isBadAnswer({ name, message }: Error): boolean {
  if (name === 'HTTPParserError') return !message.includes('Expected HTTP/');
  return name === 'HeadersOverflowError' || name === 'ResponseContentLengthMismatchError' || message === 'bad upgrade';
}

/** A server of HTTP/2 begins with a frame whose length is small, and so with a zero byte. */
function isHttp2({ name, data }: Error & { data?: string }): boolean {
  return name === 'HTTPParserError' && data?.startsWith('\0\0') === true;
}

function isFramed({ headers }: Head): boolean {
  return (headerValue(headers, 'content-length') ?? headerValue(headers, 'transfer-encoding')) !== undefined;
}

export class Http1Transfer extends Transfer implements Handler {
  readonly connection: Connection;
  #request!: WireRequest;
  #isSent = false;
  #isWritten = false;
  #isDispatching = false;
  #resumeParser: (() => void) | undefined;

  constructor(connection: Connection, owner: TransferOwner, terms: TransferTerms) {
    super(owner, terms);
    this.connection = connection;
  }

  get socket(): Socket | undefined {
    return this.connection.socket;
  }

  start(request: WireRequest): void {
    this.connection.holdProcess(!this.terms.inBackground);
    this.#request = request;
    // The node may have closed a connection that was used before, or sent what would pass for this request's answer.
    if (this.connection.socket === undefined) this.#dispatch();
    else nextTurn(() => this.#dispatch());
  }

  retireConnection(): void {
    this.connection.retire();
  }

  /** Whether the node has all of the request, and has not answered. */
  get awaitsHead(): boolean {
    return this.#isWritten && this.head === undefined && !this.hasEnded;
  }

  /**
   * As `abort`, but closes only our side. The node sees a client that has left, and we still see when it is done: it
   * answers or closes. The owner is told nothing more.
   */
  hangUp(onEnd: () => void): void {
    this.owner = { onHead: () => (this.discard(), this.abort()), onBroken: () => {}, startOver: () => {} };
    this.connection.holdProcess(false);
    this.connection.socket!.once('close', onEnd).end();
  }

  // What undici calls.

  onConnect(abort: (error?: Error) => void): void {
    // undici queues a request again after some kinds of reset. Only the call may decide to send again.
    if (this.#isSent) return abort(new Error('The connection was reset'));
    this.#isSent = true;
    this.connection.dropRepeatsOf(this.#request.headers);
    if (this.terms.inBackground) this.connection.holdProcess(false);
  }

  onRequestSent(): void {
    const socket = this.connection.socket!;
    const { body, trailers } = this.#request;
    const fields = trailers?.();
    const { owner } = this;
    this.#isWritten = true;
    if (fields !== undefined && fields.length > 0) endWithTrailers(socket, fields);
    if (owner.onSent === undefined) return;
    if ((body == null || Buffer.isBuffer(body)) && socket.writableLength === 0) return owner.onSent();
    // Behind the last chunk, which is still to be written.
    soon(() => socket.write('', () => owner.onSent!()));
  }

  onHeaders(_: number, headers: RawHeaders, resume: () => void, statusText: string): boolean {
    const { status } = this.connection;
    const head: Head = { status, headers, statusText, version: '1.1' };
    if (status < 200) this.owner.onInformation?.(head);
    else {
      // If it does send the body that it declares, that must not pass for the next answer.
      if (hasNoBody(status) && isFramed(head) && headerValue(headers, 'content-length') !== '0')
        this.connection.retire();
      this.head = head;
      this.#resumeParser = resume;
      this.owner.onHead(this, head, false);
    }
    return !this.isPaused;
  }

  onUpgrade(status: number, headers: RawHeaders, socket: Duplex): void {
    this.head = { status, headers, statusText: 'Switching Protocols', version: '1.1' };
    this.end({ socket });
    this.connection.detach();
    this.owner.onHead(this, this.head, false);
  }

  onComplete(trailers: RawHeaders): void {
    if (this.hasEnded) return;
    // undici takes a reset for the end of a body that has no framing, though the reset may have overtaken a part of it.
    const { error } = this.connection;
    if (error !== undefined && this.#mayBeCut(this.head!)) return this.onError(error);
    const ending = { trailers };
    this.end(ending);
    if (error !== undefined) this.connection.retire();
    // The node has answered without the whole body. It may yet read the rest, or reset the connection.
    else if (this.connection.socket!.writableLength > 0 || this.head!.status === CONTENT_TOO_LARGE)
      this.connection.end();
    this.connection.release();
    this.passOn(ending);
  }

  onError(error: Error): void {
    if (this.hasEnded) return;
    // We may be inside the client's own bookkeeping.
    soon(() => this.connection.destroy());
    this.fail(this.#breakageOf(error), isHttp2(error) ? Object.assign(error, { message: SPEAKS_HTTP2 }) : error);
  }

  protected cut(): void {
    this.connection.destroy();
  }

  protected holdProcess(holds: boolean): void {
    this.connection.holdProcess(holds);
  }

  protected resumeReading(): void {
    // Not at once: we may be inside another response's callback, and undici's parser cannot be entered twice.
    soon(() => this.hasEnded || this.isPaused || this.#resumeParser!());
  }

  #dispatch(): void {
    if (this.hasEnded) return;
    this.#isDispatching = true;
    this.connection.dispatch(this.#request, this);
    this.#isDispatching = false;
  }

  /** A node that turns an upload down without reading it always ends with a reset, so there that shows no loss. */
  #mayBeCut(head: Head): boolean {
    const { method, body } = this.#request;
    return !isFramed(head) && !hasNoBody(head.status) && method !== 'HEAD' && (body == null || head.status < 400);
  }

  #breakageOf(error: Error): Breakage {
    const { dialError, isPrivate } = this.connection;
    // This request cannot use HTTP/2, which the others can.
    if (dialError?.code === ONLY_OTHER_PROTOCOLS && (isPrivate || this.#request.upgrade)) return 'bad-request';
    if (dialError !== undefined) return isOwnShortage(dialError) ? 'own-shortage' : 'no-connection';
    if (isBadAnswer(error)) return 'bad-answer';
    if (isCallersMistake(error)) return 'bad-request';
    return this.#isSent ? 'lost' : this.#isDispatching ? 'bad-request' : 'not-sent';
  }
}
