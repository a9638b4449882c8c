import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { request } from 'undici';
import { describe, test } from 'vitest';
import { isRunning, privatePm2 } from '../guard/support/pm2.mjs';
import { folderWith, launch } from '../proxy/support/process.mjs';
import { sparePort } from '../support/ports.mjs';
import { inTurn, until } from '../support/wait.mjs';
import { parse } from './support/scrape.mjs';

const SCRIPT = fileURLToPath(new URL('support/worker.cjs', import.meta.url));
const byValue = (a, b) => a - b;

/** On a new connection, which may lead to any worker. */
async function ask(url, body, options) {
  const answer = await request(url, {
    reset: true,
    method: body ? 'POST' : 'GET',
    body: JSON.stringify(body),
    ...options,
  });
  const text = await answer.body.text();
  return { status: answer.statusCode, text, ...(text.startsWith('{') && { json: JSON.parse(text) }) };
}

async function serviceOf(listening) {
  await until(() => listening().length === 4);
  const [url, admin] = listening()[0].split(',');
  const pids = () =>
    listening()
      .map((line) => Number(line.split(',')[2]))
      .sort(byValue);
  const service = { url, admin, pids, sent: 0 };
  service.scrape = async () => parse((await ask(`${admin}/metrics`)).text);
  /** Gives what each of that many workers answered. */
  service.reach = async (count = 4) => {
    const answers = new Map();
    await until(async () => {
      const { json } = await ask(url);
      service.sent++;
      return answers.set(json.pid, json).size === count;
    });
    return [...answers.values()];
  };
  return service;
}

async function underCluster(context, env) {
  const folder = folderWith(context);
  const primary = spawn(process.execPath, [SCRIPT], {
    env: { ...process.env, TMPDIR: folder, ADMIN_PORT: await sparePort(), ...env },
  });
  const [lines, warnings] = [[], []];
  createInterface(primary.stdout).on('line', (line) => lines.push(line.replace('Listening on ', '')));
  createInterface(primary.stderr).on('line', (line) => warnings.push(line));
  const closed = once(primary, 'close');
  const stop = () => (primary.stdin.end(), closed);
  context.onTestFinished(stop);
  return Object.assign(await serviceOf(() => lines), { folder, warnings, stop, fork: () => primary.stdin.write('\n') });
}

async function underPm2(context) {
  const pm2 = privatePm2(context);
  const folder = folderWith(context);
  const app = {
    script: SCRIPT,
    exec_mode: 'cluster',
    instances: 4,
    env: { TMPDIR: folder, ADMIN_PORT: await sparePort() },
  };
  writeFileSync(join(folder, 'pm2.json'), JSON.stringify({ apps: [app] }));
  await pm2.run('start', join(folder, 'pm2.json'));
  return serviceOf(pm2.urls);
}

describe.for([
  ['node:cluster', underCluster],
  ['PM2', underPm2],
])('four workers of %s', ([, start]) => {
  test('add up their counters, and each takes a switch', async (t) => {
    const service = await start(t);
    const { admin, pids } = service;
    t.expect((await service.reach()).map(({ hasRanking }) => hasRanking)).toEqual(Array(4).fill(true));
    await inTurn(8, async () => {
      const metrics = await service.scrape();
      t.expect(metrics.total('guard_requests_total')).toBe(service.sent);
      t.expect(metrics.total('workers', { state: 'answered' })).toBe(4);
      const { json: status } = await ask(`${admin}/status`);
      t.expect(status.workers).toEqual({ answered: pids(), missed: [] });
      t.expect(status.guards.shop.outcomes.success).toBe(service.sent);
    });

    const { json } = await ask(`${admin}/hold/feature`, { feature: 'ranking', hold: 'off' });
    t.expect(json).toEqual({ applied: [{ kind: 'guard', name: 'shop' }], workers: pids() });
    t.expect((await service.reach()).map(({ hasRanking }) => hasRanking)).toEqual(Array(4).fill(false));
    t.expect((await ask(`${admin}/hold/feature`, { feature: 'other', hold: 'off' })).status).toBe(404);
  });
});

describe('workers behind one port', () => {
  test('show the trouble of one, and whose it is', async (t) => {
    const { url, admin } = await underCluster(t);
    const { pid } = (await ask(`${url}/open`)).json;
    const { json: status } = await ask(`${admin}/status`);
    t.expect(status.breakers.bank.state).toBe('open');
    t.expect(status.health.findings[0].message).toBe('it is open (in 1 of 4 workers)');
    t.expect(status.changes.filter(({ name }) => name === 'bank').map((change) => change.pid)).toContain(pid);
    t.expect(parse((await ask(`${admin}/metrics`)).text).total('held')).toBe(0.25);
    const run = launch(t, ['status', admin, '--timeout', '30s'], { env: { WEIRGATE_ADMIN_TOKEN: '' } });
    await run.exited;
    t.expect(run.stdout.join('\n')).toContain('4 workers');
  });

  test('name one that a control missed, and keep its counts', async (t) => {
    const service = await underCluster(t);
    await service.reach();
    await service.scrape();
    const [stuck] = service.pids();
    process.kill(stuck, 'SIGSTOP');
    t.onTestFinished(() => void process.kill(stuck, 'SIGKILL'));
    // The primary hands the stopped worker one connection, which is then never answered.
    const askOthers = (path, body) =>
      Promise.any([1, 2].map(() => ask(service.admin + path, body, { signal: t.signal })));
    const control = await askOthers('/hold/feature', { feature: 'ranking', hold: 'off' });
    t.expect(control.status).toBe(502);
    t.expect(control.json.error).toMatch(
      new RegExp(`^It was applied in 3 of 4 workers. Process ${stuck}: no whole answer`),
    );
    const [status, metrics] = await Promise.all([askOthers('/status'), askOthers('/metrics')]);
    t.expect(status.json.workers.missed).toEqual([stuck]);
    t.expect(status.json.health.level).toBe('warn');
    t.expect(parse(metrics.text).total('workers', { state: 'missed' })).toBe(1);
    t.expect(parse(metrics.text).total('guard_requests_total')).toBe(service.sent);
  });

  test('never let a counter fall when one is replaced, and leave no file', async (t) => {
    const service = await underCluster(t);
    await service.reach();
    await service.scrape();
    const [killed] = service.pids();
    process.kill(killed, 'SIGKILL');
    service.fork();
    await until(() => service.pids().length === 5 && !isRunning(killed));
    await service.reach();
    const metrics = await service.scrape();
    t.expect(metrics.total('guard_requests_total')).toBe(service.sent);
    t.expect(metrics.find('workers').map(({ value }) => value)).toEqual([4, 0]);
    await service.stop();
    t.expect(readdirSync(service.folder)).toEqual([]);
  });

  test('whose folder is removed take a control only once they have found each other again', async (t) => {
    const service = await underCluster(t);
    for (const name of readdirSync(service.folder))
      rmSync(join(service.folder, name), { recursive: true, maxRetries: 5 });
    let answer;
    await until(
      async () =>
        (answer = await ask(`${service.admin}/hold/feature`, { feature: 'ranking', hold: 'off' })).status !== 503,
    );
    t.expect(answer.json.workers).toEqual(service.pids());
  });

  test('that cannot find each other do not claim that a control reached all', async (t) => {
    const service = await underCluster(t, { TMPDIR: join(SCRIPT, 'no-folder') });
    const { status, json } = await ask(`${service.admin}/hold/feature`, { feature: 'ranking', hold: 'off' });
    t.expect([status, json.error]).toEqual([502, t.expect.stringContaining('cannot find other workers')]);
    await until(() => service.warnings.some((line) => line.includes('Set TMPDIR')));
  });
});
