// What weirgate costs, beside its peers. Needs Linux, two cores, wrk, h2load, haproxy and nghttpx.
// Run nothing else meanwhile.
// Usage: [ROUNDS=5] npm run bench [-- GROUP...]
import { measureCallers } from './speed/callers.mjs';
import { measureImports } from './speed/imports.mjs';
import { measureMemory } from './speed/memory.mjs';
import { measureReloads } from './speed/reloads.mjs';
import { measureServers, measureStreamServers } from './speed/servers.mjs';
import { printHead, printRow } from './table.mjs';

const ROUNDS = Number(process.env.ROUNDS ?? 5);
/** Several times what the longest takes. */
const MAX_ROUND_MS = 120_000;

// Each contender is set beside the first of its group. A round gives each one's cost: nanoseconds, or for memory bytes.
const GROUPS = {
  breaker: [measureCallers, 'cockatiel breaker', 'opossum', 'createBreaker', 'bare await'],
  run: [measureCallers, 'opossum with a timeout', 'cockatiel retry, breaker and timeout', 'cluster.run'],
  fleet: [measureCallers, 'cluster.run', '1,000 nodes', '1,000 nodes, no subset'],
  waiting: [measureCallers, '10 calls waiting', '9,000 calls waiting'],
  observing: [measureCallers, 'observing 3 full nodes', 'observing 1,000 full nodes'],
  dispatcher: [measureCallers, 'BalancedPool', 'cluster.dispatcher'],
  fetch: [measureCallers, 'global fetch', 'cluster.fetch'],
  guard: [measureServers, 'bare server', 'guard without context', 'guard'],
  fastify: [measureServers, 'Fastify', 'Fastify with a guard', 'Fastify with a guard without context'],
  refusal: [measureServers, 'guard', 'refusal as degraded'],
  shedding: [measureServers, 'observing guard, 2,000 connections', 'refusal as overloaded, 2,000 connections'],
  proxy: [
    measureServers,
    'forwarder',
    'proxy, inbound',
    'proxy, outbound',
    'http-proxy',
    '@fastify/http-proxy',
    'HAProxy',
  ],
  log: [measureServers, 'proxy, inbound', 'proxy with an access log'],
  http2: [measureStreamServers, 'HTTP/2 forwarder', 'proxy, inbound', 'proxy, outbound', 'HAProxy', 'nghttpx'],
  idle: [measureMemory('idle'), 'http-proxy', 'proxy, inbound'],
  streams: [measureMemory('streams'), 'http-proxy', 'proxy, inbound', 'proxy, HTTP/2'],
  reload: [measureReloads, '1 route and node', '1,000 routes, 5,000 nodes'],
  import: [measureImports, 'undici', 'weirgate'],
};

const asked = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);
const unknown = asked.find((name) => !Object.hasOwn(GROUPS, name));
if (unknown !== undefined)
  throw new Error(`There is no group "${unknown}". There are ${Object.keys(GROUPS).join(', ')}`);

const median = (sorted) => sorted[sorted.length >> 1];
const timeOf = (ns) =>
  ns < 1e4 ? `${Math.round(ns)} ns` : ns < 1e6 ? `${(ns / 1e3).toFixed(1)} µs` : `${(ns / 1e6).toFixed(1)} ms`;

printHead(['Group', 'Contender', 'Cost', "The first's cost over it", 'Range']);
for (const group of asked) {
  const [measure, ...names] = GROUPS[group];
  const watchdog = setTimeout(
    () => {
      console.error(`The group "${group}" was given up, since it had made no end.`);
      process.exit(1);
    },
    (ROUNDS + 1) * MAX_ROUND_MS,
  );
  const rounds = await measure(names, ROUNDS);
  clearTimeout(watchdog);
  const format = measure.unit === 'bytes' ? (bytes) => `${(bytes / 1e6).toFixed(0)} MB` : timeOf;
  const sorted = (valueIn) => rounds.map(valueIn).sort((a, b) => a - b);
  for (const [i, name] of names.entries()) {
    const ratios = sorted((costs) => costs[0] / costs[i]).map((ratio) => ratio.toFixed(2));
    const beside = i === 0 ? ['', ''] : [median(ratios), `${ratios[0]} to ${ratios.at(-1)}`];
    printRow([i === 0 ? group : '', name, format(median(sorted((costs) => costs[i]))), ...beside]);
  }
}
