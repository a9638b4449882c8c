import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, test } from 'vitest';
import { createGrpcCluster } from '../../src/grpc.js';
import { makeCertificates } from '../support/certificates.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import {
  ask,
  clusterOf,
  deadNode,
  Echo,
  ending,
  fields,
  grpc,
  holding,
  plainClient,
  startNode,
  sumOf,
  textsOf,
  upload,
} from './support/echo.mjs';

const { status } = grpc;
const PLAIN = { guard: false };
/** Only what the test does reaches the nodes, and a slow machine ends no call. */
const QUIET = { heartbeat: false, timeoutMs: 30_000 };
const HELLO = { text: 'hello' };

const failing = (code, trailers) => (call, answer) => answer({ code, details: 'no', metadata: fields(trailers) });
const reasonOf = (error) => error.metadata.get('weirgate-refused')[0];
const nodeOf = (cluster, { address }) => cluster.snapshot().nodes.find((node) => node.address.endsWith(address));
const countsOf = (counts) => Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));
const outcomesOf = (cluster) => countsOf(cluster.snapshot().outcomes);

/** A guard's refusal, from a plain server, so that the test chooses its moment. */
const refusal = (call, reason, more) => ({
  code: status.UNAVAILABLE,
  metadata: fields({
    'weirgate-refused': reason,
    'weirgate-attempt': call.metadata.get('weirgate-attempt')[0],
    ...more,
  }),
});

/** Two nodes. Whichever is called first does `first`, and later calls get `then`. */
async function pair(t, method, first, then) {
  const calls = [];
  const handler = (call, answer) => (calls.push(call) === 1 ? first : then)(call, answer);
  return { calls, nodes: await together(2, () => startNode(t, { [method]: handler }, PLAIN)) };
}

const echo = ({ request }, answer) => answer(null, request);
const gather = (call, answer) =>
  textsOf(call).then(
    (texts) => answer(null, { text: texts.join('') }),
    () => {},
  );

describe.concurrent('statuses', () => {
  const successes = [
    'INVALID_ARGUMENT',
    'NOT_FOUND',
    'ALREADY_EXISTS',
    'PERMISSION_DENIED',
    'UNAUTHENTICATED',
    'FAILED_PRECONDITION',
    'ABORTED',
    'OUT_OF_RANGE',
    'UNIMPLEMENTED',
  ];
  const failures = ['UNKNOWN', 'INTERNAL', 'UNAVAILABLE', 'DATA_LOSS', 'CANCELLED', 'DEADLINE_EXCEEDED'];
  test.for([
    ...successes.map((name) => [name, 'success']),
    ...failures.map((name) => [name, 'failure']),
    ['RESOURCE_EXHAUSTED', 'over-quota'],
  ])('%s is a %s', async ([name, outcome], t) => {
    const node = await startNode(t, { unary: failing(status[name]), safe: failing(status[name]) });
    const { cluster, client } = clusterOf(t, [node], { ...QUIET, throttle: false, retry: { attempts: 2 } });
    t.expect(await ask(client, 'unary')).toMatchObject({ code: status[name], details: 'no' });
    t.expect(node.calls).toHaveLength(1);
    t.expect(await ask(client, 'safe')).toMatchObject({ code: status[name], details: 'no' });
    t.expect(node.calls).toHaveLength(outcome === 'failure' ? 3 : 2);
    t.expect(outcomesOf(cluster)).toEqual({ [outcome]: 2 });
  });

  test('outcomeOf sees the code and trailers, and makes no call safe to repeat', async (t) => {
    const node = await startNode(t, { unary: failing(status.ABORTED, { why: 'full' }) });
    const seen = [];
    const { cluster, client } = clusterOf(t, [node], {
      ...QUIET,
      outcomeOf: (answer) => (seen.push(answer), 'overloaded'),
    });
    t.expect((await ask(client, 'unary')).code).toBe(status.ABORTED);
    t.expect(seen).toMatchObject([{ code: status.ABORTED, headers: { why: 'full' } }]);
    t.expect(node.calls).toHaveLength(1);
    t.expect(outcomesOf(cluster)).toEqual({ overloaded: 1 });
  });
});

describe.concurrent('a call that may have run', () => {
  test.for([
    ['unary', {}, 1],
    ['safe', {}, 2],
    ['unary', { idempotent: ['/test.Echo/Unary'] }, 2],
    ['unary', { idempotent: ['/test.Echo/*'] }, 2],
    ['unary', { idempotent: ['/test.Other/*'] }, 1],
  ])('%s with %j runs %i times when its node dies', async ([method, options, runs], t) => {
    const kill = () => nodes.find((node) => node.calls.length > 0).server.forceShutdown();
    const { nodes, calls } = await pair(t, method, kill, echo);
    const answer = await ask(clusterOf(t, nodes, { ...QUIET, ...options }).client, method);
    t.expect(calls).toHaveLength(runs);
    t.expect(answer instanceof Error).toBe(runs === 1);
  });

  test('a stream is not repeated even if it is listed as idempotent', async (t) => {
    const { nodes, calls } = await pair(t, 'upload', failing(status.UNAVAILABLE), gather);
    const { client } = clusterOf(t, nodes, { ...QUIET, idempotent: ['/test.Echo/*'] });
    t.expect((await upload(client, ['a'])).code).toBe(status.UNAVAILABLE);
    t.expect(calls).toHaveLength(1);
  });

  test.for([
    ['a refusal', 'a guard', 'a plain client'],
    ['a refusal', 'a guard', 'a cluster'],
    ['a refusal', 'no guard', 'a cluster'],
    ['no connection', 'a guard', 'a plain client'],
    ['no connection', 'no guard', 'a plain client'],
  ])('is not repeated when a handler relays %s, with %s and %s', async ([what, guard, caller], t) => {
    const behind = what === 'a refusal' ? await startNode(t) : await deadNode(t);
    behind.guard?.feature('all', { routes: ['/test.Echo/*'] }).hold('off');
    const onward = caller === 'a cluster' ? clusterOf(t, [behind], QUIET).client : plainClient(t, behind);
    const unary = (call, answer) => onward.unary(call.request, call.metadata, answer);
    const nodes = await together(2, () => startNode(t, { unary }, guard === 'no guard' ? PLAIN : {}));
    const { cluster, client } = clusterOf(t, nodes, QUIET);
    const error = await ask(client, 'unary');
    t.expect(error.details).toMatch(
      what === 'a refusal' ? /degraded|switched this kind of work off/ : /^No connection established/,
    );
    t.expect(reasonOf(error)).toBeUndefined();
    t.expect(nodes.flatMap((node) => node.calls)).toHaveLength(1);
    t.expect(outcomesOf(cluster)).toEqual({ failure: 1 });
  });

  test.for([
    [
      'no token',
      (call, answer) => answer({ code: status.UNAVAILABLE, metadata: fields({ 'weirgate-refused': 'draining' }) }),
    ],
    ['another token', (call, answer) => answer(refusal(call, 'draining', { 'weirgate-attempt': 'other' }))],
    ['a head before it', (call, answer) => (call.sendMetadata(fields()), answer(refusal(call, 'draining')))],
  ])('a refusal with %s is not believed', async ([, first], t) => {
    const { nodes, calls } = await pair(t, 'unary', first, echo);
    const error = await ask(clusterOf(t, nodes, QUIET).client, 'unary');
    t.expect([error.code, reasonOf(error), calls.length]).toEqual([status.UNAVAILABLE, undefined, 1]);
  });
});

describe.concurrent('refusals', () => {
  test.for(['overloaded', 'draining', 'tripped'])('a call refused as %s goes to the other node', async (reason, t) => {
    const { nodes } = await pair(t, 'unary', (call, answer) => answer(refusal(call, reason)), echo);
    t.expect(await ask(clusterOf(t, nodes, QUIET).client, 'unary')).toEqual(HELLO);
    t.expect(nodes.map((node) => node.calls.length)).toEqual([1, 1]);
  });

  const refuseAfter = (count) => (call, answer) =>
    call.on('data', () => --count === 0 && answer(refusal(call, 'overloaded')));
  const numbers = Array.from({ length: 200 }, (_, at) => `${at},`);

  test.for([1, 50, 200])('an upload refused after %i messages is sent again in order', async (count, t) => {
    const { nodes, calls } = await pair(t, 'upload', refuseAfter(count), gather);
    t.expect(await upload(clusterOf(t, nodes, QUIET).client, numbers)).toEqual({ text: numbers.join('') });
    t.expect(calls).toHaveLength(2);
  });

  test('an upload is not sent again past replayBytes', async (t) => {
    const { nodes, calls } = await pair(t, 'upload', refuseAfter(50), gather);
    const error = await upload(clusterOf(t, nodes, { ...QUIET, replayBytes: 1000 }).client, numbers);
    t.expect([reasonOf(error), calls.length]).toEqual(['overloaded', 1]);
  });

  test('an upload of any size passes a node that takes no connection', async (t) => {
    const [dead, node] = [await deadNode(t), await startNode(t)];
    const { cluster, client } = clusterOf(t, [dead, node], { ...QUIET, replayBytes: 1000 });
    // A source of messages that is quicker than any connection.
    while (nodeOf(cluster, dead).outcomes.unsent === 0)
      t.expect(await upload(client, numbers)).toEqual({ text: numbers.join('') });
    const alone = clusterOf(t, [await deadNode(t), node], { ...QUIET, replayBytes: 1000 }).client;
    for (const answer of await together(20, () => upload(alone, numbers)))
      t.expect(answer).toEqual({ text: numbers.join('') });
  });

  test('a stream is not sent again once it was answered', async (t) => {
    const first = (call) => call.write({ text: 'a' }, () => call.emit('error', refusal(call, 'draining')));
    const { nodes, calls } = await pair(t, 'chat', first, (call) => call.end());
    const end = await ending(clusterOf(t, nodes, QUIET).client.chat().resume());
    t.expect([end.code, reasonOf(end), calls.length]).toEqual([status.UNAVAILABLE, undefined, 1]);
  });

  test('a resent upload is held back by a node that does not read', async (t) => {
    const { nodes, calls } = await pair(t, 'upload', refuseAfter(1), () => {});
    const { client } = clusterOf(t, nodes, { ...QUIET, replayBytes: 2 ** 23 });
    let answer;
    const stream = client.upload((error, note) => (answer = error ?? note));
    let written = 0;
    for (let at = 0; at < 200; at++) stream.write({ text: `${at},`.padEnd(50_000) }, () => written++);
    stream.end();
    await until(() => calls.length === 2);
    await sleep(100);
    t.expect(written).toBeLessThan(100);
    t.expect((await textsOf(calls[1])).map((text) => text.trim())).toEqual(numbers);
    await until(() => written === 200);
    t.expect(answer).toBeUndefined();
  });

  test('a writer that awaits each write gets past a refusal', async (t) => {
    const stream = clusterOf(t, [await deadNode(t)], QUIET).client.chat();
    const end = ending(stream);
    for (const text of 'abc') await new Promise((done) => stream.write({ text }, done));
    t.expect(reasonOf(await end)).toBe('unavailable');
  });

  test('pushback delays the next attempt on that node', async (t) => {
    const times = [];
    const safe = (call, answer) =>
      (times.push(performance.now()) === 1 ? failing(status.UNAVAILABLE, { 'grpc-retry-pushback-ms': '200' }) : echo)(
        call,
        answer,
      );
    t.expect(await ask(clusterOf(t, [await startNode(t, { safe })], QUIET).client, 'safe')).toEqual(HELLO);
    t.expect(times[1] - times[0]).toBeGreaterThan(190);
  });

  test.for(['-1', 'soon', '1.5'])('a pushback of %s forbids another attempt', async (value, t) => {
    const first = (call, answer) => answer(refusal(call, 'overloaded', { 'grpc-retry-pushback-ms': value }));
    const { nodes, calls } = await pair(t, 'safe', first, echo);
    t.expect(reasonOf(await ask(clusterOf(t, nodes, QUIET).client, 'safe'))).toBe('overloaded');
    t.expect(calls).toHaveLength(1);
  });
});

describe.concurrent('what a caller of grpc-js expects', () => {
  test('timeoutMs ends a call, and a deadline replaces it', async (t) => {
    const node = await startNode(t, { unary() {}, safe: (call, answer) => setTimeout(echo, 150, call, answer) });
    const { cluster, client } = clusterOf(t, [node], { ...QUIET, timeoutMs: 100 });
    t.expect(await ask(client, 'safe', 'hello', { deadline: Date.now() + 30_000 })).toEqual(HELLO);
    t.expect((await ask(client, 'unary')).code).toBe(status.DEADLINE_EXCEEDED);
    t.expect(outcomesOf(cluster)).toEqual({ success: 1, timeout: 1 });
  });

  test('a short deadline is not held against the node, and a past one sends nothing', async (t) => {
    const node = await startNode(t, { unary() {}, chat() {} });
    const { cluster, client } = clusterOf(t, [node], QUIET);
    for (const deadline of [new Date(0), new Date(NaN)])
      t.expect(reasonOf(await ask(client, 'unary', 'hello', { deadline }))).toBe('expired');
    t.expect(node.calls).toHaveLength(0);
    await ask(client, 'safe');
    t.expect((await ask(client, 'unary', 'hello', { deadline: Date.now() + 50 })).code).toBe(status.DEADLINE_EXCEEDED);
    t.expect((await ending(client.chat({ deadline: Date.now() + 50 }))).code).toBe(status.DEADLINE_EXCEEDED);
    t.expect(Object.keys(countsOf(nodeOf(cluster, node).outcomes)).filter((name) => name !== 'cancelled')).toEqual([
      'success',
    ]);
  });

  test('cancelling reaches the handler, also in the turn in which the call began', async (t) => {
    const node = await startNode(t, { unary() {}, chat() {} });
    const { cluster, client } = clusterOf(t, [node], QUIET);
    const call = client.unary(HELLO, () => {});
    await until(() => node.calls.length === 1);
    call.cancel();
    const chat = client.chat();
    chat.cancel();
    t.expect((await Promise.all([call, chat].map(ending))).map(({ code }) => code)).toEqual([
      status.CANCELLED,
      status.CANCELLED,
    ]);
    await ask(client, 'safe');
    await until(() => node.calls.every(({ cancelled }) => cancelled), 5000);
    t.expect(outcomesOf(cluster)).toEqual({ success: 1, cancelled: 2 });
  });

  async function parentCall(t, options = {}) {
    const front = await startNode(t, { unary() {} }, PLAIN);
    const caller = plainClient(t, front).unary(HELLO, options, () => {});
    await until(() => front.calls.length === 1);
    return { caller, parent: front.calls[0] };
  }

  test('a parent cancels a call that runs, and one that waits', async (t) => {
    const node = await startNode(t, { unary() {} });
    const { caller, parent } = await parentCall(t);
    const running = clusterOf(t, [node], QUIET);
    const waiting = clusterOf(t, { watch: () => new Promise(() => {}) }, QUIET);
    const answers = [running, waiting].map(({ client }) => ask(client, 'unary', 'hello', { parent }));
    const free = running.client.unary(HELLO, { parent, propagate_flags: 0 }, () => {});
    await until(() => node.calls.length === 2);
    caller.cancel();
    t.expect((await Promise.all(answers)).map(({ code }) => code)).toEqual([status.CANCELLED, status.CANCELLED]);
    t.expect(running.cluster.snapshot()).toMatchObject({ pending: 1, outcomes: { cancelled: 1, failure: 0 } });
    t.expect(parent.listenerCount('cancelled')).toBe(0);
    free.cancel();
  });

  test("a parent's deadline shortens a call and never lengthens it", async (t) => {
    const node = await startNode(t);
    const { parent } = await parentCall(t, { deadline: Date.now() + 20_000 });
    for (const timeoutMs of [60_000, 10_000]) {
      await ask(clusterOf(t, [node], { ...QUIET, timeoutMs }).client, 'unary', 'hello', { parent });
      t.expect(node.calls.at(-1).getDeadline() - Date.now()).toBeLessThan(Math.min(timeoutMs, 20_000) + 4000);
    }
  });

  test('call credentials go with each attempt, and their failure is not the node’s', async (t) => {
    const { nodes, calls } = await pair(t, 'safe', failing(status.INTERNAL), echo);
    const { cluster, client } = clusterOf(t, nodes, QUIET);
    const using = (...result) => ({
      credentials: grpc.credentials.createFromMetadataGenerator((_, done) => done(...result)),
    });
    await ask(client, 'safe', 'hello', using(null, fields({ authorization: 'key' })));
    t.expect(calls.map(({ metadata }) => metadata.get('authorization'))).toEqual([['key'], ['key']]);
    t.expect((await ask(client, 'safe', 'hello', using(new Error('no key')))).details).toMatch('no key');
    t.expect(outcomesOf(cluster)).toEqual({ success: 1, cancelled: 1 });
  });

  test('interceptors, the head, the trailers and the peer are those of one call', async (t) => {
    const answerAs = (name, error) => (call, answer) => {
      call.sendMetadata(fields({ head: name }));
      answer(error, call.request, fields({ tail: name }));
    };
    const { nodes, calls } = await pair(
      t,
      'safe',
      answerAs('first', { code: status.INTERNAL }),
      answerAs('second', null),
    );
    let starts = 0;
    const start = (metadata, listener, next) => (metadata.set('start', String(++starts)), next(metadata, listener));
    const interceptors = [(options, next) => new grpc.InterceptingCall(next(options), { start })];
    const call = clusterOf(t, nodes, QUIET)
      .cluster.client(Echo, { interceptors })
      .safe(HELLO, () => {});
    const heads = [];
    call.on('metadata', (head) => heads.push(...head.get('head')));
    t.expect((await ending(call)).metadata.get('tail')).toEqual(['second']);
    t.expect(heads).toEqual(['second']);
    t.expect(calls.map(({ metadata }) => metadata.get('start'))).toEqual([['1'], ['1']]);
    t.expect(call.getPeer()).toBe(nodes.find((node) => node.calls[0] === calls[1]).address);
  });

  test('waitForReady ties no call to a dead node, and the client’s waits for a list', async (t) => {
    const node = await startNode(t);
    const patient = new grpc.Metadata({ waitForReady: true });
    const error = await ask(clusterOf(t, [await deadNode(t)], QUIET).client, 'unary', 'hello', patient);
    t.expect([reasonOf(error), patient.getOptions().waitForReady]).toEqual(['unavailable', true]);
    const watch = ({ update }) => sleep(60).then(() => update([node.address]));
    const { cluster, client } = clusterOf(t, { watch }, QUIET);
    t.expect(await new Promise((done) => client.waitForReady(Date.now() + 30_000, done))).toBeUndefined();
    t.expect(cluster.snapshot().listed).toBe(1);
  });

  test('TLS', async (t) => {
    const { ca, cert, key } = await certificates();
    const credentials = grpc.ServerCredentials.createSsl(null, [{ cert_chain: cert, private_key: key }]);
    const nodes = [`https://localhost:${(await startNode(t, {}, { credentials })).port}`];
    t.expect(
      await ask(clusterOf(t, nodes, { ...QUIET, credentials: grpc.credentials.createSsl(ca) }).client, 'unary'),
    ).toEqual(HELLO);
    const { cluster, client } = clusterOf(t, nodes, QUIET);
    t.expect(reasonOf(await ask(client, 'unary'))).toBe('unavailable');
    t.expect(cluster.snapshot().nodes[0].cause).toBe('unreachable');
  });

  async function certificates() {
    const made = await makeCertificates();
    return { ca: Buffer.from(made.ca), cert: Buffer.from(made.server.cert), key: Buffer.from(made.server.key) };
  }
});

describe.concurrent('streams', () => {
  test('silent and long ones hold no window, teach no latency and outlive timeoutMs', async (t) => {
    const node = await startNode(t);
    const { cluster, client } = clusterOf(t, [node], { timeoutMs: 100 });
    const { latencyMs } = nodeOf(cluster, node);
    const chats = Array.from({ length: 50 }, () => client.chat());
    for (const chat of chats.slice(25)) chat.write({ text: 'a' });
    await until(() => node.calls.length === 50);
    await sleep(250);
    t.expect(nodeOf(cluster, node).running).toBe(0);
    const texts = await Promise.all(chats.map((chat) => textsOf(chat.end({ text: 'b' }))));
    t.expect(texts).toEqual(chats.map((_, at) => (at < 25 ? ['b'] : ['a', 'b'])));
    t.expect(nodeOf(cluster, node)).toMatchObject({ state: 'in-service', latencyMs, window: null, running: 0 });
    t.expect(outcomesOf(cluster)).toEqual({ success: 50 });
  });

  test('a reader that stands still holds the node back', async (t) => {
    let written = 0;
    const download = (call) => {
      for (let at = 0; at < 200; at++) call.write({ text: 'x'.repeat(50_000) }, () => written++);
      call.end();
    };
    const stream = clusterOf(t, [await startNode(t, { download })], QUIET).client.download(HELLO);
    await once(stream, 'readable');
    await sleep(100);
    t.expect(written).toBeLessThan(100);
    t.expect(await textsOf(stream)).toHaveLength(200);
  });
});

describe.concurrent('nodes', () => {
  const BRISK = { timeoutMs: 30_000, heartbeat: { intervalMs: 50 }, ramp: false };

  test('a stream and a unary call leave a node that never completes its connection', async (t) => {
    const sockets = [];
    const mute = createServer((socket) => sockets.push(socket.on('error', () => {}))).listen(0, '127.0.0.1');
    t.onTestFinished(() => (mute.close(), sockets.forEach((socket) => socket.destroy())));
    await once(mute, 'listening');
    const { cluster, client } = clusterOf(t, [`127.0.0.1:${mute.address().port}`], { ...QUIET, timeoutMs: 3000 });
    const ends = await Promise.all([
      ending(client.chat()),
      ask(client, 'unary', 'hello', { deadline: Date.now() + 30_000 }),
    ]);
    t.expect(ends.map(reasonOf)).toEqual(['unavailable', 'unavailable']);
    t.expect(cluster.snapshot().nodes[0]).toMatchObject({ cause: 'unreachable', outcomes: { unsent: 2 } });
  });

  test('a sick node goes out, and the counts add up', async (t) => {
    const [sick, well] = [await startNode(t, { safe: failing(status.INTERNAL) }), await startNode(t)];
    const { cluster, client } = clusterOf(t, [sick, well], {
      ...QUIET,
      breaker: { openMs: 60_000, maxOpenMs: 60_000 },
    });
    let calls = 0;
    for (; nodeOf(cluster, sick).state !== 'out' && calls < 500; calls++) await ask(client, 'safe');
    t.expect([nodeOf(cluster, sick).cause, nodeOf(cluster, well).state]).toEqual(['failing', 'in-service']);
    const snapshot = cluster.snapshot();
    t.expect([snapshot.calls, snapshot.pending, sumOf(snapshot.outcomes) + sumOf(snapshot.refused)]).toEqual([
      calls,
      0,
      calls,
    ]);
    for (const node of [sick, well]) t.expect(sumOf(nodeOf(cluster, node).outcomes)).toBe(node.calls.length);
  });

  test('the calls of a tenant that is over quota are throttled', async (t) => {
    const node = await startNode(t, { unary: failing(status.RESOURCE_EXHAUSTED) });
    const { cluster, client } = clusterOf(t, [node], QUIET);
    const reasons = await inTurn(150, async () => reasonOf(await ask(client, 'unary', 'hello', { tenant: 'a' })));
    t.expect(reasons).toContain('throttled');
    t.expect(cluster.snapshot().refused).toEqual({ throttled: 150 - node.calls.length });
  });

  test.for([{}, false])('with the guard %j, a dead node comes back by its heartbeat', async (guard, t) => {
    const [node, other] = [await startNode(t, {}, { guard }), await startNode(t)];
    const { cluster, client } = clusterOf(t, [node, other], BRISK);
    node.server.forceShutdown();
    await until(() => nodeOf(cluster, node).state === 'out');
    const again = await startNode(t, {}, { guard, port: node.port });
    await until(() => nodeOf(cluster, node).state === 'trial');
    while (again.calls.length === 0) t.expect(await ask(client, 'unary')).toEqual(HELLO);
    t.expect(nodeOf(cluster, node).state).toBe('in-service');
  });

  test('a health service of the server’s own takes it out and brings it back', async (t) => {
    const [node, other] = [await startNode(t, {}, PLAIN), await startNode(t)];
    let state = 2;
    node.server.register(
      '/grpc.health.v1.Health/Check',
      (_, answer) => answer(null, Buffer.of(8, state)),
      (bytes) => bytes,
      (bytes) => bytes,
      'unary',
    );
    const { cluster } = clusterOf(t, [node, other], BRISK);
    await until(() => nodeOf(cluster, node).cause === 'unready');
    state = 1;
    await until(() => nodeOf(cluster, node).state === 'trial');
    t.expect(nodeOf(cluster, other).removals).toBe(0);
  });

  test('heartbeat.service keeps calls from any other server', async (t) => {
    const nodes = await Promise.all(
      [{ name: 'ours' }, { name: 'theirs' }, false].map((guard) => startNode(t, {}, { guard })),
    );
    const { cluster, client } = clusterOf(t, nodes, { ...BRISK, heartbeat: { service: 'ours' } });
    await together(20, () => ask(client, 'unary'));
    t.expect(nodes.map((node) => node.calls.length)).toEqual([20, 0, 0]);
    await until(() => nodes.slice(1).every((node) => nodeOf(cluster, node).cause === 'other-service'));
  });

  test('calls wait for a source’s list, and a stream outlives its node’s place on it', async (t) => {
    const [first, second] = await together(2, () => startNode(t));
    let update;
    const watch = (watcher) => new Promise(() => ({ update } = watcher));
    const { cluster, client } = clusterOf(t, { watch }, { ...BRISK, maxWaiting: 2 });
    const [oldest, answer, chat] = [ask(client, 'unary'), ask(client, 'unary'), client.chat()];
    chat.write({ text: 'a' });
    t.expect((await oldest).code).toBe(status.UNAVAILABLE);
    t.expect(cluster.snapshot().waiting).toBe(2);
    await until(() => update);
    update([first.address]);
    t.expect(await answer).toEqual(HELLO);
    update([second.address]);
    while (second.calls.length === 0) await ask(client, 'unary');
    t.expect(await textsOf(chat.end({ text: 'b' }))).toEqual(['a', 'b']);
  });
});

describe.concurrent('the cluster itself', () => {
  test('close refuses new calls, lets running ones end, and then cuts streams', async (t) => {
    const { handler, release } = holding();
    const node = await startNode(t, { unary: handler });
    const { cluster, client } = clusterOf(t, [node], { timeoutMs: 1500 });
    const [answer, end] = [ask(client, 'unary', 'hello', { deadline: Date.now() + 30_000 }), ending(client.chat())];
    await until(() => node.calls.length === 2);
    const closed = cluster.close();
    t.expect(reasonOf(await ask(client, 'unary'))).toBe('closed');
    release();
    t.expect(await answer).toEqual(HELLO);
    await closed;
    t.expect((await end).code).toBe(status.CANCELLED);
    await until(() => node.guard.snapshot().running === 0);
  });

  test.for([
    [{ nodes: undefined }, 'nodes'],
    [{ nodes: ['http://127.0.0.1:1/base'] }, 'nodes'],
    [{ nodes: ['redis://127.0.0.1:1'] }, 'nodes'],
    [{ tls: {} }, 'tls'],
    [{ heartbeat: { path: '/up' } }, 'path'],
    [{ credentials: {} }, 'credentials'],
    [{ channelOptions: { 'grpc.service_config': '{}' } }, 'channelOptions'],
    [{ idempotent: true }, 'idempotent'],
  ])('%j is refused', ([options, name], t) => {
    t.expect(() => createGrpcCluster({ nodes: ['127.0.0.1:1'], heartbeat: false, ...options })).toThrow(name);
  });

  test('client wants a generated class', async (t) => {
    const { cluster } = clusterOf(t, [await startNode(t)], QUIET);
    for (const given of [undefined, Echo.service, grpc.Client])
      t.expect(() => cluster.client(given)).toThrow('generated client');
  });
});
