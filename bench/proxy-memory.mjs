// Sends 1 GiB through a real proxy process in each direction, to a reader that is slower than the sender.
import { execFileSync, spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { printHead, printRow } from './table.mjs';

const COMMAND = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const BYTES = 2 ** 30;
const MAX_MB = 200;
/** The reader stops once for long enough that a proxy with no back-pressure would take in most of the body. */
const STALL_MS = 3000;
const READ_BYTES_PER_MS = 100_000;

/** Each block is numbered, so that the digest shows one that is lost, repeated or out of order. */
function* blocks(hash) {
  const noise = randomBytes(2 ** 20);
  for (let sent = 0; sent < BYTES; sent += noise.length) {
    const block = Buffer.from(noise);
    block.writeUInt32BE(sent);
    hash.update(block);
    yield block;
  }
}

async function readSlowly(stream) {
  const hash = createHash('sha1');
  await sleep(STALL_MS);
  const startedAt = performance.now();
  let bytes = 0;
  for await (const chunk of stream) {
    hash.update(chunk);
    bytes += chunk.length;
    const aheadMs = bytes / READ_BYTES_PER_MS - (performance.now() - startedAt);
    if (aheadMs > 10) await sleep(aheadMs);
  }
  return hash.digest('hex');
}

/** Linux records the peak. Elsewhere this is the present size, and the caller keeps the highest. */
function residentMb(pid) {
  const status = `/proc/${pid}/status`;
  const kib = existsSync(status)
    ? /VmHWM:\s*(\d+)/.exec(readFileSync(status, 'utf8'))[1]
    : execFileSync('ps', ['-o', 'rss=', '-p', String(pid)], { encoding: 'utf8' });
  return (Number(kib) * 1024) / 1e6;
}

function listeningUrl(proxy) {
  return new Promise((resolve, reject) => {
    proxy.on('exit', (code) => reject(new Error(`The proxy exited with ${code}`)));
    createInterface(proxy.stderr).on('line', (line) => {
      if (line.includes('"event":"listening"')) resolve(JSON.parse(line).detail.url);
    });
  });
}

/** Each gives the node's handler, and a client that resolves to the digest of what was read. */
const TRANSFERS = {
  Upload: (sent) => ({
    serve: async (incoming, response) => response.end(await readSlowly(incoming)),
    async call(url) {
      const outgoing = request(url, { method: 'POST', agent: false, headers: { 'content-length': BYTES } });
      const [[response]] = await Promise.all([once(outgoing, 'response'), pipeline(blocks(sent), outgoing)]);
      return (await response.toArray()).join('');
    },
  }),
  Download: (sent) => ({
    serve: (_, response) => pipeline(blocks(sent), response),
    async call(url) {
      const [response] = await once(request(url, { agent: false }).end(), 'response');
      return readSlowly(response);
    },
  }),
};

async function measure(transfer) {
  const sent = createHash('sha1');
  const { serve, call } = transfer(sent);
  const node = createServer((incoming, response) => {
    if (incoming.url === '/body') serve(incoming, response).catch(() => response.destroy());
    else response.end();
  });
  await once(node.listen(0, '127.0.0.1'), 'listening');
  const args = [COMMAND, 'proxy', '--listen', '0', '--to', `127.0.0.1:${node.address().port}`];
  const proxy = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  let sampler;
  try {
    const url = await listeningUrl(proxy);
    const idleMb = residentMb(proxy.pid);
    let peakMb = idleMb;
    const sample = () => (peakMb = Math.max(peakMb, residentMb(proxy.pid)));
    sampler = setInterval(sample, 200);
    const startedAt = performance.now();
    const received = await call(`${url}/body`).catch((error) => console.error(error.message));
    const seconds = (performance.now() - startedAt) / 1000;
    return { idleMb, peakMb: sample(), seconds, isWhole: received === sent.digest('hex') };
  } finally {
    clearInterval(sampler);
    proxy.kill('SIGKILL');
    node.close().closeAllConnections();
  }
}

printHead([
  '1 GiB to a slow reader',
  'Whole',
  'Seconds',
  'RSS at the start (MB)',
  'Peak RSS (MB)',
  `Under ${MAX_MB} MB`,
]);
for (const [name, transfer] of Object.entries(TRANSFERS)) {
  const { idleMb, peakMb, seconds, isWhole } = await measure(transfer);
  const fits = peakMb < MAX_MB;
  printRow([
    name,
    isWhole ? 'yes' : 'NO',
    seconds.toFixed(1),
    idleMb.toFixed(0),
    peakMb.toFixed(0),
    fits ? 'yes' : 'NO',
  ]);
  if (!isWhole || !fits) process.exitCode = 1;
}
