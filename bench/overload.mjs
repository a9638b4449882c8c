// Goodput over capacity at 1 to 8 times capacity, for callers that know nothing of weirgate. Run nothing else meanwhile.
// Usage: [SERVER=HTTP/2] npm run bench:overload [-- PROTECTION...]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { connect } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from './proxy.mjs';
import { printHead, printRow } from './table.mjs';

const TIMEOUT_MS = 500;
const WARM_UP_MS = 1000;
/** From the moment that the load rises, so the time that a protection takes to react counts against it. */
const MEASURE_MS = Number(process.env.STEP_SECONDS ?? 10) * 1000;
const MULTIPLES = [1, 2, 4, 8];
const PROTECTIONS = process.argv.length > 2 ? process.argv.slice(2) : ['none', 'under-pressure', 'weirgate', 'proxy'];
const CASES = [
  { title: 'CPU, keep-alive', handler: 'cpu', keepAlive: true },
  { title: 'CPU, a connection each', handler: 'cpu', keepAlive: false },
  { title: 'Pool, keep-alive', handler: 'pool', keepAlive: true },
  { title: 'CPU, HTTP/2', handler: 'cpu', version: '2' },
  { title: 'Pool, HTTP/2', handler: 'pool', version: '2' },
].filter(({ title }) => title.includes(process.env.SERVER ?? ''));

function http1Caller(port, keepAlive) {
  const agent = new Agent({ keepAlive, maxFreeSockets: 4096 });
  const isServed = () =>
    new Promise((resolve) => {
      const request = get({ host: '127.0.0.1', port, agent }, (response) => {
        response.on('close', () => resolve(response.complete && response.statusCode === 200)).resume();
      });
      const timer = setTimeout(() => request.destroy(), TIMEOUT_MS);
      request.on('error', () => resolve(false)).on('close', () => clearTimeout(timer));
    });
  return { isServed, close: () => agent.destroy() };
}

/** It has one connection, and makes another when that is closed. */
function http2Caller(port) {
  let session;
  const isServed = () =>
    new Promise((resolve) => {
      if (session === undefined || session.closed || session.destroyed)
        session = connect(`http://127.0.0.1:${port}`).on('error', () => {});
      const stream = session.request({}, { signal: AbortSignal.timeout(TIMEOUT_MS) }).on('error', () => {});
      let status;
      stream.on('response', (headers) => (status = headers[':status'])).resume();
      stream.on('close', () => resolve(status === 200 && stream.rstCode === 0));
    });
  return { isServed, close: () => session.destroy() };
}

async function withServer(protection, { handler, keepAlive, version = '1.1' }, use) {
  const server = fork(new URL('overload-server.mjs', import.meta.url), [protection, handler, version]);
  const children = new Set([server]);
  let [port] = await once(server, 'message');
  if (protection === 'proxy') {
    const node = `${version === '2' ? 'h2c' : 'http'}://127.0.0.1:${port}`;
    port = await startProxy(node, TIMEOUT_MS, children, (at) => http1Caller(at, false).isServed());
  }
  const { isServed, close } = version === '2' ? http2Caller(port) : http1Caller(port, keepAlive);
  try {
    return await use(isServed);
  } finally {
    close();
    for (const child of children) if (child.kill('SIGKILL')) await once(child, 'exit');
  }
}

/** What a bare server serves each second when it is kept just busy. */
async function capacityOf(isServed) {
  const keepBusy = async (forMs) => {
    const startedAt = performance.now();
    let served = 0;
    const worker = async () => {
      while (performance.now() - startedAt < forMs) if (await isServed()) served++;
    };
    await Promise.all(Array.from({ length: 16 }, worker));
    return (served * 1000) / (performance.now() - startedAt);
  };
  await keepBusy(WARM_UP_MS);
  return keepBusy(3000);
}

/** Poisson arrivals that do not wait for answers. Returns how many were served in time, and before the span's end. */
async function offer(isServed, perSecond, forMs) {
  const endsAt = performance.now() + forMs;
  let served = 0;
  for (let due = performance.now(); due < endsAt; due -= (Math.log(1 - Math.random()) * 1000) / perSecond) {
    if (due > performance.now()) await sleep(due - performance.now());
    void isServed().then((isGood) => (served += Number(isGood)));
  }
  return served;
}

printHead(['Server', 'Protection', ...MULTIPLES.map((multiple) => `${multiple}x`)]);
for (const kind of CASES) {
  const capacity = await withServer('none', kind, capacityOf);
  for (const protection of PROTECTIONS) {
    const shares = [];
    for (const multiple of MULTIPLES) {
      const served = await withServer(protection, kind, async (isServed) => {
        await offer(isServed, capacity / 2, WARM_UP_MS);
        return offer(isServed, multiple * capacity, MEASURE_MS);
      });
      shares.push(((served * 1000) / MEASURE_MS / capacity).toFixed(2));
    }
    printRow([`${kind.title} (${capacity.toFixed(0)}/s)`, protection, ...shares]);
  }
}
