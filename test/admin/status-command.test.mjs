import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, test } from 'vitest';
import { startAdmin } from '../../src/admin.js';
import { linesWithin, statusLines } from '../../src/cli/status/text.js';
import { Terminal } from '../../src/terminal/terminal.js';
import { createBreaker, createCluster, createGuard, createThrottle } from '../../src/index.js';
import { launch, startProxy } from '../proxy/support/process.mjs';
import { sparePort } from '../support/ports.mjs';
import { until } from '../support/wait.mjs';

const TOKEN = 'a-token-for-these-tests';
const NO_TOKEN = { WEIRGATE_ADMIN_TOKEN: '' };

// A dozen of these start at once, which on a busy machine outlasts the default limit.
const start = (context, args, env) =>
  launch(context, ['status', '--timeout', '30s', ...args], { env: { ...NO_TOKEN, ...env } });

async function status(context, args, env) {
  const run = start(context, args, env);
  return { code: await run.exited, stdout: run.stdout.join('\n'), stderr: run.stderr.join('\n') };
}

async function serve({ onTestFinished }, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function adminFor({ onTestFinished }, parts, options) {
  const admin = await startAdmin(parts, { listen: 0, ...options });
  onTestFinished(() => admin.close());
  return admin;
}

/** One of each kind of part, with the last of its nodes, a feature and the breaker held. */
async function troubledAdmin(context, nodeCount) {
  const origin = await serve(context, (_, response) => response.end());
  const nodes = Array.from({ length: nodeCount }, (_, index) => `${origin}/${index}`);
  const orders = createCluster({ nodes, heartbeat: false, subset: false });
  context.onTestFinished(() => orders.close());
  const shop = createGuard(createServer());
  shop.feature('ranking').hold('off');
  const payments = createBreaker();
  payments.hold('open');
  const admin = await adminFor(context, { orders, shop, payments, 'mail\x1b[2J': createThrottle() });
  const body = JSON.stringify({ address: nodes.at(-1), hold: 'out' });
  await (await fetch(`${admin.url}/hold/node`, { method: 'POST', body })).json();
  return admin;
}

describe.concurrent('weirgate status', () => {
  test('prints health first, then every kind of part, with trouble at the top of 500 nodes', async (context) => {
    const { expect } = context;
    const { url } = await troubledAdmin(context, 500);
    const { code, stdout, stderr } = await status(context, [new URL(url).port]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toMatch(/^Health at \d\d:\d\d:\d\d: error\n {2}error +breaker payments: it is open\n/);
    expect(stdout).toMatch(/^orders +499 of 500 /m);
    expect(stdout).toMatch(/^NODE OF orders .*\n\S+\/499 +out \(held\).*\n(http.*\n){19}\.\.\. and 480 more nodes$/m);
    expect(stdout).toMatch(/^GUARD .*\nshop /m);
    expect(stdout).toMatch(/^ranking +shop +sheddable +off \(held\)$/m);
    expect(stdout).toMatch(/^BREAKER .*\npayments +open /m);
    expect(stdout).toMatch(/^THROTTLE .*\nmail\\u001b\[2J /m);
    expect(stdout).toMatch(/^feature ranking +shop +off$/m);
    expect(stdout).toMatch(/^\d\d:\d\d:\d\d +orders +\S+\/499 is out/m);
    expect(stdout).not.toMatch(/NaN|undefined|null/);
    expect(stdout).not.toContain('\x1b');
  });

  test('fits a screen of any height, and keeps every table for as long as it can', async (context) => {
    const { expect } = context;
    const seen = await (await fetch(`${(await troubledAdmin(context, 50)).url}/status`)).json();
    const within = (height) => linesWithin(height, (mostRows) => statusLines(seen, mostRows, (_, text) => text));
    for (let height = 0; height < 70; height++) expect(within(height).length).toBeLessThanOrEqual(height);
    expect(within(35).join('\n')).toMatch(/out \(held\).*more nodes.*CHANGE/s);
    expect(within(10).at(-1)).toMatch(/^\.\.\. and \d+ more lines$/);
  });

  test('clips a redrawn line by its columns, so that it does not wrap', ({ expect }) => {
    const written = [];
    const terminal = new Terminal({ columns: 8, write: (text) => written.push(text) });
    Object.assign(terminal, { canRedraw: true }).showStatus(['注文注文注文', 'orders']);
    expect(written).toEqual(['注文注\norders\n']);
  });

  test('reads a real proxy, as tables and as JSON', async (context) => {
    const { expect } = context;
    const node = await serve(context, (_, response) => response.end());
    const proxy = await startProxy(context, ['--listen', '0', '--to', node, '--admin', '0'], { env: NO_TOKEN });
    const url = await proxy.urlOf('admin');
    await (await fetch(proxy.url)).text();
    const [tables, json] = await Promise.all([
      status(context, [new URL(url).host]),
      status(context, [`${url}/status`, '--json']),
    ]);
    expect(tables.stdout).toMatch(new RegExp(`^${node} +in-service .* 100%$`, 'm'));
    expect(JSON.parse(json.stdout).clusters.main.nodes).toMatchObject([{ address: node }]);
  });

  test.for([
    { token: TOKEN, code: 0, message: /^$/ },
    { token: '', code: 1, message: /it needs a token\. Set WEIRGATE_ADMIN_TOKEN$/ },
    { token: `not-${TOKEN}`, code: 1, message: /it refused the token in WEIRGATE_ADMIN_TOKEN$/ },
    { token: 'short', code: 2, message: /^error: WEIRGATE_ADMIN_TOKEN must be a token of/ },
  ])('exits $code with the token "$token"', async ({ token, code, message }, context) => {
    const { url } = await adminFor(context, {}, { token: TOKEN });
    const result = await status(context, [url], { WEIRGATE_ADMIN_TOKEN: token });
    context.expect(result).toMatchObject({ code, stderr: context.expect.stringMatching(message) });
  });

  const saying = (code, body) => (_, response) => response.writeHead(code).end(body);
  test.for([
    { fault: 'nothing listening', message: 'nothing listens there' },
    {
      fault: 'a hang',
      handler: (_, response) => response.write('{'),
      flags: ['--timeout', '100ms'],
      message: 'within 100 ms',
    },
    { fault: 'a page', handler: saying(200, '<html>'), message: 'not a status' },
    {
      fault: 'other JSON',
      handler: saying(200, '{"health":{"level":"ok"}}'),
      flags: ['--json'],
      message: 'not a status',
    },
    { fault: 'a 404', handler: saying(404, ''), flags: ['--watch'], message: 'answered 404. It does not seem' },
    { fault: 'a complaint', handler: saying(403, '{"error":"no\\u001b\\n"}'), message: '403: no\\u001b\\u000a' },
    { fault: 'another protocol', handler: ({ socket }) => socket.end('-ERR\r\n'), message: 'not HTTP' },
    {
      fault: 'a cut answer',
      handler: ({ socket }) => socket.end('HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{'),
      message: 'closed before',
    },
    { fault: 'a huge answer', handler: saying(200, Buffer.alloc(17 * 2 ** 20)), message: 'limit of 16 MB' },
  ])('explains $fault in one line, without the password', async ({ handler, flags = [], message }, context) => {
    const { expect } = context;
    const url = handler ? await serve(context, handler) : `http://127.0.0.1:${await sparePort()}`;
    const { code, stdout, stderr } = await status(context, [url.replace('//', '//ann:secret@'), ...flags]);
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(stderr).toMatch(new RegExp(`^error: ${url}: .*$`));
    expect(stderr).toContain(message);
  });

  test.for([
    { typed: 'redis://ann:secret@HOST', message: 'http or https URL' },
    { typed: 'http://ann:secret@HOST/?token=secret', message: 'has a query' },
    { typed: 'http://HOST/secret@HOST', message: '%2F' },
    { typed: 'HOST --timeout 0s', message: '--timeout must be' },
  ])('$typed is a usage error', async ({ typed, message }, context) => {
    const args = typed.replaceAll('HOST', `127.0.0.1:${await sparePort()}`).split(' ');
    const { code, stderr } = await status(context, args);
    context.expect(code).toBe(2);
    context.expect(stderr).toContain(message);
    context.expect(stderr).not.toContain('secret');
  });

  test('--watch --json prints a line each time, and goes on after the connection is lost', async (context) => {
    const { expect } = context;
    const listen = await sparePort();
    const first = await adminFor(context, {}, { listen });
    const run = start(context, [first.url, '--watch', '--json']);
    await until(() => run.stdout.length > 0);
    await first.close();
    await until(() => run.stderr.length > 0);
    await adminFor(context, { payments: createBreaker() }, { listen });
    await until(() => 'payments' in JSON.parse(run.stdout.at(-1)).breakers);
    run.child.kill('SIGINT');
    expect(await run.exited).toBe(130);
    expect(run.stderr[0]).toMatch(/^warning: Connection lost/);
    expect(run.stderr.at(-1)).toBe('The connection is back.');
  });

  test('--watch prints block after block into a pipe, and ends quietly when that closes', async (context) => {
    const run = start(context, [(await adminFor(context, {})).url, '--watch']);
    await until(() => run.stdout.filter((line) => line.startsWith('Health at')).length >= 2);
    run.child.stdout.destroy();
    context.expect({ code: await run.exited, stderr: run.stderr }).toEqual({ code: 0, stderr: [] });
  });
});
