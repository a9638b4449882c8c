import { Agent } from 'node:http';
import { describe, expect, test } from 'vitest';
import { OutlierDetector, PeerRecord } from '../../src/policy/breaker/outlier-detector.js';
import { steppedPipeline } from '../guard/support/pipeline.mjs';
import { inTurn, sleep, together } from '../support/wait.mjs';
import { open, proxied, send } from './support/traffic.mjs';

const WORK_MS = 40;
/** Longer than a node may go without any success. */
const ALONE_MS = 2300;
const AT_ONCE = 6;

/** Every client calls the same path, so no route's own limit can keep them apart. */
function application(request, response) {
  const status = Number(request.headers['x-status'] ?? 200);
  request.resume().on('end', () => setTimeout(() => response.writeHead(status).end(), status === 200 ? WORK_MS : 0));
}

const HABITS = {
  'slow uploads': async (url) => {
    const { outgoing } = open(url, '/work', { method: 'PUT' });
    outgoing.write('x');
    await sleep(500);
    outgoing.end();
  },
  'tiny deadlines': (url, agent) => send(url, '/work', { method: 'PUT', agent, headers: { 'weirgate-timeout-ms': 5 } }),
  'hang-ups': async (url) => {
    const { outgoing } = open(url, '/work', { method: 'PUT' });
    outgoing.end();
    await sleep(WORK_MS / 2);
    outgoing.destroy();
  },
  '429s': (url, agent) => send(url, '/work', { method: 'PUT', agent, headers: { 'x-status': 429 } }),
  '500s': (url, agent) => send(url, '/work', { method: 'PUT', agent, headers: { 'x-status': 500 } }),
};

describe.for([
  ['inbound', 1],
  ['outbound', 3],
])('through an %s listener', ([role, count]) => {
  test.concurrent.for(Object.keys(HABITS))("one client's %s cost the others nothing", async (habit, t) => {
    const { url, status } = await proxied(t, application, { count, listener: { role } });
    const agent = new Agent({ keepAlive: true });
    t.onTestFinished(() => agent.destroy());
    const call = async () => (await send(url, '/work', { method: 'PUT', agent })).status;
    const statuses = await inTurn(10, call);

    let isOver = false;
    const misbehaving = together(AT_ONCE, async () => {
      for (; !isOver; await sleep(150)) await HABITS[habit](url, agent);
    });
    await sleep(ALONE_MS);
    statuses.push(...(await together(12, call)), ...(await inTurn(8, call)));
    isOver = true;
    await misbehaving;

    expect(statuses).toEqual(Array(30).fill(200));
    const { nodes, refusalRate } = status().clusters.main;
    expect(nodes.map(({ removals }) => removals)).toEqual(Array(count).fill(0));
    expect(refusalRate.critical).toBe(0);
  });
});

test('a client that hangs up early holds its place no longer than its request usually takes', () => {
  const { clock, pipeline, start, answer } = steppedPipeline();
  const runFor = (ms) => {
    const permit = start();
    clock.advance(ms);
    return permit;
  };
  const runningAfter = (ms) => (clock.advanceTo(clock.now() + ms), pipeline.snapshot().running);
  answer(runFor(WORK_MS));

  runFor(WORK_MS / 2).closeUnseen();
  expect([runningAfter(WORK_MS / 2), runningAfter(WORK_MS)]).toEqual([1, 0]);
  // One that was already late may be stuck in the application's own queue.
  runFor(3 * WORK_MS).closeUnseen();
  expect([runningAfter(900), runningAfter(200)]).toEqual([1, 0]);
});

describe("a node's long run of failures, among calls from many clients", () => {
  /** Three nodes that have served well, and then `round` for three seconds. Gives the last node's verdicts. */
  function verdictsAfter(round) {
    const fleet = new PeerRecord();
    const judges = [0, 1, 2].map(() => new OutlierDetector(fleet, true));
    for (let i = 0; i < 100; i++) tell(judges[i % 3], 'success', 0);
    return new Set(Array.from({ length: 300 }, (_, i) => round(judges, 10 * i)));
  }
  const tell = (judge, result, now) => judge.record(result, 'in-service', 1, 1, now);

  test('is not held against it when its peers fail as well, but for a rare success', () => {
    const verdicts = verdictsAfter((judges, now) => {
      if (now === 2500) tell(judges[0], 'success', now);
      return judges.map((judge) => tell(judge, 'failure', now)).at(-1);
    });
    expect([...verdicts]).toEqual([undefined]);
  });

  test('takes it out when its peers succeed, also if the run is mostly timeouts', () => {
    const verdicts = verdictsAfter(([peer, , judge], now) => {
      tell(peer, 'success', now);
      return tell(judge, now === 2500 ? 'failure' : 'excused', now);
    });
    expect(verdicts).toContain('no-success');
  });
});
