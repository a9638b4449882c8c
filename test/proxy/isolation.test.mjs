import { describe, expect, test } from 'vitest';
import { OutlierDetector, PeerRecord } from '../../src/policy/breaker/outlier-detector.js';
import { steppedPipeline } from '../guard/support/pipeline.mjs';
import { ALONE_MS, AT_ONCE, expectOthersUnharmed, HABITS, WORK_MS } from './support/habits.mjs';

// An inbound listener judges a hang-up by how soon it comes, which a busy machine changes. So that case runs below on
// the simulated clock, and on real sockets in bench/load.
describe.for([
  ['inbound', Object.keys(HABITS).filter((habit) => habit !== 'hang-ups')],
  ['outbound', Object.keys(HABITS)],
])('through an %s listener', ([role, habits]) => {
  test.concurrent.for(habits)("one client's %s cost the others nothing", (habit, t) =>
    expectOthersUnharmed(t, habit, role),
  );
});

test("one client's hang-ups cost the others nothing, where their ends cannot be seen", () => {
  const leaving = new Set();
  const waitsMs = [];
  const { clock, pipeline, refusals, arrive, answer } = steppedPipeline({
    onWork: () => clock.setTimer(0, () => pipeline.take()?.start()),
    onStart(permit) {
      if (leaving.has(permit)) return;
      waitsMs.push(clock.now() - permit.arrivedAt);
      clock.setTimer(WORK_MS, () => answer(permit));
    },
  });
  function hangUp() {
    const permit = arrive();
    leaving.add(permit);
    clock.setTimer(WORK_MS / 2, () => permit.closeUnseen());
    clock.setTimer(WORK_MS / 2 + 150, hangUp);
  }
  function call(times, atOnce) {
    for (let i = 0; i < times * atOnce; i++) {
      arrive();
      if ((i + 1) % atOnce === 0) clock.advance(WORK_MS + 1);
    }
  }
  call(10, 1);
  for (let i = 0; i < AT_ONCE; i++) hangUp();
  clock.advance(ALONE_MS);
  call(1, 12);
  call(8, 1);
  expect([waitsMs, refusals, pipeline.snapshot().limits]).toEqual([Array(30).fill(0), [], []]);
});

test('a client that hangs up early holds its place no longer than its request usually takes', () => {
  const { clock, pipeline, start, answer } = steppedPipeline();
  const runFor = (ms) => {
    const permit = start();
    clock.advance(ms);
    return permit;
  };
  const runningAfter = (ms) => (clock.advanceTo(clock.now() + ms), pipeline.snapshot().running);
  answer(runFor(WORK_MS));

  runFor(WORK_MS / 2).closeUnseen();
  expect([runningAfter(WORK_MS / 2), runningAfter(WORK_MS)]).toEqual([1, 0]);
  // One that was already late may be stuck in the application's own queue.
  runFor(3 * WORK_MS).closeUnseen();
  expect([runningAfter(900), runningAfter(200)]).toEqual([1, 0]);
});

describe("a node's long run of failures, among calls from many clients", () => {
  /** Three nodes that have served well, and then `round` for three seconds. Gives the last node's verdicts. */
  function verdictsAfter(round) {
    const fleet = new PeerRecord();
    const judges = [0, 1, 2].map(() => new OutlierDetector(fleet, true));
    for (let i = 0; i < 100; i++) tell(judges[i % 3], 'success', 0);
    return new Set(Array.from({ length: 300 }, (_, i) => round(judges, 10 * i)));
  }
  const tell = (judge, result, now) => judge.record(result, 'in-service', 1, 1, now);

  test('is not held against it when its peers fail as well, but for a rare success', () => {
    const verdicts = verdictsAfter((judges, now) => {
      if (now === 2500) tell(judges[0], 'success', now);
      return judges.map((judge) => tell(judge, 'failure', now)).at(-1);
    });
    expect([...verdicts]).toEqual([undefined]);
  });

  test('takes it out when its peers succeed, also if the run is mostly timeouts', () => {
    const verdicts = verdictsAfter(([peer, , judge], now) => {
      tell(peer, 'success', now);
      return tell(judge, now === 2500 ? 'failure' : 'excused', now);
    });
    expect(verdicts).toContain('no-success');
  });
});
