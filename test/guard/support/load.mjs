/** Puts load on a guard, and checks its books afterwards. */
import http from 'node:http';
import { fileURLToPath } from 'node:url';
import { createCluster } from '../../../src/index.js';
import { sum } from '../../support/sum.mjs';
import { sleep, until } from '../../support/wait.mjs';
import { send } from './clients.mjs';
import { addressOf, run } from './processes.mjs';
import { answerOk, guarded } from './servers.mjs';

const WORKER = fileURLToPath(new URL('worker.cjs', import.meta.url));

export const OVERLOADED = { status: 503, headers: { 'weirgate-refused': 'overloaded', 'retry-after': '1' } };

export const urlOf = ({ host, port }) => `http://${host}:${port}`;

export function clusterOf(test, nodes, options) {
  const cluster = createCluster({ nodes: [nodes].flat().map(({ at }) => urlOf(at)), ...options });
  test.onTestFinished(() => cluster.close());
  return cluster;
}

export function keepAlive(test, options) {
  const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 2000, ...options });
  test.onTestFinished(() => agent.destroy());
  return agent;
}

/** Starts `worker.cjs` in a process of its own, so that its event loop is not the load's. */
export async function startWorker(test, setUp = {}, env) {
  const program = run(test, process.execPath, [WORKER, JSON.stringify(setUp)], env);
  const at = await addressOf(program);
  return { ...program, at, books: async () => JSON.parse((await send(at, '/books')).body) };
}

/** Calls `call(id)` at a steady rate whatever comes back, until `isEnough(answers)`. Resolves to all answers, by id. */
export async function offer(perSecond, call, isEnough) {
  const calls = [];
  const answers = [];
  const startedAt = performance.now();
  for (let dueAt = startedAt; !isEnough(answers); await sleep(2)) {
    const now = performance.now();
    if (now - startedAt > 20_000) throw new Error(`Never came true: ${String(isEnough)}`);
    // A pause of this process is not made up for, or the server would see a rate that nobody asked for.
    for (dueAt = Math.max(dueAt, now - 100); dueAt <= now; dueAt += 1000 / perSecond) {
      const answer = call(calls.length).catch((error) => ({ status: error.code ?? error.name }));
      calls.push(answer.then((each) => (answers.push(each), each)));
    }
  }
  return Promise.all(calls);
}

export const withStatus = (answers, wanted) => answers.filter(({ status }) => status === wanted);

/** Waits until nothing runs or waits, checks that every request is accounted for, and returns the books. */
export async function settled(test, read) {
  let books;
  await until(async () => (books = await read()).running + books.waiting === 0);
  const refused = sum(books.refused);
  test.expect(books.started + books.left + refused).toBe(books.requests);
  return books;
}

/** A guard with one place, which is taken until `release`. It refuses whatever else comes. */
export async function fullGuard(test, { handler = answerOk, options, ...rest } = {}) {
  let held;
  const node = await guarded(test, {
    ...rest,
    options: { maxConcurrency: 1, maxWaitMs: 100, ...options },
    handler: (request, response) => (request.url === '/held' ? (held = response) : handler(request, response)),
  });
  const answer = send(node.at, '/held').catch(() => {});
  await until(() => held);
  node.seen.length = 0;
  return { ...node, release: () => (held.end(), answer) };
}
