import { readFileSync } from 'node:fs';
import { AggregatorRegistry, Counter, Registry } from 'prom-client';
import { describe, expect } from 'vitest';
import { registerMetrics } from '../../src/admin.js';
import { createBreaker } from '../../src/index.js';
import { ok } from '../support/nodes.mjs';
import { it } from '../support/rig.mjs';
import { inTurn, together, until } from '../support/wait.mjs';
import { HOSTILE_NAME, partsWithEveryMetric } from './support/every-metric.mjs';
import { registryOf, scrape } from './support/scrape.mjs';

/** For clusters that only `run`, and so never connect. */
const UNCONNECTED = { heartbeat: false };
const addresses = (count, from = 0) => Array.from({ length: count }, (_, index) => `test://node-${from + index}`);

describe("in a user's own registry", () => {
  it('stands beside their metrics, takes their default labels, and outlasts a reset', async ({ rig }) => {
    const orders = rig.cluster(addresses(1), UNCONNECTED);
    const registry = registryOf({ orders });
    new Counter({ name: 'sales_total', help: 'Sales.', registers: [registry] }).inc(3);
    registry.setDefaultLabels({ zone: 'a', name: 'theirs' });
    await orders.run(() => {});

    const { text, series } = await scrape(registry);
    expect(text).toContain('sales_total{zone="a",name="theirs"} 3');
    expect(text).not.toMatch(/name=.*name=/);
    for (const { name, labels } of series.filter((each) => each.name !== 'sales_total'))
      expect([name, labels]).toMatchObject([expect.stringMatching(/^weirgate_/), { zone: 'a', name: 'orders' }]);

    registry.resetMetrics();
    expect((await scrape(registry)).total('cluster_calls_total')).toBe(1);
  });

  it('gives the same series in OpenMetrics, at every scrape', async ({ rig }) => {
    const parts = await partsWithEveryMetric(rig);
    const [plain, open] = [registryOf(parts), registryOf(parts, Registry.OPENMETRICS_CONTENT_TYPE)];
    await scrape(open);
    const [expected, { series, text }] = await Promise.all([scrape(plain), scrape(open)]);
    expect(series).toEqual(expected.series);
    expect(text).toContain('# TYPE weirgate_cluster_calls counter\n');
    const families = text.match(/^# TYPE \w+/gm);
    expect(new Set(families).size).toBe(families.length);
  });

  it('gives the same series as JSON', async ({ rig }) => {
    const registry = registryOf(await partsWithEveryMetric(rig));
    const [{ series }, metrics] = await Promise.all([scrape(registry), registry.getMetricsAsJSON()]);
    const fromJson = metrics.flatMap(({ name, values }) =>
      values.map(({ metricName = name, labels, value }) => ({
        name: metricName,
        labels: { ...labels, ...('le' in labels && { le: String(labels.le) }) },
        value,
      })),
    );
    expect(fromJson).toEqual(series);
  });

  it('adds up counts over workers, and averages levels', async ({ rig }) => {
    const workers = await together(2, async (index) => {
      const [orders, mail] = [rig.cluster(addresses(3), UNCONNECTED), createBreaker()];
      await inTurn(index + 2, () => orders.run(() => {}));
      mail.hold(index === 0 ? 'open' : 'auto');
      return JSON.parse(JSON.stringify(await registryOf({ orders, mail }).getMetricsAsJSON()));
    });
    const { total } = await scrape(AggregatorRegistry.aggregate(workers));
    expect(total('cluster_calls_total')).toBe(5);
    expect(total('cluster_latency_seconds_bucket', { le: '+Inf' })).toBe(5);
    expect(total('cluster_nodes')).toBe(3);
    expect(total('breaker_state', { state: 'open' })).toBe(0.5);
  });

  it('says what is wrong with its arguments, and then registers nothing', () => {
    const [registry, mail] = [new Registry(), createBreaker()];
    expect(() => registerMetrics({ mail })).toThrow(/needs a prom-client registry first/);
    expect(() => registerMetrics(undefined, { mail })).toThrow(/needs a prom-client registry first/);
    for (const parts of [undefined, null, mail, [mail]])
      expect(() => registerMetrics(registry, parts)).toThrow(/such as \{ orders, guard \}/);
    expect(() => registerMetrics(registry, { mail, orders: undefined })).toThrow(/"orders" is undefined/);
    expect(registry.getMetricsAsArray()).toEqual([]);
    registerMetrics(registry, { mail });
    expect(() => registerMetrics(registry, { mail })).toThrow(/already/);
  });
});

describe('series', () => {
  it('show a trip that began and ended between two scrapes', async () => {
    const mail = createBreaker({ consecutiveFailures: 1, openMs: 10 });
    const registry = registryOf({ mail });
    const opened = ['changes_total', { event: 'state', state: 'open' }];
    expect((await scrape(registry)).find(...opened)).toMatchObject([{ value: 0 }]);
    await mail.run(() => Promise.reject(new Error('down'))).catch(() => {});
    await until(() => mail.run(() => mail.snapshot().state === 'closed').catch(() => false));
    const { total } = await scrape(registry);
    expect([total('breaker_state', { state: 'closed' }), total(...opened)]).toEqual([1, 1]);
  });

  it('come and go with their parts', async ({ rig }) => {
    const parts = { orders: rig.cluster(addresses(1), UNCONNECTED) };
    const registry = registryOf(parts);
    const names = async () => [...new Set((await scrape(registry)).series.map(({ labels }) => labels.name))];
    parts.mail = createBreaker();
    expect(await names()).toEqual(['orders', 'mail']);
    await parts.orders.close();
    expect(await names()).toEqual(['mail']);
    delete parts.mail;
    expect(await names()).toEqual([]);
  });

  it('keep nothing of the nodes that have left', async ({ rig }) => {
    let list;
    const nodes = { watch: ({ update }) => new Promise(() => (list = update)) };
    const orders = rig.cluster([], { nodes, ...UNCONNECTED });
    const registry = registryOf({ orders });
    await until(() => list);
    for (let first = 0; first < 20; first++) {
      const listed = addresses(10, first);
      list(listed);
      await until(() => orders.snapshot().nodes.every(({ address }) => listed.includes(address)));
      await orders.run(() => {});
      const named = new Set((await scrape(registry)).series.flatMap(({ labels }) => labels.address ?? []));
      expect(named).toEqual(new Set(listed));
    }
  });

  it('name at most 1000 nodes of a cluster, and count them all', async ({ rig }) => {
    const orders = rig.cluster(addresses(1200), { subset: false, ...UNCONNECTED });
    const { find, total } = await scrape(registryOf({ orders }));
    expect([find('node_state').length, total('cluster_nodes')]).toEqual([1000, 1200]);
  });

  it("do not grow with a scanner's paths", async ({ rig }) => {
    const node = await rig.node(ok, { guard: {} });
    const [orders, registry] = [rig.cluster(node), registryOf({ guard: node.guard })];
    const before = await scrape(registry);
    const wordFor = (number) => String(number).replace(/\d/g, (digit) => 'abcdefghij'[digit]);
    await inTurn(130, async (index) => (await orders.fetch(`/${wordFor(index)}`)).text());
    const { series, find, total } = await scrape(registry);
    expect(total('guard_requests_total')).toBe(130);
    expect(find('guard_limit').length).toBeLessThanOrEqual(65);
    expect(series.length - find('guard_limit').length).toBe(before.series.length);
  });

  it('keep a hostile name as text', async ({ rig }) => {
    const { guard } = await partsWithEveryMetric(rig, HOSTILE_NAME);
    const { find, series } = await scrape(registryOf({ [HOSTILE_NAME]: guard }));
    expect(find('guard_feature_enabled')[0].labels).toEqual({ name: HOSTILE_NAME, feature: HOSTILE_NAME });
    expect(series.map(({ name }) => name)).not.toContain('weirgate_forged');
  });

  it("leave out the credentials in a node's address", async ({ rig }) => {
    const registry = registryOf({
      orders: rig.cluster('http://alice:sesame@127.0.0.1:1/v1', UNCONNECTED),
      cache: rig.cluster('redis://alice:sesame@127.0.0.1:2?key=sesame', UNCONNECTED),
    });
    const { text, valuesOf } = await scrape(registry);
    expect(valuesOf('node_state', 'address')).toEqual(['http://127.0.0.1:1/v1', 'redis://127.0.0.1:2']);
    expect(text + JSON.stringify(await registry.getMetricsAsJSON())).not.toMatch(/alice|sesame/);
  });
});

it('the manual lists every metric with its type and its labels', async ({ rig }) => {
  const manual = readFileSync(new URL('../../docs/reference/metrics.md', import.meta.url), 'utf8');
  const rows = manual.matchAll(/^\| `(\w+)` +\| (counter|gauge|histogram) +\|([^|]*)\|/gm);
  const listed = Array.from(rows, ([, name, type, labels]) => [`weirgate_${name}`, type, labels.match(/\w+/g) ?? []]);
  const metrics = await registryOf(await partsWithEveryMetric(rig)).getMetricsAsJSON();
  const ownLabels = ({ labels }) => Object.keys(labels).filter((label) => label !== 'name' && label !== 'le');
  expect(listed).toEqual(metrics.map(({ name, type, values }) => [name, type, ownLabels(values[0])]));
});
