// One way to make calls, with each peer set up as its own docs advise. For each message it calls for that many milliseconds.
// Usage: node bench/speed/caller.mjs NAME NODE_URL...
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as cockatiel from 'cockatiel';
import Opossum from 'opossum';
import { BalancedPool, request } from 'undici';
import weirgate from '../../dist/index.js';

const { createBreaker, createCluster } = weirgate;
const [name, ...nodes] = process.argv.slice(2);

const work = async () => 'ok';
const unreal = (count) => Array.from({ length: count }, (_, i) => `db://node-${i}`);

/** `call` resolves with `ok`. `batch` calls are made between two turns of the event loop. */
const inProcess = (call) => ({ call, atOnce: 1, batch: 1000 });
const overHttp = (call) => ({ call, atOnce: 64, batch: Infinity });

function running(options) {
  const cluster = createCluster(options);
  return inProcess(() => cluster.run(work));
}

function firing(options) {
  const breaker = new Opossum(work, options);
  return inProcess(() => breaker.fire());
}

function breakerPolicy() {
  const breaker = new cockatiel.ConsecutiveBreaker(5);
  return cockatiel.circuitBreaker(cockatiel.handleAll, { halfOpenAfter: 10_000, breaker });
}

/** Every node has said that it is overloaded, and then answers only as fast as to keep its window at one call. */
async function withFullNodes(count, options) {
  const outcomeOf = ({ value }) => (value === 'full' ? 'overloaded' : value === 'ok' ? 'over-quota' : undefined);
  const cluster = createCluster({
    nodes: unreal(count),
    timeoutMs: 3_600_000,
    throttle: false,
    subset: false,
    outcomeOf,
    ...options,
  });
  while (cluster.snapshot().nodes.some(({ window }) => window === null)) await cluster.run(() => 'full');
  return cluster;
}

async function waiting(count) {
  const cluster = await withFullNodes(1);
  return { call: () => cluster.run(work), atOnce: count + 1, batch: Infinity };
}

async function observing(count) {
  const cluster = await withFullNodes(count, { observeOnly: true });
  for (let node = 0; node < count; node++) void cluster.run(() => new Promise(() => {}));
  return inProcess(() => cluster.run(work));
}

const requesting = (dispatcher) => overHttp(async () => (await request(nodes[0], { dispatcher })).body.text());

const CALLERS = {
  'bare await': () => inProcess(work),
  createBreaker() {
    const breaker = createBreaker();
    return inProcess(() => breaker.run(work));
  },
  'cockatiel breaker'() {
    const policy = breakerPolicy();
    return inProcess(() => policy.execute(work));
  },
  opossum: () => firing({ timeout: false }),
  'opossum with a timeout': () => firing({ timeout: 10_000 }),
  'cockatiel retry, breaker and timeout'() {
    const retry = cockatiel.retry(cockatiel.handleAll, { maxAttempts: 3, backoff: new cockatiel.ExponentialBackoff() });
    const policy = cockatiel.wrap(
      retry,
      breakerPolicy(),
      cockatiel.timeout(10_000, cockatiel.TimeoutStrategy.Aggressive),
    );
    return inProcess(() => policy.execute(work));
  },
  'cluster.run': () => running({ nodes: unreal(3) }),
  '1,000 nodes': () => running({ nodes: unreal(1000) }),
  '1,000 nodes, no subset': () => running({ nodes: unreal(1000), subset: false }),
  '10 calls waiting': () => waiting(10),
  '9,000 calls waiting': () => waiting(9000),
  'observing 3 full nodes': () => observing(3),
  'observing 1,000 full nodes': () => observing(1000),
  BalancedPool: () => requesting(new BalancedPool(nodes)),
  'cluster.dispatcher': () => requesting(createCluster({ nodes }).dispatcher),
  'global fetch': () => overHttp(async () => (await fetch(nodes[0])).text()),
  'cluster.fetch'() {
    const cluster = createCluster({ nodes: nodes[0] });
    return overHttp(async () => (await cluster.fetch('/')).text());
  },
};

const { call, atOnce, batch } = await CALLERS[name]();

async function callFor(ms) {
  const startedAt = performance.now();
  let calls = 0;
  let isOver = false;
  // Reading the clock costs a good part of the cheapest calls.
  const partition = async () => {
    while (!isOver) {
      if ((await call()) !== 'ok') throw new Error(`A call through ${name} went wrong`);
      if (++calls % 100 === 0) isOver ||= performance.now() - startedAt >= ms;
      if (calls % batch === 0) await nextTurn();
    }
  };
  await Promise.all(Array.from({ length: atOnce }, partition));
  return { calls, ms: performance.now() - startedAt };
}

process.on('message', async (ms) => process.send(await callFor(ms))).on('disconnect', () => process.exit());
process.send('ready');
