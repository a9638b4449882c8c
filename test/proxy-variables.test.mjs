import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'vitest';
import { startNode } from './grpc/support/echo.mjs';
import { DIST, run } from './guard/support/processes.mjs';
import { startService } from './proxy/support/wrapping.mjs';

/** In a process of its own, since Node reads `NODE_USE_ENV_PROXY` as it starts. */
const CALLER = `
  const [dist, http, grpc, channelOptions] = process.argv.slice(1);
  const load = require('node:module').createRequire(dist);
  const { realClock } = load('./runtime/clock.js');
  const same = (bytes) => bytes;
  const Echo = load('@grpc/grpc-js').makeGenericClientConstructor(
    { unary: { path: '/test.Echo/Unary', requestSerialize: same, responseDeserialize: same } }, 'Echo');
  const options = { nodes: [grpc], channelOptions: JSON.parse(channelOptions) };
  const client = load('./grpc.js').createGrpcCluster(options).client(Echo);
  const ways = {
    grpc: new Promise((done, fail) => client.unary(Buffer.alloc(0), (error) => (error ? fail(error) : done()))),
    http: load('./index.js').createCluster({ nodes: [http] }).fetch('/'),
    registry: new (load('./discovery/registry-client.js').RegistryClient)(() => ({ origins: [http] }), realClock).json({ path: '/' }),
    probe: load('./proxy/probes.js').probeOf(http)({}),
  };
  Promise.allSettled(Object.values(ways)).then((results) => {
    console.log('failed:' + Object.keys(ways).filter((_, i) => results[i].status === 'rejected'));
    process.exit();
  });
  setInterval(() => {}, 1000);`;

test.concurrent.for([
  ['apply to nothing', {}, 'failed:'],
  ['apply to gRPC when its channels are told so', { 'grpc.enable_http_proxy': 1 }, 'failed:grpc'],
])('proxy variables %s', async ([, channelOptions, expected], context) => {
  const refusing = createServer((socket) =>
    socket
      .on('error', () => {})
      .resume()
      .end('HTTP/1.1 403 Forbidden\r\n\r\n'),
  );
  await once(refusing.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => void refusing.close());
  const url = `http://127.0.0.1:${refusing.address().port}`;
  const env = { NODE_USE_ENV_PROXY: '1', NO_PROXY: '', no_proxy: '', no_grpc_proxy: '' };
  for (const name of ['grpc_proxy', 'http_proxy', 'https_proxy', 'HTTP_PROXY', 'HTTPS_PROXY']) env[name] = url;
  const http = await startService(context, (_, response) => response.end('{}'));
  const { address } = await startNode(context);
  const caller = run(
    context,
    process.execPath,
    ['-e', CALLER, DIST, http, address, JSON.stringify(channelOptions)],
    env,
  );
  await caller.exited;
  context.expect(caller.lines, caller.stderr).toEqual([expected]);
});
