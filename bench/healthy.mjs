// The share of calls served, on traffic that a bare node serves in time. Every set-up has its defaults and a node of its own.
// Usage: npm run bench:healthy
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { createCluster } from '../dist/index.js';
import { CASES } from './healthy/cases.mjs';
import { startProxy } from './proxy.mjs';
import { urlAt } from './speed/processes.mjs';
import { printHead, printRow } from './table.mjs';

const SEED = 20_251;
const SET_UPS = [
  { title: 'No weirgate' },
  { title: 'Guard', isGuarded: true },
  { title: 'Cluster', hasCluster: true },
  { title: 'Both', isGuarded: true, hasCluster: true },
  { title: 'Proxy', hasProxy: true },
];

const children = new Set();
process.on('exit', stopChildren);

function stopChildren() {
  for (const child of children) child.kill('SIGKILL');
  children.clear();
}

function start(path, args) {
  const child = fork(new URL(path, import.meta.url), args, { stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  children.add(child);
  return child;
}

/** The Lehmer generator: each state is 48271 times the last, modulo 2^31 - 1. */
function seeded(state) {
  return () => (state = (state * 48_271) % 0x7fff_ffff) / 0x7fff_ffff;
}

function callerOf(url, agent, timeoutMs) {
  return (path, workMs) =>
    new Promise((resolve) => {
      const request = get(url + path, { agent, headers: { 'work-ms': workMs } }, (response) => {
        response.on('close', () => resolve(response.complete && response.statusCode === 200)).resume();
      });
      const timer = setTimeout(() => request.destroy(), timeoutMs);
      request.on('error', () => resolve(false)).on('close', () => clearTimeout(timer));
    });
}

async function prepare({ isGuarded, hasCluster, hasProxy }, { node, timeoutMs }) {
  const [port] = await once(start('healthy/node.mjs', [JSON.stringify({ ...node, isGuarded })]), 'message');
  const isServedAt = (at) => callerOf(urlAt(at), false, timeoutMs)('/', 0);
  const url = urlAt(hasProxy ? await startProxy(urlAt(port), timeoutMs, children, isServedAt) : port);
  const cluster = hasCluster ? createCluster({ nodes: [url], timeoutMs }) : undefined;
  const agent = cluster?.agent ?? new Agent({ keepAlive: true, maxFreeSockets: 4096 });
  return { call: callerOf(url, agent, timeoutMs), close: () => (cluster ? cluster.close() : agent.destroy()) };
}

/** Rounded down, so that 1.00 means every call. */
const shareOf = (results) => (Math.floor((100 * results.filter(Boolean).length) / results.length) / 100).toFixed(2);

printHead(['Traffic', ...SET_UPS.map(({ title }) => title)]);
for (const kind of CASES) {
  const callers = await Promise.all(SET_UPS.map((setUp) => prepare(setUp, kind)));
  const results = await Promise.all(callers.map(({ call }) => kind.play(call, seeded(SEED))));
  printRow([kind.title, ...results.map(shareOf)]);
  for (const { close } of callers) await close();
  stopChildren();
}
