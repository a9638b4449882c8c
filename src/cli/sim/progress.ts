/** Says how far a long run has come: in a line that is drawn over on a terminal, and in a few plain lines elsewhere. */
import { Terminal } from '../../terminal/terminal.js';

const ON_TERMINAL = { firstMs: 1000, everyMs: 100 };
const ELSEWHERE = { firstMs: 5000, everyMs: 10_000 };

export class Progress {
  readonly #terminal: Terminal;
  readonly #policies: readonly string[];
  readonly #now: () => number;
  readonly #everyMs: number;
  #dueAt: number;
  #hasShown = false;

  constructor(stream: NodeJS.WriteStream, policies: readonly string[], now: () => number) {
    this.#terminal = new Terminal(stream);
    this.#policies = policies;
    this.#now = now;
    const { firstMs, everyMs } = this.#terminal.canRedraw ? ON_TERMINAL : ELSEWHERE;
    this.#everyMs = everyMs;
    this.#dueAt = now() + firstMs;
  }

  /** `share` is how much of this policy's simulated time has passed. Returns whether it wrote anything. */
  update(policy: string, share: number): boolean {
    const now = this.#now();
    if (now < this.#dueAt) return false;
    this.#dueAt = now + this.#everyMs;
    this.#hasShown = true;
    const place = `${this.#policies.indexOf(policy) + 1} of ${this.#policies.length}`;
    const line = `Simulating ${policy} (policy ${place}): ${Math.floor(100 * share)}%`;
    if (this.#terminal.canRedraw) this.#terminal.showStatus([line]);
    else this.#terminal.print(line);
    return true;
  }

  clear(): void {
    if (this.#hasShown) this.#terminal.showStatus([]);
  }
}
