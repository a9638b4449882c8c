/**
 * A node keeps its port across restarts. Port 0 would give one from the range that outgoing sockets draw on, and one of
 * those could take it while the node is down. So ports come from below that range.
 */
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { HOST } from './service.js';

/** Linux's default. The range starts higher on macOS and Windows. */
const USUAL_FIRST_OUTGOING_PORT = 32_768;
const FIRST_UNPRIVILEGED_PORT = 1024;
const TRIES_PER_PORT = 20;
const PORTS_PER_PROCESS = 8;

export async function findFreePorts(count: number): Promise<number[]> {
  const end = firstOutgoingPort();
  const span = Math.floor(end / 2);
  const ports: number[] = [];
  for (let tries = 0; ports.length < count; tries++) {
    if (tries === count * TRIES_PER_PORT) throw new Error(`Found no free port to listen on at ${HOST}`);
    // By the process id, since a port that another demo has chosen looks free until its node listens.
    const port = span + ((process.pid * PORTS_PER_PROCESS + tries) % span);
    if (await isFree(port)) ports.push(port);
  }
  return ports;
}

function firstOutgoingPort(): number {
  try {
    const first = Number.parseInt(readFileSync('/proc/sys/net/ipv4/ip_local_port_range', 'utf8'), 10);
    return first >= 2 * FIRST_UNPRIVILEGED_PORT ? first : USUAL_FIRST_OUTGOING_PORT;
  } catch {
    return USUAL_FIRST_OUTGOING_PORT;
  }
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(false));
    server.listen(port, HOST, () => server.close(() => resolve(true)));
  });
}
