import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { sparePort } from '../support/ports.mjs';
import { until } from '../support/wait.mjs';
import { folderWith, startProxy } from './support/process.mjs';
import { isRunning } from './support/wrapping.mjs';

/** It and its worker ignore SIGTERM, and end by themselves only long after the test has given up. */
const APPLICATION = `
  process.on('SIGTERM', () => {});
  setTimeout(() => {}, 60_000);
  if (process.argv[2] === undefined) require('node:child_process').fork(__filename, ['worker']);
  console.log(process.pid);`;

async function wrapped(context, hasShell) {
  const cwd = folderWith(context, { 'app.cjs': APPLICATION });
  const flags = ['--listen', '0', '--to', `127.0.0.1:${await sparePort()}`];
  const env = hasShell ? {} : { PATH: join(cwd, 'empty') };
  const proxy = await startProxy(context, [...flags, '--', process.execPath, 'app.cjs'], { cwd, env, detached: true });
  await until(() => proxy.stdout.length === 2);
  return proxy;
}

const childrenOf = ({ pid }) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g);

describe.skipIf(process.platform === 'win32').concurrent('a wrapped application and its worker', () => {
  test.for([
    ['the proxy is killed', true, ({ pid }) => process.kill(pid, 'SIGKILL')],
    ['the proxy dies of a signal that it does not handle', true, ({ pid }) => process.kill(pid, 'SIGALRM')],
    ["the proxy's group is killed", true, ({ pid }) => process.kill(-pid, 'SIGKILL')],
    ["the proxy's group is killed, with no shell", false, ({ pid }) => process.kill(-pid, 'SIGKILL')],
  ])('end when %s', async ([, hasShell, end], context) => {
    const proxy = await wrapped(context, hasShell);
    context.expect(proxy.stdout.filter(isRunning)).toHaveLength(2);
    end(proxy.child);
    await until(() => !proxy.stdout.some(isRunning));
  });

  test.runIf(process.platform === 'linux')('end when SIGKILL follows a SIGTERM to every process', async (context) => {
    const proxy = await wrapped(context, true);
    const children = childrenOf(proxy.child);
    for (const pid of children) process.kill(Number(pid), 'SIGTERM');
    proxy.child.kill('SIGKILL');
    await once(proxy.child, 'exit');
    await until(() => ![...proxy.stdout, ...children].some(isRunning));
  });
});
