// What a node can do to a request in place of answering it well. Each has run the request first.
import { setTimeout as sleep } from 'node:timers/promises';
import { reset } from '../../dist/transport/http/server/http1/connection.js';
import { BODY_IDLE_MS, piecesOf } from './terms.mjs';

const write = (response, piece) => new Promise((resolve) => response.write(piece, resolve));

export const MISDEEDS = {
  reset: ({ socket }) => reset(socket),
  async 'reset in a body'({ socket, response, body }) {
    await write(response, piecesOf(body)[0]);
    reset(socket);
  },
  // With no error, which to Node's own client looks like the end of the body.
  async 'reset of a stream'({ socket, response, body }) {
    await write(response, piecesOf(body)[0]);
    (response.stream ?? socket).destroy();
  },
  async 'close in a body'({ socket, response, body }) {
    await write(response, piecesOf(body)[0]);
    socket.end();
  },
  // To the caller this is a peer that has vanished: no answer and no close, so only it can free the socket.
  'half-open': () => {},
  'half-open in a body': ({ response, body }) => write(response, piecesOf(body)[0]),
  async 'slow body'({ response, body }) {
    for (const piece of piecesOf(body)) {
      response.write(piece);
      await sleep(BODY_IDLE_MS / 2);
    }
    response.end();
  },
  garbage: ({ socket }) => socket.end('\x16\x03\x01 no HTTP\r\n\r\n'),
  async 'garbage in a body'({ socket, response, body }) {
    await write(response, piecesOf(body)[0]);
    socket.end('no chunk\r\n\r\n');
  },
  'error status': ({ response }) => response.writeHead(500, { 'content-length': 0 }).end(),
  // On the socket, since a guard would drop these headers from a response.
  'relayed refusal': ({ socket }) =>
    socket.end(
      'HTTP/1.1 503 Service Unavailable\r\nweirgate-refused: overloaded\r\nweirgate-attempt: another\r\n' +
        'connection: close\r\ncontent-length: 0\r\n\r\n',
    ),
};
