/** The cases of gRPC's interop list that need no credentials, through the proxy, between grpc-js and Python's grpcio. */
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { test } from 'vitest';
import { run } from '../guard/support/processes.mjs';
import { proxyTo } from '../proxy/support/in-process.mjs';
import { isAvailable } from '../support/programs.mjs';
import { runCases, SPECIAL_MESSAGE, startServer } from './support/interop.mjs';

const SCRIPT = fileURLToPath(new URL('support/interop.py', import.meta.url));
// Debian's package serves Debian's own Python, which need not be the first on PATH.
const PYTHON = ['python3', '/usr/bin/python3'].find((each) => spawnSync(each, ['-c', 'import grpc']).status === 0);
const HAS_GRPCIO = isAvailable(
  PYTHON !== undefined,
  "Python's grpcio is missing. Install it with `apt-get install python3-grpcio`.",
);

const twice = (value) => [value, value];

const EXPECTED = {
  empty_unary: {},
  large_unary: [314159],
  client_compressed_unary: [314159],
  server_compressed_unary: [314159],
  client_streaming: 74922,
  client_compressed_streaming: 73086,
  server_streaming: [31415, 9, 2653, 58979],
  server_compressed_streaming: [31415, 92653],
  ping_pong: [31415, 9, 2653, 58979],
  empty_stream: [],
  custom_metadata: twice(['test_initial_metadata_value', 'ababab']),
  status_code_and_message: twice([2, 'test status message']),
  special_status_message: twice([2, SPECIAL_MESSAGE]),
  unimplemented_method: 12,
  unimplemented_service: 12,
  cancel_after_begin: 1,
  cancel_after_first_response: 1,
  timeout_on_sleeping_server: 4,
  concurrent_large_unary: 50 * 314159,
};

const SERVERS = { 'grpc-js': startServer, grpcio: (t) => run(t, PYTHON, [SCRIPT, 'server']).said('port') };

const CLIENTS = {
  'grpc-js': runCases,
  async grpcio(t, address) {
    const client = run(t, PYTHON, [SCRIPT, 'client', address]);
    t.expect(await client.exited, client.stderr).toBe(0);
    return JSON.parse(client.lines[0]);
  },
};

test.for([
  ['grpc-js', 'grpc-js', 'inbound'],
  ['grpc-js', 'grpcio', 'outbound'],
  ['grpcio', 'grpc-js', 'outbound'],
  ['grpcio', 'grpcio', 'inbound'],
])('%s calls %s through an %s proxy', async ([client, server, role], t) => {
  if ([client, server].includes('grpcio') && !HAS_GRPCIO) t.skip();
  const proxy = await proxyTo(t, `h2c://127.0.0.1:${await SERVERS[server](t)}`, { listener: { role } });
  t.expect(await CLIENTS[client](t, new URL(proxy.url).host)).toEqual(EXPECTED);
  t.expect(proxy.status().clusters.main.nodes).toMatchObject([{ removals: 0 }]);
});
