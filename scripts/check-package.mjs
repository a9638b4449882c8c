// Uses the package as its users will: installed in an empty folder, once from `npm pack` and once from a git URL.
// Both run `prepare`, which empties dist, so both start from a copy of the working tree.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { checkStory, OUTSIDE_SETTINGS } from '../test/support/demo-story.mjs';
import { PROGRAMS } from '../test/support/entry-programs.mjs';
import { hasRedis, startRedis } from '../test/support/redis.mjs';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const { version, devDependencies, peerDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
// Users lag behind our own compiler, and the two differ in which types they load unasked.
const TOOLS = ['jest@30', `typescript@${devDependencies.typescript}`, 'typescript-5@npm:typescript@5'];
const COMMAND_TIMEOUT_MS = 240_000;

const LOADS = `
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { sep } from 'node:path';
import * as imported from 'weirgate';

const require = createRequire(import.meta.url);
const required = require('weirgate');
for (const name of ['createCluster', 'createGuard', 'createBreaker', 'createThrottle', 'RefusedError', 'TimeoutError']) {
  assert.equal(typeof required[name], 'function', name + ' is missing');
}
for (const name of Object.keys(required)) assert.equal(imported[name], required[name], name + ' differs');

const loadedFrom = (folder) => Object.keys(require.cache).filter((file) => file.includes(sep + folder + sep));
assert.notDeepEqual(loadedFrom('weirgate'), []);
assert.deepEqual([...loadedFrom('commander'), ...loadedFrom('prom-client'), ...loadedFrom('dist' + sep + 'cli')], []);
`;

// Later versions of Node fill the slot themselves once node:http is imported, so this one is CommonJS.
const LEAVES_GLOBALS_ALONE = `
const assert = require('node:assert/strict');

const dispatchers = () =>
  Object.getOwnPropertySymbols(globalThis)
    .filter((symbol) => symbol.description.startsWith('undici.globalDispatcher'))
    .map((symbol) => globalThis[symbol]);
const before = dispatchers();
require('weirgate');
assert.deepEqual(dispatchers(), before);
`;

const LACKS_PEERS = `
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
for (const peer of ['@grpc/grpc-js', '@grpc/proto-loader', 'bullmq', 'ioredis']) {
  assert.throws(() => require.resolve(peer), { code: 'MODULE_NOT_FOUND' }, peer + ' is installed');
}

// One way in each process, so that neither meets what the other left in a cache.
const [way, subpath, advice] = process.argv.slice(2);
const load = async (name) => (way === 'import' ? import(name) : require(name));
await assert.rejects(load(subpath), ({ message }) => message.startsWith(subpath) && message.endsWith(advice));
assert.equal(typeof (await load('weirgate')).createCluster, 'function');
`;

/** OpenTelemetry's API is always there, since prom-client depends on it. */
const ADVICE = {
  'weirgate/grpc': 'npm install @grpc/grpc-js',
  'weirgate/bullmq': 'npm install bullmq ioredis',
};

const HAS_PEERS = `
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { createBullQueue } from 'weirgate/bullmq';
import { createGrpcCluster, createGrpcGuard } from 'weirgate/grpc';

const require = createRequire(import.meta.url);
assert.equal(require('weirgate/bullmq').createBullQueue, createBullQueue);
assert.equal(require('weirgate/grpc').createGrpcCluster, createGrpcCluster);
assert.throws(() => createBullQueue({ name: 'mail' }), /Option "connection" is required/);
assert.ok(createGrpcGuard().server instanceof require('@grpc/grpc-js').Server);
`;

const PROXIES = `
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';

const server = createServer((request, response) => response.end('saw ' + request.url));
await once(server.listen(0, '127.0.0.1'), 'listening');
const flags = ['--listen', '127.0.0.1:0', '--to', '127.0.0.1:' + server.address().port];
const proxy = spawn(process.execPath, ['node_modules/weirgate/dist/cli/main.js', 'proxy', ...flags]);
try {
  let log = '';
  let url;
  for await (const line of createInterface(proxy.stderr)) {
    log += line + '\\n';
    url = /listening on (http:[/.:0-9]+)/.exec(line)?.[1];
    if (url !== undefined) break;
  }
  assert.ok(url, log);
  assert.equal(await (await fetch(new URL('/orders/7', url))).text(), 'saw /orders/7');
} finally {
  proxy.kill('SIGKILL');
  server.close();
}
`;

const SERVES_ADMIN = `
import assert from 'node:assert/strict';
import { createBreaker } from 'weirgate';
import { startAdmin } from 'weirgate/admin';

const { url } = await startAdmin({ bank: createBreaker() }, { listen: 0 });
for (const [path, content] of [['/', /dashboard.js/], ['/dashboard.js', /uplot/], ['/metrics', /weirgate_breaker_state/]]) {
  assert.match(await (await fetch(url + path)).text(), content);
}
`;

const JEST_TEST = `
const { once } = require('node:events');
const { createServer, get } = require('node:http');
const { createCluster, createGuard, RefusedError } = require('weirgate');

test.each(['useRealTimers', 'useFakeTimers'])('calls a guarded server through a cluster, after %s', async (timers) => {
  jest[timers]();
  const server = createServer((request, response) => request.resume().on('end', () => response.end('saw ' + request.url)));
  createGuard(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const orders = createCluster({ nodes: ['http://127.0.0.1:' + server.address().port] });
  try {
    expect(await (await orders.fetch('/orders/7')).text()).toBe('saw /orders/7');
    const response = await fetch('http://orders/orders/8', { dispatcher: orders.dispatcher });
    expect(await response.text()).toBe('saw /orders/8');
    expect(await (await orders.fetch('/big', { method: 'PUT', body: 'a'.repeat(100000) })).text()).toBe('saw /big');
    expect((await once(get('http://orders/', { agent: orders.agent }), 'response'))[0].resume().statusCode).toBe(200);
  } finally {
    await orders.close();
    server.close();
  }
  await expect(orders.fetch('/orders/7')).rejects.toBeInstanceOf(RefusedError);
}, 30_000);
`;

const TYPED_USE = `
import * as http from 'node:http';
import { request } from 'undici';
import { type Cluster, createBreaker, createCluster, createGuard, createThrottle, RefusedError } from 'weirgate';
import { startAdmin } from 'weirgate/admin';
import { createBullQueue } from 'weirgate/bullmq';
import { createGrpcGuard, type GrpcCallHead } from 'weirgate/grpc';
import { enableMetrics, enableTracing } from 'weirgate/opentelemetry';

declare const server: http.Server;
declare const init: RequestInit;
declare function query(node: string, signal: AbortSignal): Promise<number>;
declare function work(signal: AbortSignal): Promise<string>;

export async function use(): Promise<unknown> {
  const nodes = ['http://10.0.0.1:8080', 'http://10.0.0.2:8080'];
  const orders: Cluster = createCluster({ name: 'orders', nodes, timeoutMs: 500 });
  const response: Response = await orders.fetch('/orders/7', init);
  await fetch('http://orders/orders/7', { dispatcher: orders.dispatcher });
  await request('http://orders/orders/7', { dispatcher: orders.dispatcher });
  http.get('http://orders/orders/7', { agent: orders.agent });
  const count: number = await orders.run(({ node, signal }) => query(node, signal));
  orders.snapshot();
  await orders.close();

  const guard = createGuard(server, { drainOn: ['SIGTERM'] });
  await startAdmin({ orders, guard }, { listen: 9901 });
  enableTracing();
  enableMetrics({ orders, guard });
  orders.on('request', ({ attempts }) => attempts.length);
  const queue = createBullQueue({ name: 'mail', connection: 'redis://10.0.0.9' });
  await guard.feature('mail').defer((to: string) => to.length, { queue }).run('ann');
  await guard.drain();
  await createGrpcGuard({ trust: ({ path }: GrpcCallHead) => path.startsWith('/shop.') }).drain();

  const first: string = await createBreaker().run(({ signal }) => work(signal));
  const second: string = await createThrottle().run(({ signal }) => work(signal));

  // @ts-expect-error A timeout is a number.
  createCluster({ nodes, timeoutMs: '500' });
  // @ts-expect-error The work's result keeps its type.
  const mistyped: string = await orders.run(({ node, signal }) => query(node, signal));
  // @ts-expect-error A dispatcher is no agent.
  http.get('http://orders/orders/7', { agent: orders.dispatcher });

  return [response, count, first, second, mistyped, (error: unknown) => error instanceof RefusedError && error.reason];
}
`;

const CONSUMER_FILES = {
  'package.json': JSON.stringify({ name: 'consumer', private: true }),
  'loads.mjs': LOADS,
  'globals.cjs': LEAVES_GLOBALS_ALONE,
  'lacks-peers.mjs': LACKS_PEERS,
  'has-peers.mjs': HAS_PEERS,
  'proxies.mjs': PROXIES,
  'admin.mjs': SERVES_ADMIN,
  'cluster.test.js': JEST_TEST,
  'use.mts': TYPED_USE,
  'use.cts': TYPED_USE,
  'tsconfig.json': JSON.stringify({
    compilerOptions: { module: 'nodenext', lib: ['es2023'], types: ['node'], strict: true, skipLibCheck: false },
    files: ['use.mts', 'use.cts'],
  }),
};

// `npm run` and git hooks export settings that point at this checkout, and the commands here must not see it.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(GIT_(DIR|INDEX_FILE|WORK_TREE)|npm_config_local_prefix|npm_package_.*)$/.test(name),
  ),
);

async function run(cwd, command, ...args) {
  try {
    return await promisify(execFile)(command, args, { cwd, env, timeout: COMMAND_TIMEOUT_MS });
  } catch (error) {
    const ending = error.killed ? 'did not exit by itself' : `failed (${error.code ?? error.signal})`;
    throw new Error(`${command} ${args.join(' ')} ${ending}\n${error.stdout}${error.stderr}`, { cause: error });
  }
}

const npm = (cwd, ...args) => run(cwd, 'npm', ...args, '--no-audit', '--no-fund', '--prefer-offline');

async function copyWorkingTree(copy) {
  const { stdout } = await run(ROOT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of stdout.split('\0')) {
    if (file !== '' && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(copy, file));
  }
  const author = ['-c', 'user.name=check', '-c', 'user.email=check@example.invalid'];
  await run(copy, 'git', 'init');
  await run(copy, 'git', 'add', '.');
  await run(copy, 'git', ...author, 'commit', '--no-gpg-sign', '--no-verify', '--message=Copy');
}

async function pack(copy) {
  await npm(copy, 'ci', '--include=dev', '--ignore-scripts');
  await npm(copy, 'pack');
  return join(copy, `weirgate-${version}.tgz`);
}

/** In order: the first checks show that the package needs nothing else installed. */
function checksOf(folder, spec, tools) {
  const node = (...args) => run(folder, process.execPath, ...args);
  const tsc = (compiler) => node(join(tools, compiler, 'bin/tsc'), '--noEmit');
  return {
    async installs() {
      mkdirSync(folder);
      for (const [name, text] of Object.entries(CONSUMER_FILES)) writeFileSync(join(folder, name), text);
      await npm(folder, 'install', spec);
    },
    'gives import and require the same classes, and loads no CLI code': () => node('loads.mjs'),
    async 'comes without its optional peers, and a subpath that needs one says what to install'() {
      for (const [subpath, advice] of Object.entries(ADVICE)) {
        for (const way of ['import', 'require']) await node('lacks-peers.mjs', way, subpath, advice);
      }
    },
    'passes a request through the proxy': () => node('proxies.mjs'),
    'serves the dashboard and metrics': () => node('admin.mjs'),
    'holds the schema of the proxy config'() {
      const schema = JSON.parse(readFileSync(join(folder, 'node_modules/weirgate/proxy.schema.json'), 'utf8'));
      assert.equal(schema.title, 'weirgate proxy config');
    },
    'installs no global dispatcher': () => node('globals.cjs'),
    async 'makes a call under Jest, which then exits'() {
      const { stderr } = await node(join(tools, 'jest/bin/jest.js'));
      assert.match(stderr, /Tests: +2 passed/);
      assert.doesNotMatch(stderr, /did not exit|failed to exit|Warning/);
    },
    async 'loads the subpaths that need peers, once those are installed'() {
      await npm(folder, 'install', ...Object.keys(peerDependencies).map((peer) => `${peer}@${devDependencies[peer]}`));
      await node('has-peers.mjs');
    },
    async 'has types for .mts and .cts'() {
      await npm(folder, 'install', `@types/node@${devDependencies['@types/node']}`);
      await tsc('typescript');
      await tsc('typescript-5');
    },
    async 'runs npx weirgate'() {
      assert.match((await run(folder, 'npx', '--no', 'weirgate', 'sim', '--list')).stdout, /outage/);
    },
  };
}

/** Its nodes share its stderr, so one that it left behind would keep the run from ending. */
async function runsDemo(cwd) {
  const options = { cwd, env: { ...env, ...OUTSIDE_SETTINGS }, timeout: COMMAND_TIMEOUT_MS };
  const { stdout, stderr } = await promisify(execFile)('npx', ['--no', '--silent', 'weirgate', 'demo'], options);
  assert.equal(stderr, '');
  checkStory(stdout);
}

function checksWithOldestPeers(folder, spec) {
  const printsOk = async (entry, ...args) => {
    writeFileSync(join(folder, 'program.mjs'), PROGRAMS[entry]);
    assert.equal((await run(folder, process.execPath, 'program.mjs', ...args)).stdout, 'ok\n');
  };
  return {
    async installs() {
      mkdirSync(folder);
      writeFileSync(join(folder, 'package.json'), CONSUMER_FILES['package.json']);
      const oldest = Object.entries(peerDependencies).map(([peer, range]) => `${peer}@${/[\d.]+/.exec(range)[0]}`);
      await npm(folder, 'install', spec, ...oldest);
    },
    'makes a gRPC call': () => printsOk('weirgate/grpc'),
    'traces a call': () => printsOk('weirgate/opentelemetry'),
    ...(hasRedis && {
      async 'stores a job and takes it'() {
        const redis = await startRedis();
        await printsOk('weirgate/bullmq', `redis://127.0.0.1:${redis.port}`).finally(() => redis.close());
      },
    }),
  };
}

async function passesAll(source, checks) {
  let hasPassed = true;
  for (const [name, check] of Object.entries(checks)) {
    try {
      await check();
      console.log(`ok      ${source}: ${name}`);
    } catch (error) {
      console.error(`FAILED  ${source}: ${name}\n${error.message}`);
      if (check === checks.installs) return false;
      hasPassed = false;
    }
  }
  return hasPassed;
}

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'weirgate-package-')));
try {
  const [copy, toolbox] = ['source', 'toolbox'].map((name) => join(scratch, name));
  await copyWorkingTree(copy);
  const tarball = await pack(copy);
  // Kept apart from the consumers, so that their dependencies cannot stand in for one that the package forgot.
  mkdirSync(toolbox);
  writeFileSync(join(toolbox, 'package.json'), '{}');
  await npm(toolbox, 'install', '--ignore-scripts', '--no-bin-links', ...TOOLS);

  const tools = join(toolbox, 'node_modules');
  const fromPack = join(scratch, 'from-pack');
  const passed = await Promise.all([
    passesAll('npm pack', {
      ...checksOf(fromPack, tarball, tools),
      'runs npx weirgate demo to its end': () => runsDemo(fromPack),
    }),
    passesAll('git URL', checksOf(join(scratch, 'from-git'), `git+${pathToFileURL(copy).href}`, tools)),
    passesAll('oldest peers', checksWithOldestPeers(join(scratch, 'oldest-peers'), tarball)),
  ]);
  process.exitCode = passed.every(Boolean) ? 0 : 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
