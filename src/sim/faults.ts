/** Plays a scenario's faults and cold starts. Where faults of one kind overlap, the latest that still holds counts. */
import type { Timer } from '../policy/clock.js';
import type { SimulatedClock } from './clock.js';
import type { SimulatedLoop } from './event-loop.js';
import type { Host } from './host.js';
import type { Fault, Scenario } from './scenario.js';

const RESTART_MS = 1000;

type Affliction = Pick<Fault, 'action' | 'amount' | 'path'>;

class Afflictions {
  readonly #host: Host;
  readonly #clock: SimulatedClock;
  readonly #onChange: () => void;
  #active: Affliction[] = [];
  #coldness = 1;
  #warming: Timer | undefined;

  constructor(host: Host, clock: SimulatedClock, onChange: () => void) {
    this.#host = host;
    this.#clock = clock;
    this.#onChange = onChange;
    host.failureRateOf = (path) => this.#latest('fail', path) ?? 0;
    this.#startCold();
    host.setSlowdown(this.#coldness);
  }

  /** Returns the function that undoes it. */
  add(added: Affliction, isLasting: boolean): () => void {
    const { action, path } = added;
    const ended = action === 'start' ? ['kill', 'freeze'] : isLasting ? [action] : [];
    const kept = this.#active.filter((each) => !ended.includes(each.action) || each.path !== path);
    this.#set(action === 'heal' ? [] : [...kept, added]);
    return () => this.#set(this.#active.filter((each) => each !== added));
  }

  #latest(action: Fault['action'], path?: string): number | undefined {
    return this.#active.findLast((each) => each.action === action && (each.path ?? path) === path)?.amount;
  }

  #set(active: Affliction[]): void {
    const host = this.#host;
    this.#active = active.filter(({ action }) => action !== 'start');
    const state = this.#latest('kill') !== undefined ? 'dead' : this.#latest('freeze') !== undefined ? 'frozen' : 'up';
    if (host.state === 'dead' && state !== 'dead') this.#startCold();
    host.setSlowdown(this.#coldness * (this.#latest('slow') ?? 1));
    host.setState(state);
    this.#onChange();
  }

  #startCold(): void {
    const { warmUp } = this.#host.spec;
    if (warmUp === undefined) return;
    this.#coldness = warmUp.factor;
    this.#warming?.cancel();
    this.#warming = this.#clock.setTimer(warmUp.forMs, () => {
      this.#coldness = 1;
      this.#set(this.#active);
    });
  }
}

export function scheduleFaults(
  { faults, durationMs }: Scenario,
  hosts: readonly Host[],
  callerLoops: readonly SimulatedLoop[],
  clock: SimulatedClock,
  onChange: () => void,
): void {
  const afflictions = hosts.map((host) => new Afflictions(host, clock, onChange));
  for (const { atMs, action, nodes, callers, amount, path, staggerMs, forMs, everyMs } of faults) {
    for (const [turn, index] of (action === 'pause' ? callers : nodes).entries()) {
      const inflict = (what: Fault['action'], lastsMs: number | undefined): void => {
        const undo = afflictions[index]!.add({ action: what, amount, path }, lastsMs === undefined);
        if (lastsMs !== undefined) clock.setTimer(lastsMs, undo);
      };
      const strike = (): void => {
        if (everyMs !== undefined) clock.setTimer(everyMs, strike);
        // No pause outlasts the duration, so that every call has ended one timeout later.
        if (action === 'pause') callerLoops[index]!.pauseUntil(Math.min(durationMs, clock.now() + forMs!));
        else if (action === 'restart') hosts[index]!.stop(() => inflict('kill', forMs ?? RESTART_MS));
        else inflict(action, forMs);
      };
      clock.setTimer(atMs + turn * staggerMs, strike);
    }
  }
}
