// The longest that a request takes while the proxy reloads a config that has changed.
import { renameSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import * as processes from './processes.mjs';
import { proxyCommand } from './servers.mjs';

const NODES_A_CLUSTER = 10;

/** Only the last route gets traffic. The other clusters' nodes do not exist, and are sent nothing. */
function configOf(isLarge, port, node, version) {
  const names = Array.from({ length: isLarge ? 500 : 0 }, (_, i) => `service-${i}`);
  const nodesOf = (i) => Array.from({ length: NODES_A_CLUSTER }, (_, j) => `127.1.${i >> 8}.${i & 255}:${1000 + j}`);
  const routes = names.flatMap((cluster) =>
    ['orders', 'users'].map((what) => ({ path: `/${cluster}/${what}/*`, cluster })),
  );
  return stringify({
    listeners: { main: { listen: port, routes: [...routes.slice(1), { path: '/load', cluster: 'main' }] } },
    clusters: {
      main: { nodes: node, timeoutMs: 10_000 + version },
      ...Object.fromEntries(names.map((name, i) => [name, { nodes: nodesOf(i), heartbeat: false }])),
    },
  });
}

async function measureOne(isLarge, node, count) {
  const port = await processes.freePort();
  const path = processes.pathIn(`${port}.yaml`);
  const write = (version) => {
    writeFileSync(`${path}.new`, configOf(isLarge, port, node, version));
    renameSync(`${path}.new`, path);
  };
  write(0);
  const child = await processes.startServer(processes.MEASURED_CORE, proxyCommand('--config', path), port, 'pipe');
  let reloads = 0;
  createInterface(child.stderr).on('line', (line) => (reloads += Number(line.includes('the config was reloaded'))));
  const timeRequest = async () => {
    const startedAt = performance.now();
    if ((await (await fetch(`${processes.urlAt(port)}/load`)).text()) !== 'ok') throw new Error('A request failed');
    return 1e6 * (performance.now() - startedAt);
  };
  for (let i = 0; i < 1000; i++) await timeRequest();
  const stalls = [];
  while (stalls.length < count) {
    write(stalls.length + 1);
    let longest = 0;
    while (reloads <= stalls.length) longest = Math.max(longest, await sleep(1).then(timeRequest));
    stalls.push(longest);
  }
  return stalls;
}

export async function measureReloads(names, count) {
  const [node] = await processes.startNodes();
  const stalls = [];
  for (const name of names) stalls.push(await measureOne(name.startsWith('1,000'), node, count));
  processes.stopAll();
  return stalls[0].map((_, round) => stalls.map((each) => each[round]));
}
