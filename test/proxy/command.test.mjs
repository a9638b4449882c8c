import { execFileSync, spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { loaderFor } from '../../src/cli/proxy/flags.js';
import { UsageError } from '../../src/terminal/usage-error.js';
import { WatchedFiles } from '../../src/config/files/watched-files.js';
import { makeCertificates } from '../support/certificates.mjs';
import { ok } from '../support/nodes.mjs';
import { sparePort } from '../support/ports.mjs';
import { sleep, together, until } from '../support/wait.mjs';
import { call, EXAMPLE, nodeFor, saying, statusAt } from './support/configs.mjs';
import { COMMAND, folderWith, launch, startProxy } from './support/process.mjs';

const configFor = (node, listener = 'listen: 0') =>
  `listeners:\n  main: { cluster: main, drain: { maxNoticeMs: 0 }, ${listener} }\nclusters:\n  main: { nodes: '${node.url}' }\n`;

describe('flags', () => {
  const planFrom = (flags) => loaderFor(flags)(new WatchedFiles()).plan;

  test('stand for one listener and one cluster', ({ expect }) => {
    const plan = planFrom({ to: ['a:1,b:2', 'u:p@c:3'], timeout: '1m30s', heartbeatPath: '/up', admin: ':9' });
    const { nodes, control, heartbeat } = plan.clusters.get('main').cluster;
    expect(nodes.addresses.map(({ id }) => id)).toEqual(['http://a:1', 'http://b:2', 'http://c:3']);
    expect([control.timeoutMs, heartbeat.path, plan.admin.endpoint.port]).toEqual([90_000, '/up', 9]);
    expect(plan.listeners[0].endpoint).toEqual({ host: '127.0.0.1', port: 8080 });
  });

  test.for([
    [{ to: undefined }, /^Name the nodes/],
    [{ to: ['a:1', ''] }, /^--to is not an address: "" is empty/],
    [{ to: ['3000'] }, /^--to .* is a port with no host/],
    [{ to: ['http://u:hunter,2@a:1'] }, /^--to has a comma(?!.*hunter)/],
    [{ to: ['localhost:8080'] }, /^--listen .* would call itself/],
    [{ timeout: '500' }, /^--timeout needs a unit.* 500ms or 500s/],
    [{ timeout: '1.500' }, /^--timeout must be .* could separate thousands/],
    [{ timeout: '2.000ms' }, /^--timeout must be .* could separate thousands/],
    [{ to: ['10.0.0.010:80'] }, /^--to is not an address.* malformed IPv4/],
    [{ listen: '127.0.0.1.:80' }, /^--listen must be/],
    [{ timeout: '0s' }, /^--timeout must be/],
    [{ timeout: 'soon' }, /^--timeout must be a duration/],
    [{ listen: 'localhost' }, /^--listen must be a port/],
    [{ heartbeatPath: 'up' }, /^--heartbeat-path must be a path/],
    [{ admin: '0.0.0.0:9' }, /^--admin must be on loopback/],
    [{ admin: '8080' }, /^--admin .* has that port/],
  ])('%# is a mistake: $1', ([flags, words], { expect }) => {
    const attempt = () => planFrom(Object.assign({ to: ['a:1'] }, flags));
    expect(attempt).toThrow(UsageError);
    expect(attempt).toThrow(words);
  });
});

describe.concurrent('the command', () => {
  test('check describes a good config', async (t) => {
    const run = launch(t, ['check', 'c.yaml'], { cwd: folderWith(t, { 'c.yaml': EXAMPLE }) });
    t.expect([await run.exited, run.stderr]).toEqual([0, []]);
    t.expect(run.stdout).toEqual([
      'c.yaml is valid.',
      '  in: 0.0.0.0:8080, inbound, to app',
      '  out: 127.0.0.1:8081, outbound, to orders',
    ]);
  });

  test.for([
    ['check big.yaml', /^error: big.yaml is larger than the limit of 1 MiB$/],
    ['proxy --config taken.yaml', /^error: taken.yaml:2: Option "listeners.main.listen" is .*that port is taken$/],
    ['proxy --to 127.0.0.1:1 127.0.0.1:2', /^error: Each address needs its own --to.*$/],
    ['proxy --config taken.yaml --timeout 1s', /^error: .* cannot be used with .*\nRun .*$/],
  ])('%s ends with code 2 and no stack trace', async ([args, words], t) => {
    const [node, rival] = await together(2, () => nodeFor(t, ok));
    const files = { 'big.yaml': '#'.repeat(2 ** 20 + 1), 'taken.yaml': configFor(node, `listen: ${rival.port}`) };
    const run = launch(t, args.split(' '), { cwd: folderWith(t, files) });
    t.expect(await run.exited).toBe(2);
    t.expect(run.stderr.join('\n')).toMatch(words);
  });
});

test.concurrent("the process outlives the admin's drain, until it is told to end", async (t) => {
  const node = await nodeFor(t, ok);
  const run = await startProxy(t, ['--listen', '0', '--to', node.url, '--admin', '0']);
  const admin = await run.urlOf('admin');
  t.expect(await statusAt(`${admin}/drain`, { method: 'POST' })).toBe(200);
  await until(() => node.sockets.size === 0);
  await sleep(500);
  t.expect(JSON.parse((await call(`${admin}/status`)).text).guards.main.ready).toBe(false);
  run.child.kill('SIGTERM');
  t.expect(await run.exited).toBe(0);
});

describe.concurrent('what makes it reload', () => {
  const reloadsOf = ({ logs }) => logs.filter(({ event }) => event === 'reload');

  test('a write, a rename and SIGHUP, while a bad or missing file changes nothing', async (t) => {
    const [a, b] = await together(2, (i) => nodeFor(t, saying('ab'[i])));
    const path = join(folderWith(t, { 'c.yaml': configFor(a) }), 'c.yaml');
    const run = await startProxy(t, ['--config', path]);
    const after = async (change) => {
      const { length } = reloadsOf(run);
      change();
      await until(() => reloadsOf(run).length > length);
      return `${(await call(run.url)).text}: ${reloadsOf(run).at(-1).msg.replace(path, 'FILE')}`;
    };
    const replace = (text) => {
      fs.writeFileSync(`${path}.new`, text);
      fs.renameSync(`${path}.new`, path);
    };
    t.expect(await after(() => fs.writeFileSync(path, configFor(b)))).toBe('b: the config was reloaded');
    t.expect(await after(() => replace(configFor(a, 'lisen: 0')))).toMatch(/^b: .* stays. FILE:2: .*"listen"\?/);
    fs.rmSync(path);
    t.expect(await after(() => run.child.kill('SIGHUP'))).toMatch(/^b: .* stays. FILE cannot be read/);
    t.expect(await after(() => replace(configFor(a)))).toBe('a: the config was reloaded');
  });

  test("a ConfigMap's swapped link, and then a certificate alone", async (t) => {
    const [a, b] = await together(2, (i) => nodeFor(t, saying('ab'[i])));
    const [first, second] = await together(2, makeCertificates);
    const folder = folderWith(t, first.server);
    const at = (...names) => join(folder, ...names);
    const publish = (version, node) => {
      fs.mkdirSync(at(version));
      fs.writeFileSync(at(version, 'c.yaml'), configFor(node, 'listen: 0, tls: { cert: cert, key: key }'));
      fs.symlinkSync(version, at('..data_tmp'));
      fs.renameSync(at('..data_tmp'), at('..data'));
    };
    publish('..1', a);
    fs.symlinkSync('..data/c.yaml', at('c.yaml'));
    const run = await startProxy(t, ['--config', at('c.yaml')]);
    t.expect((await call(run.url, { ca: first.ca })).text).toBe('a');
    publish('..2', b);
    await until(() => reloadsOf(run).length > 0);
    t.expect((await call(run.url, { ca: first.ca })).text).toBe('b');
    for (const [name, pem] of Object.entries(second.server)) fs.writeFileSync(at(name), pem);
    await until(() => reloadsOf(run).filter(({ level }) => level === 'info').length > 1);
    t.expect((await call(run.url, { ca: second.ca })).text).toBe('b');
  });
});

describe.concurrent.runIf(process.platform === 'linux')('a log that nobody reads', () => {
  function fullPipe(folder) {
    const path = join(folder, 'log');
    execFileSync('mkfifo', [path]);
    const { O_RDONLY, O_WRONLY, O_NONBLOCK } = fs.constants;
    const [reader, writer] = [O_RDONLY, O_WRONLY].map((mode) => fs.openSync(path, mode | O_NONBLOCK));
    // Without blocking, this writes all that fits.
    fs.writeSync(writer, Buffer.alloc(2 ** 21));
    return { reader, writer };
  }

  test.for([
    ['stuck', []],
    ['stuck', ['--', 'sleep', '30']],
    ['closed', []],
  ])('%s, with %j, stops neither requests nor the exit', async ([state, application], t) => {
    const [node, port] = [await nodeFor(t, ok), String(await sparePort())];
    const cwd = folderWith(t, { 'c.yaml': configFor(node, `listen: ${port}`) });
    const { reader, writer } = fullPipe(cwd);
    const args = [COMMAND, 'proxy', '--config', 'c.yaml', application].flat();
    const child = spawn(process.execPath, args, { cwd, stdio: ['ignore', 'ignore', writer] });
    fs.closeSync(writer);
    if (state === 'closed') fs.closeSync(reader);
    else t.onTestFinished(() => fs.closeSync(reader));
    t.onTestFinished(() => child.kill('SIGKILL'));
    await until(async () => (await statusAt(`http://127.0.0.1:${port}`)) === 200);
    child.kill('SIGTERM');
    await until(() => (child.exitCode ?? child.signalCode) !== null);
    t.expect(child.exitCode).toBe(0);
  });
});
