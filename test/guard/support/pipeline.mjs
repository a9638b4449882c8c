import { Pipeline } from '../../../src/guard/pipeline.js';
import { SimulatedClock } from '../../../src/sim/clock.js';

export const requestWith = (terms) => ({
  method: 'GET',
  path: '/',
  criticality: 'critical',
  deadline: { timeLeftMs: Infinity, isTrusted: false },
  timeoutMs: Infinity,
  isExempt: false,
  attach: () => {},
  ...terms,
});

/** A guard's pipeline on the simulated clock. Nothing starts until the test takes it, unless `onWork` does. */
export function steppedPipeline(options = {}) {
  const { clock = new SimulatedClock(), maxConcurrency, maxWaitMs, observeOnly = false } = options;
  const { timeoutMs = Infinity, onWork = () => {}, onStart } = options;
  const shedding = [];
  const pipeline = new Pipeline(
    { maxConcurrency, maxWaitMs, observeOnly },
    {
      clock,
      drain: { admits: () => true },
      onWork,
      onShedding: (active) => shedding.push({ active, at: clock.now() }),
    },
  );
  const refusals = [];
  /** Returns its permit. */
  function arrive(criticality = 'critical', more) {
    let permit;
    const request = requestWith({
      criticality,
      timeoutMs,
      attach: (given) => (permit = given),
      start: () => onStart?.(permit),
      refuse: ({ reason }) => refusals.push([reason, clock.now()]),
      ...more,
    });
    pipeline.admit({ read: (next) => next(request) });
    return permit;
  }
  return {
    clock,
    pipeline,
    refusals,
    shedding,
    arrive,
    start: () => (arrive(), pipeline.take()),
    answer: (permit, failed = false) => (permit.settle(failed ? 'failure' : 'success'), permit.close()),
    limit: () => pipeline.queue.routes.forPath('GET', '/', clock.now()).limit,
  };
}
