/** Writes a request as HTTP/1.1 (RFC 9112). Everything in it has been checked. */
import type { Socket } from 'node:net';
import { realTimers } from '../../../../runtime/timers.js';
import { asLines } from '../../hop-by-hop.js';
import { declaredChunks, drained } from '../body.js';
import type { WireRequest } from '../transfer.js';

/** RFC 9110, section 8.6. Some servers turn these down without a length. */
const EXPECTS_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY', 'PROPFIND', 'PROPPATCH']);
const FIRST_PIECE_MS = 100;

/** Some servers send a body for HEAD, or leave unread one that they do not expect. It would spoil the next exchange. */
export function spoilsConnection({ method, body, closes }: WireRequest): boolean {
  return closes ?? (method === 'HEAD' || (body !== undefined && !EXPECTS_BODY.has(method)));
}

/** With no `length`, chunks follow. */
function headOf({ method, path, host, headers, upgrade, closes }: WireRequest, length: number | undefined): string {
  const connection = upgrade
    ? `upgrade\r\nupgrade: ${upgrade}`
    : (closes ?? method === 'HEAD')
      ? 'close'
      : 'keep-alive';
  const head = `${method} ${path} HTTP/1.1\r\nhost: ${host}\r\nconnection: ${connection}\r\n${asLines(headers)}`;
  if (length === undefined) return `${head}transfer-encoding: chunked\r\n\r\n`;
  return length > 0 || EXPECTS_BODY.has(method) ? `${head}content-length: ${length}\r\n\r\n` : `${head}\r\n`;
}

export function writeWhole(socket: Socket, request: WireRequest, body: Uint8Array | undefined): void {
  if (body === undefined) return void socket.write(headOf(request, 0), 'latin1');
  socket.cork();
  socket.write(headOf(request, body.length), 'latin1');
  socket.write(body);
  socket.uncork();
}

/**
 * The head waits a moment for the first piece, so that a body which turns out to be empty needs no chunks. If it waited
 * longer, the node would close the connection as idle. `onBegun` is called as it is written.
 */
export async function writeStreamed(
  socket: Socket,
  request: WireRequest,
  body: AsyncIterable<Uint8Array>,
  onBegun: () => void,
): Promise<void> {
  const { length } = request;
  let hasBegun = false;
  const begin = (): void => {
    if (hasBegun || !socket.writable) return;
    hasBegun = true;
    onBegun();
    socket.write(headOf(request, length), 'latin1');
  };
  const timer = realTimers.setTimeout(begin, FIRST_PIECE_MS).unref();
  try {
    for await (const chunk of declaredChunks(body, length)) {
      if (!socket.writable) return;
      socket.cork();
      begin();
      if (length === undefined) socket.write(`${chunk.length.toString(16)}\r\n`, 'latin1');
      socket.write(chunk);
      if (length === undefined) socket.write('\r\n', 'latin1');
      socket.uncork();
      if (socket.writableNeedDrain) await drained(socket);
    }
  } finally {
    realTimers.clearTimeout(timer);
  }
  const trailers = length === undefined ? (request.trailers?.() ?? []) : [];
  if (!socket.writable) return;
  if (!hasBegun && trailers.length === 0) return writeWhole(socket, request, undefined);
  begin();
  if (length === undefined) socket.write(`0\r\n${asLines(trailers)}\r\n`, 'latin1');
}
