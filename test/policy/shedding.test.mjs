// When the queue refuses requests whose callers state no deadline, and give up after half a second.
import { expect, it } from 'vitest';
import { Partition } from '../../src/policy/queue/partition.js';
import { Queue } from '../../src/policy/queue/queue.js';
import { SimulatedClock } from '../../src/sim/clock.js';

const PATIENCE_MS = 500;

/** A queue from which nothing starts. A request stays in line when its caller leaves. */
function stuckQueue() {
  const clock = new SimulatedClock();
  const partition = new Partition('route', { seesAllLoad: true });
  const refused = [];
  const refuse = (item, _, now) => refused.push({ ...item, waitedMs: now - item.arrivedAt });
  const queue = new Queue({ maxWaiting: 10_000, maxWaitMs: Infinity }, clock, { refuse, onSweep() {} });
  function arrive(criticality, patienceMs = PATIENCE_MS) {
    const item = { partition, criticality, arrivedAt: clock.now(), deadline: Infinity, bytes: 0, hasLeft: false };
    queue.add(item, clock.now());
    clock.setTimer(patienceMs, () => {
      if (item.place === undefined) return;
      item.hasLeft = true;
      queue.noteLeft(item, clock.now());
    });
  }
  function stream(forMs, criticalityOf = () => 'sheddable') {
    for (let i = 0; i < forMs / 2; i++) {
      arrive(criticalityOf(i));
      clock.advance(2);
    }
  }
  return { clock, refused, arrive, stream };
}

it('once callers keep timing out, the next are refused just before they would, and those that left stay', () => {
  const { refused, stream } = stuckQueue();
  stream(PATIENCE_MS);
  expect(refused).toEqual([]);
  stream(300);
  expect(refused.length).toBeGreaterThan(100);
  expect(refused.filter(({ hasLeft, waitedMs }) => hasLeft || waitedMs < 0.75 * PATIENCE_MS)).toEqual([]);
});

it('callers that all leave at once, as after a stall, get nobody else refused', () => {
  const { clock, refused, arrive } = stuckQueue();
  for (let i = 0; i < 100; i++) arrive('sheddable');
  for (let i = 0; i < 100; i++) arrive('sheddable', 60_000);
  clock.advance(1000);
  expect(refused).toEqual([]);
});

it('while shedding, a more critical request may wait far longer than the least critical', () => {
  const { refused, stream } = stuckQueue();
  const mix = (i) => (i % 10 === 0 ? 'critical' : 'sheddable');
  stream(2000, mix);
  refused.length = 0;
  stream(1000, mix);
  const waitsOf = (wanted) => refused.filter((each) => each.criticality === wanted).map(({ waitedMs }) => waitedMs);
  expect(waitsOf('critical').length).toBeGreaterThan(40);
  expect(Math.min(...waitsOf('critical'))).toBeGreaterThan(3 * Math.max(...waitsOf('sheddable')));
});
