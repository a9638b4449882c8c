/**
 * Every method of Node's that we replace, because Node has no hook for what we need. Each patch is on one object, never
 * on a prototype. When a new major of Node comes out, this is the file to check.
 */
import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { Http2Session, Http2Stream, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { Readable } from 'node:stream';
import { asFields } from './http2.js';

type Emit = (event: string, ...args: unknown[]) => boolean;

/** Gets each event before any listener, whoever added that and when. */
export function interceptEvents(
  emitter: EventEmitter,
  intercept: (emit: Emit, event: string, args: unknown[]) => boolean,
): void {
  const emit = emitter.emit.bind(emitter) as Emit;
  emitter.emit = (event: string, ...args: unknown[]) => intercept(emit, event, args);
}

interface HeadEditor {
  /** Called as the head is written, by whatever means. Returns the headers to write in place of those given. */
  editHead(status: number, given: unknown): unknown;
}

export function interceptHead(response: ServerResponse, editor: HeadEditor): void {
  const { writeHead } = response as { writeHead: (this: ServerResponse, ...args: unknown[]) => ServerResponse };
  const ours = (status: number, second?: unknown, third?: unknown): ServerResponse => {
    if (response.headersSent) return writeHead.call(response, status, second, third);
    if (typeof second === 'string') return writeHead.call(response, status, second, editor.editHead(status, third));
    return writeHead.call(response, status, editor.editHead(status, third ?? second));
  };
  response.writeHead = ours;
  // Node's old name for the same method would go round ours.
  if ('writeHeader' in response) response.writeHeader = ours;
}

/** For a response whose client has left. Node then writes no head and emits nothing. `onEnd` may come twice. */
export function watchClosedResponse(response: ServerResponse, onEnd: () => void, onDestroy?: () => void): void {
  const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
  const destroy = response.destroy.bind(response);
  response.end = ((...args: unknown[]) => (onEnd(), end(...args))) as ServerResponse['end'];
  // `response.end(await work())` has looked the method up already. Node's own sets this flag.
  let isFinished = false;
  const set = (value: boolean): void => {
    isFinished = value;
    if (value) onEnd();
  };
  Object.defineProperty(response, 'finished', { get: () => isFinished, set });
  if (onDestroy !== undefined) response.destroy = (error) => (onDestroy(), destroy(error));
}

type Push = (chunk: Buffer | null) => boolean;

/** Stands between the parser and the request's readers. `wrap` is given the way to them. */
export function interceptBody(request: Readable, wrap: (push: Push) => Push): void {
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
  Object.assign(server, { closeIdleConnections: () => {} });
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

const END_WATCHER = Symbol('weirgate.endWatcher');

interface EndWatcher {
  onStreamEnd(isWhole: boolean): void;
}

type Watched = Http2Stream & { [END_WATCHER]?: EndWatcher | undefined };

/**
 * Tells, once, whether the peer ended its side of a stream or the stream was cut. Node ends the readable side in both
 * cases, and a reset may even carry the code of no error. Only for a cut has it closed the stream first.
 */
export function watchStreamEnd(stream: Http2Stream, watcher: EndWatcher): void {
  (stream as Watched)[END_WATCHER] = watcher;
  stream.push = pushAndTell;
}

function pushAndTell(this: Watched, chunk: unknown): boolean {
  const watcher = this[END_WATCHER];
  if (chunk === null && watcher !== undefined) {
    this[END_WATCHER] = undefined;
    watcher.onStreamEnd(!this.closed && !this.destroyed);
  }
  return Readable.prototype.push.call(this, chunk);
}

/** Whether the peer's end came before the stream was announced, as with bytes that were read to learn their version. */
export function hasReadEnd(stream: Http2Stream): boolean {
  return (Reflect.get(stream, '_readableState') as { readonly ended: boolean }).ended && !stream.closed;
}

/** What a session shows is a stand-in, which is slow and throws once the session has closed. It binds its methods. */
export const socketUnder = (session: Http2Session): Socket => session.socket.valueOf() as Socket;

type EditHeaders = (given: OutgoingHttpHeaders | undefined) => OutgoingHttpHeaders;

/** As `interceptHead`, for a stream. The compatibility API and a first `write` both come this way. */
export function interceptResponse(stream: ServerHttp2Stream, edit: EditHeaders): void {
  const node = Object.getPrototypeOf(stream) as ServerHttp2Stream;
  const edited: EditHeaders = (given) => {
    if (stream.headersSent) return given!;
    // From Node 22 on, they may be names and values in turn.
    return edit(Array.isArray(given) ? asFields(given as string[]) : given);
  };
  stream.respond = (headers, options) => node.respond.call(stream, edited(headers as never), options);
  stream.respondWithFD = (fd, headers, options) => node.respondWithFD.call(stream, fd, edited(headers), options);
  stream.respondWithFile = (path, headers, options) =>
    node.respondWithFile.call(stream, path, edited(headers), options);
}

const SIGNS_OF_ANSWERING = ['respond', 'end', 'close', 'closed', 'destroyed', 'aborted', 'writable', 'headRequest'];

/**
 * For a stream that its client has reset. To answer on it throws, so a handler that has done its work either tries, or
 * first looks whether it may. The compatibility API looks for it, at `headRequest`.
 */
export function watchClosedStream(stream: ServerHttp2Stream, onEnd: () => void): void {
  const node = Object.getPrototypeOf(stream) as object;
  for (const name of SIGNS_OF_ANSWERING) {
    const get = (): unknown => (onEnd(), Reflect.get(node, name, stream));
    Object.defineProperty(stream, name, { configurable: true, get, set: () => {} });
  }
}
