/** What happens to both fleets, and when: steady load, an outage, the nodes' return, and a rolling deploy. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from './fleet.js';
import { type PerSetUp, SET_UPS, type SetUp } from './service.js';

export const NODES = 3;
/** More than one node can serve, and less than two can, so a deploy has room to lose nothing. */
export const CALLS_PER_SECOND = 170;
export const TIMEOUT_MS = 1000;
export const GRACE_MS = 6000;

const KILL_AT = 4000;
const STEP_MS = 4000;
const DEPLOY_PAUSE_MS = 1200;

interface Moment {
  /** From the start of the story. */
  readonly at: number;
  readonly name: string;
}

export interface Timeline {
  /** Each lasts until the next. */
  readonly parts: readonly Moment[];
  readonly events: readonly Moment[];
  readonly endedAt: number;
}

export interface Stage {
  readonly fleets: PerSetUp<Fleet>;
  readonly now: () => number;
  readonly signal: AbortSignal;
  /** Tells what has just happened, to both fleets or to one. */
  readonly narrate: (text: string, setUp?: SetUp) => void;
}

export async function playStory({ fleets, now, signal, narrate }: Stage): Promise<Timeline> {
  const parts: Moment[] = [];
  const events: Moment[] = [];
  const wait = (ms: number): Promise<void> => sleep(Math.max(0, ms), undefined, { signal });
  const onBoth = (act: (fleet: Fleet, setUp: SetUp) => Promise<void>): Promise<unknown> =>
    Promise.all(SET_UPS.map((setUp) => act(fleets[setUp], setUp)));
  const announce = (name: string, text: string): void => {
    events.push({ at: now(), name });
    narrate(text);
  };

  parts.push({ at: 0, name: 'Steady load' });
  announce('steady load', 'Steady load.');
  await wait(KILL_AT - now());

  // This part starts early, so that the calls which the kill cuts short count in it.
  parts.push({ at: now() - TIMEOUT_MS, name: 'Outage' });
  announce('all killed', 'Every node is killed.');
  await onBoth((fleet) => fleet.killAll());
  await wait(STEP_MS);

  parts.push({ at: now(), name: 'Nodes return' });
  for (let index = 0; index < NODES; index++) {
    announce(`node ${index + 1} back`, `Node ${index + 1} comes back.`);
    await Promise.all([onBoth((fleet) => fleet.start(index)), wait(STEP_MS)]);
  }

  parts.push({ at: now(), name: 'Rolling deploy' });
  for (let index = 0; index < NODES; index++) {
    announce(`deploy node ${index + 1}`, `Rolling deploy: node ${index + 1} gets SIGTERM, and is replaced.`);
    await onBoth(async (fleet, setUp) => {
      const signalledAt = now();
      const ending = await fleet.stop(index, GRACE_MS);
      signal.throwIfAborted();
      const after = `after ${((now() - signalledAt) / 1000).toFixed(1)} s`;
      narrate(ending === 'exited' ? `it exited ${after}.` : `it was still running ${after}, and was killed.`, setUp);
      await fleet.start(index);
    });
    await wait(DEPLOY_PAUSE_MS);
  }
  return { parts, events, endedAt: now() };
}
