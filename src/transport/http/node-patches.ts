/**
 * Every method of Node's that we replace, because Node has no hook for what we need. Each patch is on one object, never
 * on a prototype. When a new major of Node comes out, this is the file to check.
 */
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

type Emit = (event: string, ...args: unknown[]) => boolean;

/** Gets each event before any listener, whoever added that and when. */
export function interceptEvents(
  server: Server,
  intercept: (emit: Emit, event: string, args: unknown[]) => boolean,
): void {
  const emit = server.emit.bind(server) as Emit;
  server.emit = (event: string, ...args: unknown[]) => intercept(emit, event, args);
}

/** `edit` is called as the head is written, by whatever means, and returns the headers to write in place of those given. */
export function interceptHead(response: ServerResponse, edit: (status: number, given: unknown) => unknown): void {
  const { writeHead } = response as { writeHead: (this: ServerResponse, ...args: unknown[]) => ServerResponse };
  const ours = (status: number, second?: unknown, third?: unknown): ServerResponse => {
    if (response.headersSent) return writeHead.call(response, status, second, third);
    if (typeof second === 'string') return writeHead.call(response, status, second, edit(status, third));
    return writeHead.call(response, status, edit(status, third ?? second));
  };
  response.writeHead = ours;
  // Node's old name for the same method would go round ours.
  if ('writeHeader' in response) response.writeHeader = ours;
}

/** For a response whose client has left. Node then writes no head and emits nothing, whatever the handler does. */
export function watchClosedResponse(response: ServerResponse, onEnd: () => void, onDestroy?: () => void): void {
  const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
  const destroy = response.destroy.bind(response);
  response.end = ((...args: unknown[]) => (onEnd(), end(...args))) as ServerResponse['end'];
  if (onDestroy !== undefined) response.destroy = (error) => (onDestroy(), destroy(error));
}

type Push = (chunk: Buffer | null) => boolean;

/** Stands between the parser and the request's readers. `wrap` is given the way to them. */
export function interceptBody(request: IncomingMessage, wrap: (push: Push) => Push): void {
  request.push = wrap(request.push.bind(request));
}

/** Asks `holdsBack` when the client closes or resets. If it says yes, Node hears of that only through `passOn`. */
export function interceptHangUp(socket: Socket, holdsBack: (passOn: () => void) => boolean): void {
  const [push, destroy] = [socket.push.bind(socket), socket.destroy.bind(socket)];
  socket.push = (chunk: unknown, encoding?: BufferEncoding): boolean => {
    // A stream sees its end only when it is read.
    const isHeld = chunk === null && holdsBack(() => (push(null), socket.read(0)));
    return !isHeld && push(chunk, encoding);
  };
  socket.destroy = (error?: NodeJS.ErrnoException): Socket => {
    const isReset = error?.syscall === 'read' || error?.syscall === 'write';
    return isReset && holdsBack(() => destroy(error)) ? socket : destroy(error);
  };
}

/** Calls `instead` where Node would close the connection, once its last response has been sent. */
export function interceptClose(socket: Socket, instead: (close: () => void) => void): void {
  const close = socket.destroySoon.bind(socket);
  socket.destroySoon = () => instead(close);
}

/** Every `server.close()` would otherwise close them at once, with a request perhaps on its way. */
export function keepIdleConnections(server: Server): void {
  server.closeIdleConnections = () => {};
}

type Written = (error?: Error | null) => void;

/**
 * A node that answers without reading an upload resets the connection, and Node would end the socket on the next write,
 * with the answer unread (RFC 9112, section 9.5). So that write never ends, and reading finds the answer or the reset.
 * Returns the function that undoes this.
 */
export function readPastWriteErrors(socket: Socket, onError: (error: Error) => void): () => void {
  const [write, writev] = [socket._write.bind(socket), socket._writev!.bind(socket)];
  const unlessReset =
    (done: Written): Written =>
    (error) => {
      const code = (error as NodeJS.ErrnoException | null | undefined)?.code;
      if (code === 'EPIPE' || code === 'ECONNRESET') onError(error!);
      else done(error);
    };
  socket._write = (chunk, encoding, done) => write(chunk, encoding, unlessReset(done));
  socket._writev = (chunks, done) => writev(chunks, unlessReset(done));
  return () => void Object.assign(socket, { _write: write, _writev: writev });
}

const LAST_CHUNK = '\r\n0\r\n\r\n';

/** For just before undici ends a streamed body, which it can do only without trailers. `lines` each end in CRLF. */
export function endWithTrailers(socket: Socket, lines: string): void {
  const write = socket.write.bind(socket);
  socket.write = (ending: string) => {
    socket.write = write;
    // With no chunk before it, this is the whole head, of a request that has no body.
    const before =
      ending === LAST_CHUNK ? '' : ending.replace(/(content-length: 0\r\n)?\r\n$/, 'transfer-encoding: chunked\r\n');
    return write(`${before}\r\n0\r\n${lines}\r\n`, 'latin1');
  };
}
