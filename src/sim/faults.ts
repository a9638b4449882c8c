/** Plays a scenario's faults on its nodes. */
import type { Backend } from './backend.js';
import type { SimulatedClock } from './clock.js';
import type { Fault } from './scenario.js';

/** Each returns the function that undoes it. */
const ACTIONS: Record<Fault['action'], (backend: Backend, amount: number) => () => void> = {
  kill(backend) {
    backend.setState('dead');
    return () => backend.state === 'dead' && backend.setState('up');
  },
  freeze(backend) {
    if (backend.state === 'up') backend.setState('frozen');
    return () => backend.state === 'frozen' && backend.setState('up');
  },
  slow(backend, factor) {
    backend.setSlowdown(factor);
    return () => backend.setSlowdown(1);
  },
  fail(backend, share) {
    backend.failureRate = share;
    return () => (backend.failureRate = 0);
  },
  start(backend) {
    backend.setState('up');
    return () => {};
  },
  heal(backend) {
    backend.failureRate = 0;
    backend.setSlowdown(1);
    backend.setState('up');
    return () => {};
  },
};

export function scheduleFaults(
  faults: readonly Fault[],
  backends: readonly Backend[],
  clock: SimulatedClock,
  onChange: () => void,
): void {
  for (const { atMs, action, nodes, amount, staggerMs, forMs, everyMs } of faults) {
    for (const [turn, index] of nodes.entries()) {
      const strike = (): void => {
        const undo = ACTIONS[action](backends[index]!, amount);
        onChange();
        if (everyMs !== undefined) clock.setTimer(everyMs, strike);
        if (forMs === undefined) return;
        clock.setTimer(forMs, () => {
          undo();
          onChange();
        });
      };
      clock.setTimer(atMs + turn * staggerMs, strike);
    }
  }
}
