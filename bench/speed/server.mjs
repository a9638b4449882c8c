// One of the Node servers that are measured, with each peer set up as its own docs advise. The load goes to /load.
// Usage: node bench/speed/server.mjs NAME PORT NODE_URL
import { Agent, createServer } from 'node:http';
import http2 from 'node:http2';

const [name, port, target] = process.argv.slice(2);
const address = { host: '127.0.0.1', port: Number(port) };

const answerAtOnce = (_, response) => response.end('ok');

async function guarded(options, handler = answerAtOnce) {
  const { createGuard } = await import('../../dist/index.js');
  return createGuard(createServer(handler).listen({ ...address, backlog: 4096 }), options);
}

async function hello(guardOptions) {
  const [{ default: fastify }, { createGuard }] = await Promise.all([import('fastify'), import('../../dist/index.js')]);
  const app = fastify().get('/load', async () => ({ hello: 'world' }));
  if (guardOptions) createGuard(app.server, guardOptions);
  await app.listen(address);
}

const SERVERS = {
  Fastify: () => hello(),
  'Fastify with a guard': () => hello({}),
  'Fastify with a guard without context': () => hello({ context: false }),
  'bare server': () => createServer(answerAtOnce).listen(address),
  guard: () => guarded(),
  'guard without context': () => guarded({ context: false }),
  // It serves all, where with this many callers a guard may begin to shed.
  'observing guard': () => guarded({ observeOnly: true }),
  'refusal as degraded': async () => (await guarded()).feature('load', { routes: '/load' }).hold('off'),
  // One request keeps the only place, so each of the others passes through the queue and is shed.
  'refusal as overloaded': () =>
    guarded({ maxConcurrency: 1, maxWaitMs: 0 }, (request, response) => request.url === '/load' || response.end('ok')),

  async 'http-proxy'() {
    const { default: httpProxy } = await import('http-proxy');
    const proxy = httpProxy.createProxyServer({ target, agent: new Agent({ keepAlive: true }) });
    const server = createServer((request, response) => proxy.web(request, response, () => response.destroy()));
    // As long as the proxy keeps them, so that idle connections can be counted.
    Object.assign(server, { keepAliveTimeout: 75_000 }).listen(address);
  },

  async '@fastify/http-proxy'() {
    const [{ default: fastify }, plugin] = await Promise.all([import('fastify'), import('@fastify/http-proxy')]);
    await fastify().register(plugin.default, { upstream: target }).listen(address);
  },

  // The least that any proxy on node:http2 must do. It passes on no trailers and checks nothing.
  'HTTP/2 forwarder'() {
    const node = http2.connect(target);
    const forward = (stream, headers) => {
      const onward = node.request(headers, { endStream: stream.endAfterHeaders });
      if (!stream.endAfterHeaders) stream.pipe(onward);
      stream.on('error', () => onward.destroy());
      onward.on('error', (error) => stream.destroy(error));
      onward.on('response', (head) => {
        if (stream.destroyed) return;
        stream.respond(head);
        onward.pipe(stream);
      });
    };
    http2.createServer().on('stream', forward).listen(address);
  },

  // The least that any proxy on Node and undici must do. It passes on no body and checks nothing.
  async forwarder() {
    const { Pool } = await import('undici');
    const pool = new Pool(target);
    const forward = ({ method, url, headers }, response) =>
      pool.dispatch(
        { method, path: url, headers },
        {
          onConnect() {},
          onHeaders(status, raw) {
            response.writeHead(
              status,
              raw.map((bytes) => bytes.toString('latin1')),
            );
          },
          onData: (chunk) => void response.write(chunk),
          onComplete: () => response.end(),
          onError: () => response.destroy(),
        },
      );
    createServer(forward).listen(address);
  },
};

await SERVERS[name]();
