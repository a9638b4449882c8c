import { beforeEach, describe, expect, it, vi } from 'vitest';
import { JobPace } from '../../src/policy/job-pace.js';
import { MemoryQueue } from '../../src/guard/features/memory-queue.js';
import { createMemoryQueue } from '../../src/index.js';
import { inTurn, rejection } from '../support/wait.mjs';
import { rig } from './support/rig.mjs';

let warnings;
beforeEach(() => {
  warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  // The simulated clock keeps the real event loop fully busy.
  vi.spyOn(performance, 'eventLoopUtilization').mockReturnValue({ utilization: 0 });
  return () => vi.restoreAllMocks();
});

/** A feature that is held off, with `backlog` jobs queued. */
async function deferring({ backlog = 0, jobMs = 0, work = () => 'result', maxJobs = 1000, ...options } = {}) {
  const world = rig();
  const { clock } = world;
  const said = [];
  const began = [];
  const queue = options.queue ?? new MemoryQueue(maxJobs, clock, (message) => said.push(message));
  const feature = world.feature('mail');
  const perform = async (data, { id }) => {
    began.push({ data, id, at: clock.now() });
    if (jobMs > 0) await new Promise((done) => clock.setTimer(jobMs, done));
    return work(data);
  };
  const job = feature.defer(perform, { ...options, queue });
  feature.hold('off');
  await inTurn(backlog, (index) => job.run(index));
  return Object.assign(world, { mail: feature, job, queue, began, said });
}

describe('deferred work', () => {
  it('runs at once while on, with the data as it would come from the queue', async () => {
    const { mail, job, began } = await deferring();
    mail.hold('auto');
    expect(await job.run({ on: new Date(0) })).toEqual({ id: began[0].id, deferred: false, result: 'result' });
    expect(began[0].data).toEqual({ on: '1970-01-01T00:00:00.000Z' });
    await expect(job.run(1n)).rejects.toThrow('BigInt');
    await expect(job.run('x'.repeat(2 ** 20))).rejects.toThrow('up to 1048576 characters');
  });

  it('waits for the pressure to go and the feature to return, then runs in order', async () => {
    const world = await deferring({ backlog: 3 });
    world.isPressed = true;
    world.mail.hold('on');
    await world.pass(1000);
    world.mail.hold('auto');
    world.isPressed = false;
    await world.pass(4900);
    expect(world.began).toEqual([]);
    await world.pass(200);
    expect(world.began.map(({ data }) => data)).toEqual([0, 1, 2]);
  });

  it('starts gently, and speeds up to no more than its limit', async () => {
    const world = await deferring({ backlog: 400, jobMs: 100, maxConcurrency: 2 });
    world.mail.hold('auto');
    await world.pass(2000);
    expect(world.began.length).toBeLessThanOrEqual(3);
    await world.pass(60_000);
    const gaps = world.began.slice(2).map(({ at }, index) => at - world.began[index].at);
    expect(world.began).toHaveLength(400);
    expect(Math.min(...gaps)).toBeGreaterThanOrEqual(100);
  });

  it('takes no job during a drain, and closing waits for the one that runs', async () => {
    const world = await deferring({ backlog: 3, jobMs: 10_000 });
    world.mail.hold('auto');
    await world.pass(100);
    world.isDraining = true;
    await world.pass(30_000);
    expect(world.began).toHaveLength(1);
    world.isDraining = false;
    await world.pass(100);
    const closed = vi.fn();
    void world.job.close().then(closed);
    await world.pass(9000);
    expect(closed).not.toHaveBeenCalled();
    await world.pass(30_000);
    expect([closed.mock.calls.length, world.began.length]).toEqual([1, 2]);
    expect(world.said.at(-1)).toContain('Jobs lost: 1');
    world.mail.hold('off');
    await expect(world.job.run(1)).rejects.toThrow('has been closed');
  });

  it('tries a job that fails or hangs again, with the same id', async () => {
    const tries = [() => JSON.parse('{'), () => new Promise(() => {}), () => {}];
    const world = await deferring({ backlog: 1, work: () => tries.shift()(), jobTimeoutMs: 1000 });
    world.mail.hold('auto');
    await world.pass(30_000);
    expect(world.began.map(({ id }) => id)).toEqual(Array(3).fill(world.began[0].id));
    expect(warnings).toHaveBeenCalledTimes(1);
  });

  it('rejects when the queue throws or hangs, and goes on asking it for jobs', async () => {
    const adds = [() => JSON.parse('{'), () => new Promise(() => {})];
    const queue = { add: () => adds.shift()(), take: vi.fn(() => JSON.parse('{')), close() {} };
    const world = await deferring({ queue });
    await expect(world.job.run(1)).rejects.toThrow(SyntaxError);
    const hung = rejection(world.job.run(2));
    world.mail.hold('auto');
    await world.pass(2000);
    expect((await hung).name).toBe('TimeoutError');
    expect(queue.take).toHaveBeenCalledTimes(4);
  });

  it('opens a job of format 1, and does not run one of a later format', async () => {
    const world = await deferring();
    await world.queue.add('{"weirgate":2,"id":"later","data":1}');
    await world.queue.add('{"weirgate":1,"id":"old","data":{"order":7}}');
    world.mail.hold('auto');
    await world.pass(500);
    expect(world.began).toMatchObject([{ id: 'old', data: { order: 7 } }]);
    expect(warnings.mock.calls[0][1].detail).toContain('not in format 1');
  });

  it('needs a queue of its own', async () => {
    const { mail, queue } = await deferring();
    expect(() => mail.defer(() => {})).toThrow('Option "queue" is required');
    expect(() => mail.defer(() => {}, { queue })).toThrow('another defer');
  });
});

describe('the queue in memory', () => {
  it('is bounded, and says once that it is not durable', async () => {
    const queue = createMemoryQueue({ maxJobs: 2 });
    await inTurn(2, () => queue.add('job'));
    const taken = await queue.take();
    await expect(queue.add('job')).rejects.toThrow('full');
    await taken.done();
    await expect(queue.add('x'.repeat(2 ** 26))).rejects.toThrow('full');
    await queue.add('job');
    expect(warnings.mock.calls).toEqual([[expect.stringContaining('not durable'), 'WeirgateWarning']]);
  });

  it('gives a job up after ten tries, and says so', async () => {
    const world = await deferring({ backlog: 1, work: () => JSON.parse('{') });
    world.mail.hold('auto');
    await world.pass(530_000);
    expect(world.began).toHaveLength(10);
    expect(world.said.at(-1)).toContain('is lost');
  });
});

describe('the pace', () => {
  /** Runs 10 ms jobs for a time, and gives the load of each. */
  function runFor(pace, from, ms) {
    const loads = [];
    for (let now = from; now < from + ms; now = pace.nextStartAt(0)) {
      pace.noteStart(now);
      pace.noteEnd(10);
      loads.push(10 / (pace.nextStartAt(0) - now));
    }
    return loads;
  }

  it('grows from a tenth of one job to the limit', () => {
    const loads = runFor(new JobPace(4, () => 0), 0, 15_000);
    expect(loads[0]).toBeCloseTo(0.1);
    expect(loads.at(-1)).toBeCloseTo(4);
  });

  it('never fills the event loop with jobs that compute', () => {
    let load = 0;
    const pace = new JobPace(4, () => 0.4 + load);
    const loads = Array.from({ length: 60 }, (_, second) => (load = runFor(pace, second * 1000, 1000).at(-1)));
    expect(Math.min(...loads.slice(10))).toBeGreaterThan(0.2);
    expect(Math.max(...loads)).toBeLessThan(0.45);
  });

  it('stays under the load that brought the pressure back', () => {
    const pace = new JobPace(4, () => 0);
    const tooMuch = runFor(pace, 0, 8000).at(-1);
    pace.notePressure();
    pace.notePressure();
    const loads = runFor(pace, 20_000, 30_000);
    expect(loads[0]).toBeCloseTo(0.1);
    expect(loads.at(-1)).toBeGreaterThan(tooMuch / 2);
    expect(loads.at(-1)).toBeLessThan(tooMuch);
  });
});
