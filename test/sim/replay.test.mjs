import { join } from 'node:path';
import { test } from 'vitest';
import { exponential, seededRandom } from '../../src/sim/random.js';
import { readLog } from '../../src/sim/replay/log/read.js';
import { replay } from '../../src/sim/replay/replay.js';
import { folderWith } from '../proxy/support/process.mjs';

const WORK_MS = 100;

/** What a server would log that serves first come, first served. `steps` has seconds and a rate. */
function logOf(steps, { workers = 1000, timeoutMs = Infinity, slowdownAt = () => 1, timeOf = (ms) => ms } = {}) {
  const random = seededRandom(1, 1);
  const freeAt = Array(workers).fill(0);
  const rows = ['time_ms,duration_ms,status'];
  let now = 0;
  for (const [seconds, perSecond] of steps) {
    for (const end = now + 1000 * seconds; now < end; now += (1000 * exponential(random)) / perSecond) {
      const worker = freeAt.indexOf(Math.min(...freeAt));
      freeAt[worker] = Math.max(now, freeAt[worker]) + WORK_MS * (0.5 + random()) * slowdownAt(now);
      const ms = freeAt[worker] - now;
      rows.push([timeOf(now).toFixed(1), Math.min(ms, timeoutMs).toFixed(1), ms > timeoutMs ? 499 : 200].join());
    }
  }
  return rows.join('\n');
}

async function replayed(context, log, options) {
  const reading = await readLog(join(folderWith(context, { log }), 'log'), () => {});
  return replay(reading, { seed: 1, ...options }, async (simulation) => simulation.finish());
}

const share = ({ good, calls }) => good / calls;

test('a calm day loses nothing, and falls over where its fleet is full', async (t) => {
  const { asLogged, fallsOverAt, ladder, loss } = await replayed(t, logOf([[60, 30]]), {
    nodes: 3,
    workers: 4,
    timeoutMs: 1000,
  });
  t.expect([asLogged.with, asLogged.without, loss.with].map(share)).toEqual([1, 1, 1]);
  // It can serve 120 a second, which is four times its traffic.
  t.expect(fallsOverAt).toEqual({ without: t.expect.closeTo(4.5, 0), with: null });
  t.expect(ladder.at(-1).served.with).toBeGreaterThan(0.9 * 120);
});

test('a lost node shows where the rest cannot carry the traffic', async (t) => {
  const { asLogged, loss } = await replayed(t, logOf([[60, 100]]), { nodes: 3, workers: 4, timeoutMs: 1000 });
  t.expect(share(asLogged.with)).toBeGreaterThan(0.99);
  t.expect([loss.nodes, share(loss.with)]).toEqual([1, t.expect.closeTo(0.8, 1)]);
  t.expect(share(loss.without)).toBeLessThan(0.2);
});

test('a collapse shows the capacity and the timeout, and its queue is not taken for work', async (t) => {
  const log = logOf(
    [
      [20, 60],
      [10, 240],
      [30, 60],
    ],
    { workers: 12, timeoutMs: 2000 },
  );
  const { fleet, served, requests, asLogged } = await replayed(t, log);
  t.expect(fleet).toMatchObject({ nodes: 3, workers: 4, timeoutMs: 2000, serviceMs: t.expect.closeTo(WORK_MS, -1) });
  t.expect(share(asLogged.without)).toBeCloseTo(served / requests, 1);
  t.expect(share(asLogged.with)).toBeGreaterThan(0.7);
});

test('a slow dependency is not taken for a full fleet', async (t) => {
  const log = logOf([[60, 50]], { slowdownAt: (ms) => (ms > 20_000 && ms < 30_000 ? 8 : 1) });
  const { assumed, asLogged } = await replayed(t, log);
  t.expect(assumed.join()).toContain('never shows the fleet full');
  t.expect(share(asLogged.without)).toBe(1);
});

test('whole seconds are spread, and do not read as bursts', async (t) => {
  const log = logOf([[30, 60]], { timeOf: (ms) => ms - (ms % 1000) });
  const { assumed, asLogged } = await replayed(t, log, { nodes: 3, workers: 4, timeoutMs: 400 });
  t.expect(assumed.join()).toContain('whole seconds');
  t.expect(share(asLogged.without)).toBeGreaterThan(0.995);
});

test.for([
  ['a download of an hour', (log) => `${log}\n30000,3600000,200`],
  ['a restart', (log) => log.replace(/^(2\d{4}\.\d),.*/gm, '$1,0,502')],
])('%s does not change the fleet', async ([, edit], t) => {
  const { fleet, assumed } = await replayed(t, edit(logOf([[60, 30]])));
  t.expect(fleet).toMatchObject({ serviceMs: t.expect.closeTo(WORK_MS, -1), timeoutMs: 10_000 });
  t.expect(assumed.join()).toContain('never shows the fleet full');
});

test('a log that is shorter than its timeout still falls over', async (t) => {
  const { fallsOverAt } = await replayed(t, logOf([[5, 10]]), { nodes: 1, workers: 2, timeoutMs: 60_000 });
  t.expect(fallsOverAt.without).toBeLessThan(5);
});

test('a minute of requests that are far cheaper than the rest is not multiplied without bound', async (t) => {
  const rows = (count, rowAt) => Array.from({ length: count }, (_, i) => rowAt(i));
  const log = ['time_s,duration_ms', ...rows(2000, (i) => `${60.5 * i},1000`), ...rows(2000, (i) => `${i / 40},1`)];
  const { ladder } = await replayed(t, log.join('\n'), { workers: 100 });
  t.expect(ladder.at(-1).offered).toBeGreaterThan(500_000);
});

test('a log of one request replays', async (t) => {
  const { asLogged, ladder } = await replayed(t, 'time,duration_ms\n0,5', { nodes: 1 });
  t.expect(asLogged.with.good).toBe(1);
  t.expect(ladder.flatMap(({ times, served }) => [times, served.with]).every(Number.isFinite)).toBe(true);
});
