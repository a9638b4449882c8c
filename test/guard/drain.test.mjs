import { once } from 'node:events';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, it } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { createCluster } from '../../src/index.js';
import { until } from '../support/wait.mjs';
import { answersIn, connect, head, NOTICE, REFUSAL, send } from './support/clients.mjs';
import { finishing, guarded, holding, NOTHING_CUT, noticeOf } from './support/servers.mjs';

const WELL_BEFORE_THE_DEADLINE_MS = 15_000;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

describe.concurrent('a drain', () => {
  it('ends soon after the longest notice, with one client that never pauses and one that never speaks', async (t) => {
    const { at, guard } = await guarded(t);
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
    const silent = await connect(at);
    await send(at, '/', { agent });
    const drained = guard.drain();
    t.expect(await send(at, '/', { agent })).toMatchObject({ reusedSocket: true, body: 'ok', headers: NOTICE });
    while (!guard.signal.aborted) {
      // The last one may meet the end of the notice.
      const answer = await send(at, '/', { agent }).catch((error) => error);
      if (!guard.signal.aborted) t.expect(answer).toMatchObject({ status: 200, body: 'ok', headers: NOTICE });
      await sleep(100);
    }
    const report = await drained;
    t.expect(await silent.closed).toBeUndefined();
    t.expect(report.noticeMs).toBeGreaterThanOrEqual(8000);
    t.expect(report.durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
    t.expect(report.cut).toEqual(NOTHING_CUT);
  });

  it('goes through its phases once, however often it is asked', async (t) => {
    const { at, guard, server } = await guarded(t);
    const phases = [];
    guard.on('phase', ({ phase }) => phases.push([phase, guard.signal.aborted, server.listening]));
    const [report, again] = await Promise.all([guard.drain(), guard.drain()]);
    t.expect(again).toBe(report);
    t.expect(await guard.drain()).toBe(report);
    t.expect(phases).toEqual([
      ['notice', false, true],
      ['finish', true, false],
      ['stopped', true, false],
    ]);
    t.expect(report).toMatchObject({ refused: 0, cut: NOTHING_CUT });
    t.expect(report.noticeMs).toBeGreaterThanOrEqual(2000);
    t.expect(guard.snapshot()).toMatchObject({ name: 'unnamed', phase: 'stopped', ready: false });
    await t.expect(send(at)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  });

  it('waits no longer than their handlers for requests whose clients hung up', async (t) => {
    const handler = (_, response) => setTimeout(() => response.end('ok'), 200);
    // On a busy machine, a thousand callers that all leave are an overload. Every handler must start all the same.
    const { at, guard, seen } = await guarded(t, { handler, options: { observeOnly: true } });
    for (let batch = 1; batch <= 10; batch++) {
      const clients = await times(100, () => connect(at));
      for (const client of clients) client.write(head('GET /'));
      await Promise.all([sleep(20), until(() => seen.length === batch * 100)]);
      clients.forEach(({ socket }, i) => (i % 2 ? socket.destroy() : socket.resetAndDestroy()));
    }
    t.expect(await times(20, async () => (await send(at)).body)).toEqual(Array(20).fill('ok'));
    const report = await guard.drain();
    t.expect(report.durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
    t.expect(report.cut).toEqual(NOTHING_CUT);
  });

  it('answers a POST on each pooled connection as it begins', async (t) => {
    const { at, guard, seen } = await guarded(t);
    const agent = new http.Agent({ keepAlive: true });
    await times(20, () => send(at, '/warm', { agent }));
    const drained = guard.drain();
    const answers = await times(20, (i) =>
      sleep(i * 10).then(() => send(at, '/', { agent, method: 'POST', body: 'x' })),
    );
    for (const answer of answers) t.expect(answer).toMatchObject({ reusedSocket: true, body: 'ok', headers: NOTICE });
    t.expect(seen).toHaveLength(40);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  it("keeps a cluster's idle connection open to refuse on, after it has closed a plain client's", async (t) => {
    const { at, guard, seen } = await guarded(t, { options: noticeOf(0) });
    const [plain, cluster] = await times(2, () => connect(at));
    plain.write(head('GET /'));
    cluster.write(head('GET /', 'weirgate-attempt: a1'));
    await until(() => plain.received && cluster.received);
    const drained = guard.drain();
    t.expect(await plain.closed).toBeUndefined();
    cluster.write(head('POST /late', 'weirgate-attempt: a2', 'content-length: 1') + 'x');
    t.expect(await cluster.closed).toBeUndefined();
    const [, late] = answersIn(cluster.received);
    t.expect(late).toMatchObject(REFUSAL);
    t.expect(late.headers['weirgate-attempt']).toBe('a2');
    t.expect(seen).toEqual(['/', '/']);
    t.expect(await drained).toMatchObject({ refused: 1, cut: NOTHING_CUT });
  });

  it("closes a cluster's connection too in the end", async (t) => {
    const { at, guard } = await guarded(t, { options: noticeOf(0) });
    const cluster = await connect(at);
    cluster.write(head('GET /', 'weirgate-attempt: a1'));
    await until(() => cluster.received);
    const { durationMs } = await guard.drain();
    t.expect(await cluster.closed).toBeUndefined();
    t.expect(durationMs).toBeGreaterThan(4000);
    t.expect(durationMs).toBeLessThan(WELL_BEFORE_THE_DEADLINE_MS);
  });

  it('is heard by a cluster from one served answer, while the node is still listed', async (t) => {
    const [leaving, staying] = await times(2, () => guarded(t));
    const nodes = [leaving, staying].map(({ at }) => `${at.host}:${at.port}`);
    const cluster = createCluster({ nodes, heartbeat: false });
    t.onTestFinished(() => cluster.close());
    const post = async () => t.expect(await (await cluster.fetch('/', { method: 'POST' })).text()).toBe('ok');
    while (leaving.seen.length === 0) await post();
    void leaving.guard.drain();
    while (leaving.seen.length === 1) await post();
    t.expect(cluster.snapshot().nodes[0]).toMatchObject({ state: 'out', cause: 'draining' });
    await times(20, post);
    t.expect(leaving.seen).toHaveLength(2);
  });

  it('is heard by an idle cluster from a heartbeat, before the node stops listening', async (t) => {
    const [leaving, staying] = await times(2, () => guarded(t));
    const cluster = createCluster({ nodes: [leaving, staying].map(({ at }) => `${at.host}:${at.port}`) });
    t.onTestFinished(() => cluster.close());
    await (await cluster.fetch('/')).text();
    const heard = new Promise((resolve) => cluster.on('node', (event) => resolve([event, leaving.server.listening])));
    void leaving.guard.drain();
    t.expect(await heard).toMatchObject([{ to: 'out', cause: 'draining' }, true]);
  });
});

describe.concurrent('streams in a drain', () => {
  async function openStreams(t, options, endsOn = () => {}) {
    const handler = (request, response) => {
      if (request.url === '/slow') return void setTimeout(() => response.end('done'), 1000);
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
      endsOn(node.guard, () => response.end());
    };
    const node = await guarded(t, { handler, options });
    new WebSocketServer({ server: node.server }).on('connection', (peer) => endsOn(node.guard, () => peer.close(1001)));
    const webSocket = new WebSocket(`ws://${node.at.host}:${node.at.port}`);
    const events = send(node.at, '/events').catch((error) => error);
    await once(webSocket, 'open');
    const slow = send(node.at, '/slow');
    await until(() => node.seen.length === 2);
    return { guard: node.guard, events, slow, closeCode: once(webSocket, 'close').then(([code]) => code) };
  }

  it('are cut at the deadline, visibly, after a running request has completed', async (t) => {
    const { guard, events, slow, closeCode } = await openStreams(t, { drain: { deadlineMs: 4000 } });
    const report = await guard.drain();
    t.expect((await slow).body).toBe('done');
    t.expect(await events).toMatchObject({ code: 'ECONNRESET' });
    t.expect(await closeCode).toBe(1006);
    t.expect(report.cut).toEqual({ requests: 1, upgrades: 1 });
    t.expect(report.durationMs).toBeGreaterThanOrEqual(4000);
  });

  it("end cleanly on the guard's signal", async (t) => {
    const endsOn = (guard, end) => guard.signal.addEventListener('abort', end);
    const { guard, events, slow, closeCode } = await openStreams(t, {}, endsOn);
    t.expect((await guard.drain()).cut).toEqual(NOTHING_CUT);
    t.expect([(await slow).body, (await events).body, await closeCode]).toEqual(['done', 'data: 1\n\n', 1001]);
  });
});

describe.concurrent('a response that is still on its way out', () => {
  const SIZE = 32 * 2 ** 20;

  async function pausedDownload(t, options) {
    const { at, guard } = await guarded(t, { handler: (_, response) => response.end(Buffer.alloc(SIZE)), options });
    // A reset can be reported on the request as well as on the response, where the tests look for it.
    const request = http.get({ ...at, agent: new http.Agent({ keepAlive: true }) }).on('error', () => {});
    const [response] = await once(request, 'response');
    return { guard, readAll: () => response.reduce((bytes, chunk) => bytes + chunk.length, 0) };
  }

  it('holds the drain until a client that resumes has every byte', async (t) => {
    const { guard, readAll } = await pausedDownload(t);
    const drained = guard.drain();
    await finishing(guard);
    // Well past the time after which an idle connection is closed.
    await sleep(1000);
    t.expect(guard.snapshot().phase).toBe('finish');
    t.expect(await readAll()).toBe(SIZE);
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });

  it('is reported as cut if the client never resumes', async (t) => {
    const { guard, readAll } = await pausedDownload(t, { drain: { deadlineMs: 3000 } });
    t.expect((await guard.drain()).cut).toEqual({ requests: 1, upgrades: 0 });
    await t.expect(readAll()).rejects.toMatchObject({ code: 'ECONNRESET' });
  });

  it('carries the notice if its handler answers only after the notice', async (t) => {
    const { held, handler } = holding();
    const { at, guard } = await guarded(t, { handler, options: noticeOf(0) });
    const answer = send(at);
    await until(() => held['/']);
    const drained = guard.drain();
    held['/'].end('done');
    t.expect(await answer).toMatchObject({ status: 200, body: 'done', headers: NOTICE });
    t.expect((await drained).cut).toEqual(NOTHING_CUT);
  });
});
