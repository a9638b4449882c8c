import { randomBytes } from 'node:crypto';
import { describe, expect } from 'vitest';
import { RefusedError, TimeoutError } from '../../src/index.js';
import { CLIENTS, ENTRY_POINTS, read, resultOf } from '../support/clients.mjs';
import { after, answer, digest, hang, ok, refuse, sequence } from '../support/nodes.mjs';
import { it, received, removals, states, tally } from '../support/rig.mjs';
import { warnings } from '../support/warnings.mjs';
import { inTurn, rejection, together, until } from '../support/wait.mjs';

const POST = { method: 'POST', body: 'order' };
const drop = (request) => request.socket.destroy();

describe.concurrent('what a caller sees of each outcome', () => {
  const rows = [
    // The first answer, its outcome, then the result and the number of attempts for a GET and for a POST.
    ['a 404', answer(404), 'success', [404, 1], [404, 1]],
    ['a 500', answer(500), 'failure', [200, 2], [500, 1]],
    ['a plain 503', answer(503), 'failure', [200, 2], [503, 1]],
    ['a dropped connection', drop, 'failure', [200, 2], ['TypeError', 1]],
    ['no answer', hang, 'timeout', ['TimeoutError', 1], ['TimeoutError', 1]],
    ['a 429', answer(429), 'over-quota', [429, 1], [429, 1]],
    ['overloaded', refuse('overloaded'), 'overloaded', [200, 2], [200, 2]],
    ["a proxy's unavailable", refuse('unavailable'), 'overloaded', [200, 2], [200, 2]],
    ['an unknown reason', refuse('moon-phase'), 'overloaded', [200, 2], [200, 2]],
    ['degraded', refuse('Degraded; feature=ranking'), 'degraded', ['degraded', 1], ['degraded', 1]],
    ['tripped', refuse('tripped'), 'tripped', [200, 2], [200, 2]],
    ['draining', refuse('draining'), 'draining', [200, 2], [200, 2]],
    ['expired', refuse('expired'), 'cancelled', ['expired', 1], ['expired', 1]],
  ].flatMap(([name, first, outcome, forGet, forPost]) => [
    { name, first, outcome, method: 'GET', expected: forGet },
    { name, first, outcome, method: 'POST', expected: forPost },
  ]);

  it.for(rows)('$name to a $method', async ({ first, outcome, method, expected }, { rig }) => {
    const nodes = await rig.nodes(2, sequence(first, ok));
    const cluster = rig.cluster(nodes, { heartbeat: false, timeoutMs: first === hang ? 1500 : 10_000 });
    const wentOut = [];
    cluster.on('node', ({ to, cause }) => to === 'out' && wentOut.push(cause));
    expect([await resultOf(cluster, { method }), received(nodes)]).toEqual(expected);
    expect(nodes.map((node) => node.requests.length)).not.toContain(2);
    expect(cluster.snapshot().nodes.map(tally)).toContainEqual({ [outcome]: 1 });
    expect(removals(cluster)).toBe(outcome === 'tripped' ? 1 : 0);
    expect(wentOut).toEqual(outcome === 'tripped' || outcome === 'draining' ? [outcome] : []);
  });

  it('moves a POST past any number of nodes that take no connection, for free', async ({ rig }) => {
    const dead = await together(6, () => rig.stoppedNode());
    const live = await rig.node();
    const cluster = rig.cluster([...dead, live], { heartbeat: false, retry: { ratio: 0, minPerSecond: 0 } });
    expect(await together(30, () => resultOf(cluster, POST))).toEqual(Array(30).fill(200));
    expect(live.requests).toHaveLength(30);
  });

  it('says why no node could be reached', async ({ rig }) => {
    const cluster = rig.cluster(await rig.stoppedNode(), { name: 'orders' });
    const error = await rejection(cluster.fetch('/'));
    expect(error).toBeInstanceOf(RefusedError);
    expect(error).toMatchObject({ reason: 'unavailable', cause: { code: 'ECONNREFUSED' } });
    expect(error.message).toMatch(/orders.*ECONNREFUSED/);
  });

  it.for(ENTRY_POINTS)('gives refusals and timeouts as typed errors through %s', async (entry, { rig }) => {
    const ours = async (handler, options) => {
      const error = await rejection(CLIENTS[entry](rig.cluster(await rig.node(handler), options), '/'));
      return entry === 'dispatcher' ? error.cause : error;
    };
    expect(await ours(refuse('degraded'))).toBeInstanceOf(RefusedError);
    expect(await ours(hang, { timeoutMs: 50 })).toBeInstanceOf(TimeoutError);
  });

  it.for(ENTRY_POINTS)('passes bad requests back unchanged and once through %s', async (entry, { rig }) => {
    const node = await rig.node((request, response) => answer(Number(request.url.slice(1)))(request, response));
    const cluster = rig.cluster(node);
    const statuses = [...Array(125).fill([400, 401, 404, 422]).flat(), ...Array(20).fill(200)];
    for (const status of statuses) {
      expect(await CLIENTS[entry](cluster, `/${status}`)).toMatchObject({ status, text: String(status) });
    }
    expect(node.requests).toHaveLength(520);
    expect(removals(cluster)).toBe(0);
  });

  it('takes a node out on a notice, and does not send the served call again', async ({ rig }) => {
    const notice = (request, response) => {
      response.writeHead(200, {
        'weirgate-state': 'draining',
        'weirgate-attempt': request.headers['weirgate-attempt'],
      });
      response.end('served');
    };
    const nodes = await rig.nodes(2, notice);
    const cluster = rig.cluster(nodes, { heartbeat: false, breaker: { openMs: 60_000 } });
    expect((await read(cluster.fetch('/', POST))).text).toBe('served');
    expect(received(nodes)).toBe(1);
    expect(states(cluster).sort()).toEqual(['in-service', 'out']);
  });
});

describe.concurrent('sending again', () => {
  it('makes at most three attempts, each on another node and with its own token', async ({ rig }) => {
    const nodes = await rig.nodes(5, refuse('overloaded'));
    expect(await resultOf(rig.cluster(nodes), POST)).toBe('overloaded');
    expect(nodes.map((node) => node.requests.length).sort((a, b) => a - b)).toEqual([0, 0, 1, 1, 1]);
    const tokens = nodes.flatMap((node) => node.requests.map(({ headers }) => headers['weirgate-attempt']));
    expect(new Set(tokens).size).toBe(3);
  });

  it('makes one attempt with retry: false', async ({ rig }) => {
    const nodes = await rig.nodes(2, sequence(answer(500), refuse('overloaded'), refuse('draining'), ok));
    const cluster = rig.cluster(nodes, { retry: false });
    expect(await inTurn(3, () => resultOf(cluster))).toEqual([500, 'overloaded', 'draining']);
    expect(received(nodes)).toBe(3);
  });

  it('lets the caller say what is idempotent', async ({ rig }) => {
    const nodes = await rig.nodes(2, sequence(answer(500), ok, answer(500), ok));
    const cluster = rig.cluster(nodes);
    expect(await resultOf(cluster, { ...POST, idempotent: true })).toBe(200);
    expect(await resultOf(cluster, { idempotent: false })).toBe(500);
    expect(received(nodes)).toBe(3);
  });

  const kept = ENTRY_POINTS.flatMap((entry) => [0, 20, 70_000, 3_000_000].map((size) => [size, entry]));
  it.for(kept)('delivers a 500 of %i bytes through %s when its retries are refused', async ([size, entry], { rig }) => {
    const body = randomBytes(size / 2).toString('hex');
    const nodes = await rig.nodes(
      3,
      sequence(answer(500, { 'x-first': 'yes' }, body), after(50, refuse('overloaded'))),
    );
    const { status, headers, text } = await CLIENTS[entry](rig.cluster(nodes), '/');
    expect([status, headers['x-first'], digest(text)]).toEqual([500, 'yes', digest(body)]);
    expect(received(nodes)).toBe(3);
  });

  it('lets go of a large 500 once its retry has succeeded', async ({ rig }) => {
    const nodes = await rig.nodes(2, sequence(answer(500, {}, Buffer.alloc(3e6)), after(50, ok)));
    expect(await resultOf(rig.cluster(nodes, { heartbeat: false }))).toBe(200);
    await until(() => nodes.some((node) => node.requests[0].socket.destroyed));
  });

  it('waits out Retry-After before it asks the same node again, and holds up no other call', async ({ rig }) => {
    const node = await rig.node(sequence(refuse('overloaded', { 'retry-after': '1' }), ok));
    const cluster = rig.cluster(node);
    const startedAt = performance.now();
    const delayed = resultOf(cluster, POST, '/delayed');
    await until(() => cluster.snapshot().nodes[0].outcomes.overloaded === 1);
    expect(await resultOf(cluster, POST, '/other')).toBe(200);
    expect(await delayed).toBe(200);
    expect(performance.now() - startedAt).toBeGreaterThan(990);
    expect(node.requests.map((request) => request.url)).toEqual(['/delayed', '/other', '/delayed']);
  });

  it.for(['3600', 'Fri, 01 Jan 2100 00:00:00 GMT'])('does not wait for a Retry-After of %s', async (value, { rig }) => {
    const first = answer(503, { 'retry-after': value });
    expect(await resultOf(rig.cluster(await rig.node(sequence(first, ok))))).toBe(503);
    expect(await resultOf(rig.cluster(await rig.nodes(2, sequence(first, ok))))).toBe(200);
  });
});

describe.concurrent('outcomeOf', () => {
  it('is shown the status and headers, and decides what an answer means', async ({ rig }) => {
    const nodes = await rig.nodes(2, sequence(answer(200, { 'X-Error': 'db' }), answer(501)));
    const outcomeOf = ({ status, headers }) =>
      headers['x-error'] ? 'failure' : status === 501 ? 'success' : undefined;
    const cluster = rig.cluster(nodes, { outcomeOf });
    expect(await resultOf(cluster)).toBe(501);
    expect(cluster.snapshot().nodes.map(tally)).toEqual(expect.arrayContaining([{ failure: 1 }, { success: 1 }]));
  });

  it.for(['failure', 'overloaded', 'tripped', 'draining', 'unsent'])(
    'does not get a POST or a run sent again by saying %s',
    async (outcome, { rig }) => {
      const nodes = await rig.nodes(3, answer(503));
      const cluster = rig.cluster(nodes, { outcomeOf: () => outcome });
      let runs = 0;
      expect(await resultOf(cluster, POST)).toBe(503);
      expect(await cluster.run(() => ++runs)).toBe(1);
      expect([received(nodes), runs]).toEqual([1, 1]);
    },
  );

  it('is passed over, with one warning, when it throws', async ({ rig }) => {
    const cluster = rig.cluster(await rig.node(), { outcomeOf: ({ body }) => body.length });
    expect(await inTurn(3, () => resultOf(cluster))).toEqual([200, 200, 200]);
    expect(tally(cluster.snapshot())).toEqual({ success: 3 });
    expect(warnings.splice(0).map((warning) => warning.message)).toEqual([expect.stringMatching(/^outcomeOf failed/)]);
  });
});
