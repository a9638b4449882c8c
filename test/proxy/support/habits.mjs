/** One client with a bad habit, beside others that only want their answers. */
import { Agent } from 'node:http';
import { expect } from 'vitest';
import { inTurn, sleep, together } from '../../support/wait.mjs';
import { open, proxied, send } from './traffic.mjs';

export const WORK_MS = 40;
/** Longer than a node may go without any success. */
export const ALONE_MS = 2300;
export const AT_ONCE = 6;

/** Every client calls the same path, so no route's own limit can keep them apart. */
function application(request, response) {
  const status = Number(request.headers['x-status'] ?? 200);
  request.resume().on('end', () => setTimeout(() => response.writeHead(status).end(), status === 200 ? WORK_MS : 0));
}

export const HABITS = {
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

export async function expectOthersUnharmed(t, habit, role) {
  const count = role === 'inbound' ? 1 : 3;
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
}
