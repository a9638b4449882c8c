import { fileURLToPath } from 'node:url';
import { describe, it } from 'vitest';
import { run } from '../guard/support/processes.mjs';
import { inTurn, together, until } from '../support/wait.mjs';
import { ask, EXAMPLES, flood, start } from './support/programs.mjs';

describe.concurrent('the examples', () => {
  it('the shop degrades in a rush, recovers, and sends every receipt', async (test) => {
    const { expect } = test;
    const main = fileURLToPath(new URL('shop/main.mjs', EXAMPLES));
    const shop = run(test, process.execPath, [main], { PORT: '0', REDIS_URL: '' });
    const url = await shop.said('Listening on');
    await until(() => shop.lines.some((line) => line.startsWith('Recovered')), 55_000);

    const wentOff = shop.lines.flatMap((line) => /(\S+) is off \(pressure\)/.exec(line)?.[1] ?? []);
    expect([...new Set(wentOff)].slice(0, 3)).toEqual(['tracing', 'instant-receipts', 'ranking']);
    expect(shop.lines.join('\n')).toContain('answered 202');
    expect(shop.stderr).toContain('not durable');
    const { body } = await ask(`${url}/admin/status`);
    expect(body.orders).toBeGreaterThan(0);
    expect(body.receipts).toBe(body.orders);
    expect((await ask(`${url}/products/teapot`)).body).toEqual({
      name: 'teapot',
      price: 18,
      suggestions: ['oolong', 'strainer'],
    });
    await ask(`${url}/admin/sale`, 'POST');
    expect((await ask(`${url}/refunds`, 'POST')).refused).toBe('degraded');
  });

  it('across services: logs stay local while the centre is pressed, then ship again', async (test) => {
    const { expect } = test;
    const centre = await start(test, 'across-services/log-centre.mjs');
    const service = await start(test, 'across-services/lesser-service.mjs', { LOG_CENTRE: centre.url });
    const logOf = async (path) => (await service.ask(path)).body.log;
    expect(await logOf('/first')).toBe('shipped');

    // The load on the centre is not the service's own, so only the centre's answers can tell of it.
    const isKeeping = () => service.after('Cause ').includes('cluster') && service.after('Kept locally: ').length > 0;
    await Promise.all([flood(centre.url, isKeeping), until(() => logOf('/next').then(isKeeping))]);
    expect(centre.after('Event ')[0]).toBe('indexing off');

    await until(
      () => centre.after('Event ').includes('indexing on') && service.after('Event ').at(-1) === 'log-shipping on',
    );
    await until(async () => (await logOf('/last')) === 'shipped');
  });

  it("across services: the centre's refusals stop the calls to it", async (test) => {
    const { expect } = test;
    const centre = await start(test, 'across-services/log-centre.mjs');
    const service = await start(test, 'across-services/lesser-service.mjs', { LOG_CENTRE: centre.url });
    await centre.hold('intake', 'off');
    await until(async () => {
      expect((await service.ask('/next')).body.log).toBe('kept');
      return service.after('Cause ').includes('cluster');
    });
    await centre.hold('intake', 'auto');
    await until(async () => (await service.ask('/last')).body.log === 'shipped');
  });

  it('stop a lesser service: writes are off while reads are slow, and return', async (test) => {
    const { expect } = test;
    const service = await start(test, 'lesser-service.mjs');
    let write;
    await until(async () => {
      write = await service.ask('/comments', 'POST');
      const reads = await together(4, () => service.ask('/comments'));
      expect(reads.map(({ status }) => status)).toEqual([200, 200, 200, 200]);
      return write.status !== 200;
    });
    expect([write.status, write.refused, write.headers.has('retry-after')]).toEqual([503, 'degraded', true]);
    await until(() => service.after('Event ').includes('writes on'));
    expect((await service.ask('/comments', 'POST')).status).toBe(200);
  });

  it('default value: real overload brings the fixed answer, and callers are told', async (test) => {
    const { expect } = test;
    const service = await start(test, 'default-value.mjs');
    expect(await service.ask('/')).toMatchObject({ body: ['oolong', 'strainer'], state: null });
    const answers = await flood(service.url, ({ body }) => body?.[0] === 'kettle');
    expect(answers.find(({ body }) => body?.[0] === 'kettle')).toMatchObject({ status: 200, state: 'degraded' });
    expect(await service.said('Event')).toBe('ranking off');
  });

  it('fast path only: a hit is served, and a miss does not reach the database', async (test) => {
    const { expect } = test;
    const service = await start(test, 'fast-path.mjs');
    await service.ask('/kettle');
    await service.hold('databaseReads', 'off');
    expect(await service.ask('/kettle')).toMatchObject({ status: 200, body: { price: 25 } });
    expect((await service.ask('/teapot')).status).toBe(503);
    await service.hold('databaseReads', 'auto');
    expect(service.after('Database read of ')).toEqual(['/kettle']);
  });

  it('skip a step', async (test) => {
    const { expect } = test;
    const service = await start(test, 'skip-a-step.mjs');
    expect((await service.ask('/')).body).toEqual({ product: 'kettle', reviews: ['Boils fast'] });
    await service.hold('reviews', 'off');
    expect((await service.ask('/')).body).toEqual({ product: 'kettle' });
  });

  it('do it later: 202 while off, and the work runs once it is on', async (test) => {
    const { expect } = test;
    const service = await start(test, 'do-it-later.mjs');
    expect((await service.ask('/1', 'POST')).status).toBe(200);
    await service.hold('receipts', 'off');
    const { status, body } = await service.ask('/2', 'POST');
    expect(status).toBe(202);
    await service.hold('receipts', 'off');
    expect(service.after('Sent the receipt for order ')).toHaveLength(1);
    await service.hold('receipts', 'auto');
    expect(await service.said('order 2 as')).toBe(body.id);
  });

  it('less telemetry: every request, then one in ten, then none', async (test) => {
    const { expect } = test;
    const service = await start(test, 'less-telemetry.mjs');
    await service.hold('anyLog', 'on');
    await service.hold('fullLog', 'on');
    await inTurn(10, () => service.ask('/all'));
    await service.hold('fullLog', 'off');
    await inTurn(20, () => service.ask('/some'));
    await service.hold('anyLog', 'off');
    await inTurn(10, () => service.ask('/none'));
    await service.hold('anyLog', 'auto');
    expect(['/all', '/some', '/none'].map((url) => service.after(`{"url":"${url}"`).length)).toEqual([10, 2, 0]);
  });

  it('by hand: refunds are off for a sale, until it is ended or expires', async (test) => {
    const { expect } = test;
    const service = await start(test, 'by-hand.mjs');
    await service.ask('/admin/sale', 'POST');
    expect((await service.ask('/refunds/7', 'POST')).refused).toBe('degraded');
    expect(await service.ask('/orders', 'POST')).toMatchObject({ status: 200, state: null });
    await service.ask('/admin/sale', 'DELETE');
    expect((await service.ask('/refunds/7', 'POST')).status).toBe(200);
    expect((await service.ask('/admin/sale?ms=300', 'POST')).body).toMatchObject([{ enabled: false, hold: 'off' }]);
    await until(async () => (await service.ask('/refunds/7', 'POST')).status === 200);
  });
});

it('under real overload, gives up every feature in order before it sheds', async (test) => {
  const { expect } = test;
  const service = await start(test, new URL('support/hopeless.mjs', import.meta.url));
  const answers = await flood(service.url, () => service.after('Event ').includes('shedding on'));
  expect(answers.map(({ refused }) => refused)).toContain('overloaded');
  expect(service.after('Event ').slice(0, 4)).toEqual(['low off', 'middle off', 'high off', 'shedding on']);
});
