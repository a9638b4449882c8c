// That real servers shed, and keep their books as they do. How soon and how well is in capacity.test.mjs.
import { describe, it } from 'vitest';
import { until } from '../support/wait.mjs';
import { send } from './support/clients.mjs';
import { clusterOf, keepAlive, offer, OVERLOADED, settled, startWorker, withStatus } from './support/load.mjs';
import { LIVE } from './support/servers.mjs';

/** Each costs enough for a capacity of 40 a second. */
const COSTS = { 'the CPU': 'block=25', 'the CPU after an await': 'sleep=1&block=25', 'a pool': 'pool=50' };
const RATE = 160;

/** A caller that states no deadline is waited on for half a minute. */
const headers = { 'weirgate-timeout-ms': '1000' };
const QUICK_NO = { options: { maxWaitMs: 300 } };

const isShedding = (worker) => worker.lines.includes('shedding');

async function expectOnlyServedRan(t, worker, answers, mayExpire = false) {
  const refusals = answers.filter(({ status }) => status !== 200);
  const isExpired = (answer) => mayExpire && answer.headers['weirgate-refused'] === 'expired';
  for (const refusal of refusals) t.expect(refusal).toMatchObject(isExpired(refusal) ? { status: 503 } : OVERLOADED);
  const books = await settled(t, worker.books);
  const served = answers.flatMap(({ status }, id) => (status === 200 ? id : []));
  t.expect(books.ran.toSorted((a, b) => a - b)).toEqual(served);
  t.expect(books.refused.overloaded).toBeGreaterThanOrEqual(refusals.filter((each) => !isExpired(each)).length);
  t.expect(books.sheddingEvents[0]).toBe(true);
  return books;
}

function sheds([framework, limit, connections], statesDeadlines) {
  it.concurrent(`sheds under ${framework} when ${limit} is the limit, with ${connections}`, async (t) => {
    const worker = await startWorker(t, { framework, ...(!statesDeadlines && QUICK_NO) });
    const agent = connections === 'keep-alive' ? keepAlive(t) : undefined;
    let servedSince = 0;
    const call = async (id) => {
      const isSinceShedding = isShedding(worker);
      const answer = await send(worker.at, `/work?id=${id}&${COSTS[limit]}`, {
        agent,
        ...(statesDeadlines && { headers }),
      });
      if (isSinceShedding && answer.status === 200) servedSince++;
      return answer;
    };
    const answers = await offer(RATE, call, () => servedSince >= 20);

    const books = await expectOnlyServedRan(t, worker, answers, statesDeadlines);
    t.expect(books).toMatchObject({ requests: answers.length, left: 0 });
    t.expect((await send(worker.at, '/work')).status).toBe(200);
  });
}

describe('a guard with no settings, at four times its capacity, with callers that state a deadline', () => {
  [
    ['node:http', 'the CPU', 'keep-alive'],
    ['node:http', 'the CPU', 'a connection per request'],
    ['node:http', 'the CPU after an await', 'keep-alive'],
    ['node:http', 'the CPU after an await', 'a connection per request'],
    ['node:http', 'a pool', 'keep-alive'],
  ].forEach((each) => sheds(each, true));
});

describe('an overloaded guard with maxWaitMs', () => {
  [
    ['Express', 'the CPU', 'a connection per request'],
    ['Fastify', 'the CPU', 'keep-alive'],
    ['Koa', 'the CPU after an await', 'keep-alive'],
    ['Hono', 'a pool', 'a connection per request'],
  ].forEach((each) => sheds(each, false));

  it.concurrent('answers every probe, and a cluster does not take it for dead', async (t) => {
    const worker = await startWorker(t, QUICK_NO);
    const cluster = clusterOf(t, worker, { heartbeat: { intervalMs: 200 } });
    const agent = keepAlive(t);
    let isOver = false;
    const load = offer(
      80,
      (id) => send(worker.at, `/work?id=${id}&block=25`, { agent }),
      (answers) => isShedding(worker) && withStatus(answers, 503).length >= 80,
    );
    const probe = async () => ({ status: (await send(worker.at, LIVE)).status });
    const call = () => cluster.fetch('/work?block=25').then(async (each) => (await each.text(), each));
    const [answers, probes, calls] = await Promise.all([
      load.finally(() => (isOver = true)),
      offer(10, probe, () => isOver),
      offer(2, call, () => isOver),
    ]);

    t.expect(new Set(probes.map(({ status }) => status))).toEqual(new Set([200]));
    t.expect(calls.filter(({ status }) => status !== 200 && status !== 'WEIRGATE_REFUSED')).toEqual([]);
    t.expect(cluster.snapshot().nodes).toMatchObject([{ state: 'in-service', removals: 0 }]);
    await expectOnlyServedRan(t, worker, answers);
  });

  it.concurrent('only counts, when it only observes', async (t) => {
    const worker = await startWorker(t, { options: { ...QUICK_NO.options, observeOnly: true } });
    const agent = keepAlive(t);
    // As on a bare server, a new connection would wait behind all those of the load.
    const own = keepAlive(t, { maxSockets: 1 });
    const books = async () => JSON.parse((await send(worker.at, '/books', { agent: own })).body);
    await books();
    let hasCounted = false;
    const [answers] = await Promise.all([
      offer(
        80,
        () => send(worker.at, '/work?block=25', { agent }),
        () => hasCounted,
      ),
      until(async () => (hasCounted = (await books()).observed.overloaded > 0)),
    ]);
    t.expect(withStatus(answers, 200)).toHaveLength(answers.length);
    t.expect((await settled(t, worker.books)).refused).toEqual({});
  });
});
