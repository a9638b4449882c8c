/** A program for each entry point, which imports that before anything else, uses it, and prints `ok`. */
const SOURCES = {
  weirgate: `
    import { createCluster, createGuard } from 'weirgate';
    import { writeFileSync } from 'node:fs';
    import { createServer } from 'node:http';
    const server = createServer((request, response) => {
      const { port } = server.address();
      const slice = { addressType: 'IPv4', metadata: { name: 'a' }, ports: [{ port }], endpoints: [{ addresses: ['127.0.0.1'] }] };
      if (request.url === '/') response.end('ok');
      else if (!request.url.includes('watch')) response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: [slice] }));
    });
    createGuard(server, { exempt: '/apis/*' });
    server.listen(0, '127.0.0.1', async () => {
      // A kubeconfig, since its parser is loaded only when it is needed.
      const { port } = server.address();
      const clusters = [{ name: 'c', cluster: { server: 'http://127.0.0.1:' + port } }];
      writeFileSync('kube', JSON.stringify({ clusters, contexts: [{ name: 'c', context: { cluster: 'c' } }] }));
      const cluster = createCluster({ nodes: 'k8s://shop/orders:' + port + '?kubeconfig=kube&context=c' });
      const text = await (await cluster.fetch('/')).text();
      await cluster.close();
      const { name } = await cluster.fetch('/').catch((error) => error);
      finish(name === 'RefusedError' && text);
    });`,
  'weirgate/admin': `
    import { startAdmin } from 'weirgate/admin';
    import { createBreaker } from 'weirgate';
    startAdmin({ bank: createBreaker() }, { listen: 0 }).then(async ({ url }) => {
      const words = { '/': 'dashboard.js', '/dashboard.js': 'uplot', '/dashboard.css': 'uplot', '/metrics': 'breaker_state' };
      for (const [path, word] of Object.entries(words)) if (!(await (await fetch(url + path)).text()).includes(word)) finish(path);
      finish('ok');
    });`,
  'weirgate/grpc': `
    import { createGrpcCluster, createGrpcGuard } from 'weirgate/grpc';
    import { makeGenericClientConstructor, ServerCredentials } from '@grpc/grpc-js';
    const [write, read] = [(text) => Buffer.from(text), String];
    const Echo = makeGenericClientConstructor({
      say: { path: '/Echo/Say', requestSerialize: write, requestDeserialize: read, responseSerialize: write, responseDeserialize: read },
    }, 'Echo');
    const { server } = createGrpcGuard();
    server.addService(Echo.service, { say: ({ request }, answer) => answer(null, request) });
    server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (_, port) => {
      createGrpcCluster({ nodes: ['127.0.0.1:' + port] }).client(Echo).say('ok', (error, text) => finish(error ?? text));
    });`,
  'weirgate/bullmq': `
    import { createBullQueue } from 'weirgate/bullmq';
    const queue = createBullQueue({ name: 'jobs', connection: process.argv[2] });
    queue.add('ok').then(() => queue.take()).then(({ job }) => finish(job));`,
  'weirgate/opentelemetry': `
    import { enableMetrics, enableTracing } from 'weirgate/opentelemetry';
    import { trace } from '@opentelemetry/api';
    import { createCluster } from 'weirgate';
    const names = [];
    const startSpan = (name) => names.push(name) && trace.getTracer('none').startSpan(name);
    enableTracing({ tracerProvider: { getTracer: () => ({ startSpan }) } });
    const orders = createCluster({ name: 'orders', nodes: ['a'] });
    enableMetrics({ orders });
    orders.run(() => 'ok').then((text) => finish(names.includes('weirgate call orders') ? text : names));`,
};

const FINISH = 'function finish(result) { console.log(result); process.exit(); }';

export const PROGRAMS = Object.fromEntries(
  Object.entries(SOURCES).map(([entry, text]) => [entry, `${text}\n${FINISH}`]),
);
