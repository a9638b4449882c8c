import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect } from 'vitest';
import { CLIENTS, ENTRY_POINTS } from '../support/clients.mjs';
import { answer, ok, refuse, sequence } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { OPENING, signInOfConnections } from '../support/sign-in.mjs';
import { inTurn, together } from '../support/wait.mjs';

describe.concurrent('a connection that is signed in', () => {
  const as = (authorization) => ({ headers: { authorization } });

  it.for(ENTRY_POINTS)('serves no later call through %s', async (entry, { rig }) => {
    const cluster = rig.cluster(await rig.node(signInOfConnections));
    expect((await CLIENTS[entry](cluster, '/', as('negotiate ticket:ann'))).text).toBe('ann');
    expect(await inTurn(3, async () => (await CLIENTS[entry](cluster, '/')).status)).toEqual([401, 401, 401]);
  });

  it.for(ENTRY_POINTS)(
    'carries the answer to its challenge through %s, and no call between',
    async (entry, { rig }) => {
      const cluster = rig.cluster(await rig.nodes(3, signInOfConnections));
      for (const user of ['ann', 'bob', 'cy', 'di']) {
        const challenge = (await CLIENTS[entry](cluster, '/', as(OPENING))).headers['www-authenticate'];
        expect((await CLIENTS[entry](cluster, '/')).status).toBe(401);
        expect((await CLIENTS[entry](cluster, '/', as(`${challenge}:${user}`))).text).toBe(user);
      }
    },
  );

  it('is not made of credentials that go with each request', async ({ rig }) => {
    const node = await rig.node();
    const cluster = rig.cluster(node, { heartbeat: false });
    await inTurn(3, () => CLIENTS.fetch(cluster, '/', as('Bearer ntlm')));
    expect(node.connections).toBe(1);
  });
});

describe("a caller's async context", () => {
  const storage = new AsyncLocalStorage();

  /** Adds a header to each request, as OpenTelemetry does. */
  function trace(onTestFinished) {
    const tracer = ({ request }) => request.addHeader('TraceParent', String(storage.getStore()));
    subscribe('undici:request:create', tracer);
    onTestFinished(() => void unsubscribe('undici:request:create', tracer));
  }

  it.for(ENTRY_POINTS)('holds for attempts that wait or repeat, through %s', async (entry, { rig, onTestFinished }) => {
    trace(onTestFinished);
    const node = await rig.node(sequence(refuse('overloaded'), answer(500), ok));
    const judged = [];
    const outcomeOf = ({ status }) => {
      if (status === 200) judged.push(storage.getStore());
    };
    const cluster = rig.cluster(node, { outcomeOf, throttle: false });
    const call = (id) => storage.run(`/${id}`, () => CLIENTS[entry](cluster, `/${id}`));
    await call('first');
    await together(20, call);
    expect(node.requests.map(({ headers }) => headers.traceparent)).toEqual(node.requests.map(({ url }) => url));
    expect(new Set(judged).size).toBe(21);
    expect(node.heartbeats.filter(({ headers }) => 'traceparent' in headers)).toEqual([]);
  });

  it("leaves a tracer's header single where the caller has set it", async ({ rig, onTestFinished }) => {
    trace(onTestFinished);
    const node = await rig.node();
    await CLIENTS.agent(rig.cluster(node), '/', { headers: { traceparent: 'own', accept: ['a', 'b'] } });
    expect(node.requests[0].headersDistinct).toMatchObject({ traceparent: ['own'], accept: ['a', 'b'] });
  });

  it('holds for each piece of a body', async ({ rig }) => {
    const cluster = rig.cluster(
      await rig.node((_, response) => response.write('a', () => setTimeout(() => response.end('b'), 20))),
    );
    const seen = [];
    const call = (id) =>
      new Promise((done, onError) => {
        const onData = () => seen.push(storage.getStore() === id);
        cluster.dispatcher.dispatch(
          { method: 'GET', path: '/' },
          { onConnect() {}, onHeaders() {}, onData, onComplete: () => done(onData()), onError },
        );
      });
    await inTurn(2, (id) => storage.run(id, call, id));
    expect(new Set(seen)).toEqual(new Set([true]));
  });

  it("holds for a dispatcher's handler and a streamed body", async ({ rig }) => {
    const cluster = rig.cluster(await rig.node((request) => request.resume()), { timeoutMs: 50 });
    const seen = [];
    const call = (id) =>
      new Promise((done) => {
        const note = () => seen.push([id, storage.getStore()]);
        const body = (async function* () {
          note();
          yield 'a';
        })();
        const handler = { onConnect() {}, onHeaders() {}, onData() {}, onComplete() {}, onError: () => done(note()) };
        cluster.dispatcher.dispatch({ method: 'POST', path: '/', body }, handler);
      });
    await together(3, (id) => storage.run(id, call, id));
    expect(seen.filter(([id]) => id === 2)).toHaveLength(2);
    expect(seen.filter(([id, context]) => id !== context)).toEqual([]);
  });
});
