/** Passes a request that a `node:http` server has parsed on to a cluster, and the answer back. */
import { type IncomingMessage, ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { AnswerWriter } from './answer-writer.js';
import type { Head, Receiver } from '../client/receiver.js';
import { asLines, endToEnd, onlyHeader, withoutHeader } from '../hop-by-hop.js';
import { hasNoBody, headerValue, indexOfHeader, type RawHeaders } from '../raw-headers.js';
import { reset } from '../server/http1/connection.js';
import type { Http1Downstream } from '../server/http1/downstream.js';
import {
  fieldsToPassOn,
  type ForwardedRequest,
  type Forwarding,
  headersForClient,
  type Passage,
  trailersForNode,
} from './passage.js';

const UPGRADE_REQUIRED = 426;
const MAX_TUNNEL_LISTENERS = 30;
const UNWANTED_UPLOAD_IDLE_MS = 2000;
const CONTROL_BYTES = /[^\t\x20-\x7e\x80-\xff]/g;

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

/** Node makes no response for an upgrade, but one is needed to accept it, and for the case that it is declined. */
export function responseToUpgrade(request: IncomingMessage, socket: Duplex): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket as Socket);
  response.on('finish', () => response.statusCode === 101 || socket.end(() => socket.destroy()));
  socket.on('drain', () => response.emit('drain')).on('error', () => socket.destroy());
  // Node no longer watches this socket for a client that leaves or stands still.
  socket.on('end', () => response.headersSent || socket.destroy());
  socket.on('timeout', () => response.statusCode === 101 || response.emit('timeout'));
  return response;
}

/** Ends an answer so that its reader cannot take it for whole. */
export function cutShort(response: ServerResponse): void {
  // What has arrived is passed on first.
  response.uncork();
  if (response.socket !== null && response.req.httpVersionMinor === 0) reset(response.socket);
  response.destroy();
}

function discardRest(request: IncomingMessage): void {
  if (request.readableEnded || !hasBody(request)) return;
  const { socket } = request;
  const discard = (): void => {
    while (request.read() !== null);
  };
  request.on('readable', discard);
  discard();
  if (request.complete) return;
  // Node's client stops feeding a piped upload once it has its answer, and only a close then releases the two.
  request.setTimeout(UNWANTED_UPLOAD_IDLE_MS, () => socket.end(() => socket.destroy()));
  // The next request may be under way on this connection by then.
  request.once('end', () => socket.timeout === UNWANTED_UPLOAD_IDLE_MS && socket.setTimeout(0));
}

function bodyOf(request: IncomingMessage): ForwardedRequest['body'] {
  if (!hasBody(request)) return null;
  if (request.complete && request.rawTrailers.length === 0) return request.read() as Buffer | null;
  // The request must outlive a refusal, or there would be no connection left to report it on.
  return request.iterator({ destroyOnReturn: false }) as unknown as ForwardedRequest['body'];
}

export class Http1Forwarding implements Forwarding, Receiver {
  readonly request: IncomingMessage;
  readonly isGrpc = false;
  readonly #response: ServerResponse;
  readonly #awaitsContinue: boolean;
  readonly #upgradeHead: Buffer | undefined;
  readonly #downstream: Http1Downstream | undefined;
  #passage!: Passage;
  #resume: (() => void) | undefined;
  #writer: AnswerWriter | undefined;
  #bytesLeft = Infinity;
  #isOver = false;

  /** `upgradeHead` is what came after the headers of a request for an upgrade. */
  constructor(to: Http1Downstream | ServerResponse, awaitsContinue: boolean, upgradeHead: Buffer | undefined) {
    const response = to instanceof ServerResponse ? to : to.response;
    this.#downstream = to instanceof ServerResponse ? undefined : to;
    this.request = response.req;
    this.#response = response;
    this.#awaitsContinue = awaitsContinue;
    this.#upgradeHead = upgradeHead;
  }

  get client(): Socket {
    return this.request.socket;
  }

  get isGone(): boolean {
    return this.request.socket.destroyed;
  }

  fault(): ReturnType<Forwarding['fault']> {
    const { headers, rawHeaders, httpVersionMinor } = this.request;
    const coding = headers['transfer-encoding'];
    // RFC 9112, section 3.2. Node keeps the first, but whatever stands in front of us may have gone by another.
    if (indexOfHeader(rawHeaders, 'host', indexOfHeader(rawHeaders, 'host') + 2) > 1)
      return { status: 400, words: 'more than one Host' };
    if (httpVersionMinor > 0 && indexOfHeader(rawHeaders, 'host') < 0) {
      this.#response.shouldKeepAlive = false;
      return { status: 400, words: 'no Host' };
    }
    if (httpVersionMinor > 0 && headers.expect !== undefined && !/\b100-continue\b/i.test(headers.expect))
      return { status: 417, words: 'unknown expectation' };
    if (coding === undefined) return undefined;
    // RFC 9112, section 6.1: whatever stands in front of us may have seen another end of this request.
    if (httpVersionMinor === 0) {
      this.#response.shouldKeepAlive = false;
      return { status: 400, words: 'HTTP/1.0 has no transfer codings' };
    }
    // Node takes off only the chunks, and the node would not be told of the other codings.
    return coding.toLowerCase() === 'chunked' ? undefined : { status: 501, words: 'unknown transfer coding' };
  }

  forward(passage: Passage): void {
    const { request } = this;
    const { headers } = request;
    this.#passage = passage;
    if (this.#awaitsContinue) this.#response.writeContinue();
    const body = bodyOf(request);
    const isChunked = body !== null && !Buffer.isBuffer(body) && headers['content-length'] === undefined;
    const given = endToEnd(request.rawHeaders);
    if (passage.via !== undefined) given.push('via', `${request.httpVersion} ${passage.via}`);
    const options: ForwardedRequest = {
      origin: `http://${headers.host}`,
      method: request.method!,
      path: request.url!,
      headers: isChunked ? given : withoutHeader(given, 'trailer'),
      upgrade: this.#upgradeHead && headers.upgrade,
      hostHeader: undefined,
      body,
      trailers: isChunked ? () => trailersForNode(request.rawTrailers) : undefined,
    };
    passage.dispatch(options, this);
  }

  cutShort(): void {
    cutShort(this.#response);
  }

  discardRest(): void {
    discardRest(this.request);
  }

  onceOver(listener: () => void): void {
    this.#response.on('close', listener);
  }

  // What the call tells it.

  onConnect(abort: () => void): void {
    this.#response.on('close', () => {
      if (this.#isOver) return;
      this.#isOver = true;
      abort();
    });
  }

  /** Node's own methods write only some of these, and `writeEarlyHints` throws for many valid links. */
  onInformation({ status, headers }: Head): void {
    const { headersSent, req: request, socket } = this.#response;
    if (this.#isOver || headersSent || request.httpVersionMinor === 0 || socket?.writableNeedDrain !== false) return;
    // A client that asked for this has had ours, and might send its body twice.
    if (status === 100 && request.headers.expect !== undefined) return;
    const lines = asLines(fieldsToPassOn(headers));
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines}\r\n`, 'latin1');
  }

  onHead(head: Head, resume: () => void): void {
    const response = this.#response;
    const { status, statusText } = head;
    const headers = this.#headersFor(head);
    this.#resume = resume;
    const reason = statusText.replace(CONTROL_BYTES, ' ');
    response.writeHead(status, reason, this.#owned(status, withFittingTrailer(headers, status, response.req)));
    this.#writer = new AnswerWriter(response);
    if (head.version !== '2') return;
    const isEmpty = hasNoBody(status) || this.request.method === 'HEAD';
    this.#bytesLeft = isEmpty ? 0 : Number(headerValue(headers, 'content-length') ?? Infinity);
    this.#endIfWhole();
  }

  onUpgrade({ status, headers }: Head, node: Duplex): void {
    const response = this.#response;
    const socket = response.socket!;
    this.#isOver = true;
    response.sendDate = false;
    response.writeHead(status, this.#owned(status, headers)).end();
    response.detachSocket(socket);
    response.emit('close');
    node.write(this.#upgradeHead!);
    // Each socket is in the pipeline twice over, and past ten listeners Node would log a warning for every tunnel.
    for (const each of [socket, node]) each.setMaxListeners(MAX_TUNNEL_LISTENERS);
    pipeline(socket, node, socket, () => {
      socket.destroy();
      node.destroy();
    });
  }

  onData(chunk: Buffer): boolean {
    if (this.#isOver) return true;
    const keepsUp = this.#writer!.write(chunk);
    this.#bytesLeft -= chunk.length;
    if (this.#endIfWhole() || keepsUp) return true;
    if (this.#resume !== undefined) this.#response.on('drain', this.#resume);
    this.#resume = undefined;
    return false;
  }

  onComplete(trailers: RawHeaders): void {
    const response = this.#response;
    if (trailers.length > 0) response.addTrailers(inPairs(fieldsToPassOn(trailers)));
    if (!this.#isOver) this.#writer!.end();
    this.#isOver = true;
    discardRest(response.req);
  }

  onError(error: Error): void {
    if (this.#bytesLeft <= 0) return this.discardRest();
    if (this.#isOver) return;
    this.#isOver = true;
    this.#writer?.flush();
    this.#passage.onError(error);
  }

  /**
   * Over HTTP/2 a node may end its stream well after the last byte that it declared. Our client has its answer by then,
   * and the next request on its connection would wait for that end, or be lost with the stream.
   */
  #endIfWhole(): boolean {
    if (this.#bytesLeft > 0) return false;
    this.#writer!.end();
    return (this.#isOver = true);
  }

  #owned(status: number, headers: string[]): string[] {
    return this.#downstream?.editHead(status, headers) ?? headers;
  }

  #headersFor(head: Head): string[] {
    const response = this.#response;
    const { via } = this.#passage;
    const headers = withDispositionFirst(headersForClient(head, this.request.method!, via));
    // Node adds a date only where there is none.
    response.sendDate = via !== undefined;
    if (head.status !== UPGRADE_REQUIRED) return headers;
    // The protocols that it asks for are the point of this answer, and a client can get them through us.
    const connection = response.shouldKeepAlive ? 'upgrade' : 'upgrade, close';
    return [...headers, ...onlyHeader(head.headers, 'upgrade'), 'connection', connection];
  }
}

const inPairs = (fields: string[]): [string, string][] =>
  fields.flatMap((name, i): [string, string][] => (i % 2 === 0 ? [[name, fields[i + 1]!]] : []));

/** After a `Content-Length`, Node reads a file name's bytes as UTF-8, and then changes them or throws. */
function withDispositionFirst(headers: string[]): string[] {
  const others = withoutHeader(headers, 'content-disposition');
  if (others === headers) return headers;
  return [...onlyHeader(headers, 'content-disposition'), ...others];
}

/** Node throws if `Trailer` stands in an answer that is not sent in chunks. */
function withFittingTrailer(
  headers: string[],
  status: number,
  { method, httpVersionMinor }: IncomingMessage,
): string[] {
  const without = withoutHeader(headers, 'trailer');
  if (without === headers || httpVersionMinor === 0 || method === 'HEAD' || hasNoBody(status)) return without;
  return withoutHeader(headers, 'content-length') === headers ? headers : without;
}
