/** Writes a request as HTTP/1.1 (RFC 9112). Everything in it has been checked. */
import type { Socket } from 'node:net';
import { asLines } from '../../hop-by-hop.js';
import { declaredChunks, drained } from '../body.js';
import type { WireRequest } from '../transfer.js';

/** RFC 9110, section 8.6. Some servers turn these down without a length. */
const EXPECTS_BODY = new Set(['POST', 'PUT', 'PATCH', 'QUERY', 'PROPFIND', 'PROPPATCH']);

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

/** The head waits for the first piece, so that a body which turns out to be empty needs no chunks. */
export async function writeStreamed(
  socket: Socket,
  request: WireRequest,
  body: AsyncIterable<Uint8Array>,
): Promise<void> {
  const { length } = request;
  let before = headOf(request, length);
  let hasBegun = false;
  for await (const chunk of declaredChunks(body, length)) {
    if (!socket.writable) return;
    socket.cork();
    if (length === undefined) socket.write(`${before}${chunk.length.toString(16)}\r\n`, 'latin1');
    else if (!hasBegun) socket.write(before, 'latin1');
    socket.write(chunk);
    if (length === undefined) socket.write('\r\n', 'latin1');
    socket.uncork();
    [before, hasBegun] = ['', true];
    if (socket.writableNeedDrain) await drained(socket);
  }
  const trailers = length === undefined ? (request.trailers?.() ?? []) : [];
  if (!socket.writable) return;
  if (!hasBegun && trailers.length === 0) writeWhole(socket, request, undefined);
  else if (length === undefined) socket.write(`${before}0\r\n${asLines(trailers)}\r\n`, 'latin1');
}
