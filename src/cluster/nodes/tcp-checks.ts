/**
 * Watches the unlisted nodes that get no heartbeat. Another service may get a dead node's address, and only the gap
 * between the two shows that. A bare connection sees the gap in any protocol, and asks nothing of the node. A
 * user's own check takes its place where there is one.
 */
import type { Address } from '../../config/address.js';

/** `unasked` is our own lack of descriptors or ports. */
export type TcpResult = 'ready' | 'unreachable' | 'unasked';

/** Calls `done` at most once. The function that it returns gives up on the check. */
export type TcpCheck = (address: Address, done: (result: TcpResult) => void) => () => void;

/** Each takes a descriptor, and a registry may lose 100,000 nodes at once. */
const MAX_CHECKED = 250;
const TICKS_PER_CHECK = 2;
/** Long enough for one lost packet. Ticks, so that a stall of our own event loop does not look like silence. */
const MAX_SILENT_TICKS = 4;

interface Watch {
  readonly giveUp: () => void;
  readonly state: { ticks: number; result?: TcpResult };
}

export class TcpChecks {
  readonly #check: TcpCheck;
  #watches = new Map<string, Watch>();

  constructor(check: TcpCheck) {
    this.#check = check;
  }

  /** Watches just these, the most wanted first. Returns the ids of those that have failed, or that it has no room for. */
  tick(addresses: readonly Address[]): Set<string> {
    const lost = new Set<string>();
    const watches = new Map<string, Watch>();
    for (const address of addresses) {
      const watch = watches.size < MAX_CHECKED ? this.#next(address) : undefined;
      if (watch === undefined) lost.add(address.id);
      else watches.set(address.id, watch);
    }
    for (const [id, watch] of this.#watches) if (watches.get(id) !== watch) watch.giveUp();
    this.#watches = watches;
    return lost;
  }

  stop(): void {
    this.tick([]);
  }

  #next(address: Address): Watch | undefined {
    const watch = this.#watches.get(address.id);
    if (watch !== undefined) {
      const ticks = ++watch.state.ticks;
      const { result } = watch.state;
      if (result === 'unreachable' || (result === undefined && ticks >= MAX_SILENT_TICKS)) return undefined;
      if (result === undefined || ticks < TICKS_PER_CHECK) return watch;
    }
    const state: Watch['state'] = { ticks: 0 };
    return { state, giveUp: this.#check(address, (result) => (state.result = result)) };
  }
}
