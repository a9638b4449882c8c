/** Passes a request that a `node:http` server has parsed on to a cluster, and the answer back. */
import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { decodeHeaders } from './raw-headers.js';
import type { DispatchOptions, Handler } from './undici.js';

/** RFC 9110, section 7.6.1. `Expect` is answered by the server that parsed the request. */
const HOP_BY_HOP = ['connection', 'expect', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade'];

const UNWANTED_UPLOAD_IDLE_MS = 2000;

/** `onError` hears of a call that failed before any answer. A body that breaks later cuts the connection. */
export type Dispatch = (options: DispatchOptions, handler: Handler) => void;

export function forward(
  dispatch: Dispatch,
  request: IncomingMessage,
  response: ServerResponse,
  onError: (error: Error) => void,
  upgrade?: { readonly protocol: string; readonly accept: NonNullable<Handler['onUpgrade']> },
): void {
  const { headers } = request;
  const hasBody = headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
  const options = {
    origin: `http://${headers.host}`,
    method: request.method!,
    path: request.url!,
    headers: endToEnd(request.rawHeaders),
    upgrade: upgrade?.protocol,
    // The request must outlive a refusal, or there would be no connection left to report it on.
    body: hasBody ? request.iterator({ destroyOnReturn: false }) : null,
  } as DispatchOptions;

  let isOver = false;
  dispatch(options, {
    onConnect: (abort) => response.once('close', () => isOver || abort()),
    onHeaders(status, raw, resume, statusText) {
      if (status < 200) return;
      response.sendDate = false;
      response.on('drain', resume);
      response.writeHead(status, Buffer.from(statusText).toString('latin1'), endToEnd(decodeHeaders(raw)));
      // Sends the headers now. `flushHeaders` would encode their bytes a second time, as UTF-8.
      response.write('', 'latin1');
    },
    onUpgrade(status, raw, socket) {
      isOver = true;
      upgrade!.accept(status, raw, socket);
    },
    onData: (chunk) => response.write(chunk),
    onComplete(trailers) {
      isOver = true;
      const decoded = decodeHeaders(trailers);
      response.addTrailers(
        decoded.flatMap((name, i): [string, string][] => (i % 2 === 0 ? [[name, decoded[i + 1]!]] : [])),
      );
      response.end();
      if (hasBody && !request.readableEnded) discardRest(request);
    },
    onError(error) {
      isOver = true;
      if (response.headersSent) response.destroy();
      else onError(error);
    },
  });
}

export function forwardUpgrade(
  dispatch: Dispatch,
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
  onError: (error: Error) => void,
): void {
  // For the case that the node declines, and gives an ordinary answer.
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket as Socket);
  response.on('finish', () => socket.end());
  socket.on('drain', () => response.emit('drain')).on('error', () => socket.destroy());

  forward(dispatch, request, response, onError, {
    protocol: request.headers.upgrade!,
    accept(status, raw, node) {
      const lines = decodeHeaders(raw).map((part, i) => (i % 2 === 0 ? `${part}: ` : `${part}\r\n`));
      socket.write(`HTTP/1.1 ${status} Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
      node.write(head);
      pipeline(socket, node, socket, () => {
        socket.destroy();
        node.destroy();
      });
    },
  });
}

/** The node answered without reading the whole upload, whose sender would otherwise wait for good. */
function discardRest(request: IncomingMessage): void {
  const { socket } = request;
  const discard = (): void => {
    while (request.read() !== null);
  };
  request.on('readable', discard);
  discard();
  if (request.complete) return;
  // Node's client stops feeding a piped upload once it has its answer, and only a close then releases the two.
  request.setTimeout(UNWANTED_UPLOAD_IDLE_MS, () => socket.end()).once('end', () => socket.setTimeout(0));
}

function endToEnd(headers: readonly string[]): string[] {
  const dropped = [...HOP_BY_HOP];
  for (let i = 0; i < headers.length; i += 2) {
    if (headers[i]!.toLowerCase() === 'connection') dropped.push(...headers[i + 1]!.toLowerCase().split(/\s*,\s*/));
  }
  return headers.filter((_, i) => !dropped.includes(headers[i - (i % 2)]!.toLowerCase()));
}
