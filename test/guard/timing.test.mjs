import { describe, expect, it } from 'vitest';
import { Drain, resolveDrain } from '../../src/guard/drain.js';

/** Runs a whole drain on a fake clock, in steps of 1 ms. */
function drainWith({ given = {}, inKubernetes = false, requestAt = () => false, busyUntil = 0, skip = false }) {
  let now = 0;
  let timer;
  let report;
  const clock = { now: () => now, setTimer: (delayMs, fire) => (timer = { at: now + delayMs, fire }) };
  const listener = {
    stopListening() {},
    closeIdle: () => now >= busyUntil,
    cutAll: () => ({ requests: now < busyUntil ? 1 : 0, upgrades: 0 }),
  };
  const drain = new Drain(resolveDrain(given, inKubernetes, []), clock, listener, () => {});
  if (skip) drain.skipNotice();
  drain.start((done) => (report = done));
  while (report === undefined) {
    if (requestAt(++now)) drain.admits();
    if (now === timer.at) timer.fire();
  }
  return report;
}

const every100MsUntil = (end) => (now) => now % 100 === 0 && now <= end;

describe('the times of a drain', () => {
  it.for([
    { inKubernetes: false, lastRequestAt: 0, noticeMs: 2000 },
    { inKubernetes: false, lastRequestAt: 900, noticeMs: 2000 },
    { inKubernetes: false, lastRequestAt: 4000, noticeMs: 5000 },
    { inKubernetes: false, lastRequestAt: Infinity, noticeMs: 8000 },
    { inKubernetes: true, lastRequestAt: 0, noticeMs: 10_000 },
    { inKubernetes: true, lastRequestAt: 12_000, noticeMs: 13_000 },
    { inKubernetes: true, lastRequestAt: Infinity, noticeMs: 15_000 },
  ])('give $noticeMs ms of notice with requests until $lastRequestAt, Kubernetes $inKubernetes', (row) => {
    const { noticeMs } = drainWith({ ...row, requestAt: every100MsUntil(row.lastRequestAt) });
    expect(noticeMs).toBeGreaterThanOrEqual(row.noticeMs);
    expect(noticeMs).toBeLessThanOrEqual(row.noticeMs + 25);
  });

  it.for([false, true])('cut at 25 s, Kubernetes %s', (inKubernetes) => {
    expect(drainWith({ inKubernetes, busyUntil: Infinity })).toMatchObject({
      durationMs: 25_000,
      cut: { requests: 1 },
    });
  });

  it('end with the last request, and count those refused after the notice', () => {
    const requestAt = (now) => now === 3000 || now === 4000;
    expect(drainWith({ requestAt, busyUntil: 6000 })).toEqual({
      durationMs: 6000,
      noticeMs: 2025,
      refused: 2,
      cut: { requests: 0, upgrades: 0 },
    });
  });

  it('still wait for running requests when the notice is skipped', () => {
    expect(drainWith({ skip: true, busyUntil: 500 })).toMatchObject({ noticeMs: 0, durationMs: 500 });
  });

  it.for([
    [{ deadlineMs: 5000 }, false, [2000, 3000, 5000]],
    [{ deadlineMs: 5000 }, true, [3000, 3000, 5000]],
    [{ deadlineMs: 0 }, false, [0, 0, 0]],
    [{ maxNoticeMs: 500 }, true, [500, 500, 25_000]],
    [{ minNoticeMs: 30_000 }, false, [30_000, 30_000, 40_000]],
    [{ minNoticeMs: 1000 }, true, [1000, 15_000, 25_000]],
  ])('fit the defaults around %j, Kubernetes %s', ([given, inKubernetes, [minNoticeMs, maxNoticeMs, deadlineMs]]) => {
    expect(resolveDrain(given, inKubernetes, [])).toEqual({ minNoticeMs, maxNoticeMs, deadlineMs });
  });
});

it('keeps the notice for the two turns after a stall in which a new connection is accepted and read', () => {
  let now = 0;
  let step;
  const clock = { now: () => now, setTimer: (_, onDue) => (step = onDue) };
  const server = { stopListening() {}, closeIdle: () => false };
  const drain = new Drain(resolveDrain({}, false, []), clock, server, () => {});
  drain.start(() => {});
  const phases = [2500, 2525, 2550].map((at) => ((now = at), step(), drain.phase));
  expect(phases).toEqual(['notice', 'notice', 'finish']);
});
