/** A guarded service whose requests say in their query what they cost. The exempt `/books` tells what it has done. */
const { setTimeout: sleep } = require('node:timers/promises');
const { createGuard } = require('../../../dist/index.js');
const { SERVERS } = require('./frameworks.cjs');

const { framework = 'node:http', options, acceptMs } = JSON.parse(process.argv[2]);
const ran = [];
const sheddingEvents = [];
let guard;

/** To the event loop this is the same as computing, and it leaves the processor to the other tests. */
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const pool = { free: 2, waiting: [] };
async function usePool(ms) {
  if (pool.free-- <= 0) await new Promise((resolve) => pool.waiting.push(resolve));
  await sleep(ms);
  pool.free++;
  pool.waiting.shift()?.();
}

const polls = [];

async function work(url) {
  const { pathname, searchParams: query } = new URL(url, 'http://test');
  if (pathname === '/books') return JSON.stringify({ ...guard.snapshot(), ran, sheddingEvents, polls: polls.length });
  if (pathname === '/release') for (const release of polls.splice(0)) release();
  if (pathname === '/background')
    setImmediate(function chunk() {
      block(Number(query.get('piece')));
      setImmediate(chunk);
    });
  if (query.has('id')) ran.push(Number(query.get('id')));
  if (query.has('say')) console.log(query.get('say'));
  if (query.has('sleep')) await sleep(Number(query.get('sleep')));
  if (query.has('block')) block(Number(query.get('block')));
  if (query.has('pool')) await usePool(Number(query.get('pool')));
  if (query.has('poll')) await new Promise((resolve) => polls.push(resolve));
  return 'ok';
}

async function main() {
  const server = await SERVERS[framework](work);
  server.prependListener(
    'request',
    (request, response) => request.url.endsWith('?stream&poll') && response.flushHeaders(),
  );
  if (acceptMs) server.on('connection', () => block(acceptMs));
  guard = createGuard(server, { exempt: '/books', ...options });
  guard.on('shedding', ({ active }) => sheddingEvents.push(active));
  guard.on('shedding', ({ active }) => active && console.log('shedding'));
  if (!server.listening) await new Promise((resolve) => server.once('listening', resolve));
  console.log('port', server.address().port);
}

void main();
