import { fork } from 'node:child_process';
import { once } from 'node:events';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { describe, test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { enableTracing } from '../../src/opentelemetry.js';
import { startProxy } from '../proxy/support/process.mjs';
import { ok, TestNode } from '../support/nodes.mjs';
import { until } from '../support/wait.mjs';

const KINDS = [undefined, 'internal', 'server', 'client'];
const PARENT = `00-${'ab'.repeat(16)}-${'cd'.repeat(8)}-01`;

const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Takes OTLP over HTTP. `bodies` has what was not JSON. */
async function startCollector({ onTestFinished }) {
  const [spans, bodies] = [[], []];
  const node = await new TestNode(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    if (request.headers['content-type'] !== 'application/json') bodies.push(body);
    else {
      for (const { resource, scopeSpans } of JSON.parse(body).resourceSpans) {
        const service = plain(resource.attributes)['service.name'];
        for (const span of scopeSpans.flatMap((each) => each.spans))
          spans.push({ ...span, service, kind: KINDS[span.kind], attributes: plain(span.attributes) });
      }
    }
    response.end();
  }).start();
  onTestFinished(() => node.stop());
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: node.url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' };
  const parentOf = (span) => spans.find(({ spanId }) => spanId === span.parentSpanId);
  const lineOf = (span) => (span === undefined ? [] : [...lineOf(parentOf(span)), span]);
  return { spans, bodies, env, lineOf };
}

function startTraced({ onTestFinished }, { env }, mode) {
  const child = fork(new URL('support/traced.cjs', import.meta.url), [mode], {
    env: { ...process.env, ...env },
    execArgv: [],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return (...story) => (child.send(story), once(child, 'message').then(([{ result }]) => result));
}

async function startNode({ onTestFinished }) {
  const node = await new TestNode(ok).start();
  onTestFinished(() => node.stop());
  return node;
}

async function stop(proxy) {
  proxy.child.kill('SIGTERM');
  return proxy.exited;
}

describe.concurrent.for(['instrumented', 'alone'])('with the SDK, %s', (mode) => {
  test("a refusal's record names its trace, also if that begins there", async (t) => {
    const collector = await startCollector(t);
    const tell = startTraced(t, collector, mode);
    const traceId = await tell('stranger');
    await tell('flush');
    t.expect(collector.spans.find(({ attributes }) => attributes['weirgate.refused']).traceId).toBe(traceId);
  });

  test('one trace crosses client, proxy, guard and cluster, with a wait, a resend and a refusal', async (t) => {
    const { expect } = t;
    const collector = await startCollector(t);
    const tell = startTraced(t, collector, mode);
    const proxy = await startProxy(t, ['--listen', '0', '--to', await tell('shop')], { env: collector.env });
    expect(await tell('visit', proxy.url)).toContain('3');
    await Promise.all([tell('flush'), stop(proxy)]);

    const { spans, lineOf } = collector;
    expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(1);
    expect(spans.filter((span) => lineOf(span)[0].name !== 'visit')).toEqual([]);
    const shown = (span) => lineOf(span).map(({ service, kind }) => (service === 'weirgate' ? `proxy ${kind}` : kind));
    const toShop = [
      'internal',
      ...(mode === 'alone' ? [] : ['client']),
      'proxy server',
      'proxy internal',
      'proxy client',
      'server',
    ];

    const attempts = spans.filter((span) => span.name === 'weirgate attempt' && span.service !== 'weirgate');
    expect(attempts.map(shown)).toEqual(Array(2).fill([...toShop, 'internal', 'client']));
    expect(attempts.map(({ attributes }) => attributes)).toMatchObject([
      { 'weirgate.outcome': 'failure', 'server.address': '127.0.0.1', 'error.type': expect.any(String) },
      { 'weirgate.outcome': 'success', 'http.request.resend_count': 1, 'http.response.status_code': 200 },
    ]);
    expect(attempts[0].attributes['weirgate.node']).not.toBe(attempts[1].attributes['weirgate.node']);

    const refusal = spans.find(
      ({ attributes }) => attributes['weirgate.name'] === 'shop' && attributes['weirgate.refused'],
    );
    expect(shown(refusal)).toEqual(toShop);
    expect(refusal).toMatchObject({
      status: { code: 2 },
      attributes: { 'weirgate.refused': 'overloaded', 'http.response.status_code': 503 },
    });
    const wait = spans.find(({ name, parentSpanId }) => name === 'weirgate wait' && parentSpanId === refusal.spanId);
    expect(Number(BigInt(wait.endTimeUnixNano) - BigInt(wait.startTimeUnixNano)) / 1e6).toBeCloseTo(
      refusal.attributes['weirgate.wait_ms'],
      0,
    );
    expect(JSON.stringify(spans.filter(({ service }) => service === 'weirgate'))).not.toContain('secret');
  });

  test.for(['fetch', 'dispatcher', 'agent', 'run', 'grpc'])(
    'under load by %s, each span is in its own request, once',
    async (way, t) => {
      const { expect } = t;
      const COUNT = 100;
      const collector = await startCollector(t);
      const tell = startTraced(t, collector, mode);
      await (way === 'grpc' ? tell('grpc', COUNT) : tell('crowd', way, COUNT));
      await tell('flush');

      const { spans, lineOf } = collector;
      const traces = new Set(spans.map(({ traceId }) => traceId));
      expect(traces.size).toBe(COUNT);
      for (const traceId of traces) {
        const own = spans.filter((span) => span.traceId === traceId);
        const count = (kind) => own.filter((span) => span.kind === kind).length;
        const [inner, ...others] = own.filter(({ name }) => /^(back|work) /.test(name));
        expect(others).toEqual([]);
        for (const span of own) expect(lineOf(span)[0].name).toBe(inner.name.replace(/^\w+/, 'front'));
        expect([count('client'), count('server')]).toEqual(way === 'run' ? [0, 0] : [1, 1]);
        expect(own.filter(({ name }) => name === 'weirgate attempt')).toHaveLength(1);
      }
      expect(spans.some(({ name }) => name === 'weirgate wait') || way === 'run').toBe(true);
    },
  );

  test('heartbeats and probes make no spans', async (t) => {
    const collector = await startCollector(t);
    const tell = startTraced(t, collector, mode);
    await tell('idle');
    await tell('flush');
    t.expect(collector.spans).toEqual([]);
  });
});

describe.concurrent('the proxy', () => {
  const headers = { traceparent: PARENT, tracestate: 'a=b', baggage: 'c=d' };

  test.for([
    ['no variable', {}],
    ['OTEL_SDK_DISABLED', { OTEL_TRACES_EXPORTER: 'otlp', OTEL_SDK_DISABLED: 'true' }],
    ['a protocol that it lacks', { OTEL_TRACES_EXPORTER: 'otlp', OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' }],
  ])('passes trace context on as it came with %s', async ([name, env], t) => {
    const node = await startNode(t);
    const proxy = await startProxy(t, ['--listen', '0', '--to', node.url], { env });
    await fetch(proxy.url, { headers });
    t.expect(node.requests[0].headers).toMatchObject(headers);
    t.expect(proxy.logs.some(({ event }) => event === 'spans')).toBe(name.includes('protocol'));
  });

  test('exports protobuf by default, under the name that it is given, and gives the node its own span', async (t) => {
    const [node, collector] = await Promise.all([startNode(t), startCollector(t)]);
    const env = {
      ...collector.env,
      OTEL_EXPORTER_OTLP_PROTOCOL: '',
      OTEL_SERVICE_NAME: 'edge-gate',
      OTEL_BSP_SCHEDULE_DELAY: '10',
    };
    const proxy = await startProxy(t, ['--listen', '0', '--to', node.url], { env });
    await fetch(proxy.url, { headers });
    const [, traceId, spanId] = node.requests[0].headers.traceparent.split('-');
    t.expect(node.requests[0].headers).toMatchObject({ tracestate: 'a=b', baggage: 'c=d' });
    t.expect([traceId, spanId === 'cd'.repeat(8)]).toEqual(['ab'.repeat(16), false]);
    await until(() => collector.bodies.some((body) => body.includes(Buffer.from(spanId, 'hex'))));
    t.expect(collector.bodies[0].includes('edge-gate')).toBe(true);
  });

  test('keeps a mistyped header for its collector out of its log', async (t) => {
    const [node, collector] = await Promise.all([startNode(t), startCollector(t)]);
    const env = {
      ...collector.env,
      OTEL_BSP_SCHEDULE_DELAY: '10',
      OTEL_EXPORTER_OTLP_HEADERS: 'Authorization: Bearer SECRET==',
    };
    const proxy = await startProxy(t, ['--listen', '0', '--to', node.url], { env });
    await fetch(proxy.url);
    await until(() => proxy.logs.some(({ msg }) => msg.startsWith('spans are not exported')));
    await stop(proxy);
    t.expect(JSON.stringify([proxy.logs, proxy.stderr])).not.toContain('SECRET');
  });

  test('serves and exits when its collector never answers', async (t) => {
    const [node, collector] = await Promise.all([startNode(t), startNode(t)]);
    collector.handler = () => {};
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_TIMEOUT: '600000' };
    const proxy = await startProxy(t, ['--listen', '0', '--to', node.url], { env });
    t.expect((await fetch(proxy.url)).status).toBe(200);
    t.expect(await stop(proxy)).toBe(0);
  });
});

test('spans go to the newest `enableTracing` that has not been stopped', async (t) => {
  const cluster = createCluster({ nodes: ['a:1'], heartbeat: false });
  t.onTestFinished(() => cluster.close());
  const heard = new Set();
  const [stopFirst, stopSecond] = ['first', 'second'].map((name) => {
    const spanProcessors = [{ onStart: () => heard.add(name), onEnd() {} }];
    return enableTracing({ tracerProvider: new BasicTracerProvider({ spanProcessors }) });
  });
  async function whoHears() {
    heard.clear();
    await cluster.run(() => {});
    return [...heard];
  }
  t.expect(await whoHears()).toEqual(['second']);
  stopSecond();
  t.expect(await whoHears()).toEqual(['first']);
  stopFirst();
  t.expect(await whoHears()).toEqual([]);
});
