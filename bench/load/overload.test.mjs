import { describe, it } from 'vitest';
import { send } from '../../test/guard/support/clients.mjs';
import { keepAlive, offer, startWorker, withStatus } from '../../test/guard/support/load.mjs';

/** Each costs enough for a capacity of 40 a second. */
const COSTS = { 'the CPU': 'block=25', 'the CPU after an await': 'sleep=1&block=25', 'a pool': 'pool=50' };
const RATE = 160;
/** A caller that states no deadline is waited on for half a minute. */
const DEADLINE = { 'weirgate-timeout-ms': '1000' };

describe.concurrent('a guard with no settings, at four times its capacity', () => {
  it.for([
    ['node:http', 'the CPU', 'keep-alive'],
    ['node:http', 'the CPU', 'a connection per request'],
    ['node:http', 'the CPU after an await', 'keep-alive'],
    ['node:http', 'the CPU after an await', 'a connection per request'],
    ['node:http', 'a pool', 'keep-alive'],
    ['Express', 'the CPU', 'a connection per request'],
    ['Fastify', 'the CPU', 'keep-alive'],
    ['Koa', 'the CPU after an await', 'keep-alive'],
    ['Hono', 'a pool', 'a connection per request'],
  ])('soon sheds under %s when %s is the limit, with %s', async ([framework, limit, connections], t) => {
    const worker = await startWorker(t, { framework });
    const agent = connections === 'keep-alive' ? keepAlive(t) : undefined;
    let hasRefused = false;
    let servedSince = 0;
    const call = async () => {
      const isSinceRefusal = hasRefused;
      const answer = await send(worker.at, `/work?${COSTS[limit]}`, { agent, headers: DEADLINE });
      hasRefused ||= answer.status === 503;
      if (isSinceRefusal && answer.status === 200) servedSince++;
      return answer;
    };
    const answers = await offer(RATE, call, () => servedSince >= 20);
    // It takes about three seconds' worth. A guard that is blind to the backlog gets here too, much later.
    t.expect(answers.length).toBeLessThan(9 * RATE);
    t.expect(withStatus(answers, 503).length).toBeGreaterThan(20);
  });

  it('refuses the least critical requests and serves the rest', async (t) => {
    const worker = await startWorker(t);
    const agent = keepAlive(t);
    const isCritical = (id) => id % 16 === 0;
    const call = (id) => {
      const headers = isCritical(id) ? DEADLINE : { ...DEADLINE, 'weirgate-criticality': 'sheddable' };
      return send(worker.at, '/work?block=25', { agent, headers });
    };
    const answers = await offer(RATE, call, (all) => withStatus(all, 503).length >= 150);
    const critical = answers.filter((_, id) => isCritical(id));
    t.expect(withStatus(critical, 200)).toHaveLength(critical.length);
  });
});
