import { Pipeline } from '../../../src/guard/pipeline.js';
import { Visit } from '../../../src/guard/permit.js';
import { SimulatedClock } from '../../../src/sim/clock.js';

/** A guard's protection on the simulated clock. Nothing starts until the test takes it. */
export function steppedProtection({ observeOnly = false, canDegrade = false, timeoutMs = Infinity } = {}) {
  const clock = new SimulatedClock();
  const watcher = { onWork() {}, onShedding() {}, canDegradeFurther: () => canDegrade };
  const protection = new Pipeline({ maxConcurrency: undefined, observeOnly }, clock, watcher);
  const refusals = [];
  const refuse = ({ reason }) => refusals.push([reason, clock.now()]);
  const arrive = (criticality = 'critical') => {
    const visit = new Visit({ method: 'GET', path: '/', criticality }, clock.now(), Infinity);
    protection.arrive(Object.assign(visit, { timeoutMs, refuse }));
    return visit;
  };
  const start = () => (arrive(), protection.take());
  const answer = (visit, failed = false) => (protection.noteAnswered(visit, failed), protection.noteDone(visit));
  return { clock, protection, refusals, arrive, start, answer };
}
