import { describe, it } from 'vitest';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { answersIn, connect, head, send } from './support/clients.mjs';
import { fullGuard, settled, startWorker } from './support/load.mjs';
import { guarded, holding, NOTHING_CUT, noticeOf } from './support/servers.mjs';

const EXPIRED = { status: 503, headers: { 'weirgate-refused': 'expired' } };
const within = (ms) => ({ headers: { 'weirgate-timeout-ms': String(ms) } });
const booksOf = (t, { guard }) => settled(t, () => guard.snapshot());

describe.concurrent('work whose deadline has passed', () => {
  it('is refused when it arrives with no time left', async (t) => {
    const { at, seen } = await guarded(t);
    const answer = await send(at, '/', within(0));
    t.expect([answer, seen]).toMatchObject([EXPIRED, []]);
    t.expect(answer.headers).not.toHaveProperty('retry-after');
  });

  it.for(['-5', 'soon', '', '1e3', '9'.repeat(40)])('is not made of the unreadable time "%s"', async (value, t) => {
    t.expect((await send((await guarded(t)).at, '/', within(value))).status).toBe(200);
  });

  it('does not start when its time ran out behind another request', async (t) => {
    const { at, books } = await startWorker(t);
    const client = await connect(at);
    client.write(
      head('GET /work?id=1&block=200') + head('GET /work?id=2', 'weirgate-timeout-ms: 100', 'connection: close'),
    );
    await client.closed;
    t.expect(client.received).toContain('weirgate-refused: expired');
    t.expect(await settled(t, books)).toMatchObject({ ran: [1], refused: { expired: 1 } });
  });
});

describe.concurrent('work whose caller has gone', () => {
  it('is dropped while the guard is shedding', async (t) => {
    const { at, books } = await startWorker(t);
    const giveUp = async (id) => {
      const { socket } = await connect(at);
      socket.write(head(`GET /work?id=${id}&block=20`));
      // Those that wait make it shed. It then refuses them before they leave, so some leave at once.
      if (id % 4 > 0) await sleep(200);
      socket.destroy();
    };
    let sent = 0;
    await until(async () => {
      await together(40, () => giveUp(sent++));
      return (await books()).left > 0;
    });
    t.expect((await books()).sheddingEvents[0]).toBe(true);
  });

  it('shows overload also after one caller has left out of turn', async (t) => {
    const { at, guard } = await fullGuard(t, { options: { maxWaitMs: undefined } });
    const events = [];
    guard.on('shedding', ({ active }) => events.push(active));
    async function enqueue() {
      const { socket } = await connect(at);
      const { requests } = guard.snapshot();
      socket.write(head('GET /'));
      await until(() => guard.snapshot().requests > requests);
      return () => sleep(500).then(() => socket.destroy());
    }
    const [first, second] = await inTurn(2, enqueue);
    await second();
    await first();
    await until(async () => (await (await enqueue())(), events.length > 0), 20_000);
    t.expect(events[0]).toBe(true);
  });

  it.for([
    ['closes', (socket) => socket.destroy()],
    ['resets', (socket) => socket.resetAndDestroy()],
  ])('still runs when its pipelining caller %s the connection', async ([, leave], t) => {
    const { at, books } = await startWorker(t);
    const client = await connect(at);
    const ids = Array.from({ length: 20 }, (_, id) => id);
    client.write(ids.map((id) => head(`GET /work?id=${id}&block=${id === 0 ? 300 : 10}&poll`)).join(''));
    await until(async () => (await books()).requests === 20);
    leave(client.socket);
    await until(async () => (await books()).waiting === 0);
    await send(at, '/release');
    const { ran, left } = await settled(t, books);
    t.expect([ran, left]).toEqual([ids, 0]);
  });

  it('is refused as any other when no place comes free in time', async (t) => {
    const node = await fullGuard(t);
    node.server.once('connection', (socket) => socket.on('close', node.release));
    const client = await connect(node.at);
    client.socket.end(head('GET /a') + head('GET /b') + head('GET /c'));
    t.expect(await booksOf(t, node)).toMatchObject({ requests: 4, started: 1 });
    t.expect(node.seen).toEqual([]);
  });

  it('gives back the places of pipelined requests that were answered and never sent', async (t) => {
    const { held, handler } = holding();
    const node = await guarded(t, { handler, options: { maxConcurrency: 3 } });
    const client = await connect(node.at);
    client.write(head('GET /a') + head('GET /b') + head('GET /c'));
    await until(() => node.seen.length === 3);
    held['/b'].end();
    client.socket.destroy();
    await until(() => node.guard.snapshot().running === 2);
    held['/a'].end();
    held['/c'].end();
    t.expect(node.guard.snapshot().running).toBe(0);
  });

  it('is still answered at once for a client that sends its request and its end together', async (t) => {
    const { at } = await guarded(t, { handler: (_, response) => response.end('ok') });
    const client = await connect(at);
    client.socket.end(head('GET /'));
    await client.closed;
    t.expect(answersIn(client.received)).toMatchObject([{ status: 200, body: 'ok' }]);
  });

  it('gives back the place of an upload that was broken off', async (t) => {
    const node = await guarded(t, { options: { maxConcurrency: 1 } });
    const client = await connect(node.at);
    client.write(`${head('POST /upload', 'content-length: 10')}half`);
    await until(() => node.seen.length === 1);
    client.socket.destroy();
    await booksOf(t, node);
    t.expect((await send(node.at)).status).toBe(200);
  });

  it.for([
    ['no settings', {}],
    ['maxConcurrency', { maxConcurrency: 50, maxWaitMs: 2000 }],
  ])(
    'that is never answered holds up no later request, and the drain only to its deadline, with %s',
    async ([, options], t) => {
      const handler = (_, response) => void sleep(200).then(() => response.destroyed || response.end('ok'));
      const node = await guarded(t, { handler, options: { ...options, ...noticeOf(0, { deadlineMs: 2000 }) } });
      const hangUp = async () => {
        const client = await connect(node.at);
        client.write(head('GET /'));
        await sleep(20);
        client.socket.destroy();
      };
      await inTurn(10, () => together(100, hangUp));
      await until(() => node.guard.snapshot().requests === 1000);
      await booksOf(t, node);
      t.expect((await together(20, () => send(node.at))).map(({ status }) => status)).toEqual(Array(20).fill(200));
      const { cut, durationMs } = await node.guard.drain();
      t.expect(cut).toEqual(NOTHING_CUT);
      t.expect(durationMs).toBeLessThan(10_000);
    },
  );
});
