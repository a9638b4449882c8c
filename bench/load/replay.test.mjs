// A real surge through the proxy, and then its access log through `weirgate sim --replay`, with no hint given.
import { once } from 'node:events';
import { Agent, createServer, get } from 'node:http';
import { join } from 'node:path';
import { it } from 'vitest';
import { folderWith, launch, startProxy } from '../../test/proxy/support/process.mjs';
import { sleep, together } from '../../test/support/wait.mjs';

const NODES = 3;
const TIMEOUT_MS = 1000;

/** Works first come, first served, whether or not the caller still waits. */
async function startNode({ onTestFinished }, workers, workMs) {
  const freeAt = Array(workers).fill(0);
  const server = createServer((request, response) => {
    if (request.url !== '/work') return response.end();
    const worker = freeAt.indexOf(Math.min(...freeAt));
    freeAt[worker] = Math.max(freeAt[worker], performance.now()) + workMs();
    setTimeout(() => response.end('ok'), freeAt[worker] - performance.now()).unref();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Poisson arrivals. Gives the share that was served in time. */
async function offer(url, steps) {
  const agent = new Agent({ keepAlive: true });
  const call = () =>
    new Promise((resolve) => {
      const onAnswer = (answer) => resolve(answer.resume().statusCode === 200);
      get(`${url}/work`, { agent, signal: AbortSignal.timeout(TIMEOUT_MS) }, onAnswer).on('error', () =>
        resolve(false),
      );
    });
  const calls = [];
  let due = performance.now();
  for (const [seconds, perSecond] of steps) {
    for (const end = due + 1000 * seconds; due < end; due -= (1000 * Math.log(1 - Math.random())) / perSecond) {
      if (due > performance.now()) await sleep(due - performance.now());
      calls.push(call());
    }
  }
  const served = (await Promise.all(calls)).filter(Boolean).length;
  agent.destroy();
  return served / calls.length;
}

it.for([
  { side: 'with', times: 3, workers: 4, meanMs: 50, spread: 0.4, isTold: true },
  { side: 'with', times: 1.5, workers: 16, meanMs: 150, spread: 1.6, isTold: true },
  { side: 'with', times: 2, workers: 2, meanMs: 20, spread: 1, isTold: false },
  { side: 'without', times: 2, workers: 4, meanMs: 50, spread: 0.4, isTold: false },
])(
  'a surge of $times times the capacity replays, $side weirgate',
  async ({ side, times, workers, meanMs, spread, isTold }, t) => {
    const nodes = await together(NODES, () =>
      startNode(t, workers, () => meanMs * (1 + spread * (Math.random() - 0.5))),
    );
    const observeOnly = side === 'without';
    const config = {
      listeners: { main: { listen: '127.0.0.1:0', cluster: 'app', role: 'outbound', observeOnly } },
      clusters: { app: { nodes, observeOnly, ...(isTold && { timeoutMs: TIMEOUT_MS }) } },
      accessLog: 'access.log',
    };
    const cwd = folderWith(t, { 'proxy.json': JSON.stringify(config) });
    const proxy = await startProxy(t, ['--config', 'proxy.json'], { cwd });
    const capacity = (1000 * NODES * workers) / meanMs;
    const real = await offer(proxy.url, [
      [8, capacity / 2],
      [12, times * capacity],
      [8, capacity / 2],
    ]);
    proxy.child.kill();
    await proxy.exited;

    const run = launch(t, ['sim', '--replay', join(cwd, 'access.log'), '--json']);
    await run.exited;
    const { fleet, asLogged } = JSON.parse(run.stdout.join('\n'));
    const replayed = asLogged[side].served / asLogged[side].calls;
    console.log(
      `Served: ${real.toFixed(3)}, replayed ${replayed.toFixed(3)}. Capacity: ${capacity}, fitted ${fleet.capacity}.`,
    );
    t.expect(Math.abs(replayed - real)).toBeLessThan(0.05);
  },
);
