/** Plays a scenario's faults on its nodes. Where faults of one kind overlap, the latest that still holds counts. */
import type { SimulatedClock } from './clock.js';
import type { Host } from './host.js';
import type { Fault } from './scenario.js';

const RESTART_MS = 1000;

class Afflictions {
  readonly #host: Host;
  readonly #onChange: () => void;
  #active: { readonly action: Fault['action']; readonly amount: number }[] = [];

  constructor(host: Host, onChange: () => void) {
    this.#host = host;
    this.#onChange = onChange;
  }

  /** Returns the function that undoes it. */
  add(action: Fault['action'], amount: number, isLasting: boolean): () => void {
    const added = { action, amount };
    const ended = action === 'start' ? ['kill', 'freeze'] : isLasting ? [action] : [];
    const kept = action === 'heal' ? [] : this.#active.filter((each) => !ended.includes(each.action));
    this.#set([...kept, added]);
    return () => this.#set(this.#active.filter((each) => each !== added));
  }

  #set(active: { readonly action: Fault['action']; readonly amount: number }[]): void {
    const latest = (action: Fault['action']): number | undefined =>
      active.findLast((each) => each.action === action)?.amount;
    const { backend } = this.#host;
    this.#active = active.filter(({ action }) => action !== 'start');
    backend.failureRate = latest('fail') ?? 0;
    backend.setSlowdown(latest('slow') ?? 1);
    this.#host.setState(latest('kill') !== undefined ? 'dead' : latest('freeze') !== undefined ? 'frozen' : 'up');
    this.#onChange();
  }
}

export function scheduleFaults(
  faults: readonly Fault[],
  hosts: readonly Host[],
  clock: SimulatedClock,
  onChange: () => void,
): void {
  const afflictions = hosts.map((host) => new Afflictions(host, onChange));
  for (const { atMs, action, nodes, amount, staggerMs, forMs, everyMs } of faults) {
    for (const [turn, index] of nodes.entries()) {
      const inflict = (what: Fault['action'], lastsMs: number | undefined): void => {
        const undo = afflictions[index]!.add(what, amount, lastsMs === undefined);
        if (lastsMs !== undefined) clock.setTimer(lastsMs, undo);
      };
      const strike = (): void => {
        if (everyMs !== undefined) clock.setTimer(everyMs, strike);
        if (action === 'restart') hosts[index]!.stop(() => inflict('kill', forMs ?? RESTART_MS));
        else inflict(action, forMs);
      };
      clock.setTimer(atMs + turn * staggerMs, strike);
    }
  }
}
