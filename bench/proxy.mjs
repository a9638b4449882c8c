// Starts the proxy before one node, and tells it the callers' timeout, as a user would.
import { fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from './speed/processes.mjs';

/** Adds its process to the set `children`, and resolves with its port once `isServedAt` that port. */
export async function startProxy(node, timeoutMs, children, isServedAt) {
  const port = await freePort();
  const args = ['proxy', '--listen', `127.0.0.1:${port}`, '--to', node, '--timeout', `${timeoutMs}ms`];
  const proxy = fork(new URL('../dist/cli/main.js', import.meta.url), args, {
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  children.add(proxy);
  while (!(await isServedAt(port))) {
    if (proxy.exitCode !== null) throw new Error(`The proxy exited with code ${proxy.exitCode}`);
    await sleep(50);
  }
  return port;
}
