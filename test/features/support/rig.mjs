import { createFeatures } from '../../../src/api/features/features.js';
import { SimulatedClock } from '../../../src/sim/clock.js';

/** A guard's features on the simulated clock. The test sets `isPressed`, `isDraining` and `up`. */
export function rig({ observeOnly = false } = {}) {
  const clock = new SimulatedClock();
  const world = { clock, isPressed: false, isDraining: false, up: { database: true }, events: [] };
  const guard = {
    pressure: { isPressed: () => world.isPressed, load: () => ({ waiting: 40, longestWaitMs: 250, running: 8 }) },
    isUp: (name) => world.up[name],
    drain: {
      get phase() {
        return world.isDraining ? 'notice' : 'serving';
      },
      awaitWork: () => () => {},
    },
    mode: { observeOnly },
    fleetHoldOf: () => 'auto',
  };
  const note = (_, event) => world.events.push({ at: clock.now(), ...event });
  const gate = createFeatures({ clock, random: () => 0.5 }, guard, note);
  return Object.assign(world, {
    gate,
    feature: (name, options) => gate.feature(name, options),
    off: () => gate.snapshot().features.flatMap(({ name, enabled }) => (enabled ? [] : name)),
    refusalOf: (method, path) => gate.refusal({ method, path, criticality: 'critical' }, clock.now()),
    /** Advances the clock, and lets promises settle after each timer. */
    async pass(ms) {
      const until = clock.now() + ms;
      do {
        await new Promise(setImmediate);
        clock.advanceTo(Math.min(until, clock.nextAt));
      } while (clock.now() < until);
      await new Promise(setImmediate);
    },
  });
}
