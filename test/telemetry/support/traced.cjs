// A process with OpenTelemetry's real SDK. It runs the stories that its parent asks for, and exports its spans by OTLP.
// Usage: fork with `instrumented` to add the usual instrumentations of HTTP, undici and gRPC.
const { trace } = require('@opentelemetry/api');
const { OTLPTraceExporter } = require('@opentelemetry/exporter-trace-otlp-http');
const { GrpcInstrumentation } = require('@opentelemetry/instrumentation-grpc');
const { HttpInstrumentation } = require('@opentelemetry/instrumentation-http');
const { UndiciInstrumentation } = require('@opentelemetry/instrumentation-undici');
const { BatchSpanProcessor, NodeTracerProvider } = require('@opentelemetry/sdk-trace-node');

const processor = new BatchSpanProcessor(new OTLPTraceExporter(), { maxQueueSize: 100_000 });
const provider = new NodeTracerProvider({ spanProcessors: [processor] });
provider.register();
if (process.argv[2] === 'instrumented') {
  for (const Instrumentation of [HttpInstrumentation, UndiciInstrumentation, GrpcInstrumentation])
    new Instrumentation().enable();
}

const events = require('node:events');
const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
const grpc = require('@grpc/grpc-js');
const { createCluster, createGuard } = require('weirgate');
const { createGrpcCluster, createGrpcGuard } = require('weirgate/grpc');

require('weirgate/opentelemetry').enableTracing();

const tracer = trace.getTracer('test');
const inSpan = (name, work) => tracer.startActiveSpan(name, (span) => work().finally(() => span.end()));

const guards = [];

async function serve(handler, options) {
  const server = http.createServer(handler);
  guards.push(createGuard(server, options));
  await events.once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

const WAYS = {
  fetch: (cluster, path) => cluster.fetch(path).then((response) => response.text()),
  dispatcher: ({ dispatcher }, path) => fetch(`http://any${path}`, { dispatcher }).then((response) => response.text()),
  agent: ({ agent }, path) =>
    events.once(http.get(`http://any${path}`, { agent }), 'response').then(([response]) => response.toArray()),
  run: (cluster, path) => cluster.run(({ node }) => inSpan(`work ${path}`, () => sleep(1, node))),
};

const STORIES = {
  /** Takes one request at a time. The first calls a stock that fails once, and then answers only after a refusal. */
  async shop() {
    let [calls, visits] = [0, 0];
    const flaky = (_, response) => (calls++ === 0 ? response.destroy() : refused.then(() => response.end('3')));
    const stock = createCluster({ name: 'stock', nodes: [await serve(flaky, {}), await serve(flaky, {})] });
    const handler = async (_, response) => response.end(visits++ === 0 ? await WAYS.fetch(stock, '/count') : '');
    const url = await serve(handler, { name: 'shop', maxConcurrency: 1, maxWaitMs: 100 });
    const refused = new Promise((done) => guards.at(-1).on('request', (record) => record.refused && done()));
    return url;
  },

  visit: (url) =>
    inSpan('visit', () => {
      const { traceId, spanId } = trace.getActiveSpan().spanContext();
      const headers = process.argv[2] === 'instrumented' ? {} : { traceparent: `00-${traceId}-${spanId}-01` };
      const get = () =>
        fetch(`${url}/cart?token=secret`, { method: 'POST', headers }).then((response) => response.text());
      return Promise.all([get(), get()]);
    }),

  /** Gives the trace in the record of a request that came with none, and was refused. */
  async stranger() {
    const url = new URL(await serve(() => {}, {}));
    const recorded = new Promise((done) => guards.at(-1).on('request', done));
    require('node:net')
      .connect(url.port, url.hostname)
      .end('GET / HTTP/1.1\r\nhost: a\r\nweirgate-timeout-ms: 0\r\n\r\n');
    return (await recorded).traceId;
  },

  /** Each span that a request makes for itself carries its number. */
  async crowd(way, count) {
    const back = await serve(({ url }, response) => inSpan(`back ${url}`, () => sleep(1)).then(() => response.end()), {
      maxConcurrency: 3,
      maxWaitMs: 30_000,
    });
    const cluster = createCluster({ nodes: [back], timeoutMs: 30_000 });
    await Promise.all(
      Array.from({ length: count }, (_, i) => inSpan(`front /${i}`, () => WAYS[way](cluster, `/${i}`))),
    );
    await cluster.close();
  },

  async grpc(count) {
    const [write, read] = [(text) => Buffer.from(text), String];
    const coding = {
      requestSerialize: write,
      requestDeserialize: read,
      responseSerialize: write,
      responseDeserialize: read,
    };
    const Echo = grpc.makeGenericClientConstructor({ say: { path: '/test.Echo/Say', ...coding } }, 'Echo');
    const { server } = createGrpcGuard({ name: 'echo', maxConcurrency: 3, maxWaitMs: 30_000 });
    const say = ({ request }, answer) => inSpan(`back ${request}`, () => sleep(1)).then(() => answer(null, request));
    server.addService(Echo.service, { say });
    const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', grpc.ServerCredentials.createInsecure());
    const cluster = createGrpcCluster({ nodes: [`127.0.0.1:${port}`], heartbeat: { service: 'echo', intervalMs: 20 } });
    const client = cluster.client(Echo);
    const ask = promisify(client.say.bind(client));
    await Promise.all(Array.from({ length: count }, (_, i) => inSpan(`front /${i}`, () => ask(`/${i}`))));
    await sleep(200);
    await cluster.close();
  },

  /** Resolves once each kind of heartbeat and probe has been made three times. */
  async idle() {
    const seen = { '/probe': 0, '/check': 0, '/_weirgate/ready': 0 };
    const guarded = http.createServer((_, response) => response.end());
    createGuard(guarded, { name: 'idle' });
    await events.once(guarded.listen(0, '127.0.0.1'), 'listening');
    // Under the patches, so that it makes no spans itself.
    const plain = require('node:net').createServer((socket) =>
      socket.on('data', (head) => {
        seen[String(head).split(' ')[1]]++;
        socket.write('HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n');
      }),
    );
    await events.once(plain.listen(0, '127.0.0.1'), 'listening');
    const url = `http://127.0.0.1:${plain.address().port}`;
    createCluster({ nodes: [`127.0.0.1:${guarded.address().port}`], heartbeat: { service: 'idle', intervalMs: 20 } });
    createCluster({ nodes: [url], heartbeat: { path: '/_weirgate/ready', intervalMs: 20 } });
    createCluster({ nodes: [url], heartbeat: { check: () => fetch(`${url}/check`), intervalMs: 20 } });
    await serve(() => {}, { dependencies: { db: { probe: () => fetch(`${url}/probe`), intervalMs: 20 } } });
    while (Object.values(seen).some((count) => count < 3)) await sleep(20);
  },

  flush: () => sleep(50).then(() => provider.forceFlush()),
};

process.on('message', async ([name, ...args]) => process.send({ result: await STORIES[name](...args) }));
process.on('disconnect', () => process.exit());
