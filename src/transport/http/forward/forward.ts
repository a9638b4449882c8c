/** Passes a request that a `node:http` server has parsed on to a cluster, and the answer back. */
import { type IncomingMessage, ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { AnswerWriter } from './answer-writer.js';
import { endToEnd, onlyHeader, withoutHeader } from '../hop-by-hop.js';
import { decodeHeaders, headerValues, type RawHeaders } from '../raw-headers.js';
import { reset } from '../server/connection.js';
import type { DispatchOptions, Handler } from '../client/undici.js';
import { hasNoBody } from '../client/undici-mends.js';

const UPGRADE_REQUIRED = 426;
const MAX_TUNNEL_LISTENERS = 30;
const UNWANTED_UPLOAD_IDLE_MS = 2000;
/** Chunks come last, if at all. Some gateways say `chunked` twice for one layer of them. */
const PLAIN_CODINGS = /^((identity|chunked)[\s,]+)*chunked$|^(identity[\s,]*)*$/i;
/** A node that merges trailers into the head must not find there what was judged, or dropped, in the head. */
const HEAD_ONLY = /^(host|content-length|(proxy-)?authorization|forwarded|x[-_]real[-_]ip|x[-_]forwarded[-_].*)$/i;
const NON_ASCII = /[^\t\x20-\x7e]/;
const CONTROL_BYTES = /[^\t\x20-\x7e\x80-\xff]/g;

export interface Passage {
  /** How a gateway names itself in `Via`. The agent is no hop, and adds nothing. */
  readonly via: string | undefined;
  /** `options.headers` is a list of names and values in turn, which it may change. */
  dispatch(options: DispatchOptions & { headers: string[] }, handler: Handler): void;
  /** The call failed. If the answer had begun, only `cutShort` can show that. */
  onError(error: Error): void;
}

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

/** `upgradeHead` is what came after the headers of a request for an upgrade. */
export function forward(
  request: IncomingMessage,
  response: ServerResponse,
  passage: Passage,
  upgradeHead?: Buffer,
): void {
  const { headers } = request;
  const body = bodyOf(request);
  const isChunked = body !== null && !Buffer.isBuffer(body) && headers['content-length'] === undefined;
  const given = endToEnd(request.rawHeaders);
  if (passage.via !== undefined) given.push('via', `${request.httpVersion} ${passage.via}`);
  const options = {
    origin: `http://${headers.host}`,
    method: request.method!,
    path: request.url!,
    headers: isChunked ? given : withoutHeader(given, 'trailer'),
    upgrade: upgradeHead && headers.upgrade,
    hostHeader: undefined,
    body,
    trailerLines: isChunked ? () => asLines(fieldsToPassOn(request.rawTrailers).filter(mayTrail)) : undefined,
  };
  passage.dispatch(options, new Forwarding(response, passage, upgradeHead));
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

/** The answer was given without reading the whole upload, whose sender would otherwise wait for good. */
export function discardRest(request: IncomingMessage): void {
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

function bodyOf(request: IncomingMessage): DispatchOptions['body'] {
  if (!hasBody(request)) return null;
  if (request.complete && request.rawTrailers.length === 0) return request.read() as Buffer | null;
  // The request must outlive a refusal, or there would be no connection left to report it on.
  return request.iterator({ destroyOnReturn: false }) as unknown as DispatchOptions['body'];
}

class Forwarding implements Handler {
  readonly #response: ServerResponse;
  readonly #passage: Passage;
  readonly #upgradeHead: Buffer | undefined;
  #resume: (() => void) | undefined;
  #writer: AnswerWriter | undefined;
  #isOver = false;

  constructor(response: ServerResponse, passage: Passage, upgradeHead: Buffer | undefined) {
    this.#response = response;
    this.#passage = passage;
    this.#upgradeHead = upgradeHead;
  }

  onConnect(abort: () => void): void {
    this.#response.on('close', () => {
      if (this.#isOver) return;
      this.#isOver = true;
      abort();
    });
  }

  onHeaders(status: number, raw: RawHeaders, resume: () => void, statusText: string): void {
    const response = this.#response;
    if (status < 200) return this.#inform(status, raw);
    const codings = headerValues(raw, 'transfer-encoding').join();
    // undici takes off only the chunks, and the client would not be told of the other codings.
    if (!PLAIN_CODINGS.test(codings) && !hasNoBody(status) && response.req.method !== 'HEAD')
      throw new Error('The answer has a transfer coding other than chunked');
    this.#resume = resume;
    const headers = this.#headersFor(status, decodeHeaders(raw));
    const reason = NON_ASCII.test(statusText)
      ? Buffer.from(statusText).toString('latin1').replace(CONTROL_BYTES, ' ')
      : statusText;
    response.writeHead(status, reason, withFittingTrailer(headers, status, response.req));
    this.#writer = new AnswerWriter(response);
  }

  onUpgrade(status: number, raw: RawHeaders, node: Duplex): void {
    const response = this.#response;
    const socket = response.socket!;
    this.#isOver = true;
    response.sendDate = false;
    response.writeHead(status, decodeHeaders(raw)).end();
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
    if (this.#writer!.write(chunk)) return true;
    if (this.#resume !== undefined) this.#response.on('drain', this.#resume);
    this.#resume = undefined;
    return false;
  }

  onComplete(trailers: RawHeaders): void {
    const response = this.#response;
    if (trailers.length > 0) response.addTrailers(fieldsToPassOn(decodeHeaders(trailers)));
    this.#writer!.end();
    this.#isOver = true;
    discardRest(response.req);
  }

  onError(error: Error): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#writer?.flush();
    this.#passage.onError(error);
  }

  #headersFor(status: number, given: string[]): string[] {
    const response = this.#response;
    const { via } = this.#passage;
    // RFC 9110, section 8.6.
    const headers = withDispositionFirst(endToEnd(status === 204 ? withoutHeader(given, 'content-length') : given));
    // Node adds a date only where there is none.
    response.sendDate = via !== undefined;
    if (via !== undefined) headers.push('via', `1.1 ${via}`);
    if (status !== UPGRADE_REQUIRED) return headers;
    // The protocols that it asks for are the point of this answer, and a client can get them through us.
    const connection = response.shouldKeepAlive ? 'upgrade' : 'upgrade, close';
    return [...headers, ...onlyHeader(given, 'upgrade'), 'connection', connection];
  }

  /** Node's own methods write only some of these, and `writeEarlyHints` throws for many valid links. */
  #inform(status: number, raw: RawHeaders): void {
    const { headersSent, req: request, socket } = this.#response;
    if (this.#isOver || headersSent || request.httpVersionMinor === 0 || socket?.writableNeedDrain !== false) return;
    // A client that asked for this has had ours, and might send its body twice.
    if (status === 100 && request.headers.expect !== undefined) return;
    const lines = asLines(fieldsToPassOn(decodeHeaders(raw)));
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines}\r\n`, 'latin1');
  }
}

/** For hints and trailers. Our own fields speak for one hop, and a guard takes them only out of the final head. */
function fieldsToPassOn(given: readonly string[]): [string, string][] {
  const fields = endToEnd(given);
  return fields.flatMap((name, i): [string, string][] =>
    i % 2 === 0 && !/^weirgate-/i.test(name) ? [[name, fields[i + 1]!]] : [],
  );
}

const mayTrail = ([name]: [string, string]): boolean => !HEAD_ONLY.test(name);

const asLines = (fields: [string, string][]): string => fields.map(([name, value]) => `${name}: ${value}\r\n`).join('');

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
