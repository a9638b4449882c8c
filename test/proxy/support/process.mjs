/** The built `weirgate` command, as a process of its own. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { until } from '../../support/wait.mjs';

export const COMMAND = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

/** A folder with these files in it, which lasts for the test. */
export function folderWith({ onTestFinished }, files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-proxy-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

/** `logs` holds the JSON lines of stderr, and `stderr` the other lines. `exited` gives the exit code. */
export function launch({ onTestFinished }, args, { env, cwd, detached } = {}) {
  const child = spawn(process.execPath, [COMMAND, ...args], {
    cwd,
    detached,
    env: { ...process.env, KUBERNETES_SERVICE_HOST: '', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const run = { child, logs: [], stderr: [], stdout: [], exited: once(child, 'close').then(([code]) => code) };
  createInterface(child.stdout).on('line', (line) => run.stdout.push(line));
  createInterface(child.stderr).on('line', (line) => {
    if (line.startsWith('{"level"')) run.logs.push(JSON.parse(line));
    else run.stderr.push(line);
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return run;
}

/** Resolves once it listens. `url` is that of the first listener, and `urlOf` takes a listener's name or `admin`. */
export async function startProxy(context, args, options) {
  const run = launch(context, ['proxy', ...args], options);
  const urlOf = async (name) => {
    const find = () =>
      run.logs.findLast(({ event, listener }) =>
        name === 'admin' ? event === 'admin' : event === 'listening' && listener === name,
      );
    await until(find, 20_000);
    return find().detail.url;
  };
  const first = () => run.logs.find(({ event }) => event === 'listening');
  await until(() => first() ?? run.child.exitCode !== null, 20_000);
  if (first() === undefined) throw new Error(`The proxy exited with ${await run.exited}: ${run.stderr.join('\n')}`);
  return Object.assign(run, { url: first().detail.url, urlOf });
}
