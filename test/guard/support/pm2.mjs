/** A PM2 with a home of its own, which calls nobody and ends with the test. */
import { execFile } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { until } from '../../support/wait.mjs';

const pathTo = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const PM2 = pathTo('../../../node_modules/pm2/bin/pm2');

/** In turn: the version check of a first run, the daily one, and the agent of PM2's monitoring service. */
const OFFLINE = { PM2_DISCRETE_MODE: 'true', PM2_DISABLE_VERSION_CHECK: 'true', PM2_NO_INTERACTION: 'true' };

const linesOf = (file) => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : []);

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    // In a container without an init process, nobody reaps a daemon that has exited.
    return !/\) Z /.test(linesOf(`/proc/${pid}/stat`).join());
  } catch {
    return false;
  }
}

export function privatePm2(test) {
  const home = mkdtempSync(join(tmpdir(), 'weirgate-pm2-'));
  // Nothing else is inherited, so no key can link this PM2 to an account, and no path can lead it to another daemon.
  const env = {
    ...OFFLINE,
    PATH: process.env.PATH,
    HOME: home,
    PM2_HOME: home,
    NODE_OPTIONS: `--require ${JSON.stringify(pathTo('no-connections.cjs'))}`,
    CONNECTIONS_FILE: join(home, 'connections'),
    ORDERS_FILE: join(home, 'orders'),
    PORT: '0',
  };
  const linesIn = (folder) =>
    existsSync(join(home, folder))
      ? readdirSync(join(home, folder)).flatMap((file) => linesOf(join(home, folder, file)))
      : [];
  const pm2 = {
    run: (...args) => promisify(execFile)(process.execPath, [PM2, ...args], { env, cwd: home, timeout: 40_000 }),
    lines: (file) => linesOf(join(home, file)),
    daemon: () => pm2.lines('pm2.pid').map(Number),
    workers: () => linesIn('pids').map(Number),
    urls: () => linesIn('logs').flatMap((line) => /^Listening on (\S+)/.exec(line)?.[1] ?? []),
  };
  test.onTestFinished(async () => {
    // Workers end with their primary, which is the daemon.
    const left = pm2.daemon().filter(isRunning);
    const workers = pm2.workers();
    for (const pid of left) process.kill(pid, 'SIGKILL');
    await until(() => ![...left, ...workers].some(isRunning));
    rmSync(home, { recursive: true, force: true });
  });
  return pm2;
}
