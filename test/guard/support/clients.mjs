import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { text } from 'node:stream/consumers';

/** One request, on a connection of its own unless an agent is given. It asks for keep-alive either way. */
export function send(at, path = '/', { body, ...options } = {}) {
  const transport = at.ca ? https : http;
  const ownAgent = options.agent ? undefined : new transport.Agent({ keepAlive: true });
  return new Promise((resolve, reject) => {
    const request = transport.request({ ...at, path, agent: ownAgent, ...options }, (response) => {
      const { statusCode: status, statusMessage, headers, rawHeaders } = response;
      const { reusedSocket } = request;
      text(response).then(
        (body) => resolve({ status, statusMessage, headers, rawHeaders, reusedSocket, body }),
        reject,
      );
    });
    request.on('error', reject).end(body);
  }).finally(() => ownAgent?.destroy());
}

/** A bare connection that keeps what it receives. `closed` resolves to the error's code, if there was one. */
export async function connect(at, options) {
  const socket = net.connect({ ...at, ...options });
  const client = { socket, received: '', write: (data) => socket.write(data) };
  let code;
  socket.on('data', (chunk) => (client.received += chunk.toString('latin1')));
  socket.on('error', (error) => (code ??= error.code));
  client.closed = new Promise((resolve) => socket.on('close', () => resolve(code)));
  await once(socket, 'connect');
  return client;
}

export const head = (line, ...headers) => [`${line} HTTP/1.1`, 'host: test', ...headers, '', ''].join('\r\n');

/** Splits what a bare connection received into answers. */
export function answersIn(received) {
  return received
    .split(/(?=HTTP\/1\.1 \d{3} )/)
    .filter(Boolean)
    .map((answer) => {
      const end = answer.indexOf('\r\n\r\n');
      const [statusLine, ...lines] = answer.slice(0, end).toLowerCase().split('\r\n');
      const headers = Object.fromEntries(lines.map((line) => line.split(': ')));
      return { status: Number(statusLine.split(' ')[1]), headers, body: answer.slice(end + 4) };
    });
}

export const NOTICE = { 'weirgate-state': 'draining', connection: 'close' };
export const REFUSAL = { status: 503, headers: { 'weirgate-refused': 'draining', connection: 'close' } };
