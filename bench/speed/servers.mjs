// Each server has a wrk of its own, and these are woken in short turns, since a shared machine's speed changes from
// second to second. What counts is the server's CPU time for each answer.
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as processes from './processes.mjs';

const { fileAt, MEASURED_CORE, OTHER_CORE, urlAt } = processes;

const TURNS = 16;
const TURN_MS = 250;
/** As many as the first of the group serves in a turn. */
const STREAMS_A_TURN = 3000;

export const proxyCommand = (...flags) => [process.execPath, fileAt('../../dist/cli/main.js'), 'proxy', ...flags];

export function commandFor(name, port, urls, isHttp2) {
  const nodes = isHttp2 ? urls.map((url) => url.replace('http:', 'h2c:')) : urls;
  const { host, port: nodesPort } = new URL(urls[0]);
  if (name.startsWith('proxy')) {
    const log = name.endsWith('access log') ? ['--access-log', processes.pathIn('access.log')] : [];
    return proxyCommand('--listen', port, '--to', name.endsWith('outbound') ? nodes.join() : nodes[0], ...log);
  }
  if (name === 'HAProxy') return processes.haproxy([port], `server node ${host}${isHttp2 ? ' proto h2' : ''}`);
  if (name === 'nghttpx')
    return [
      'nghttpx',
      '--conf=/dev/null',
      '--single-process',
      '--single-thread',
      `-f127.0.0.1,${port};no-tls`,
      `-b127.0.0.1,${nodesPort};;proto=h2`,
    ];
  return [process.execPath, fileAt('server.mjs'), name.replace(/, .* connections$/, ''), port, urls[0]];
}

export const measureServers = (names, count) => measure(names, count, false);

export const measureStreamServers = (names, count) => measure(names, count, true);

async function measure(names, count, isHttp2) {
  const nodes = await processes.startNodes();
  const servers = [];
  for (const name of names) {
    const port = await processes.freePort();
    const child = await processes.startServer(MEASURED_CORE, commandFor(name, port, nodes, isHttp2), port);
    servers.push({
      name,
      child,
      url: `${urlAt(port)}/load`,
      connections: name.endsWith('2,000 connections') ? 2000 : 64,
    });
  }
  const rounds = [];
  while (rounds.length <= count) rounds.push(await (isHttp2 ? measureStreamRound : measureRound)(servers));
  processes.stopAll();
  // The compiler needs the first.
  return rounds.slice(1);
}

/** h2load reports only at the end of its requests, so each turn has its own. */
async function measureStreamRound(servers) {
  const before = servers.map(({ child }) => cpuNs(child));
  for (let turn = 0; turn < TURNS; turn++) {
    for (const { name, url } of servers) {
      const command = ['h2load', '-n', STREAMS_A_TURN, '-c4', '-m16', '-N30', url];
      const said = await text(processes.startOn(OTHER_CORE, command, 'pipe').stdout);
      if (!said.includes(`${STREAMS_A_TURN} 2xx`)) throw new Error(`${name} lost requests:\n${said}`);
    }
  }
  return servers.map(({ child }, i) => (cpuNs(child) - before[i]) / (TURNS * STREAMS_A_TURN));
}

/** Of its main thread and its helpers, such as the collector's. */
function cpuNs({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  // Linux counts it in hundredths of a second.
  return (Number(user) + Number(system)) * 1e7;
}

async function measureRound(servers) {
  const loads = [];
  for (const server of servers) {
    const flags = ['-t1', `-c${server.connections}`, '-d1h', '--timeout', '1m'];
    const cpuBefore = cpuNs(server.child);
    const wrk = processes.startOn(OTHER_CORE, ['wrk', ...flags, server.url], 'pipe');
    loads.push({ ...server, wrk, report: text(wrk.stdout), cpuBefore });
    await takeTurn(wrk);
  }
  for (let turn = 1; turn < TURNS; turn++) for (const { wrk } of loads) await takeTurn(wrk);
  const costs = [];
  for (const load of loads) costs.push(await finish(load));
  return costs;
}

async function takeTurn(wrk) {
  wrk.kill('SIGCONT');
  await sleep(TURN_MS);
  wrk.kill('SIGSTOP');
}

async function finish({ name, child, wrk, report, cpuBefore }) {
  wrk.kill('SIGINT');
  wrk.kill('SIGCONT');
  // It misses a signal that reaches its other thread.
  const insisting = setInterval(() => wrk.kill('SIGINT'), 10);
  const said = await report.finally(() => clearInterval(insisting));
  const [answers, refusals] = [/(\d+) requests in/, /Non-2xx or 3xx responses: (\d+)/].map((pattern) =>
    Number(pattern.exec(said)?.[1] ?? 0),
  );
  if (said.includes('Socket errors')) throw new Error(`${name} lost requests:\n${said}`);
  // An answer of the other kind still costs, and is not counted.
  return (cpuNs(child) - cpuBefore) / (name.startsWith('refusal') ? refusals : answers - refusals);
}
