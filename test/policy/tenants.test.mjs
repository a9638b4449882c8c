import { describe, expect, it } from 'vitest';
import { labelOf, TENANT_WEIGHTS_RULE } from '../../src/config/tenants.js';
import { RecentMap } from '../../src/policy/recent-map.js';
import { Tenants } from '../../src/policy/queue/tenants.js';
import { steppedPipeline } from '../guard/support/pipeline.mjs';
import { countEnding, FakeCluster } from '../support/fake-cluster.mjs';

describe('a label', () => {
  it.each([
    ['customer-1234', '1234'],
    ['acme', 'me'],
    ['a', ''],
    ['sk_live_\n\u202e"é', '....'],
  ])('shows of %j only %j', (id, shown) => {
    expect(labelOf(id).slice(12)).toBe(`-${shown}`);
  });

  it('begins as the SHA-256 of the id does', () => {
    expect(labelOf('abc')).toBe('ba7816bf8f01-c');
  });

  it('stands for the id in an error about its weight', () => {
    const read = () => TENANT_WEIGHTS_RULE.read({ 'secret-key': 0 }, ['tenantWeights']);
    expect(read).toThrow(`Option "tenantWeights" has a weight, for ${labelOf('secret-key')}, that must be a number`);
  });
});

it('a recent map keeps what is in use, and no more than twice its size', () => {
  const map = new RecentMap(100);
  map.set('kept', 1);
  for (let i = 0; i < 10_000; i++) {
    map.set(i, i);
    if (i % 50 === 0) expect(map.get('kept')).toBe(1);
    expect(map.values.length).toBeLessThanOrEqual(200);
  }
});

it('a million ids that come once are forgotten, and push out no known tenant', () => {
  const tenants = new Tenants();
  const payerOf = (label, now) => tenants.billFor({ label }, now).payer.label;
  expect([payerOf('quiet', 0), payerOf('quiet', 1000)]).toEqual(['(new)', 'quiet']);
  for (let i = 0; i < 1e6; i++) payerOf(`once-${i}`, 1000);
  expect([payerOf('quiet', 5000), payerOf('once-0', 5000), payerOf('once-999999', 5000)]).toEqual([
    'quiet',
    '(new)',
    'once-999999',
  ]);
  expect(tenants.heaviest.slice(10)).toMatchObject([{ tenant: '(others)' }]);
  expect(tenants.heaviest.reduce((sum, { calls }) => sum + calls, 0)).toBe(1e6 + 5);
});

describe('a guard with one place', () => {
  const as = (label, more) => ({ tenant: { label, weight: 1 }, ...more });

  /** Serves whoever is next, each in 10 ms, and returns their tenants. */
  function serve({ pipeline, clock, answer }, count, between = () => {}) {
    return Array.from({ length: count }, () => {
      const permit = pipeline.take();
      clock.advance(10);
      if (permit !== undefined) answer(permit);
      between();
      return permit?.context.tenant.label;
    });
  }

  it('serves a tenant that has just come before the backlog of another', () => {
    const guard = steppedPipeline({ maxConcurrency: 1 });
    for (let i = 0; i < 50; i++) guard.arrive('critical', as('batch'));
    serve(guard, 5);
    guard.arrive('critical', as('quiet'));
    expect(serve(guard, 1)).toEqual(['quiet']);
  });

  it("serves a newcomer's first call before most of another newcomer's burst", () => {
    const guard = steppedPipeline({ maxConcurrency: 1 });
    for (let i = 0; i < 50; i++) guard.arrive('critical', { tenant: { label: 'batch' } });
    guard.arrive('critical', { tenant: { label: 'quiet' } });
    expect(serve(guard, 2)).toEqual(['batch', 'quiet']);
  });

  it('keeps the places of those that waited before the first tenant came', () => {
    const guard = steppedPipeline({ maxConcurrency: 1 });
    const early = guard.arrive();
    guard.arrive('critical', as('batch'));
    expect(guard.pipeline.take()).toBe(early);
  });

  it('puts criticality before fairness', () => {
    const guard = steppedPipeline({ maxConcurrency: 1 });
    for (let i = 0; i < 3; i++) guard.arrive('critical', as('batch'));
    guard.arrive('sheddable', as('quiet'));
    expect(serve(guard, 4)).toEqual(['batch', 'batch', 'batch', 'quiet']);
  });

  it('lets nobody pass a backlog that can only just be served in time', () => {
    const guard = steppedPipeline({ maxConcurrency: 1, timeoutMs: 1200 });
    for (let i = 0; i < 100; i++) guard.arrive('critical', as('batch'));
    let turns = 0;
    serve(guard, 250, () => ++turns % 2 === 0 && guard.arrive('critical', as('steady')));
    expect(guard.refusals).toEqual([]);
  });
});

it("a full queue turns away the flood's calls, and not a quiet tenant's", () => {
  const cluster = new FakeCluster({ nodes: 1, maxWaiting: 5, tenantWeights: { quiet: 1, noisy: 1 } });
  cluster.control.routes.rest.limit.window.resize(1);
  cluster.call({ tenant: 'noisy' });
  const quiet = cluster.call({ tenant: 'quiet' });
  const flood = Array.from({ length: 20 }, () => cluster.call({ tenant: 'noisy' }));
  expect([quiet.ending, countEnding(flood, 'refused:queue-full')]).toEqual([undefined, 16]);
});

describe("a cluster's throttle", () => {
  it('holds back many small tenants together, where the nodes refuse them all', () => {
    const cluster = new FakeCluster({ retry: false, windows: false });
    cluster.backend = () => ['overloaded', 1];
    const records = Array.from(
      { length: 1500 },
      (_, i) => (cluster.clock.advance(4), cluster.call({ tenant: i % 200 })),
    );
    expect(countEnding(records.slice(-250), 'refused:throttled')).toBeGreaterThan(200);
  });

  it('holds back only the tenant whose calls the nodes refuse', () => {
    const cluster = new FakeCluster({ retry: false, windows: false });
    cluster.backend = (_, { terms }) => [terms.tenant === 'noisy' ? 'overloaded' : 'success', 1];
    const endings = { noisy: new Set(), quiet: new Set() };
    for (let i = 0; i < 4000; i++) {
      const tenant = i % 10 === 0 ? 'quiet' : 'noisy';
      const record = cluster.call({ tenant });
      cluster.clock.advance(2);
      if (i > 1000) endings[tenant].add(record.ending);
    }
    expect(endings).toEqual({
      quiet: new Set(['success']),
      noisy: new Set(['refused:overloaded', 'refused:throttled']),
    });
  });
});

it('a critical request is not kept out by sheddable ones that overfill a limit', () => {
  const guard = steppedPipeline();
  for (let i = 0; i < 20; i++) guard.arrive('sheddable');
  while (guard.pipeline.take());
  guard.limit().window.resize(2);
  for (const criticality of ['sheddable', 'critical', 'critical', 'critical']) guard.arrive(criticality);
  const taken = Array.from({ length: 3 }, () => guard.pipeline.take()?.criticality);
  expect(taken).toEqual(['critical', 'critical', undefined]);
});
