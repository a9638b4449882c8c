import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { registerMetrics } from '../../src/admin.js';
import { createBreaker, createCluster, createThrottle } from '../../src/index.js';
import { enableMetrics } from '../../src/opentelemetry.js';
import { ok, TestNode } from '../support/nodes.mjs';
import { inTurn, until } from '../support/wait.mjs';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

async function start() {
  const node = await new TestNode(ok, { guard: {} }).start();
  const orders = createCluster({ nodes: [node.url], heartbeat: { intervalMs: 20 } });
  const parts = { orders, guard: node.guard, bank: createBreaker(), mail: createThrottle() };
  const reader = new Reader();
  const stop = enableMetrics(parts, { meterProvider: new MeterProvider({ readers: [reader] }) });
  onTestFinished(stop);
  onTestFinished(() => Promise.all([orders.close(), node.stop()]));
  const collect = async () => (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  const pointsOf = async (name) => (await collect()).find(({ descriptor }) => descriptor.name === name)?.dataPoints;
  const call = (count) => inTurn(count, () => orders.fetch('/').then((response) => response.text()));
  return { node, parts, stop, collect, pointsOf, call };
}

test('has every metric that Prometheus gets, with the same counts', async () => {
  const { parts, collect, call } = await start();
  await call(7);
  const registry = new Registry();
  registerMetrics(registry, parts);
  const [theirs, ours] = await Promise.all([registry.getMetricsAsJSON(), collect()]);
  const present = theirs.filter(({ values }) => values.length > 0);
  expect(ours).toHaveLength(present.length);
  for (const { name, type, values } of present) {
    const ending = (unit) => (type === 'counter' ? '_total' : unit === 's' ? '_seconds' : '');
    const { dataPoints } = ours.find(
      ({ descriptor }) => descriptor.name.replaceAll('.', '_') + ending(descriptor.unit) === name,
    );
    const counts = type === 'histogram' ? values.filter(({ metricName }) => metricName.endsWith('_count')) : values;
    if (type === 'gauge') continue;
    expect(
      dataPoints.map(({ attributes, value }) => [attributes, value.count ?? value]),
      name,
    ).toEqual(counts.map(({ labels, value }) => [labels, value]));
  }
  expect(ours.map(({ descriptor }) => descriptor.name)).toEqual(
    expect.arrayContaining(['weirgate.cluster.calls', 'weirgate.guard.wait', 'weirgate.observe_only']),
  );
});

test('a node is in one state only, also after a change', async () => {
  const { node, parts, pointsOf, call } = await start();
  const states = async () =>
    (await pointsOf('weirgate.node.state')).flatMap(({ attributes, value }) => (value ? attributes.state : []));
  await call(1);
  expect(await states()).toEqual(['in-service']);
  await node.stop();
  await until(() => parts.orders.snapshot().nodes[0].state === 'out');
  expect([await states(), await states()]).toEqual([['out'], ['out']]);
});

test('takes in a part that is added later, and counts nothing once stopped', async () => {
  const { parts, stop, pointsOf, call } = await start();
  parts.again = parts.orders;
  const countOf = async (name) =>
    (await pointsOf('weirgate.cluster.latency')).find(({ attributes }) => attributes.name === name)?.value.count;
  await until(() => call(1).then(() => countOf('again')));
  stop();
  const before = await countOf('orders');
  await call(3);
  expect(await countOf('orders')).toBe(before);
});

test('leaves no gauge at its last value once stopped', async () => {
  const { stop, pointsOf, call } = await start();
  const total = async () => (await pointsOf('weirgate.node.state')).reduce((sum, { value }) => sum + value, 0);
  await call(1);
  expect(await total()).toBe(1);
  stop();
  expect([await total(), await total()]).toEqual([0, 0]);
});
