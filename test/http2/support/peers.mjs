/** Plain `node:http2` servers and clients on loopback. */
import { once } from 'node:events';
import { connect, createSecureServer, createServer } from 'node:http2';
import { createGuard } from '../../../src/index.js';
import { sparePort } from '../../support/ports.mjs';

export const ok = (stream) => reply(stream, 'ok');

export function reply(stream, body, headers = {}) {
  if (stream.destroyed) return;
  stream.respond({ ':status': 200, ...headers });
  stream.end(body);
}

/** Answers with the body, once that has come whole. */
export function echo(stream) {
  const chunks = [];
  stream
    .on('data', (chunk) => chunks.push(chunk))
    .on('end', () => stream.closed || reply(stream, Buffer.concat(chunks)));
}

/** A handler that answers on `release`. */
export function holding() {
  const held = [];
  return { held, handler: (stream) => held.push(stream), release: () => held.splice(0).forEach(ok) };
}

/** Listens for the length of the test. `sessions` holds every connection that it has had. */
export async function listening({ onTestFinished }, server, scheme = 'h2c') {
  const port = await sparePort();
  const [sessions, sockets] = [[], new Set()];
  server.on('session', (session) => sessions.push(session));
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close(() => {});
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(stop);
  return { server, port, sessions, sockets, stop, url: `${scheme}://127.0.0.1:${port}` };
}

/** A server on the stream API. `streams` holds the headers of each request but the heartbeats. */
export async function startNode(t, handler = ok, { tls, guard, ...options } = {}) {
  const server = tls ? createSecureServer({ ...tls, ...options }) : createServer(options);
  const streams = [];
  server.on('stream', (stream, headers, _, raw) => {
    stream.on('error', () => {});
    if (/^\/(_weirgate|grpc\.health)/.test(headers[':path']))
      return stream.respond({ ':status': 404 }, { endStream: true });
    streams.push(headers);
    handler(stream, headers, raw);
  });
  const node = await listening(t, server, tls ? 'https' : 'h2c');
  return { ...node, streams, guard: guard && createGuard(server, guard) };
}

/** `goaways` holds the last stream id of each GOAWAY. */
export function clientOf({ onTestFinished }, { url }, options) {
  const session = connect(url.replace('h2c:', 'http:'), options).on('error', () => {});
  const goaways = [];
  session.on('goaway', (_, lastStreamId) => goaways.push(lastStreamId));
  onTestFinished(() => session.destroy());
  return Object.assign(session, { goaways });
}

/** Resolves once the stream has closed, to all that came. `isOneFrame` says that the head was all of the answer. */
export function answerOn(stream) {
  const chunks = [];
  const answer = { hints: [] };
  stream.on('response', (headers, flags) =>
    Object.assign(answer, { headers, status: headers[':status'], isOneFrame: (flags & 1) === 1 }),
  );
  stream.on('headers', (headers) => answer.hints.push(headers));
  stream.on('trailers', (trailers) => (answer.trailers = trailers));
  stream.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
  return new Promise((resolve) =>
    stream.on('close', () => {
      const bytes = Buffer.concat(chunks);
      resolve({ ...answer, bytes, body: bytes.toString(), reset: stream.rstCode });
    }),
  );
}

export function ask(client, headers = {}, body) {
  const stream = client.request(body === undefined ? headers : { ':method': 'POST', ...headers });
  if (body !== undefined) stream.end(body);
  return answerOn(stream);
}

/** A stream that `abort` resets. `close` would end it first. */
export function abortable(client, headers) {
  const aborting = new AbortController();
  const stream = client.request(headers, { signal: aborting.signal }).on('error', () => {});
  return Object.assign(stream, { abort: () => aborting.abort() });
}

export const GRPC = {
  ':method': 'POST',
  ':path': '/test.Echo/Unary',
  'content-type': 'application/grpc',
  te: 'trailers',
};

/** One gRPC message. */
export function message(text, isCompressed = false) {
  const prefix = Buffer.of(Number(isCompressed), 0, 0, 0, 0);
  prefix.writeUInt32BE(Buffer.byteLength(text), 1);
  return Buffer.concat([prefix, Buffer.from(text)]);
}

export const endWithStatus = (stream, code, fields) =>
  stream.respond({ 'content-type': 'application/grpc', 'grpc-status': code, ...fields }, { endStream: true });

export function endWithMessage(stream, bytes, { headers, trailers = { 'grpc-status': 0 } } = {}) {
  stream.respond({ 'content-type': 'application/grpc', ...headers }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers(trailers)).end(bytes);
}
