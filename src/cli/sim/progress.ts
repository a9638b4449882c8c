/** Says how far a long run has come: in a line that is drawn over on a terminal, and in a few plain lines elsewhere. */
import type { RunResult, Simulation } from '../../sim/simulation.js';
import { Terminal } from '../../terminal/terminal.js';

const ON_TERMINAL = { firstMs: 1000, everyMs: 100 };
const ELSEWHERE = { firstMs: 5000, everyMs: 10_000 };
/** A slice is counted in events, since one simulated second may hold none or millions. */
const EVENTS_PER_SLICE = 1000;
const BAR_COLUMNS = 30;

export class Progress {
  readonly #terminal: Terminal;
  readonly #now: () => number;
  readonly #everyMs: number;
  #dueAt: number;
  #hasShown = false;

  constructor(stream: NodeJS.WriteStream, now: () => number) {
    this.#terminal = new Terminal(stream);
    this.#now = now;
    const { firstMs, everyMs } = this.#terminal.canRedraw ? ON_TERMINAL : ELSEWHERE;
    this.#everyMs = everyMs;
    this.#dueAt = now() + firstMs;
  }

  /** Returns whether it wrote anything. */
  update(describe: () => string): boolean {
    const now = this.#now();
    if (now < this.#dueAt) return false;
    this.#dueAt = now + this.#everyMs;
    this.#hasShown = true;
    const line = describe();
    if (this.#terminal.canRedraw) this.#terminal.showStatus([line]);
    else this.#terminal.print(line);
    return true;
  }

  clear(): void {
    if (this.#hasShown) this.#terminal.showStatus([]);
  }
}

export function barOf(share: number): string {
  const done = Math.min(1, share);
  return `[${'#'.repeat(Math.floor(BAR_COLUMNS * done)).padEnd(BAR_COLUMNS, '.')}] ${Math.floor(100 * done)}%`;
}

/** `describe` is given how much of the simulated time has passed. */
export async function runWith(
  progress: Progress,
  simulation: Simulation,
  describe: (share: number) => string,
): Promise<RunResult> {
  const { clock, endsAt } = simulation;
  while (clock.nextAt <= endsAt) {
    for (let i = 0; i < EVENTS_PER_SLICE && clock.nextAt <= endsAt; i++) clock.advanceTo(clock.nextAt);
    // Some terminals and pipes take a write only when the event loop turns.
    if (progress.update(() => describe(clock.now() / endsAt))) await new Promise((resolve) => setImmediate(resolve));
  }
  return simulation.finish();
}
