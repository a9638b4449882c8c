// The processes of a benchmark. What is measured has one core, and its load and its nodes share the other.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const [OTHER_CORE, MEASURED_CORE] = ['0', '1'];

const folder = mkdtempSync(join(tmpdir(), 'weirgate-bench-'));
const children = new Set();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
process.on('exit', () => {
  stopAll();
  rmSync(folder, { recursive: true });
});

export const fileAt = (path) => fileURLToPath(new URL(path, import.meta.url));
export const urlAt = (port) => `http://127.0.0.1:${port}`;

export function startOn(core, command, stdio) {
  const child = spawn('taskset', ['-c', core, ...command], { stdio });
  children.add(child);
  // Whatever waits for it would otherwise wait for good.
  child.on('exit', (code) => {
    if (!children.delete(child) || code === 0) return;
    console.error(`${command.join(' ')} ended with ${code ?? child.signalCode}`);
    process.exit(1);
  });
  return child;
}

export function stopAll() {
  for (const child of children) child.kill('SIGKILL');
  children.clear();
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export const pathIn = (name) => join(folder, name);

export function haproxy(ports, line) {
  const path = pathIn(`${ports[0]}.cfg`);
  const settings = ['global', 'nbthread 1', 'maxconn 4000', 'defaults', 'mode http', 'http-reuse always'];
  const timeouts = ['connect', 'client', 'server'].map((kind) => `timeout ${kind} 30s`);
  const binds = ports.map((port) => `bind 127.0.0.1:${port}`);
  writeFileSync(path, [...settings, ...timeouts, 'listen main', ...binds, line, ''].join('\n'));
  return ['haproxy', '-db', '-f', path];
}

/** Resolves once it accepts connections. */
export async function startServer(core, command, port, stdio = 'ignore') {
  const child = startOn(core, command, stdio);
  const accepts = async () => {
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').then(
      () => socket.destroy(),
      () => false,
    );
  };
  while (!(await accepts())) await sleep(50);
  return child;
}

/** Three nodes that answer two bytes in either version of HTTP, and are far quicker than anything that calls them. */
export async function startNodes() {
  const ports = [await freePort(), await freePort(), await freePort()];
  const answer = 'http-request return status 200 content-type text/plain string ok';
  await startServer(OTHER_CORE, haproxy(ports, answer), ports[0]);
  return ports.map(urlAt);
}
