import { describe, it } from 'vitest';
import { inTurn, sleep, together, until } from '../../test/support/wait.mjs';
import { answersIn, connect, head, send } from '../../test/guard/support/clients.mjs';
import { keepAlive, offer, settled, startWorker, withStatus } from '../../test/guard/support/load.mjs';

const answered = (count) => (answers) => answers.length >= count;

async function expectNothingRefused(t, worker, answers) {
  const { refused, left, sheddingEvents } = await settled(t, worker.books);
  t.expect({ refused, left, sheddingEvents }).toEqual({ refused: {}, left: 0, sheddingEvents: [] });
  t.expect(withStatus(answers, 200)).toHaveLength(answers.length);
}

async function setUp(t, workerSetUp) {
  const worker = await startWorker(t, workerSetUp);
  const agent = keepAlive(t);
  return { worker, get: (path) => send(worker.at, path, { agent }) };
}

/** Opens a thousand bare connections, in batches that the listener's backlog holds, and writes `text` on each. */
async function openThousand(t, worker, text) {
  const clients = [];
  t.onTestFinished(() => clients.forEach(({ socket }) => socket.destroy()));
  const { started } = await worker.books();
  await inTurn(10, async () => {
    for (const client of await together(100, () => connect(worker.at))) clients.push((client.write(text), client));
    await until(async () => (await worker.books()).started >= started + clients.length);
  });
  return clients;
}

async function answersOf(clients) {
  await until(() => clients.every(({ received }) => /ok|overloaded/.test(received)));
  return clients.flatMap(({ received }) => answersIn(received));
}

describe.concurrent('a server with spare capacity refuses nothing', () => {
  it('after one stall under light load', async (t) => {
    const { worker, get } = await setUp(t);
    const answers = await offer(20, (id) => get(id === 10 ? '/work?block=800' : '/work'), answered(55));
    await expectNothingRefused(t, worker, answers);
  });

  it.for([1, 10])('when load leaps while background work fills the loop in pieces of %i ms', async (pieceMs, t) => {
    const { worker, get } = await setUp(t);
    await get(`/background?piece=${pieceMs}`);
    await offer(5, () => get('/work'), answered(6));
    await expectNothingRefused(t, worker, await offer(200, () => get('/work'), answered(300)));
  });

  it.for([['keep-alive'], ['a connection per request'], ['connections that are slow to accept', { acceptMs: 3 }]])(
    'after a pause that leaves hundreds waiting, with %s',
    async ([kind, workerSetUp], t) => {
      const { worker, get } = await setUp(t, workerSetUp);
      const call = kind === 'keep-alive' ? get : (path) => send(worker.at, path);
      await together(300, () => call('/work'));
      const pause = get('/work?say=pausing&block=1000');
      await worker.said('pausing');
      const [backlog, steady] = await Promise.all([
        together(300, () => call('/work?block=3')),
        offer(20, () => call('/work?block=3'), answered(50)),
      ]);
      await expectNothingRefused(t, worker, [await pause, ...backlog, ...steady]);
    },
  );

  it.for([
    ['on two paths', '/report'],
    ['on one path', '/work'],
  ])('with slow and fast requests mixed %s', async ([, slowPath], t) => {
    const { worker, get } = await setUp(t);
    const call = (id) => get(id > 20 && id % 3 === 0 ? `${slowPath}?sleep=${300 + (id % 7) * 100}` : '/work?sleep=2');
    await expectNothingRefused(t, worker, await offer(100, call, answered(250)));
  });

  it('with long polls on a route that sometimes answers at once', async (t) => {
    const { worker, get } = await setUp(t);
    await inTurn(30, () => get('/news'));
    const call = (id) => get(id % 50 === 49 ? '/release' : id % 4 === 0 ? '/news' : '/news?poll');
    let isOffering = true;
    const load = offer(100, call, (answers) => !(isOffering = answers.length < 250));
    await until(() => !isOffering);
    // The last polls are left with nobody to release them.
    let isAnswered = false;
    void load.then(() => (isAnswered = true));
    await until(async () => (await get('/release'), isAnswered));
    await expectNothingRefused(t, worker, await load);
  });
});

describe('a thousand requests that stay open', () => {
  it.concurrent.for([
    ['streams', '/work?stream&poll'],
    ['long polls', '/work?poll'],
  ])('are no overload when they are %s', async ([, path], t) => {
    const { worker, get } = await setUp(t);
    const before = await inTurn(30, () => get('/work'));
    const clients = await openThousand(t, worker, head(`GET ${path}`));
    const during = await offer(50, () => get('/work'), answered(60));
    t.expect(await worker.books()).toMatchObject({ polls: 1000 });
    await get('/release');
    const released = await answersOf(clients);
    const after = await offer(100, () => get('/work?sleep=5'), answered(50));
    await expectNothingRefused(t, worker, [...before, ...during, ...released, ...after]);
  });

  it.concurrent('are no overload when they are slow uploads', async (t) => {
    const { worker } = await setUp(t);
    const agent = keepAlive(t);
    const post = () => send(worker.at, '/upload', { method: 'POST', body: '[1]', agent });
    const before = await inTurn(30, post);
    const clients = await openThousand(t, worker, `${head('POST /upload', 'content-length: 3')}[`);
    const during = await offer(50, post, answered(60));
    for (const [index, client] of clients.entries()) {
      client.write('1]');
      if (index % 50 === 0) await sleep(10);
    }
    const uploaded = await answersOf(clients);
    await expectNothingRefused(t, worker, [
      ...before,
      ...during,
      ...uploaded,
      ...(await offer(100, post, answered(50))),
    ]);
  });
});
