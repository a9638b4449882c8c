import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, test } from 'vitest';
import { startDemo } from './support/demo.mjs';

const PARENT_AND_NODES = 5;
const PATIENCE = { timeout: 45_000, interval: 100 };
const ENV = { WEIRGATE_ADMIN_TOKEN: '', WEIRGATE_OBSERVE_ONLY: 'maybe', KUBERNETES_SERVICE_HOST: '127.0.0.1' };

async function openDemo({ expect, onTestFinished }) {
  const demo = startDemo(onTestFinished, ENV, ['--dashboard', '0']);
  const eventually = (read) => expect.poll(read, PATIENCE);
  await eventually(() => demo.stdout).toContain('Ctrl-C');
  const [url] = demo.stdout.match(/http:\S+/);
  const get = async (path) => (await fetch(url + path)).json();
  const post = (path, body) => fetch(url + path, { method: 'POST', body: JSON.stringify(body) });
  const orders = async () => (await get('/status')).clusters.orders;
  return Object.assign(demo, {
    eventually,
    get,
    post,
    orders,
    press: async (id) => (await post('/demo', { id })).json(),
    shop: async () => (await get('/status')).guards.shop,
    states: async () => (await orders()).nodes.map(({ state }) => state),
  });
}

/** On a busy machine, the first calls of five cold processes can outlast their timeout. Gives how many visits failed. */
async function warmedUp(demo) {
  let since = (await demo.shop()).outcomes;
  const servedInARow = async () => {
    const { outcomes } = await demo.shop();
    if (outcomes.failure > since.failure) since = outcomes;
    return outcomes.success - since.success;
  };
  await demo.eventually(servedInARow).toBeGreaterThan(30);
  return since.failure;
}

const actionsOf = (panel) => panel.groups.flatMap(({ actions }) => actions);
const actionOf = (panel, id) => actionsOf(panel).find((action) => action.id === id);

describe.concurrent('weirgate demo --dashboard', () => {
  test('a redeploy loses no call, a broken node goes out, and Ctrl-C leaves nothing', async (context) => {
    const { expect } = context;
    const demo = await openDemo(context);
    // Cold nodes on a busy machine can switch recommendations off, and a visit then needs only one call.
    await demo.post('/hold/feature', { feature: 'recommendations', hold: 'on' });
    const panel = await demo.get('/demo');
    await demo.post('/hold/feature', { feature: 'recommendations', hold: 'auto' });
    const addresses = (await demo.orders()).nodes.map(({ address }) => new URL(address).host);
    expect(panel.groups.map(({ label }) => label)).toEqual(['Visitors', 'All nodes', ...addresses]);
    expect(panel.note).toBe('25 visitors a second need 50 calls, and the nodes can serve 100.');
    for (const body of [{ id: 'explode' }, { id: 7 }, {}, null])
      expect((await demo.post('/demo', body)).status).toBe(400);

    await demo.press('load-light');
    const failuresBefore = await warmedUp(demo);
    expect(actionOf(await demo.press('redeploy-1'), 'redeploy-1')).toMatchObject({ active: true, disabled: true });
    await demo
      .eventually(async () => (await demo.get('/status')).changes.map(({ message }) => message).join())
      .toMatch(/drain/);
    await demo.eventually(async () => (await demo.states())[0]).toMatch(/ramping|in-service/);
    expect(await demo.shop()).toMatchObject({ outcomes: { failure: failuresBefore } });

    await demo.press('load-normal');
    expect(actionOf(await demo.press('break-2'), 'break-2').active).toBe(true);
    await demo.eventually(async () => (await demo.states())[1]).toBe('out');

    await demo.press('deploy-all');
    process.kill(-Number(demo.child.pid), 'SIGINT');
    expect(await demo.exited).toBe(130);
    expect(demo.processCount()).toBe(0);
    await demo.outputEnded;
    expect(demo.stderr).toBe('');
  });

  test('a flood switches recommendations off and is shed, and a killed demo leaves nothing', async (context) => {
    const demo = await openDemo(context);
    await demo.press('load-flood');
    await demo.eventually(demo.shop).toMatchObject({ features: [{ name: 'recommendations', enabled: false }] });
    await demo.eventually(async () => (await demo.shop()).refused.overloaded ?? 0).toBeGreaterThan(0);
    demo.child.kill('SIGKILL');
    await demo.eventually(demo.processCount).toBe(0);
  });

  test('recovers from every button pressed at once', async (context) => {
    const { expect } = context;
    const demo = await openDemo(context);
    const ids = actionsOf(await demo.get('/demo')).map(({ id }) => id);
    await Promise.all([...ids, ...ids.toReversed()].map(demo.press));
    for (const id of ['load-normal', 'kill-all', 'start-all', 'kill-all']) await demo.press(id);
    await demo.eventually(demo.processCount).toBe(1);
    await demo.eventually(async () => (await demo.orders()).available).toBe(false);

    await demo.press('start-all');
    await demo.eventually(async () => (await demo.states()).join()).not.toMatch(/out|trial/);
    expect(demo.processCount()).toBe(PARENT_AND_NODES);
    expect((await demo.get('/demo')).note).toMatch(/can serve 100\.$/);
    expect(demo.stderr).toBe('');
  });

  test('opens the shop again after a drain', async (context) => {
    const demo = await openDemo(context);
    await demo.press('load-light');
    await (await demo.post('/drain', {})).json();
    await demo.eventually(demo.shop).toMatchObject({ phase: 'serving' });
    await demo.eventually(async () => (await demo.shop()).outcomes.success).toBeGreaterThan(0);
  });

  test('says so when the port that it was given is taken', async ({ expect, onTestFinished }) => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => void server.close());
    const { port } = server.address();
    const demo = startDemo(onTestFinished, ENV, ['--dashboard', String(port)]);
    await demo.outputEnded;
    expect(demo.stderr).toBe(`error: --dashboard is 127.0.0.1:${port}, but that port is taken\n`);
    expect(await demo.exited).toBe(2);
    expect(demo.processCount()).toBe(0);
  });
});
