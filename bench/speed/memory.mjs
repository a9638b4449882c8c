// A fresh proxy's resident memory while it holds idle connections, or answers that have begun and go on.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import http2 from 'node:http2';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import * as processes from './processes.mjs';
import { commandFor } from './servers.mjs';

const LOADS = { idle: { count: 10_000, path: '/' }, streams: { count: 1000, path: '/stream' } };
const AT_ONCE = 50;
const SETTLING_MS = 2000;

const serve = ({ url }, response) => (url === '/stream' ? response.write('event') : response.end('ok'));

const residentBytes = ({ pid }) => 1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);

/** Each gives a way to make one request, which resolves once its answer has begun, and a way to close them all. */
function overHttp1(port, path) {
  const sockets = [];
  return {
    open: async () => {
      const socket = connect(port, '127.0.0.1');
      sockets.push(socket);
      socket.write(`GET ${path} HTTP/1.1\r\nhost: bench\r\n\r\n`);
      const [answer] = await once(socket, 'data');
      if (!answer.includes(' 200 ')) throw new Error(`A request was answered with ${answer}`);
    },
    close: () => sockets.forEach((socket) => socket.destroy()),
  };
}

function overHttp2(port, path) {
  const session = http2.connect(processes.urlAt(port));
  return { open: () => once(session.request({ ':path': path }), 'data'), close: () => session.destroy() };
}

async function measureOne(name, { count, path }) {
  const isHttp2 = name.endsWith('HTTP/2');
  const node = (isHttp2 ? http2.createServer(serve) : createServer(serve)).listen(0, '127.0.0.1');
  await once(node, 'listening');
  const port = await processes.freePort();
  const command = commandFor(name, port, [processes.urlAt(node.address().port)], isHttp2);
  const child = await processes.startServer(processes.MEASURED_CORE, command, port);
  const { open, close } = (isHttp2 ? overHttp2 : overHttp1)(port, path);
  for (let opened = 0; opened < count; opened += AT_ONCE) await Promise.all(Array.from({ length: AT_ONCE }, open));
  await sleep(SETTLING_MS);
  const bytes = residentBytes(child);
  close();
  processes.stopAll();
  node.close();
  return bytes;
}

export function measureMemory(load) {
  async function measure(names, count) {
    const rounds = Array.from({ length: count }, () => []);
    for (const round of rounds) for (const name of names) round.push(await measureOne(name, LOADS[load]));
    return rounds;
  }
  return Object.assign(measure, { unit: 'bytes' });
}
