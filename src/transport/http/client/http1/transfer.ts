/** A transfer over HTTP/1.1, which has its connection to itself. */
import type { Socket } from 'node:net';
import { isOwnShortage } from '../../../../runtime/descriptors.js';
import { atEndOfTurn } from '../../../../runtime/end-of-turn.js';
import { realTimers } from '../../../../runtime/timers.js';
import { hasNoBody, headerValue } from '../../raw-headers.js';
import type { Head } from '../receiver.js';
import { Transfer, type TransferOwner, type TransferTerms, type WireRequest } from '../transfer.js';
import { errors } from '../undici.js';
import type { Connection, ConnectionUser } from './connection.js';
import type { Parsed, ParseError } from './parser.js';
import { spoilsConnection, writeStreamed, writeWhole } from './writing.js';

const CONTENT_TOO_LARGE = 413;
const ONLY_OTHER_PROTOCOLS = 'ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL';
const NOT_HTTP1 =
  'The answer is not HTTP/1.1. If the node speaks HTTP/2, list it as h2c://host:port, or give its source ?scheme=h2c';

function isFramed({ headers }: Head): boolean {
  return (headerValue(headers, 'content-length') ?? headerValue(headers, 'transfer-encoding')) !== undefined;
}

export class Http1Transfer extends Transfer implements ConnectionUser {
  readonly connection: Connection;
  #request!: WireRequest;
  #stage: 'unsent' | 'sending' | 'written' = 'unsent';
  #bodyTimer: NodeJS.Timeout | undefined;

  constructor(connection: Connection, owner: TransferOwner, terms: TransferTerms) {
    super(owner, terms);
    this.connection = connection;
  }

  get socket(): Socket | undefined {
    return this.connection.socket;
  }

  start(request: WireRequest): void {
    const { connection } = this;
    this.#request = request;
    connection.holdProcess(!this.terms.inBackground);
    // The node may have closed a connection that was used before, or sent what would pass for this request's answer.
    if (connection.parser === undefined) connection.serve(this);
    else atEndOfTurn(this);
  }

  retireConnection(): void {
    this.connection.retire();
  }

  /** Whether the node has all of the request, and has not answered. */
  get awaitsHead(): boolean {
    return this.#stage === 'written' && this.head === undefined && !this.hasEnded;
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

  flush(): void {
    if (this.hasEnded) return;
    if (!this.connection.socket!.writable) return this.startOver();
    this.connection.serve(this);
    this.onOpen();
  }

  // What its connection tells it.

  onOpen(): void {
    const request = this.#request;
    const { body } = request;
    const socket = this.connection.socket!;
    this.connection.parser!.method = request.method;
    if (body === undefined || body instanceof Uint8Array) {
      writeWhole(socket, request, body);
      return this.#onWritten(socket);
    }
    writeStreamed(socket, request, body, () => (this.#stage = 'sending')).then(
      () => this.hasEnded || this.#onWritten(socket),
      (error: unknown) => this.break('bad-request', error as Error),
    );
  }

  onParsed({ interim, head, chunks, trailers, rest, error, hasExcess }: Parsed): void {
    if (interim !== undefined) for (const each of interim) if (!this.hasEnded) this.owner.onInformation?.(each);
    if (this.hasEnded) return;
    if (head !== undefined && head.status < 100)
      return this.#onMalformed({ code: 'HPE_INVALID_STATUS', reason: 'Invalid status code' });
    if (rest !== undefined) return this.#upgrade(head!, rest);
    if (head !== undefined) this.#onHead(head);
    if (chunks !== undefined) for (const chunk of chunks) if (!this.hasEnded) this.onData(chunk);
    if (this.hasEnded) return;
    if (error !== undefined) return this.#onMalformed(error);
    if (hasExcess) this.connection.retire();
    if (trailers !== undefined) return this.#complete(trailers);
    if (this.head !== undefined) this.#awaitMore();
  }

  onClosed(endsBody: boolean): void {
    if (this.hasEnded) return;
    const { dialError, error, isPrivate } = this.connection;
    // A reset may have overtaken a part of the body.
    if (endsBody && (error === undefined || !this.#mayBeCut(this.head!))) return this.#complete([]);
    const cause = error ?? new errors.SocketError('other side closed');
    if (dialError === undefined) return this.break(this.#stage === 'unsent' ? 'not-sent' : 'lost', cause);
    // This request cannot use HTTP/2, which the others can.
    if (dialError.code === ONLY_OTHER_PROTOCOLS && (isPrivate || this.#request.upgrade))
      this.break('bad-request', cause);
    else this.break(isOwnShortage(dialError) ? 'own-shortage' : 'no-connection', cause);
  }

  protected cut(): void {
    realTimers.clearTimeout(this.#bodyTimer);
    this.connection.destroy();
  }

  protected holdProcess(holds: boolean): void {
    this.connection.holdProcess(holds);
  }

  protected resumeReading(): void {
    this.#bodyTimer?.refresh();
    this.connection.socket!.resume();
  }

  #onWritten(socket: Socket): void {
    const { owner } = this;
    this.#stage = 'written';
    if (socket.writableLength === 0) owner.onSent?.();
    else if (socket.writable) socket.write('', () => owner.onSent?.());
  }

  #onHead(head: Head): void {
    const { connection } = this;
    // If it does send the body that it declares, that must not pass for the next answer.
    const isInDoubt = hasNoBody(head.status) && isFramed(head) && headerValue(head.headers, 'content-length') !== '0';
    if (isInDoubt || !connection.parser!.keepsAlive || spoilsConnection(this.#request)) connection.retire();
    this.head = head;
    this.owner.onHead(this, head, false);
  }

  #upgrade(head: Head, rest: Buffer): void {
    const { upgrade, method } = this.#request;
    if (!upgrade && method !== 'CONNECT') return this.break('bad-answer', new errors.SocketError('bad upgrade'));
    this.head = head;
    this.end({ socket: this.connection.detach(rest) });
    this.owner.onHead(this, head, false);
  }

  /** An answer that does not even begin as HTTP is rather one node's fault than the handler's. */
  #onMalformed({ code, reason }: Pick<ParseError, 'code' | 'reason'>): void {
    if (code === 'HPE_HEADER_OVERFLOW') return this.break('bad-answer', new errors.HeadersOverflowError());
    const isOtherProtocol = reason.startsWith('Expected HTTP/');
    const message = isOtherProtocol ? NOT_HTTP1 : `The answer breaks the rules of HTTP/1.1 (${reason})`;
    this.break(isOtherProtocol ? 'lost' : 'bad-answer', new errors.HTTPParserError(message, code.slice('HPE_'.length)));
  }

  #awaitMore(): void {
    const { bodyTimeoutMs } = this.#request;
    if (this.isPaused) this.connection.socket!.pause();
    if (this.#bodyTimer !== undefined) this.#bodyTimer.refresh();
    else if (bodyTimeoutMs > 0) this.#bodyTimer = realTimers.setTimeout(() => this.noteStill(), bodyTimeoutMs).unref();
  }

  #complete(trailers: string[]): void {
    const { connection } = this;
    const socket = connection.socket!;
    const { status, headers } = this.head!;
    const ending = { trailers };
    if (this.#bodyTimer !== undefined) realTimers.clearTimeout(this.#bodyTimer);
    this.end(ending);
    if (connection.error !== undefined || this.#stage !== 'written') connection.retire();
    // The node has answered without the whole body. It may yet read the rest, or reset the connection.
    else if (socket.writableLength > 0 || status === CONTENT_TOO_LARGE) connection.end();
    connection.release(headerValue(headers, 'keep-alive'));
    this.passOn(ending);
  }

  /** A node that turns an upload down without reading it always ends with a reset, so there that shows no loss. */
  #mayBeCut({ status }: Head): boolean {
    return this.#request.body === undefined || status < 400;
  }
}
