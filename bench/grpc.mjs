// A rolling restart, an outage and a surge on real gRPC processes, beside grpc-js's own round_robin on plain servers.
// weirgate runs as a library on both sides, and as a proxy between plain callers and plain servers.
// It exits with 1 if weirgate misses a mark. Run nothing else meanwhile.
// Usage: [CALLER=proxy] npm run bench:grpc [-- restart|outage|surge...]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import grpc from '@grpc/grpc-js';
import { createGrpcCluster } from '../dist/grpc.js';
import { SERVICE, WORK_MS, WORKERS } from './grpc-service.mjs';
import { printHead, printRow } from './table.mjs';

const NODE_SCRIPT = fileURLToPath(new URL('grpc-node.mjs', import.meta.url));
const COMMAND = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const NODE_CAPACITY = (WORKERS * 1000) / WORK_MS;
/** Below the range of outgoing sockets, so that none takes the port of a node that is down. */
const FIRST_PORT = 27_000;
const WARM_UP_MS = 2000;
/** What Kubernetes grants by default. */
const GRACE_MS = 30_000;
const MIN_SHARE = 0.9;

const Payments = grpc.makeGenericClientConstructor(SERVICE, 'Payments');

const SIDES = {
  round_robin: {
    kind: 'plain',
    connect(addresses) {
      const client = new Payments(`ipv4:${addresses.join(',')}`, grpc.credentials.createInsecure(), {
        'grpc.service_config': JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
      });
      return { client, close: () => client.close() };
    },
  },
  library: {
    kind: 'guarded',
    connect(addresses, timeoutMs) {
      const cluster = createGrpcCluster({ nodes: addresses, timeoutMs });
      return { client: cluster.client(Payments), close: () => cluster.close() };
    },
  },
  proxy: {
    kind: 'plain',
    async connect(addresses) {
      const nodes = addresses.map((address) => `h2c://${address}`).join();
      const proxy = spawn(process.execPath, [COMMAND, 'proxy', '--listen', '0', '--to', nodes], { stdio: 'pipe' });
      const stop = () => proxy.kill('SIGKILL');
      process.once('exit', stop);
      const [line] = await once(createInterface(proxy.stderr), 'line');
      const client = new Payments(new URL(JSON.parse(line).detail.url).host, grpc.credentials.createInsecure());
      return { client, close: () => (client.close(), stop()) };
    },
  },
};

const reachesShare = ({ share, repeated }) => share >= MIN_SHARE && repeated === 0;

/** `load` is a share of the whole fleet's capacity. `play` begins after the warm-up, and the load ends with it. */
const CASES = {
  restart: {
    size: 3,
    load: 0.5,
    timeoutMs: 2000,
    async play(nodes, traffic) {
      traffic.isCounted = true;
      for (const node of nodes) {
        await node.stop('SIGTERM');
        await node.start();
        await sleep(2500);
      }
    },
    passes: ({ failed, repeated }) => failed === 0 && repeated === 0,
  },
  outage: {
    size: 6,
    load: 0.7,
    timeoutMs: 500,
    async play(nodes, traffic) {
      await Promise.all(nodes.map((node) => node.stop('SIGKILL')));
      await sleep(3000);
      traffic.isCounted = true;
      for (const node of nodes) await Promise.all([node.start(), sleep(3000)]);
      await sleep(5000);
    },
    passes: reachesShare,
  },
  surge: {
    size: 3,
    load: 0.7,
    timeoutMs: 500,
    async play(nodes, traffic) {
      const usual = traffic.perSecond;
      traffic.isCounted = true;
      traffic.perSecond = 3 * nodes.length * NODE_CAPACITY;
      await sleep(15_000);
      traffic.perSecond = usual;
      await sleep(5000);
    },
    passes: reachesShare,
  },
};

class NodeProcess {
  isUp = false;
  /** The ids of the calls that it ran, in all of its lives. */
  ran = [];
  #kind;
  #child;
  #closed;

  constructor(kind, port) {
    this.#kind = kind;
    this.port = port;
  }

  async start() {
    this.#child = spawn(process.execPath, [NODE_SCRIPT, this.#kind, this.port], { stdio: ['pipe', 'pipe', 'inherit'] });
    this.#closed = once(this.#child, 'close');
    await new Promise((resolve, reject) => {
      createInterface(this.#child.stdout).on('line', (line) => (line === 'ready' ? resolve() : this.ran.push(line)));
      void this.#closed.then(() => reject(new Error(`The node on port ${this.port} did not start`)));
    });
    this.isUp = true;
  }

  async stop(signal) {
    this.isUp = false;
    this.#child.kill(signal);
    const limit = setTimeout(() => this.#child.kill('SIGKILL'), GRACE_MS);
    await this.#closed;
    clearTimeout(limit);
  }
}

async function freePorts(count) {
  const ports = [];
  for (let port = FIRST_PORT; ports.length < count; port++) {
    const probe = createServer().listen(port, '127.0.0.1');
    try {
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      ports.push(port);
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
  return ports;
}

/** Poisson arrivals that do not wait for answers. A call's time runs from when it was due, however late it is sent. */
async function offer(client, timeoutMs, traffic, nodes) {
  const counted = [];
  let ideal = 0;
  let due = performance.now();
  for (let id = 0; !traffic.isOver; id++) {
    if (due > performance.now()) await sleep(due - performance.now());
    const endsAt = due + timeoutMs;
    const isServed = new Promise((resolve) => {
      const deadline = Date.now() + Math.ceil(endsAt - performance.now());
      client.charge(String(id), { deadline }, (_error, answer) =>
        resolve(answer === String(id) && performance.now() <= endsAt),
      );
    });
    if (traffic.isCounted) {
      counted.push(isServed);
      ideal += Math.min(1, (nodes.filter((node) => node.isUp).length * NODE_CAPACITY) / traffic.perSecond);
    }
    due -= (Math.log(1 - Math.random()) * 1000) / traffic.perSecond;
  }
  const served = (await Promise.all(counted)).filter(Boolean).length;
  return { calls: counted.length, failed: counted.length - served, share: served / ideal };
}

async function measure({ size, load, timeoutMs, play }, { kind, connect }) {
  const nodes = (await freePorts(size)).map((port) => new NodeProcess(kind, port));
  await Promise.all(nodes.map((node) => node.start()));
  const addresses = nodes.map(({ port }) => `127.0.0.1:${port}`);
  const { client, close } = await connect(addresses, timeoutMs);
  const traffic = { perSecond: load * size * NODE_CAPACITY, isCounted: false, isOver: false };
  const offering = offer(client, timeoutMs, traffic, nodes);
  await sleep(WARM_UP_MS);
  await play(nodes, traffic);
  traffic.isOver = true;
  const result = await offering;
  await close();
  // A node's reports are complete only once it has ended.
  await Promise.all(nodes.map((node) => node.stop('SIGKILL')));
  const ran = nodes.flatMap((node) => node.ran);
  if (ran.length < result.calls - result.failed) throw new Error('The nodes reported fewer calls than were answered');
  return { ...result, repeated: ran.length - new Set(ran).size };
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CASES);
const unknown = names.find((name) => !Object.hasOwn(CASES, name));
if (unknown !== undefined)
  throw new Error(`There is no case "${unknown}". Choose from: ${Object.keys(CASES).join(', ')}`);

printHead(['Case', 'Caller', 'Calls', 'Failed', 'Run twice', 'Goodput over ideal', 'Mark']);
for (const name of names) {
  for (const [caller, side] of Object.entries(SIDES).filter(([each]) => (process.env.CALLER ?? each) === each)) {
    const result = await measure(CASES[name], side);
    const mark = side === SIDES.round_robin ? '' : CASES[name].passes(result) ? 'met' : 'MISSED';
    if (mark === 'MISSED') process.exitCode = 1;
    printRow([name, caller, result.calls, result.failed, result.repeated, result.share.toFixed(2), mark]);
  }
}
