import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { createInterface } from 'node:readline';
import { afterAll, describe, expect, test } from 'vitest';
import { startAdmin } from '../../dist/admin.js';
import { createBreaker, createCluster, createGuard, createThrottle } from '../../dist/index.js';
import { hasChromium, sharedBrowser } from '../support/browser.mjs';
import { answer, hang, ok, TestNode } from '../support/nodes.mjs';
import { together, until } from '../support/wait.mjs';

const TOKEN = 'a-token-for-the-dashboard';
/** On a busy machine each page waits for all the others. */
const PATIENCE_MS = 60_000;
const PHONE = { viewport: { width: 360, height: 740 } };

const GUARDED_NODE = `
  const server = require('node:http').createServer((_, response) => response.end('ok'));
  require('./dist/index.js').createGuard(server);
  server.listen(0, '127.0.0.1', () => console.log(server.address().port));
  process.stdin.on('end', process.exit).resume();
`;

const cleanUps = [];
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

async function nodeProcess() {
  const child = spawn(process.execPath, ['-e', GUARDED_NODE], { stdio: ['pipe', 'pipe', 'inherit'] });
  const kill = () => void child.kill('SIGKILL');
  cleanUps.push(kill);
  const [port] = await once(createInterface(child.stdout), 'line');
  return { url: `http://127.0.0.1:${port}`, kill };
}

async function server(handler = ok) {
  const node = await new TestNode(handler).start();
  cleanUps.push(() => node.stop());
  return node;
}

/** For a fleet larger than a process's share of fixed ports. */
async function bareServer() {
  const bare = createServer(ok).listen(0, '127.0.0.1');
  cleanUps.push(() => bare.close().closeAllConnections());
  await once(bare, 'listening');
  return { url: `http://127.0.0.1:${bare.address().port}` };
}

function clusterOf(nodes, options) {
  const cluster = createCluster({ nodes: nodes.map(({ url }) => url), ...options });
  cleanUps.push(() => cluster.close());
  return cluster;
}

async function adminOf(parts, options) {
  const admin = await startAdmin(parts, { listen: 0, ...options });
  cleanUps.push(() => admin.close());
  return admin;
}

function keepCalling(cluster) {
  const call = async () => (await cluster.fetch('/')).text();
  const timer = setInterval(() => call().catch(() => {}), 20);
  cleanUps.push(() => clearInterval(timer));
}

/** Serves `admin` under `/ops/`, as an ingress would. */
const forwardTo = (admin) => (request, response) => {
  if (!request.url.startsWith('/ops/')) return answer(404)(request, response);
  const { method, headers } = request;
  const onward = httpRequest(admin.url + request.url.slice('/ops'.length), { method, headers }, (answered) =>
    answered.pipe(response.writeHead(answered.statusCode, answered.headers)),
  );
  request.pipe(onward.on('error', () => response.destroy()));
};

const button = (scope, name) => scope.getByRole('button', { name, exact: true });
const region = (page, name) => page.getByRole('region', { name, exact: true });
const rowOf = (page, { url }) => page.getByRole('row').filter({ has: page.getByText(url, { exact: true }) });
const shows = (scope, text) => scope.getByText(text).first().waitFor();
const focused = (page) => page.evaluate('document.activeElement.ariaLabel ?? document.activeElement.textContent');
const overflowOf = (page) => page.evaluate('document.documentElement.scrollWidth - innerWidth');

test('the bundle keeps the notices of what it holds', () => {
  const bundle = JSON.parse(readFileSync('dist/dashboard.json', 'utf8'))['dashboard.js'];
  for (const name of ['preact', 'uplot'])
    expect(bundle).toContain(readFileSync(`node_modules/${name}/LICENSE`, 'utf8').trim());
});

// Most of each test is waiting for the page's next poll.
describe.runIf(hasChromium()).concurrent('in a browser', { timeout: 2 * PATIENCE_MS }, () => {
  const newPage = sharedBrowser();

  /** Fails its test if the page asks another origin for anything, throws, or has a complaint in its console. */
  async function open(context, url, options) {
    const page = await newPage(options);
    page.setDefaultTimeout(PATIENCE_MS);
    const trouble = [];
    page.on('request', (request) => !request.url().startsWith(url) && trouble.push(request.url()));
    page.on('pageerror', (error) => trouble.push(error.message));
    // The browser notes each answer that is no success, such as the 404 that says there is no demo.
    page.on('console', (line) => !line.text().startsWith('Failed to load resource') && trouble.push(line.text()));
    context.onTestFinished(async () => {
      await page.close();
      expect(trouble).toEqual([]);
    });
    await page.goto(url);
    return page;
  }

  test('a killed node goes out, and the page says why', async (context) => {
    const [survivor, victim] = await Promise.all([nodeProcess(), nodeProcess()]);
    const orders = clusterOf([survivor, victim]);
    keepCalling(orders);
    const page = await open(context, (await adminOf({ orders })).url);
    await shows(rowOf(page, victim), 'In service');
    await shows(page.getByRole('figure', { name: 'Calls per second' }), /^Served[1-9]/);
    await shows(page.getByRole('figure', { name: 'Latency' }), /^p99[\d.]+m?s/);

    victim.kill();
    await shows(rowOf(page, victim), /^Out \w+/);
    await shows(region(page, 'Timeline'), new RegExp(`${victim.url} is out.*: \\w+`));
    await shows(region(page, 'Health'), '1 of 2 nodes out');
    await shows(region(page, 'Health'), 'Degraded');
    expect(await region(page, 'Demo').count()).toBe(0);
  });

  test('a node is taken out and put back, and the last one only after a question', async (context) => {
    const [first, last] = [await server(), await server()];
    const orders = clusterOf([first, last]);
    const causes = () => orders.snapshot().nodes.map(({ cause }) => cause);
    const page = await open(context, (await adminOf({ orders })).url);
    await button(page, `Take out ${first.url}`).click();
    await shows(rowOf(page, first), 'Out held');
    expect(await focused(page)).toBe(`Put back ${first.url}`);

    await button(page, `Take out ${last.url}`).click();
    await shows(page.getByRole('dialog'), 'last usable node');
    await page.keyboard.press('Escape');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    expect(causes()).toEqual(['held', null]);

    await button(page, `Take out ${last.url}`).click();
    await button(page, 'Take it out').click();
    await shows(region(page, 'Health'), 'no node can take calls');
    await button(page, `Put back ${first.url}`).click();
    await shows(region(page, 'Timeline'), `${first.url} was put back by an operator`);
    expect(causes()[0]).not.toBe('held');
  });

  test('the timeline counts changes that repeat in turn, and keeps the newest on top', async (context) => {
    const breaker = createBreaker();
    const page = await open(context, (await adminOf({ breaker })).url);
    for (const hold of ['open', 'closed', 'open', 'closed', 'open']) breaker.hold(hold);

    const entries = region(page, 'Timeline').getByRole('listitem');
    await shows(entries.first(), '3 times');
    expect(await entries.allTextContents()).toEqual([
      expect.stringMatching(/is open.*3 times$/),
      expect.stringMatching(/is closed.*2 times$/),
    ]);
  });

  test("the keyboard alone holds a feature off, which changes the server's answers", async (context) => {
    const shop = await server((_, response) => response.end(ranking.enabled ? 'ranked' : 'plain'));
    const guard = createGuard(shop.server);
    const ranking = guard.feature('ranking', { offWhen: [] });
    const body = async () => (await fetch(shop.url)).text();
    const page = await open(context, (await adminOf({ guard })).url);
    await shows(region(page, 'Features'), 'ranking');
    expect(await body()).toBe('ranked');

    await until(() => page.keyboard.press('Tab').then(async () => (await focused(page)) === 'Off'), PATIENCE_MS);
    await page.keyboard.press('Enter');
    await shows(region(page, 'Features'), 'Held off');
    expect(await body()).toBe('plain');

    for (const key of ['Tab', 'Tab', 'Space']) await page.keyboard.press(key);
    await region(page, 'Features').getByRole('button', { name: 'Auto', pressed: true }).waitFor();
    expect(await body()).toBe('ranked');
  });

  test("shows the limit of a cluster's route", async (context) => {
    const orders = clusterOf([await server()], { retry: false, outcomeOf: () => 'overloaded' });
    await (await orders.fetch('/orders/7')).text();
    const page = await open(context, (await adminOf({ orders })).url);
    await shows(region(page, 'Limits'), 'GET /orders/:id');
    expect(await region(page, 'Limits').textContent()).toContain('1 at once');
  });

  test('names the heaviest tenants by their labels', async (context) => {
    const orders = clusterOf([await server()]);
    await (await orders.fetch('/orders/7', { tenant: 'customer-1234' })).text();
    const page = await open(context, (await adminOf({ orders })).url);
    await shows(region(page, 'Tenants'), '-1234');
    expect(await region(page, 'Tenants').textContent()).toContain('100% of the work, 0 of 1 refused');
    expect(await page.content()).not.toContain('customer');
  });

  test('a guard observes at once, but opens its breaker and drains only after a question', async (context) => {
    const guard = createGuard((await server()).server, { drain: { minNoticeMs: 0, maxNoticeMs: 0 } });
    const page = await open(context, (await adminOf({ guard })).url);
    for (const [hold, state] of [
      ['On', 'Observing'],
      ['Off', 'Protecting'],
    ]) {
      await button(page.getByRole('group', { name: 'Observe only' }), hold).click();
      await shows(page, state);
    }
    await button(page, 'Open').click();
    expect(await focused(page)).toBe('Cancel');
    expect(guard.snapshot().breaker.state).toBe('serving');
    await button(page, 'Open the breaker').click();
    await shows(page, 'Tripped: held');

    await button(page, 'Drain…').click();
    expect(guard.snapshot().phase).toBe('serving');
    await button(page, 'Drain').click();
    await shows(region(page, 'Protection'), 'Drained');
  });

  test('it says when the endpoint has gone, and follows the one that takes its place', async (context) => {
    const reserved = await (await server()).stop();
    const admin = await adminOf({ before: createBreaker() }, { listen: reserved.port });
    const page = await open(context, admin.url);
    await shows(page, 'Healthy');
    await admin.close();
    await shows(page, 'Connection lost');

    await adminOf({ after: createThrottle() }, { listen: reserved.port });
    await shows(page, 'Healthy');
    await page.getByRole('heading', { name: 'after' }).waitFor();
  });

  test("behind a path prefix it shows a control's error, and notices a server that hangs", async (context) => {
    const forward = forwardTo(await adminOf({ payments: createBreaker() }));
    const ingress = await server(forward);
    const page = await open(context, `${ingress.url}/ops/`);
    await shows(page, 'Healthy');
    const withoutPayments = forwardTo(await adminOf({}));
    ingress.handler = (request, response) => (request.method === 'POST' ? withoutPayments : forward)(request, response);
    await button(page, 'Closed').click();
    await shows(page.getByRole('alert'), /There is no guard or breaker named .payments./);

    ingress.handler = hang;
    await shows(region(page, 'Health'), 'does not answer');
    ingress.handler = forward;
    ingress.server.closeAllConnections();
    await shows(page, 'Healthy');
  });

  test('it asks for the token, and keeps it for the tab only', async (context) => {
    const page = await open(context, (await adminOf({ payments: createBreaker() }, { token: TOKEN })).url);
    const enter = (token) =>
      page
        .getByLabel('Admin token')
        .fill(token)
        .then(() => page.keyboard.press('Enter'));
    await enter('not-the-right-token');
    await shows(page.getByRole('alert'), 'The token is wrong');
    await enter(TOKEN);
    await shows(page, 'Healthy');

    await page.reload();
    await button(page, 'Closed').click();
    await shows(region(page, 'Health'), 'breaker closed');
    expect(await page.evaluate('Object.values(sessionStorage)')).toEqual([TOKEN]);
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
    expect(page.url()).not.toContain(TOKEN);
  });

  test('hostile names stay text, and their controls still work', async (context) => {
    const hostile = `<img src=x onerror="alert(1)">#&%\u202e${'w'.repeat(120)}`;
    const spelled = hostile.replace('\u202e', '\\u202e');
    const guard = createGuard((await server()).server);
    const feature = guard.feature(hostile);
    const page = await open(
      context,
      (await adminOf({ plain: createGuard((await server()).server), [hostile]: guard })).url,
      PHONE,
    );
    await page.getByRole('link', { name: spelled }).click();
    await button(region(page, 'Features'), 'Off').click();
    await shows(region(page, 'Health'), `${spelled} off`);
    expect(feature.enabled).toBe(false);
    await button(page, 'Drain…').click();
    await shows(page.getByRole('dialog'), `Drain ${spelled}?`);
    expect(await page.locator('img').count()).toBe(0);
    expect(await page.content()).not.toContain('\u202e');
    expect(await overflowOf(page)).toBeLessThanOrEqual(0);
  });

  test('a page from another origin can neither read the status nor change anything', async (context) => {
    const payments = createBreaker();
    const admin = await adminOf({ payments });
    const page = await newPage();
    context.onTestFinished(() => page.close());
    await page.goto((await server(answer(200, { 'content-type': 'text/html' }, '<p>Elsewhere'))).url);
    const read = await page.evaluate(async (url) => {
      const body = JSON.stringify({ name: 'payments', hold: 'open' });
      for (const mode of ['cors', 'no-cors'])
        await fetch(`${url}/hold/breaker`, { method: 'POST', mode, body }).catch(() => {});
      return fetch(`${url}/status`).then(
        (response) => response.text(),
        () => 'blocked',
      );
    }, admin.url);
    expect(read).toBe('blocked');
    expect(payments.snapshot()).toMatchObject({ state: 'closed', hold: 'auto' });
  });

  test("the demo's buttons send their ids", async (context) => {
    const forward = forwardTo(await adminOf({}));
    let note = 'nothing pressed';
    const ingress = await server(async (request, response) => {
      if (request.url !== '/ops/demo') return forward(request, response);
      if (request.method === 'POST') note = `pressed ${JSON.parse((await request.toArray()).join('')).id}`;
      const actions = [{ id: 'kill', label: 'Kill', active: note === 'pressed kill' }];
      response.end(JSON.stringify({ intro: 'Try it.', note, groups: [{ label: 'Node 1', actions }] }));
    });
    const page = await open(context, `${ingress.url}/ops/`);
    await button(page.getByRole('group', { name: 'Node 1' }), 'Kill').click();
    await shows(region(page, 'Demo'), 'pressed kill');
    expect(await button(page, 'Kill').getAttribute('aria-pressed')).toBe('true');
  });

  test('500 nodes and 40 other parts fit a phone, troubled first, and no row moves while in use', async (context) => {
    const nodes = await together(500, bareServer);
    const orders = clusterOf(nodes, { subset: false, heartbeat: false });
    const others = Array.from({ length: 40 }, (_, index) => [`breaker-${index}`, createBreaker()]);
    const admin = await adminOf({ orders, ...Object.fromEntries(others) });
    const holdOut = ({ url }) =>
      fetch(`${admin.url}/hold/node`, { method: 'POST', body: JSON.stringify({ address: url, hold: 'out' }) });
    await holdOut(nodes[400]);
    const page = await open(context, admin.url, PHONE);
    const order = () => page.getByRole('rowheader').allTextContents();
    await shows(page, '499 of 500 usable');
    const before = await order();
    expect([before.length, before[0]]).toEqual([50, nodes[400].url]);
    expect(await overflowOf(page)).toBeLessThanOrEqual(0);

    await rowOf(page, nodes[1]).hover();
    await holdOut(nodes[300]);
    await shows(page, '498 of 500 usable');
    expect(await order()).toEqual(before);
    await page.mouse.move(0, 0);
    await until(async () => (await order())[0] === nodes[300].url, PATIENCE_MS);

    await page.getByLabel('Filter nodes').fill(`${nodes[499].url} in service`);
    await rowOf(page, nodes[499]).waitFor();
    expect(await order()).toEqual([nodes[499].url]);
  });
});
