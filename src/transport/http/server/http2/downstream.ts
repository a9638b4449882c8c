/** A request that came as a stream of a `node:http2` server. */
import type {
  IncomingHttpHeaders,
  OutgoingHttpHeaders,
  ServerHttp2Stream,
  ServerStreamResponseOptions,
} from 'node:http2';
import type { Answer } from '../../../../guard/observer.js';
import type { Permit } from '../../../../guard/request.js';
import type { Place } from '../../../../policy/queue/line.js';
import { nextTurn, realTimers, soon } from '../../../../runtime/timers.js';
import { GRPC_STATUS, isGrpcType, outcomeOfCode, readCode } from '../../../grpc/wire.js';
import { asFields, endStreamWith } from '../../http2.js';
import { hasReadEnd, interceptResponse, watchClosedStream, watchStreamEnd } from '../../node-patches.js';
import { hasNoBody } from '../../raw-headers.js';
import { listenerFor, setOwner } from '../../stream-events.js';
import type { Downstream, Fields, OnHead, RequestHead, ServedRequest } from '../downstream.js';
import { isOwnHeader } from '../own-headers.js';
import type { Http2Connection } from './connection.js';

/** What a client may send unasked, unless its server has said otherwise. */
const USUAL_WINDOW_BYTES = 64 * 1024;
const UNWANTED_UPLOAD_MS = 2000;
const RESET_CONTENT = 205;

const ignore = (): void => {};
const ON_TRAILERS = listenerFor((self: Http2Downstream, fields: IncomingHttpHeaders, flags: number, raw: string[]) => {
  self.trailers = [fields, flags, raw];
});

export class Http2Downstream implements Downstream {
  static readonly #ON_OVER = listenerFor((self: Http2Downstream) => self.#noteOver());

  readonly body: ServerHttp2Stream;
  readonly request: RequestHead;
  readonly isGrpc: boolean;
  isComplete: boolean;
  /** The arguments of the stream's 'trailers' event, once that has been. */
  trailers: [IncomingHttpHeaders, number, string[]] | undefined;
  /** Cleared once a handler has the stream, and with it the choice. */
  dropsUnread = true;
  /** Goes up whenever a proxy passes on a piece of either body. */
  moves = 0;
  readonly #connection: Http2Connection<Http2Downstream>;
  #place: Place<Http2Downstream> | undefined;
  #served: ServedRequest | undefined;
  #onOver: (() => void)[] | undefined;
  #onHead: OnHead | undefined;
  #ownFields: Fields | undefined;

  /** Gives nothing for a stream that was reset before Node announced it. */
  static of(...args: ConstructorParameters<typeof Http2Downstream>): Http2Downstream | undefined {
    const [stream, , , connection] = args;
    if (!stream.closed && !stream.destroyed) return new Http2Downstream(...args);
    connection.noteReset();
    stream.on('error', ignore).destroy();
    return undefined;
  }

  constructor(
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    rawHeaders: string[],
    connection: Http2Connection<Http2Downstream>,
  ) {
    const { socket } = connection;
    this.body = stream;
    this.request = {
      method: headers[':method'],
      url: headers[':path'],
      httpVersion: '2.0',
      headers,
      rawHeaders,
      socket,
    };
    this.isGrpc = isGrpcType(headers['content-type']);
    this.#connection = connection;
    this.#place = connection.add(this);
    this.isComplete = stream.endAfterHeaders;
    const onOver = Http2Downstream.#ON_OVER;
    setOwner(stream, this);
    stream.on('error', ignore).on('aborted', onOver).on('close', onOver);
    if (this.isComplete) return;
    this.isComplete = hasReadEnd(stream);
    watchStreamEnd(stream, this);
    stream.on('trailers', ON_TRAILERS);
  }

  get hasAnswered(): boolean {
    return this.body.headersSent;
  }

  /** Whether nothing more can be written. */
  get isGone(): boolean {
    return this.body.closed || this.body.destroyed;
  }

  get bytes(): number {
    if (this.body.endAfterHeaders) return 0;
    return Math.min(USUAL_WINDOW_BYTES, Number(this.request.headers['content-length'] ?? Infinity));
  }

  onStreamEnd(isWhole: boolean): void {
    this.isComplete ||= isWhole;
  }

  answerSoFar(): Answer {
    const { aborted, sentHeaders, sentTrailers } = this.body as Partial<ServerHttp2Stream>;
    const code = this.isGrpc ? (sentTrailers?.[GRPC_STATUS] ?? sentHeaders?.[GRPC_STATUS]) : undefined;
    const isWhole = sentHeaders !== undefined && aborted === false;
    return {
      status: sentHeaders && Number(sentHeaders[':status'] ?? 200),
      grpcStatus: code === undefined ? undefined : readCode(String(code)),
      isWhole,
      isBroken: this.isGrpc && isWhole && code === undefined,
    };
  }

  watch(served: ServedRequest): void {
    this.#served = served;
  }

  /** `listener` is called when the answer has been sent, or no longer can be. */
  onceOver(listener: () => void): void {
    (this.#onOver ??= []).push(listener);
  }

  firstWaiting(): undefined {}

  /** A reset is the client's word that it does not want the request run. */
  reconsiderHangUp(): void {}

  outlastUpload(): void {}

  closeAfter(): boolean {
    return false;
  }

  answer(status: number, fields: string[], body?: string | Buffer, trailers?: Fields): void {
    if (this.isGone) return;
    const stream = this.body;
    const endStream = body === undefined || this.takesNoBody(status);
    this.respond(status, fields, { endStream, waitForTrailers: trailers !== undefined });
    if (trailers !== undefined) this.sendTrailers(trailers, body);
    else if (!endStream) stream.end(body);
    this.discardRest();
  }

  respond(status: number, fields: string[], options: ServerStreamResponseOptions): void {
    const headers = asFields(fields, { ':status': status });
    this.body.respond(this.#withOwnHeaders(headers), options);
  }

  takesNoBody(status: number): boolean {
    return hasNoBody(status) || status === RESET_CONTENT || this.request.method === 'HEAD';
  }

  /** Ends an answer that waits for them. A gRPC client looks there for our notices. */
  sendTrailers(trailers: OutgoingHttpHeaders, last?: string | Buffer): void {
    endStreamWith(this.body, () => (this.isGrpc ? Object.assign(trailers, this.#ownFields) : trailers), last);
  }

  /** For once it has been answered. A client that goes on sending is told to stop (RFC 9113, section 8.1). */
  discardRest(): void {
    const stream = this.body;
    if (stream.endAfterHeaders || stream.readableEnded) return;
    const discard = (): void => {
      while (stream.read() !== null);
    };
    stream.on('readable', discard);
    discard();
    if (this.isComplete) return;
    const timer = realTimers.setTimeout(
      () => (stream.writableFinished ? stream.close() : timer.refresh()),
      UNWANTED_UPLOAD_MS,
    );
    stream.once('close', () => realTimers.clearTimeout(timer));
  }

  ownHead(onHead: OnHead): void {
    this.#onHead = onHead;
  }

  interceptHead(): void {
    interceptResponse(this.body, (given) => this.#withOwnHeaders({ ...given }));
  }

  closePermit(permit: Permit, awaitWork: () => () => void): void {
    const stream = this.body;
    if (stream.headersSent && !stream.aborted) return permit.close();
    // Resets are so cheap that a client could otherwise start any number of handlers.
    permit.closeAtWork();
    const letGo = this.isComplete && !stream.headersSent ? awaitWork() : undefined;
    const onEnd = (): void => {
      letGo?.();
      permit.settle('success');
      permit.close();
    };
    stream.on('pipe', onEnd).on('unpipe', onEnd);
    // Once Node has done with it.
    nextTurn(() => watchClosedStream(stream, onEnd));
  }

  /** Changes what it is given. */
  #withOwnHeaders(headers: OutgoingHttpHeaders): OutgoingHttpHeaders {
    if (this.#onHead === undefined) return headers;
    const code = this.isGrpc ? headers[GRPC_STATUS] : undefined;
    const hasFailed =
      Number(headers[':status']) >= 500 || (code !== undefined && outcomeOfCode(readCode(String(code))) === 'failure');
    for (const name in headers) if (isOwnHeader(name)) delete headers[name];
    return Object.assign(headers, (this.#ownFields = this.#onHead(hasFailed)));
  }

  #noteOver(): void {
    if (this.#place === undefined) return;
    const stream = this.body;
    this.#connection.remove(this.#place);
    if (stream.aborted) this.#connection.noteReset();
    this.#place = undefined;
    setOwner(stream, undefined);
    if (this.#onOver !== undefined) for (const listener of this.#onOver) listener();
    this.#served?.onOver();
    // After a reset with no error, Node keeps a stream until all that it brought has been read.
    if (stream.aborted && this.dropsUnread) soon(() => stream.destroy());
  }
}
