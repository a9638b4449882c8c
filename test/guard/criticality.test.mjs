import { Duplex } from 'node:stream';
import { describe, it } from 'vitest';
import { CLIENTS, ENTRY_POINTS } from '../support/clients.mjs';
import { until } from '../support/wait.mjs';
import { connect, head, send } from './support/clients.mjs';
import { clusterOf, fullGuard, OVERLOADED } from './support/load.mjs';
import { addressOf, runScript } from './support/processes.mjs';
import { guarded } from './support/servers.mjs';

const HEADER = 'weirgate-criticality';
const claiming = (criticality) => ({ headers: { [HEADER]: criticality } });
const byPath = ({ url }) => (url === '/' || url === '/held' ? undefined : url.slice(1));

/** A guarded service that answers with the criticality that its own call carried to the next one. */
async function relay(t, options, call = (cluster) => CLIENTS.fetch(cluster, '/')) {
  const next = await guarded(t, {
    handler: ({ headers }, response) => response.end(headers[HEADER]),
    options: { trust: true },
  });
  const cluster = clusterOf(t, next);
  const handler = async (request, response) => response.end((await call(cluster, request)).text);
  const { at } = await guarded(t, { handler, options });
  return async (path, init) => (await send(at, path, init)).body;
}

describe('a full guard', () => {
  it('gives a place that comes free to the more critical request, though that came later', async (t) => {
    const { at, seen, guard, release } = await fullGuard(t, { options: { classify: byPath, maxWaitMs: undefined } });
    const first = send(at, '/sheddable');
    await until(() => guard.snapshot().waiting === 1);
    const second = send(at, '/critical');
    await until(() => guard.snapshot().waiting === 2);
    await release();
    t.expect([await first, await second]).toMatchObject([{ status: 200 }, { status: 200 }]);
    t.expect(seen).toEqual(['/critical', '/sheddable']);
  });
});

describe.concurrent('criticality', () => {
  it('starts the most critical request first', async (t) => {
    const { seen, server } = await guarded(t, { options: { classify: byPath } });
    const paths = ['/sheddable', '/critical', '/sheddable-plus', '/critical-plus'];
    // Streams in place of sockets, so that all four are read in one turn.
    for (const path of paths) {
      const line = new Duplex({ read() {}, write: (_, __, done) => done() });
      server.emit('connection', line);
      line.push(head(`GET ${path}`));
      t.onTestFinished(() => void line.destroy());
    }
    await until(() => seen.length === 4);
    t.expect(seen).toEqual(['/critical-plus', '/critical', '/sheddable-plus', '/sheddable']);
  });

  it('comes from classify, and is critical where that says nothing', async (t) => {
    const ask = await relay(t, { classify: byPath });
    t.expect([await ask('/critical-plus'), await ask('/sheddable'), await ask('/')]).toEqual([
      'critical-plus',
      'sheddable',
      'critical',
    ]);
  });

  it('can be lowered by a stranger, and not raised', async (t) => {
    const ask = await relay(t, { classify: byPath });
    t.expect(await ask('/', claiming('Sheddable; since=2'))).toBe('sheddable');
    t.expect(await ask('/', claiming('critical-plus'))).toBe('critical');
    t.expect(await ask('/sheddable', claiming('critical'))).toBe('sheddable');
    t.expect(await ask('/', claiming('urgent'))).toBe('critical');
  });

  it('can be raised by a caller that is trusted', async (t) => {
    const ask = await relay(t, { trust: ({ url }) => url === '/friend' });
    t.expect(await ask('/friend', claiming('critical-plus'))).toBe('critical-plus');
    t.expect(await ask('/stranger', claiming('critical-plus'))).toBe('critical');
  });

  it.for(ENTRY_POINTS)('is not raised through a handler that passes its headers on to %s', async (entry, t) => {
    const passOn = (cluster, { headers }) => CLIENTS[entry](cluster, '/', { headers });
    const ask = await relay(t, { classify: () => 'sheddable-plus' }, passOn);
    t.expect(await ask('/', claiming('critical-plus'))).toBe('sheddable-plus');
  });

  it('is not raised by a second header behind a harmless one', async (t) => {
    const passOn = (cluster, { rawHeaders }) => CLIENTS.agent(cluster, '/', { headers: rawHeaders });
    const ask = await relay(t, {}, passOn);
    t.expect(await ask('/', claiming(['sheddable;', 'critical-plus']))).toBe('sheddable');
  });

  it("keeps a stranger's claim from the handler of an upgrade", async (t) => {
    const { at, server } = await guarded(t);
    server.on('upgrade', ({ headers }, socket) => socket.end(`claimed ${String(headers[HEADER])}`));
    const client = await connect(at);
    client.write(head('GET /', 'connection: upgrade', 'upgrade: websocket', `${HEADER}: critical-plus`));
    await client.closed;
    t.expect(client.received).toBe('claimed undefined');
  });

  it.for([
    ['throw', `() => { throw new Error('boom'); }`],
    ['reject', `async () => { throw new Error('boom'); }`],
    ['answer nonsense', `() => 'yes'`],
  ])('survives hooks that %s, trusts nobody, and warns once of each', async ([, hook], t) => {
    const program = runScript(
      t,
      `serve({ classify: ${hook}, trust: ${hook} }, ({ headers }, response) => response.end(headers['${HEADER}']));`,
    );
    const at = await addressOf(program);
    for (let i = 0; i < 3; i++)
      t.expect(await send(at, '/', claiming('critical-plus'))).toMatchObject({ status: 200, body: '' });
    program.child.kill();
    await program.exited;
    t.expect(program.stderr.match(/WeirgateWarning: \w+/g)).toEqual([
      'WeirgateWarning: classify',
      'WeirgateWarning: trust',
    ]);
  });
});

describe.concurrent('an exempt route', () => {
  const options = { exempt: ['GET /health/*', '/metrics'] };

  it.for(['/health', '/Health/db/', '/metrics?all', '/%6detrics', 'http://test/metrics'])(
    'is served as %s by a full guard',
    async (path, t) => {
      const { at, guard } = await fullGuard(t, { options });
      t.expect((await send(at, path, { headers: { 'weirgate-timeout-ms': '0' } })).status).toBe(200);
      t.expect(guard.snapshot()).toMatchObject({ requests: 1, running: 1 });
    },
  );

  it.for([
    '/healthy',
    '/orders?/metrics',
    '/health/../orders',
    '/health/%2e%2e/orders',
    '/health/..\\orders',
    '/orders/../metrics',
    'http://metrics/orders',
  ])('is no way in for %s', async (path, t) => {
    const { at, seen } = await fullGuard(t, { options });
    t.expect([await send(at, path), seen]).toMatchObject([OVERLOADED, []]);
  });
});
