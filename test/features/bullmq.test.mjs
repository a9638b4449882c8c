import { once } from 'node:events';
import { cp, mkdtemp, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Queue } from 'bullmq';
import { describe, it } from 'vitest';
import { createBullQueue } from '../../src/bullmq/index.js';
import { DIST, run } from '../guard/support/processes.mjs';
import { hasRedis, startRedis } from '../support/redis.mjs';
import { inTurn, sleep, together, until } from '../support/wait.mjs';
import { start } from './support/programs.mjs';

const JOB_SERVER = new URL('support/job-server.mjs', import.meta.url);

async function redisFor(test, options) {
  const redis = await startRedis(options);
  test.onTestFinished(() => redis.close());
  return Object.assign(redis, { url: `redis://127.0.0.1:${redis.port}` });
}

async function deferringServer(test, url, env) {
  const server = await start(test, JOB_SERVER, { REDIS_URL: url, ...env });
  await server.hold('jobs', 'off');
  return server;
}

/** The id of a job that was answered 202. */
async function accepted(server) {
  let answer;
  await until(async () => (answer = await server.ask('/', 'POST')).status === 202);
  return answer.body;
}

const ranAll = (server, ids) => until(() => ids.every((id) => server.after('Ran ').includes(id)));

async function queueFor(test, options) {
  const { port } = await redisFor(test);
  const queue = createBullQueue({ name: 'jobs', connection: { host: '127.0.0.1', port }, ...options });
  test.onTestFinished(() => queue.close());
  await until(() =>
    queue.take().then(
      () => true,
      () => false,
    ),
  );
  return queue;
}

describe.skipIf(!hasRedis).concurrent('jobs in a real Redis', () => {
  it('runs every job that was answered 202 after kill -9, the one that was running too', async (test) => {
    const { expect } = test;
    const redis = await redisFor(test);
    const first = await deferringServer(test, redis.url, { STUCK: '1' });
    const ids = [await accepted(first)];
    await first.hold('jobs', 'auto');
    expect(await first.said('Began')).toBe(ids[0]);
    await first.hold('jobs', 'off');

    // The kill lands among requests that are in flight.
    await together(8, async () => {
      while (!first.child.killed) {
        const answer = await first.ask('/', 'POST').catch(() => undefined);
        if (answer?.status === 202) ids.push(answer.body);
        if (ids.length >= 60) first.child.kill('SIGKILL');
      }
    });
    expect(await first.exited).toBe('SIGKILL');
    expect(first.after('Ran ')).toEqual([]);

    const second = await start(test, JOB_SERVER, { REDIS_URL: redis.url });
    await ranAll(second, ids);
    expect(second.after('Ran ')).toEqual(expect.arrayContaining(ids));
  });

  it('gives no 202 while Redis is down, from the start or later, and recovers', async (test) => {
    const { expect } = test;
    const redis = await redisFor(test, { durable: true });
    await redis.stop();
    const server = await deferringServer(test, redis.url);
    expect(await server.ask('/', 'POST')).toMatchObject({
      status: 503,
      body: expect.stringContaining('Redis cannot be reached'),
    });
    await redis.start();
    const ids = [await accepted(server)];
    await redis.stop('SIGKILL');
    expect((await inTurn(3, () => server.ask('/', 'POST'))).map(({ status }) => status)).toEqual([503, 503, 503]);
    await redis.start();
    ids.push(await accepted(server));
    await server.hold('jobs', 'auto');
    await ranAll(server, ids);
  });

  it('gives no 202 while Redis hangs', async (test) => {
    const { expect } = test;
    const redis = await redisFor(test);
    let isHung = false;
    const relay = createServer((client) => {
      const upstream = connect(redis.port, '127.0.0.1');
      client.on('data', (bytes) => isHung || upstream.write(bytes));
      upstream.pipe(client);
      for (const socket of [client, upstream]) socket.on('error', () => {});
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    test.onTestFinished(() => void relay.close());
    const server = await deferringServer(test, `redis://127.0.0.1:${relay.address().port}`);
    await accepted(server);
    isHung = true;
    expect(await server.ask('/', 'POST')).toMatchObject({
      status: 503,
      body: expect.stringContaining('no answer within 2000 ms'),
    });
  });

  it('lends a failed job again, up to its attempts', async (test) => {
    const { expect } = test;
    const queue = await queueFor(test, { attempts: 2 });
    await queue.add('job');
    await (await queue.take()).failed(new Error('first'));
    let again;
    await until(async () => (again = await queue.take()));
    expect(again.job).toBe('job');
    await again.failed(new Error('second'));
    await sleep(2500);
    expect(await queue.take()).toBeUndefined();
  });

  it('keeps a job that outlasts its lock from running twice', async (test) => {
    const { expect } = test;
    const queue = await queueFor(test, { lockMs: 4000 });
    await queue.add('job');
    const taken = await queue.take();
    await sleep(7500);
    expect(await queue.take()).toBeUndefined();
    await taken.done();
  });

  it('sets a job aside when process after process dies with it', async (test) => {
    const { expect } = test;
    const redis = await redisFor(test);
    const open = () => createBullQueue({ name: 'jobs', connection: redis.url, attempts: 1, lockMs: 200 });
    const inspector = new Queue('jobs', { connection: { host: '127.0.0.1', port: redis.port } });
    test.onTestFinished(() => inspector.close());
    let queue = open();
    test.onTestFinished(() => queue.close());
    await until(() =>
      queue.add('poison').then(
        () => true,
        () => false,
      ),
    );
    let deaths = 0;
    await until(async () => {
      if (await queue.take().catch(() => undefined)) {
        deaths++;
        await queue.close();
        queue = open();
      }
      return (await inspector.getFailedCount()) === 1;
    });
    expect(deaths).toBe(2);
    expect((await inspector.getFailed())[0].data).toBe('poison');
  });

  it('is bounded', async (test) => {
    const { expect } = test;
    const queue = await queueFor(test, { maxJobs: 3 });
    await inTurn(3, () => queue.add('job'));
    await expect(queue.add('job')).rejects.toThrow('is full');
  });

  it.for(['up', 'down'])('lets the process end once closed, with Redis %s', async (state, test) => {
    const { expect } = test;
    const redis = await redisFor(test);
    if (state === 'down') await redis.stop();
    const script = `
      const queue = require('weirgate/bullmq').createBullQueue({ name: 'jobs', connection: '${redis.url}' });
      queue.add('job').catch(() => {}).then(() => queue.close()).then(() => console.log('closed'));`;
    const program = run(test, process.execPath, ['-e', script]);
    expect([await program.exited, program.lines, program.stderr]).toEqual([0, ['closed'], '']);
  });
});

describe.concurrent('the optional peers', () => {
  it('are not loaded by the root', async (test) => {
    const { expect } = test;
    const script = `require('weirgate'); console.log(Object.keys(require.cache).filter((file) => /bullmq|ioredis/.test(file)).length)`;
    const program = run(test, process.execPath, ['-e', script]);
    await program.exited;
    expect(program.lines[0]).toBe('0');
  });

  it('are named when they are missing', async (test) => {
    const { expect } = test;
    const copy = await mkdtemp(join(tmpdir(), 'weirgate-peers-'));
    test.onTestFinished(() => rm(copy, { recursive: true }));
    await cp(dirname(DIST), copy, { recursive: true });
    const program = run(test, process.execPath, [join(copy, 'bullmq/index.js')], { NODE_PATH: '' });
    expect(await program.exited).toBe(1);
    expect(program.stderr).toContain('Run: npm install bullmq ioredis');
  });

  it('are not reached with a wrong option, whose password is not shown', ({ expect }) => {
    expect(() => createBullQueue({ name: 'a:b', connection: {} })).toThrow('with no colon');
    expect(() => createBullQueue({ name: 'a' })).toThrow('"connection" is required');
    expect(() => createBullQueue({ name: 'a', connection: 'me:secret@127.0.0.1' })).toThrow(/rediss:\/\/$/);
    for (const connection of ['redis://:secret@127.0.0.010', { host: '127.1' }])
      expect(() => createBullQueue({ name: 'a', connection })).toThrow(/^(?!.*secret).*malformed IPv4/);
  });
});
