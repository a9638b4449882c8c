import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import http from 'node:http';
import { pathToFileURL } from 'node:url';
import { beforeAll, describe, it } from 'vitest';
import { createGuard } from '../../src/index.js';
import { currentContext } from '../../src/runtime/context.js';
import { CLIENTS, ENTRY_POINTS, resultOf } from '../support/clients.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { answersIn, connect, head, send } from './support/clients.mjs';
import { loadFrameworks, SERVERS } from './support/frameworks.cjs';
import { clusterOf, keepAlive, urlOf } from './support/load.mjs';
import { addressOf, DIST, runScript } from './support/processes.mjs';
import { guarded, listen } from './support/servers.mjs';

beforeAll(loadFrameworks);

const TIMEOUT_MS = 50_000;
const terms = (criticality, timeoutMs) => ({
  headers: { 'weirgate-criticality': criticality, 'weirgate-timeout-ms': String(timeoutMs) },
});
const TRUSTING = { trust: true };
const SHEDDABLE = terms('sheddable', 20_000);

/** A node that tells each caller what its call carried: the criticality, and whose time limit. */
function mirror(t) {
  const handler = ({ headers }, response) => {
    const limit = Number(headers['weirgate-timeout-ms']) <= 20_000 ? 'inherited' : 'own';
    response.end(`${headers['weirgate-criticality'] ?? 'none'} ${limit}`);
  };
  return guarded(t, { handler, options: TRUSTING });
}

const mirrored = async (t) => clusterOf(t, await mirror(t), { timeoutMs: TIMEOUT_MS });
const ask = async (cluster, init) => (await CLIENTS.fetch(cluster, '/', init)).text;

/** A guarded service that answers with what `work` gives. */
const serving = (t, work, options) =>
  guarded(t, {
    options: { ...TRUSTING, ...options },
    handler: async (request, response) => response.end(await work(request)),
  });

/** A cluster whose window has one place, which is taken until `release`. */
async function crowdedCluster(t) {
  const outcomeOf = ({ value }) => (value === 'full' ? 'overloaded' : undefined);
  const cluster = clusterOf(t, await guarded(t), { outcomeOf, throttle: false, timeoutMs: TIMEOUT_MS });
  await cluster.run(() => 'full');
  let release;
  void cluster.run(() => new Promise((resolve) => (release = resolve)));
  return { cluster, release };
}

describe.concurrent("a stranger's deadline", () => {
  const STRANGERS = { trust: ({ headers }) => headers.authorization === 'friend' };

  it.for(ENTRY_POINTS)("passes to none of the handler's calls through %s", async (entry, t) => {
    const cluster = await mirrored(t);
    const passOn = async ({ headers }) => (await CLIENTS[entry](cluster, '/', { headers })).text;
    const { at } = await serving(t, passOn, STRANGERS);
    t.expect((await send(at, '/', SHEDDABLE)).body).toBe('sheddable own');
    t.expect((await send(at, '/', { headers: { ...SHEDDABLE.headers, authorization: 'friend' } })).body).toBe(
      'sheddable inherited',
    );
  });

  it('cuts no work that has begun, and still keeps its own request from starting', async (t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, () => cluster.run(() => sleep(1100, 'done')).catch(String), STRANGERS);
    t.expect((await send(at, '/', terms('critical', 1000))).body).toBe('done');
    t.expect((await send(at, '/', terms('critical', 0))).headers['weirgate-refused']).toBe('expired');
  });
});

describe.concurrent("a handler's calls", () => {
  it.for(ENTRY_POINTS)('carry its criticality and time left through %s', async (entry, t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, async () => (await CLIENTS[entry](cluster, '/')).text);
    t.expect((await send(at, '/', SHEDDABLE)).body).toBe('sheddable inherited');
    t.expect((await send(at)).body).toBe('critical own');
    t.expect((await CLIENTS[entry](cluster, '/')).text).toBe('none own');
  });

  it('pass them on from inside run', async (t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, () => cluster.run(() => ask(cluster)));
    t.expect((await send(at, '/', SHEDDABLE)).body).toBe('sheddable inherited');
  });

  it.for([...ENTRY_POINTS, 'run'])('end at its deadline through %s, and no node is blamed', async (entry, t) => {
    const handler = ({ url }, response) => url === '/?quick' && response.end();
    const cluster = clusterOf(t, await guarded(t, { handler }), { timeoutMs: TIMEOUT_MS });
    const call = () =>
      entry === 'run' ? cluster.run(({ signal }) => once(signal, 'abort')) : CLIENTS[entry](cluster, '/');
    const { at } = await serving(t, () => call().catch((error) => (error.cause ?? error).name));
    const answers = together(12, () => send(at, '/', terms('critical', 1500)));
    await until(() => cluster.snapshot().calls === 12);
    // A route on which nothing at all is answered gets a limit, whoever set the deadlines.
    await (entry === 'run' ? cluster.run(() => {}) : CLIENTS[entry](cluster, '/?quick'));
    t.expect((await answers).map(({ body }) => body)).toEqual(Array(12).fill('TimeoutError'));
    const { nodes, refusalRate } = cluster.snapshot();
    t.expect(nodes).toMatchObject([
      { state: 'in-service', window: null, outcomes: { cancelled: 12, timeout: 0, failure: 0 } },
    ]);
    t.expect(refusalRate.critical).toBe(0);
  });

  it('are refused unsent once its time has run out', async (t) => {
    const node = await guarded(t);
    const cluster = clusterOf(t, node);
    const { at } = await serving(t, () => sleep(1050).then(async () => String(await resultOf(cluster))));
    t.expect([(await send(at, '/', terms('critical', 1000))).body, node.seen]).toEqual(['expired', []]);
    t.expect(cluster.pressed).toBe(false);
  });

  it.for(Object.keys(SERVERS))('inherit after %s has read a body that came late', async (name, t) => {
    const cluster = await mirrored(t);
    const server = await SERVERS[name](async (_, body) => `${body.item} ${await ask(cluster)}`);
    const guard = createGuard(server, TRUSTING);
    if (!server.listening) await once(server, 'listening');
    const client = await connect(await listen(t, server));
    const headers = Object.entries({ ...SHEDDABLE.headers, 'content-type': 'application/json', 'content-length': 14 });
    client.write(`${head('POST /', 'connection: close', ...headers.map((pair) => pair.join(': ')))}{"item"`);
    await until(() => guard.snapshot().started === 1);
    client.write(':"tea"}');
    await client.closed;
    t.expect(client.received).toContain('tea sheddable inherited');
  });

  it('may set their own criticality, or inherit nothing', async (t) => {
    const cluster = await mirrored(t);
    const both = async () =>
      [await ask(cluster, { criticality: 'critical' }), await ask(cluster, { inherit: false })].join();
    t.expect((await send((await serving(t, both)).at, '/', SHEDDABLE)).body).toBe('critical inherited,none own');
  });

  it('outlive its deadline in a run that does not inherit', async (t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, () => cluster.run(() => sleep(1100, 'done'), { inherit: false }).catch(String));
    t.expect((await send(at, '/', terms('critical', 1000))).body).toBe('done');
  });

  it('inherit nothing from a guard whose context is off', async (t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, () => ask(cluster), { context: false });
    t.expect((await send(at, '/', SHEDDABLE)).body).toBe('none own');
  });

  it('inherit across import and require', async (t) => {
    const program = runScript(
      t,
      `import(${JSON.stringify(pathToFileURL(DIST))}).then(({ createCluster }) => {
         const cluster = createCluster({ nodes: '${urlOf((await mirror(t)).at)}', timeoutMs: ${TIMEOUT_MS} });
         serve({ trust: true }, async (_, response) => response.end(await (await cluster.fetch('/')).text()));
       });`,
    );
    t.expect((await send(await addressOf(program), '/', SHEDDABLE)).body).toBe('sheddable inherited');
  });
});

describe.concurrent('work that goes on after the response', () => {
  /** Answers as soon as `isReady`, with a second to do so, and resolves to what `work` then comes to. */
  async function inBackground(t, work, isReady = () => true) {
    const background = {};
    const { at } = await serving(t, () => ((background.result = work()), until(isReady)));
    t.expect((await send(at, '/', terms('sheddable', 1000))).status).toBe(200);
    return background;
  }

  it('keeps the criticality and loses the deadline', async (t) => {
    const cluster = await mirrored(t);
    const { result } = await inBackground(t, () => sleep(1100).then(() => ask(cluster)));
    t.expect(await result).toBe('sheddable own');
  });

  it.for(ENTRY_POINTS)('is not cut off in a call that was under way through %s', async (entry, t) => {
    const node = await serving(t, () => sleep(1200, 'done'));
    const cluster = clusterOf(t, node);
    const { result } = await inBackground(
      t,
      () => CLIENTS[entry](cluster, '/'),
      () => node.seen.length > 0,
    );
    t.expect((await result).text).toBe('done');
  });

  it('is not cut off in a call that was waiting for room', async (t) => {
    const { cluster, release } = await crowdedCluster(t);
    const call = () => cluster.run(() => 'done').catch(String);
    const { result } = await inBackground(t, call, () => cluster.snapshot().waiting > 0);
    await sleep(1100);
    release();
    t.expect(await result).toBe('done');
  });
});

describe.concurrent("a request's context", () => {
  it('does not reach the next request on its connection', async (t) => {
    const cluster = await mirrored(t);
    const { at } = await serving(t, () => ask(cluster));
    const client = await connect(at);
    const first = head('GET /', 'weirgate-criticality: sheddable', 'weirgate-timeout-ms: 20000');
    client.write(first + head('GET /'));
    await until(() => client.received.includes('own'));
    client.write(head('GET /', 'connection: close'));
    await client.closed;
    t.expect(answersIn(client.received).map(({ body }) => body)).toEqual([
      'sheddable inherited',
      'critical own',
      'critical own',
    ]);
  });

  it("is its own in the agent's callbacks, on sockets that another request opened", async (t) => {
    const handler = ({ url }, response) => {
      if (url === '/') response.end('ok');
      else if (url === '/reset') response.destroy();
      else response.write('half', () => setTimeout(() => response.destroy(), 20));
    };
    const cluster = clusterOf(t, await guarded(t, { handler }), { retry: false });
    const { at } = await serving(t, ({ url }) => {
      return new Promise((resolve) => {
        const tell = () => resolve(currentContext()?.criticality ?? 'none');
        const onResponse = (response) => response.on('end', tell).on('error', tell).resume();
        http.get({ path: url, agent: cluster.agent }, onResponse).on('error', tell);
      });
    });
    for (const path of ['/', '/reset', '/broken']) {
      t.expect((await send(at, '/', SHEDDABLE)).body).toBe('sheddable');
      t.expect([path, (await send(at, path)).body]).toEqual([path, 'critical']);
    }
  });

  it("is its own in a run that waited for another request's to end", async (t) => {
    const { cluster, release } = await crowdedCluster(t);
    const { at } = await serving(t, () => cluster.run(() => currentContext().criticality));
    const criticalities = ['critical', 'sheddable-plus', 'sheddable'];
    const answers = Promise.all(criticalities.map((each) => send(at, '/', terms(each, TIMEOUT_MS))));
    const outside = cluster.run(currentContext, { criticality: 'sheddable' });
    await until(() => cluster.snapshot().waiting === 4);
    release();
    t.expect((await answers).map(({ body }) => body)).toEqual(criticalities);
    t.expect(await outside).toBeUndefined();
  });

  it('does not reach the heartbeats of a cluster that it made or hurried', async (t) => {
    const seen = [];
    const check = () => (seen.push(currentContext()), false);
    const node = await guarded(t);
    let cluster;
    const { at } = await serving(t, async () => {
      cluster ??= clusterOf(t, node, { heartbeat: { check, intervalMs: 100 } });
      return String(await resultOf(cluster));
    });
    await until(async () => (await send(at, '/', SHEDDABLE)).body === 'unavailable');
    await inTurn(10, () => send(at, '/', SHEDDABLE).then(() => sleep(30)));
    t.expect(new Set(seen)).toEqual(new Set([undefined]));
  });

  it("keeps the application's own store from another request's handler", async (t) => {
    const storage = new AsyncLocalStorage();
    const found = [];
    const handler = ({ url }, response) => {
      found.push(storage.getStore());
      storage.enterWith(url);
      setImmediate(() => response.end(storage.getStore()));
    };
    const { at } = await guarded(t, { handler });
    const agent = keepAlive(t, { maxSockets: 5 });
    const answers = await together(40, (id) => send(at, `/${id}`, { agent }));
    t.expect(answers.map(({ body }) => body)).toEqual(answers.map((_, id) => `/${id}`));
    t.expect(found).toEqual(Array(40).fill(undefined));
  });
});
