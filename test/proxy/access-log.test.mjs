import { execFileSync } from 'node:child_process';
import {
  closeSync,
  constants,
  existsSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  truncateSync,
} from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { lineOf } from '../../src/proxy/access-log/line.js';
import { LineFile } from '../../src/proxy/access-log/line-file.js';
import { ask, plainClient, startNode as startGrpcNode } from '../grpc/support/echo.mjs';
import { hang, ok, refuse, sequence, TestNode } from '../support/nodes.mjs';
import { inTurn, rejection, until } from '../support/wait.mjs';
import { runProxy } from './support/in-process.mjs';
import { folderWith, launch, startProxy } from './support/process.mjs';

const linesIn = (file) =>
  existsSync(file)
    ? readFileSync(file, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    : [];
const upTo = (file, count) => until(() => linesIn(file).length >= count).then(() => linesIn(file));

async function startNode({ onTestFinished }, handler) {
  const node = await new TestNode(handler).start();
  onTestFinished(() => node.stop());
  return node;
}

async function logged(t, nodes, { listener, cluster, include, file = join(folderWith(t), 'access.log') } = {}) {
  const config = {
    listeners: { main: { cluster: 'app', role: 'outbound', ...listener } },
    clusters: { app: { nodes: nodes.map((node) => node.url), ...cluster } },
    accessLog: { file, include },
  };
  if (listener?.routes) delete config.listeners.main.cluster;
  const proxy = await runProxy(t, config);
  t.onTestFinished(() => proxy.proxy.closeAccessLog());
  return {
    ...proxy,
    file,
    config,
    get: (path = '/', init) => fetch(proxy.url + path, init).then((answer) => answer.text().then(() => answer)),
  };
}

describe.concurrent('the access log', () => {
  test.for(['plain', 'a"b', 'a\\', 'a\nb\x7f', 'é\u202e\ud800'])(
    'keeps the text %j as text in every field',
    (text, t) => {
      const ending = { status: 200, grpcStatus: 0, outcome: 'success', durationMs: 1.25, error: text };
      const attempt = { ...ending, node: text, startMs: 0 };
      const texts = [
        'name',
        'route',
        'refused',
        'observed',
        'tenant',
        'criticality',
        'cluster',
        'requestId',
        'traceId',
      ];
      const times = { time: '2026-03-01T12:00:00.250Z', waitMs: 0, timeoutMs: 500 };
      const record = {
        ...Object.fromEntries(texts.map((name) => [name, text])),
        ...ending,
        ...times,
        attempts: [attempt, attempt],
      };
      t.expect(JSON.parse(lineOf(record, ''))).toEqual(record);
      t.expect(lineOf(record, '')).toMatch(/^[ -~é]*$/);
    },
  );

  test('folds an email address, or a token of letters, as an id', async (t) => {
    const { get, file } = await logged(t, [await startNode(t, ok)]);
    for (const path of [
      '/users/a@example.com',
      '/users/a%40example.com',
      '/@scope/name',
      '/reset/kXqPzLmWvRtYbNcD',
      '/getOpenOrdersByUser',
    ])
      await get(path);
    t.expect((await upTo(file, 5)).map(({ route }) => route)).toEqual([
      'GET /users/:id',
      'GET /users/:id',
      'GET /@scope/name',
      'GET /reset/:id',
      'GET /getOpenOrdersByUser',
    ]);
  });

  test('has a line for each request, with its attempts and no secret', async (t) => {
    const handler = sequence(refuse('overloaded'), ok);
    const nodes = [await startNode(t, handler), await startNode(t, handler)];
    const { get, file } = await logged(t, nodes, { listener: { tenant: { header: 'authorization' } } });
    await get('/_weirgate/ready');
    const headers = {
      authorization: 'secret-of-acme',
      cookie: 'a=secret',
      traceparent: `00-${'ab'.repeat(16)}-${'cd'.repeat(8)}-01`,
    };
    await get('/reset/secret1/go?key=secret', { headers });
    t.expect(await upTo(file, 1)).toMatchObject([
      {
        name: 'main',
        route: 'GET /reset/:id/go',
        status: 200,
        outcome: 'success',
        criticality: 'critical',
        cluster: 'app',
        timeoutMs: 10_000,
        tenant: t.expect.stringMatching(/-acme$/),
        traceId: 'ab'.repeat(16),
        waitMs: t.expect.any(Number),
        attempts: [
          { outcome: 'overloaded', status: 503 },
          { outcome: 'success', status: 200 },
        ],
      },
    ]);
    t.expect(readFileSync(file, 'utf8')).not.toMatch(/secret|"client"/);
  });

  test.for([
    [
      'is malformed',
      'zz\r\n',
      { status: 400, outcome: 'failure', error: 'Parse Error: Invalid character in chunk size' },
    ],
    ['is cut short', '5\r\nab', { outcome: 'cancelled' }],
  ])('tells of an upload that %s', async ([, rest, expected], t) => {
    let hasBegun = false;
    const node = await startNode(t, () => (hasBegun = true));
    const { url, file } = await logged(t, [node], { cluster: { heartbeat: false } });
    const client = connect(new URL(url).port, '127.0.0.1').on('error', () => {});
    client.resume().write('POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n');
    await until(() => hasBegun);
    client.end(rest);
    const [{ status, outcome, error, attempts }] = await upTo(file, 1);
    t.expect({ status, outcome, error }).toEqual(expected);
    t.expect(attempts).toHaveLength(1);
  });

  test('says why each request failed, as does Proxy-Status, which names no node', async (t) => {
    const node = await startNode(t, (request, response) =>
      ({ '/slow': hang, '/cut': () => response.destroy(), '/busy': refuse('overloaded') })[request.url](
        request,
        response,
      ),
    );
    const routes = ['/slow', '/cut', '/busy'].map((path) => ({
      path,
      cluster: 'app',
      // The tests beside this one can stall the process, and a request whose time ends before it starts is refused.
      timeoutMs: path === '/slow' ? 2000 : 10_000,
    }));
    const { get, file } = await logged(t, [node], { listener: { routes }, cluster: { heartbeat: false } });
    const told = (path) =>
      get(path, { method: 'POST' }).then(({ status, headers }) => `${status} ${headers.get('proxy-status')}`);
    const answers = await inTurn(4, (i) => told(['/slow', '/cut', '/busy', '/other'][i]));
    await node.stop();
    t.expect([...answers, await told('/cut')]).toEqual([
      '504 weirgate; error=http_response_timeout',
      '502 weirgate; error=connection_terminated',
      '503 weirgate; error=connection_limit_reached; details="overloaded"',
      '404 weirgate; error=destination_not_found',
      '503 weirgate; error=destination_unavailable; details="unavailable"',
    ]);
    t.expect(await upTo(file, 5)).toMatchObject([
      { status: 504, outcome: 'timeout', error: t.expect.stringContaining('no answer within') },
      { status: 502, outcome: 'failure', attempts: [{ outcome: 'failure', error: t.expect.any(String) }] },
      { status: 503, outcome: 'refused', refused: 'overloaded' },
      { status: 404, error: 'no route', attempts: [] },
      { status: 503, outcome: 'refused', refused: 'unavailable' },
    ]);
  });

  test.for([
    ['GET / HTTP/1.1\r\n\r\n', 400],
    ['GET / HTTP/1.1\r\nhost: a\r\nexpect: much\r\n\r\n', 417],
    ['CONNECT a:1 HTTP/1.1\r\nhost: a\r\n\r\n', 405],
    [`GET / HTTP/1.1\r\nhost: ${'a'.repeat(20_000)}\r\n\r\n`, 431],
    ['nonsense\r\n\r\n', 400],
  ])('is not needed for Proxy-Status on a bad request, case %#', async ([text, status], t) => {
    const { url } = await runProxy(t, {
      listeners: { main: { cluster: 'app' } },
      clusters: { app: { nodes: [(await startNode(t, ok)).url] } },
    });
    const socket = connect(new URL(url).port, '127.0.0.1').on('error', () => {});
    t.onTestFinished(() => void socket.destroy());
    socket.write(text);
    const head = String(await new Promise((done) => socket.once('data', done)));
    t.expect(head).toMatch(
      new RegExp(
        `^HTTP/1.1 ${status} .*proxy-status: weirgate; error=http_request_error; status-code=${status}\r\n`,
        's',
      ),
    );
  });

  test('has the attempt of a client that left', async (t) => {
    const node = await startNode(t, hang);
    const { get, file } = await logged(t, [node]);
    const leaving = new AbortController();
    const call = rejection(get('/', { signal: leaving.signal }));
    await until(() => node.requests.length === 1);
    leaving.abort();
    await call;
    const [line] = await upTo(file, 1);
    t.expect(line).toMatchObject({ outcome: 'cancelled', attempts: [{ outcome: 'cancelled' }] });
    t.expect(line).not.toHaveProperty('status');
  });

  test('has a gRPC call’s method and code', async (t) => {
    const { address } = await startGrpcNode(t, {}, { guard: false });
    const { url, file } = await logged(t, [{ url: `h2c://${address}` }]);
    await ask(plainClient(t, { address: new URL(url).host }), 'unary');
    t.expect(await upTo(file, 1)).toMatchObject([{ route: '/test.Echo/Unary', grpcStatus: 0, outcome: 'success' }]);
  });

  test('adds what it is told to include, as text', async (t) => {
    const { get, file } = await logged(t, [await startNode(t, ok)], { include: ['path', 'query', 'client'] });
    await get('/a/1?b=2', { headers: { 'x-request-id': '"\u009b31m' } });
    t.expect(await upTo(file, 1)).toMatchObject([
      { path: '/a/1', query: 'b=2', client: '127.0.0.1', requestId: '"\u009b31m' },
    ]);
    t.expect(readFileSync(file, 'utf8')).toMatch(/^[ -~]+\n$/);
  });

  test('follows a file that is moved, deleted or truncated, and a reload that names another', async (t) => {
    const { get, file, follow, config } = await logged(t, [await startNode(t, ok)]);
    const steps = [() => {}, () => renameSync(file, `${file}.1`), () => rmSync(file), () => truncateSync(file)];
    for (const [i, step] of steps.entries()) {
      step();
      await get(`/${'abcd'[i]}`);
      t.expect(await upTo(file, 1)).toMatchObject([{ route: `GET /${'abcd'[i]}` }]);
    }
    await t
      .expect(follow({ ...config, accessLog: join(file, 'none') }))
      .rejects.toThrow(/"accessLog" cannot be opened/);
    await follow({ ...config, accessLog: `${file}.2` });
    await get('/e');
    t.expect(await upTo(`${file}.2`, 1)).toMatchObject([{ route: 'GET /e' }]);
    t.expect([linesIn(`${file}.1`).length, linesIn(file).length]).toEqual([1, 1]);
  });

  test.runIf(existsSync('/dev/full'))('on a full disk, serves on and says so', async (t) => {
    const { get, logs, proxy } = await logged(t, [await startNode(t, ok)], { file: '/dev/full' });
    await get();
    await until(() => logs.some(({ msg }) => /cannot be written: ENOSPC/.test(msg)));
    t.expect((await get()).status).toBe(200);
    await proxy.closeAccessLog();
    t.expect(logs.at(-1).msg).toBe('the access log has lost 2 lines');
  });

  test('for a reader that is stuck, keeps 16 MB, counts the rest, and writes only whole lines', async (t) => {
    const path = join(folderWith(t), 'pipe');
    execFileSync('mkfifo', [path]);
    const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    t.onTestFinished(() => closeSync(reader));
    let dropped = 0;
    const file = await LineFile.open(path, {
      onFault: (error) => t.expect.fail(error),
      onDropped: (lines) => (dropped += lines),
    });
    const line = 'x'.repeat(1023);
    for (let i = 0; i < 20_000; i++) file.append(line);
    const chunks = [];
    const chunk = Buffer.alloc(2 ** 16);
    let bytes = 0;
    await until(() => {
      try {
        chunks.push(chunk.toString('latin1', 0, readSync(reader, chunk)));
        bytes += chunks.at(-1).length;
      } catch {}
      return bytes / 1024 + dropped === 20_000;
    });
    await file.close();
    t.expect(bytes).toBe(16 * 2 ** 20);
    t.expect(new Set(chunks.join('').split('\n'))).toEqual(new Set([line, '']));
  });

  test('by flag, has every request up to the exit, also on the standard output', async (t) => {
    const node = await startNode(t, ok);
    const proxy = await startProxy(t, ['--listen', '0', '--to', node.url, '--access-log', '-']);
    await inTurn(5, () => fetch(proxy.url).then((answer) => answer.text()));
    proxy.child.kill('SIGTERM');
    let late = 0;
    while (
      await fetch(proxy.url).then(
        (answer) => answer.text(),
        () => false,
      )
    )
      late++;
    await proxy.exited;
    t.expect(proxy.stdout.map((line) => JSON.parse(line).route)).toEqual(Array(5 + late).fill('GET /'));
  });

  test('that cannot be opened stops the start, with the flag’s name', async (t) => {
    const run = launch(t, [
      'proxy',
      '--listen',
      '0',
      '--to',
      '127.0.0.1:1',
      '--access-log',
      join(folderWith(t), 'no/such'),
    ]);
    t.expect(await run.exited).toBe(2);
    t.expect(run.stderr.join()).toMatch(/--access-log cannot be opened: ENOENT/);
  });
});
