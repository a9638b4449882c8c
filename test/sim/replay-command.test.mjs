import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, test } from 'vitest';
import { COMMAND, folderWith, launch, startProxy } from '../proxy/support/process.mjs';
import { hasChromium, sharedBrowser } from '../support/browser.mjs';
import { ok, TestNode } from '../support/nodes.mjs';
import { sparePort } from '../support/ports.mjs';
import { hasProgram } from '../support/programs.mjs';
import { inTurn, until } from '../support/wait.mjs';

const LOG = ['time,duration_ms', ...Array.from({ length: 300 }, (_, i) => `${i / 10},250`), 'Total'].join('\n');
const SMALL = ['--nodes', '3', '--workers', '2', '--timeout', '2s'];

async function replay(context, cwd, ...args) {
  const run = launch(context, ['sim', '--replay', ...args], { cwd });
  return { code: await run.exited, stdout: run.stdout.join('\n'), stderr: run.stderr.join('\n') };
}

async function startNode({ onTestFinished }) {
  const node = await new TestNode(ok).start();
  onTestFinished(() => node.stop());
  return node;
}

const call = (url) => inTurn(30, async (i) => (await fetch(`${url}/${i % 2 ? `orders/${i}` : 'search?q="a"'}`)).text());

describe.concurrent('weirgate sim --replay', () => {
  const newPage = sharedBrowser();

  test('answers its three questions in 80 columns, and the same each time', async (t) => {
    const cwd = folderWith(t, { log: LOG });
    const [first, second] = await Promise.all([1, 2].map(() => replay(t, cwd, 'log', ...SMALL)));
    t.expect([first.code, first.stdout]).toEqual([0, second.stdout]);
    t.expect(first.stdout).toMatch(/^Read 300 requests on 1 route over 30 s \(CSV\)/);
    t.expect(first.stdout).toContain('1 line could not be read. The first is line 302: Total');
    t.expect(first.stdout).toMatch(
      /refused anything\?\n {2}No\.[^]*fall over\?\n {2}Without weirgate, at [23]\.\d times[^]*1 of 3 nodes gone/,
    );
    t.expect(Math.max(...first.stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(80);
  });

  test.runIf(hasChromium())(
    'writes a report whose plots fit a phone, whose text stays text, and which quotes no line',
    async (t) => {
      const cwd = folderWith(t, { '<img src=x>': LOG });
      await replay(t, cwd, '<img src=x>', ...SMALL, '--report', 'report.html');
      const page = await newPage({ viewport: { width: 360, height: 740 } });
      t.onTestFinished(() => page.close());
      await page.goto(pathToFileURL(join(cwd, 'report.html')).href);
      t.expect(await page.locator('header').innerText()).toContain('<img src=x>');
      t.expect(await page.locator('body').innerText()).toMatch(/The first is line 302\.(?![^]*Total)/);
      t.expect([await page.locator('figure').count(), await page.locator('tbody tr').count()]).toEqual([2, 9]);
      t.expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
    },
  );

  test('reads a standard input that is a socket', async (t) => {
    const child = spawn(process.execPath, [COMMAND, 'sim', '--replay', '-', ...SMALL]);
    child.stdin.end(LOG);
    t.expect((await child.stdout.toArray()).join('')).toMatch(/^Read 300 requests/);
  });

  test('reads what the proxy wrote', async (t) => {
    const cwd = folderWith(t);
    const nodes = [await startNode(t), await startNode(t)].map(({ url }) => url).join();
    const proxy = await startProxy(t, ['--listen', '0', '--to', nodes, '--access-log', 'log'], { cwd });
    await call(proxy.url);
    proxy.child.kill();
    await proxy.exited;
    const result = JSON.parse((await replay(t, cwd, 'log', '--json', '--service-time', '200ms')).stdout);
    t.expect(result).toMatchObject({
      formats: ['weirgate'],
      requests: 30,
      routes: 2,
      served: 30,
      unreadable: null,
      fleet: { nodes: 2 },
    });
  });

  test.runIf(hasProgram('nginx', '`apt-get install nginx-light`, with /usr/sbin on PATH', '-v'))(
    'reads what nginx wrote',
    async (t) => {
      const [cwd, port, node] = [folderWith(t), await sparePort(), await startNode(t)];
      const combined =
        '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"';
      const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
        .map((kind) => `${kind}_temp_path ${kind};`)
        .join(' ');
      writeFileSync(
        join(cwd, 'nginx.conf'),
        `daemon off; master_process off; pid pid; events {}
      http { ${folders} log_format timed '${combined} $request_time'; access_log plain; access_log timed timed;
        server { listen 127.0.0.1:${port}; location / { proxy_pass ${node.url}; } location /up { access_log off; return 200; } } }`,
      );
      const nginx = spawn('nginx', ['-p', cwd, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' });
      t.onTestFinished(() => void nginx.kill('SIGKILL'));
      await until(() => fetch(`http://127.0.0.1:${port}/up`).catch(() => false));
      await call(`http://127.0.0.1:${port}`);
      nginx.kill();
      await once(nginx, 'exit');
      for (const [file, lacksDurations] of Object.entries({ plain: true, timed: false })) {
        const result = JSON.parse((await replay(t, cwd, file, '--json')).stdout);
        t.expect(result).toMatchObject({
          requests: 30,
          routes: 2,
          unreadable: null,
          asLogged: { with: { served: 30 } },
        });
        t.expect(result.assumed.join().includes('has a duration')).toBe(lacksDurations);
      }
    },
  );

  test.for([
    ['missing', 'missing'],
    ['log surge', 'takes one file'],
    ['log --replay log', 'takes one file'],
    ['log --service shop', 'has no service "shop"'],
    ['log --nodes 0', '--nodes must be a whole number'],
    ['log --timeout 500', '--timeout'],
    ['log --policy none', '--policy'],
    ['log --report log', 'it is the log'],
  ])('turns down %j, and leaves the log alone', async ([args, message], t) => {
    const cwd = folderWith(t, { log: LOG });
    t.expect(await replay(t, cwd, ...args.split(' '))).toEqual({
      code: 2,
      stdout: '',
      stderr: t.expect.stringContaining(message),
    });
    t.expect(readFileSync(join(cwd, 'log'), 'utf8')).toBe(LOG);
  });
});
