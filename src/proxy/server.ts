/** A listener's server. It hands on HTTP/1.1 requests of every kind in one form, one at a time for each connection. */
import { createServer, IncomingMessage, METHODS, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { hasBody, responseToUpgrade } from '../transport/http/forward/http1.js';
import type { TlsOptions } from '../transport/http/client/options.js';
import type { Limits } from './limits.js';
import { answerOnSocket } from './own-answers.js';
import { divertHttp2 } from './versions.js';

export type OnRequest = (
  request: IncomingMessage,
  response: ServerResponse,
  awaitsContinue: boolean,
  upgradeHead: Buffer | undefined,
) => void;

const ALLOWED = METHODS.filter((method) => method !== 'CONNECT').join(', ');
const STATUS_OF_FAULT: Readonly<Record<string, number>> = {
  ERR_HTTP_REQUEST_TIMEOUT: 408,
  HPE_CHUNK_EXTENSIONS_OVERFLOW: 413,
  HPE_HEADER_OVERFLOW: 431,
};
const MAX_PIPELINED = 256;
const ABSOLUTE_TARGET = /^https?:\/\/(?:[^/?#@]*@)?([^/?#]+)\/?(.*)$/is;

/**
 * Node asks `upgrade` whether to stop parsing and give the socket away. An upgrade is only an offer, so two kinds are
 * served as plain requests: one with a body, which would be left unparsed, and one to HTTP/2, whose tunnel would carry
 * requests past every route and limit.
 */
class ProxiedRequest extends IncomingMessage {
  // Declared only, because Node's constructor sets it before a field of ours would be made.
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    if (!this.offersUpgrade || this.method === 'CONNECT') return this.offersUpgrade;
    return !hasBody(this) && this.httpVersionMinor > 0 && !/\bh2c?\b|\bhttp\/2/i.test(this.headers.upgrade ?? '');
  }

  set upgrade(value: boolean) {
    this.offersUpgrade = value;
  }
}

export function createListenerServer(
  tls: TlsOptions | undefined,
  limits: Limits,
  onRequest: OnRequest,
  toHttp2: (socket: Socket) => void,
  onMalformed: (socket: Socket, status: number, words: string) => void,
): Server {
  const options = {
    IncomingMessage: ProxiedRequest,
    connectionsCheckingInterval: 500,
    // The relay turns such a request down, and says why.
    requireHostHeader: false,
    // Finds the dead peer of a quiet stream or tunnel.
    keepAlive: true,
    keepAliveInitialDelay: 60_000,
  };
  const handshake = { requestCert: tls?.ca !== undefined, rejectUnauthorized: true, ALPNProtocols: ['h2', 'http/1.1'] };
  const server =
    tls === undefined
      ? createServer(options)
      : createTlsServer({ ...options, ...tls, ...handshake, handshakeTimeout: limits.headersTimeoutMs });
  divertHttp2(server, toHttp2);

  const pipelined = new WeakMap<object, number>();
  const begin: OnRequest = (request, response, awaitsContinue, upgradeHead) => {
    if (response.socket === null) return defer(request, response, awaitsContinue);
    if (!request.url!.startsWith('/')) takeHostFromTarget(request);
    onRequest(request, response, awaitsContinue, upgradeHead);
  };
  // Run together, pipelined requests could overtake each other on the nodes, and their answers would pile up here.
  const defer = (request: IncomingMessage, response: ServerResponse, awaitsContinue: boolean): void => {
    const { socket } = request;
    const count = (by: number): number => pipelined.set(socket, (pipelined.get(socket) ?? 0) + by).get(socket)!;
    if (count(1) > MAX_PIPELINED) return void socket.destroy();
    response.once('socket', () => {
      count(-1);
      // After Node has finished assigning the socket, or an answer given at once would be flushed twice.
      process.nextTick(() => socket.destroyed || begin(request, response, awaitsContinue, undefined));
    });
  };

  return server
    .on('request', (request, response) => begin(request, response, false, undefined))
    .on('checkContinue', (request, response) => begin(request, response, true, undefined))
    .on('checkExpectation', (request, response) => begin(request, response, false, undefined))
    .on('upgrade', (request, socket, head) => {
      const response = responseOrClose(request, socket);
      if (response !== undefined) begin(request, response, false, head);
    })
    .on('connect', (_, socket) => answerOnSocket(socket, 405, 'allow', ALLOWED))
    .on('clientError', ({ code = '', message }: NodeJS.ErrnoException, socket) => {
      // As Node would, but with our `Proxy-Status`. Nothing may be written into an answer that has begun.
      const { _httpMessage: response } = socket as { _httpMessage?: ServerResponse | null };
      if (!socket.writable || response?.headersSent === true) return void socket.destroy();
      const status = STATUS_OF_FAULT[code] ?? 400;
      // A client that ends in the middle of its request has only left.
      if (code.startsWith('HPE_') && code !== 'HPE_INVALID_EOF_STATE') onMalformed(socket as Socket, status, message);
      answerOnSocket(socket, status);
    });
}

/** An upgrade that is pipelined behind an unfinished answer cannot have the socket. */
function responseOrClose(request: IncomingMessage, socket: Duplex): ServerResponse | undefined {
  try {
    return responseToUpgrade(request, socket);
  } catch {
    return void socket.destroy();
  }
}

/** RFC 9112, section 3.2.2. The host only ever chooses among routes, and is never connected to. */
function takeHostFromTarget(request: IncomingMessage): void {
  const [, host, rest] = ABSOLUTE_TARGET.exec(request.url!) ?? [];
  if (host === undefined) return;
  request.headers.host = host;
  request.url = `/${rest}`;
}
