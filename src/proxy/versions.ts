/** Serves HTTP/2 beside HTTP/1.1 on one port. Under TLS the handshake tells them apart, and otherwise the first bytes. */
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer, type TLSSocket } from 'node:tls';

/** RFC 9113, section 3.4. No request of HTTP/1.1 begins so. */
const PREFACE = Buffer.from('PRI * HTTP/2.0');
const TIMED_OUT = 'HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n';

type Take = (socket: Socket) => void;

/** For a server that has no listeners but Node's own. */
export function divertHttp2(server: Server, toHttp2: Take): void {
  const isTls = server instanceof TlsServer;
  const event = isTls ? 'secureConnection' : 'connection';
  const [parse] = server.listeners(event) as Take[];
  const toHttp1: Take = (socket) => parse!.call(server, socket);
  server.removeAllListeners(event).on(event, (socket: Socket) => {
    if (!isTls) readVersion(socket, server.headersTimeout, toHttp1, toHttp2);
    else if ((socket as TLSSocket).alpnProtocol === 'h2') toHttp2(socket);
    else toHttp1(socket);
  });
}

function readVersion(socket: Socket, timeoutMs: number, toHttp1: Take, toHttp2: Take): void {
  let read: Buffer | undefined;
  const close = (): void => void socket.destroy();
  const timer = setTimeout(() => socket.end(TIMED_OUT, close), timeoutMs).unref();
  const stopTimer = (): void => clearTimeout(timer);
  const onData = (chunk: Buffer): void => {
    read = read === undefined ? chunk : Buffer.concat([read, chunk]);
    const known = Math.min(read.length, PREFACE.length);
    const mayBeHttp2 = PREFACE.compare(read, 0, known, 0, known) === 0;
    if (mayBeHttp2 && known < PREFACE.length) return;
    stopTimer();
    socket.off('data', onData).off('end', close).off('error', close).off('close', stopTimer);
    if (socket.writableEnded) return void socket.on('error', close);
    if (mayBeHttp2) {
      socket.pause().unshift(read);
      // Node's HTTP/2 learns of a client that has left only once the socket closes.
      socket.allowHalfOpen = false;
      return toHttp2(socket);
    }
    toHttp1(socket);
    socket.emit('data', read);
  };
  socket.on('data', onData).on('end', close).on('error', close).on('close', stopTimer);
}
